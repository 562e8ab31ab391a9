//! HTTPS. A name that ACME has a certificate for gets that. Any other gets the operator's, or else one that is
//! generated once and kept in the store.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::ServerConfig;
use rustls::server::{Acceptor, ClientHello, ResolvesServerCert};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use throng_store::Store;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use super::acme::{self, Issued};
use super::{Certificate, Config, StartError};
use crate::{Fingerprint, crypto};

/// The certificates that a lobby serves.
#[derive(Debug)]
pub struct Certificates {
    usual: watch::Receiver<Certificate>,
    is_from_files: bool,
    pub(super) acme: Option<Arc<Issued>>,
}

impl Certificates {
    pub(super) async fn start(
        config: &Config,
        store: &Store,
        tasks: &mut JoinSet<()>,
    ) -> Result<Arc<Self>, StartError> {
        let usual = match &config.certificate {
            Some(files) => {
                let (first, files) = files.watch().await?;
                let (renewals, current) = watch::channel(first);
                files.follow(tasks, move |renewed| drop(renewals.send_replace(renewed)));
                current
            }
            None => {
                let fresh = generate(&config.game).map_err(|error| StartError::Certificate(error.to_string()))?;
                let pem = store.secret("https_certificate", &fresh).await?;
                watch::channel(Certificate::from_pem(&pem).map_err(StartError::Certificate)?).1
            }
        };
        let acme = match &config.front.acme {
            Some(acme) => Some(Issued::start(acme.clone(), store.clone(), tasks).await?),
            None => None,
        };
        Ok(Arc::new(Self { usual, is_from_files: config.certificate.is_some(), acme }))
    }

    /// Of the one that is not ACME's.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&self.usual.borrow().key.cert[0])
    }

    /// When each of ACME's names expires, which is 1970 until it has a certificate, and the operator's, called `files`.
    pub fn expiries(&self) -> Vec<(&str, SystemTime)> {
        let files = self.is_from_files.then(|| ("files", self.usual.borrow().validity.end));
        self.acme.iter().flat_map(|acme| acme.expiries()).chain(files).collect()
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let issued = self.acme.as_ref().zip(hello.server_name()).and_then(|(acme, name)| acme.certificate(name));
        Some(issued.map_or_else(|| self.usual.borrow().key.clone(), |issued| issued.key))
    }
}

#[derive(Clone)]
pub(super) struct Tls {
    config: Arc<ServerConfig>,
    acme: Option<Arc<Issued>>,
}

impl Tls {
    pub fn new(certificates: Arc<Certificates>) -> Self {
        Self { acme: certificates.acme.clone(), config: config(certificates, b"http/1.1") }
    }

    /// Gives no stream if the caller was an authority, come to check a challenge.
    pub async fn accept<S: AsyncRead + AsyncWrite + Unpin>(&self, stream: S) -> io::Result<Option<TlsStream<S>>> {
        let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let is_check = start.client_hello().alpn().is_some_and(|protocols| protocols.eq([acme::ALPN]));
        let name = start.client_hello().server_name().filter(|_| is_check).map(str::to_owned);
        if let Some((acme, name)) = self.acme.as_ref().zip(name)
            && let Some(proof) = acme.tls_proof(&name).await
        {
            let config = config(Arc::new(SingleCertAndKey::from(proof)), acme::ALPN);
            return start.into_stream(config).await?.shutdown().await.map(|()| None);
        }
        start.into_stream(self.config.clone()).await.map(Some)
    }
}

fn config(certificates: Arc<dyn ResolvesServerCert>, protocol: &[u8]) -> Arc<ServerConfig> {
    let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
    let builder = builder.expect("ring supports the default versions");
    let mut config = builder.with_no_client_auth().with_cert_resolver(certificates);
    config.alpn_protocols = vec![protocol.into()];
    config.into()
}

/// A certificate and its key, as PEM. It never expires, since clients know it by its fingerprint.
fn generate(game: &str) -> Result<String, rcgen::Error> {
    let key = KeyPair::generate()?;
    let mut params = CertificateParams::new(["localhost", "127.0.0.1", "::1"].map(String::from))?;
    params.distinguished_name.push(DnType::CommonName, game);
    Ok(params.self_signed(&key)?.pem() + &key.serialize_pem())
}
