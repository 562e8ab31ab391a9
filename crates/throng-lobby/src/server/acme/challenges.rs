//! Answers an authority that checks a name, whichever node it reaches.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Redirect;
use axum::routing::get;
use http::header::HOST;
use http::uri::Authority;
use http::{HeaderMap, StatusCode, Uri};
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use ring::digest::{SHA256, digest};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::CertifiedKey;

use super::Issued;
use crate::crypto;

/// The protocol that an authority asks for in TLS-ALPN-01 (RFC 8737).
pub const ALPN: &[u8] = b"acme-tls/1";

impl Issued {
    /// An empty answer withdraws the last.
    pub(super) async fn post_answer(&self, name: &str, answer: &str) -> Result<(), throng_store::Error> {
        self.store.set_secret(&self.secret("challenge", name), answer).await
    }

    async fn answer(&self, name: &str) -> Option<String> {
        self.certificates.get(name)?;
        let answer = self.store.find_secret(&self.secret("challenge", name)).await;
        answer
            .inspect_err(|error| tracing::error!(%error, "cannot answer a challenge"))
            .ok()?
            .filter(|it| !it.is_empty())
    }

    /// The certificate that answers a name's TLS-ALPN-01 challenge, while it has one.
    pub async fn tls_proof(&self, name: &str) -> Option<CertifiedKey> {
        let answer = digest(&SHA256, self.answer(name).await?.as_bytes());
        let (key, mut params) = (KeyPair::generate().ok()?, CertificateParams::new([name.into()]).ok()?);
        params.custom_extensions.push(CustomExtension::new_acme_identifier(answer.as_ref()));
        let signer = crypto().key_provider.load_private_key(PrivateKeyDer::Pkcs8(key.serialize_der().into())).ok()?;
        // `from_der` would refuse that extension, which is critical.
        Some(CertifiedKey::new(vec![params.self_signed(&key).ok()?.into()], signer))
    }

    fn name_asked(&self, headers: &HeaderMap) -> Result<String, StatusCode> {
        let name = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let name = name.map(|name| name.host().to_ascii_lowercase());
        name.filter(|name| self.certificates.contains_key(name)).ok_or(StatusCode::NOT_FOUND)
    }
}

/// Answers HTTP-01 challenges, and sends everyone else to HTTPS on `port`.
pub fn http_routes(issued: Arc<Issued>, port: u16) -> Router {
    let answer = async |State(issued): State<Arc<Issued>>, Path(token): Path<String>, headers: HeaderMap| {
        let answer = issued.answer(&issued.name_asked(&headers)?).await;
        answer.filter(|answer| answer.split('.').next() == Some(&token)).ok_or(StatusCode::NOT_FOUND)
    };
    let redirect = move |State(issued): State<Arc<Issued>>, uri: Uri, headers: HeaderMap| async move {
        let path = uri.path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/')).unwrap_or("/");
        issued.name_asked(&headers).map(|name| Redirect::temporary(&format!("https://{name}:{port}{path}")))
    };
    Router::new().route("/.well-known/acme-challenge/{token}", get(answer)).fallback(redirect).with_state(issued)
}
