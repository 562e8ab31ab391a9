//! HTTPS requests to the authority.

use std::path::Path;
use std::pin::Pin;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{DATE, USER_AGENT};
use http::{Request, Response};
use http_body_util::Limited;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::{Acme, Cause};
use crate::crypto;
use crate::server::StartError;

const ANSWER_BYTES_MAX: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub(super) struct Authority(Client<HttpsConnector<HttpConnector>, BodyWrapper<Bytes>>);

impl Authority {
    pub fn new(acme: &Acme) -> Result<Self, StartError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &acme.roots {
            Some(path) => read_roots(path).map_err(|cause| StartError::File(path.clone(), cause.to_string()))?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        let tls = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
        let tls = tls.expect("ring supports the default versions").with_root_certificates(roots).with_no_client_auth();
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1().build();
        // Orders are weeks apart.
        Ok(Self(Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector)))
    }

    async fn send(self, request: Request<BodyWrapper<Bytes>>) -> Result<Response<Limited<Incoming>>, Cause> {
        let url = request.uri().clone();
        let answer = tokio::time::timeout(PATIENCE, self.0.request(request)).await;
        let answer = answer.map_err(|_| format!("{url} does not answer"))?.map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
            format!("cannot reach {url}: {}", causes.last().unwrap_or(&error))
        })?;
        Ok(answer.map(|body| Limited::new(body, ANSWER_BYTES_MAX)))
    }
}

fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>, Cause> {
    let text = std::fs::read_to_string(path)?;
    let roots: Vec<_> =
        CertificateDer::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes()).collect::<Result<_, _>>()?;
    if roots.is_empty() { Err("it holds no certificate in PEM form".into()) } else { Ok(roots) }
}

impl HttpClient for Authority {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let answer = self.clone().send(request);
        Box::pin(async { answer.await.map(Into::into).map_err(Error::Other) })
    }
}

impl Acme {
    /// Fetches the directory, which orders nothing, and returns the time that the authority gave with it.
    pub async fn authority_time(&self) -> Result<Option<SystemTime>, Cause> {
        let request = Request::get(&self.directory).header(USER_AGENT, "throng").body(BodyWrapper::default())?;
        let answer = Authority::new(self)?.send(request).await?;
        if !answer.status().is_success() {
            return Err(format!("{} answers {}", self.directory, answer.status()).into());
        }
        Ok(answer.headers().get(DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok()))
    }
}
