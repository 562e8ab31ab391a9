use std::net::SocketAddr;
use std::time::Duration;

use hex::FromHex;
use throng_lobby::Fingerprint;
use throng_lobby::client::{Client, Error};
use throng_net::Target;
use tokio::net::{TcpStream, lookup_host};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A server that has answered.
#[derive(Clone, Debug)]
pub struct Remote {
    /// Its lobby, for registering and logging in.
    pub lobby: Client,
    pub(crate) trust: Option<Fingerprint>,
    /// Where it answered.
    pub address: SocketAddr,
    udp: SocketAddr,
}

impl Remote {
    /// The server at a URL such as `https://play.example.com`. With `trust`, only that certificate is accepted.
    pub async fn find(url: &str, trust: Option<Fingerprint>) -> Result<Self, Error> {
        let lobby = Client::new(url, trust)?;
        // Of a name's addresses, such as the two of `localhost`, take the one that the server listens on.
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect((lobby.host(), lobby.port()))).await;
        match connected.unwrap_or_else(|late| Err(late.into())).and_then(|stream| stream.peer_addr()) {
            Ok(address) => {
                Ok(Self { udp: udp_address(&lobby, address).await.unwrap_or(address), lobby, trust, address })
            }
            Err(error) => Err(Error::Unreachable(lobby.origin().into(), error.to_string())),
        }
    }

    /// How to reach it by WebTransport.
    pub fn webtransport(&self, certificate_hashes: Vec<[u8; 32]>) -> Target {
        Target::WebTransport { address: self.udp, certificate_hashes }
    }

    pub(crate) fn websocket(&self) -> Target {
        Target::WebSocket { address: self.address, host: self.lobby.host().into(), tls: self.lobby.tls_config() }
    }
}

/// The one that its URL names, by preference in the family that worked for TCP.
async fn udp_address(lobby: &Client, tcp: SocketAddr) -> Option<SocketAddr> {
    let found = tokio::time::timeout(CONNECT_TIMEOUT, lookup_host(lobby.udp()?)).await.ok()?.ok()?;
    found.min_by_key(|udp| udp.is_ipv4() != tcp.is_ipv4())
}

/// The certificate hashes that a node's message gives as hexadecimal text.
pub(crate) fn decode_hashes(hashes: &[String]) -> Vec<[u8; 32]> {
    hashes.iter().filter_map(|hash| FromHex::from_hex(hash).ok()).collect()
}
