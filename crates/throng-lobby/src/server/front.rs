//! How the lobby is reached from outside.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts};
use http::request::Parts;
use throng_net::Origins;
use tokio::net::TcpListener;

use super::proxies::{FORWARDED_FOR, Proxies};
use super::{Acme, CertificateFiles, Shared, StartError};
use crate::client::Client;

/// How the lobby is reached from outside.
#[derive(Clone, Debug, Default)]
pub struct Front {
    /// Where players reach this very node.
    pub url: Option<String>,
    /// Whether to speak plain HTTP off loopback too, to private addresses only, since a proxy does the encrypting.
    pub is_plain: bool,
    /// Whose word on a client's address is taken.
    pub proxies: Proxies,
    /// The pages that may call it.
    pub origins: Origins,
    /// Where its certificates come from, if they come by ACME.
    pub acme: Option<Acme>,
}

impl Front {
    /// Whether a lobby at this address, with this certificate, serves `http` or `https`.
    pub fn scheme(&self, address: SocketAddr, certificate: Option<&CertificateFiles>) -> &'static str {
        let needs_none = self.is_plain || address.ip().to_canonical().is_loopback();
        if certificate.is_none() && self.acme.is_none() && needs_none { "http" } else { "https" }
    }

    /// The port at which players reach a lobby that listens at this address.
    pub(super) fn port(&self, address: SocketAddr) -> u16 {
        self.url.as_ref().and_then(|url| Client::new(url, None).ok()).map_or(address.port(), |public| public.port())
    }

    pub(super) async fn listen_for_challenges(&self) -> Result<Option<TcpListener>, StartError> {
        let Some(address) = self.acme.as_ref().and_then(|acme| acme.http) else { return Ok(None) };
        let failed = |error| StartError::Config(format!("cannot listen on {address} for --acme-http: {error}"));
        TcpListener::bind(address).await.map(Some).map_err(failed)
    }
}

/// Where to send a client that is to play on this node, if not to the address that it asked, which may be a load
/// balancer's. One that came straight over loopback stays there.
pub(super) struct PublicUrl(pub Option<String>);

impl FromRequestParts<Arc<Shared>> for PublicUrl {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, lobby: &Arc<Shared>) -> Result<Self, Infallible> {
        let is_loopback = |ConnectInfo(peer): &ConnectInfo<SocketAddr>| peer.ip().to_canonical().is_loopback();
        let is_local =
            request.extensions.get().is_some_and(is_loopback) && !request.headers.contains_key(FORWARDED_FOR);
        Ok(Self(lobby.config.front.url.clone().filter(|_| !is_local)))
    }
}
