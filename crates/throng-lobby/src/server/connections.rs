//! Accepts TCP connections, within bounds, and speaks HTTP or HTTPS on them.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::response::IntoResponse;
use http::Request;
use http::header::UPGRADE;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::config::seconds;
use super::failure::Refused;
use super::proxies::{FORWARDED_FOR, is_private};
use super::rates::network_of;
use super::tls::Tls;
use super::{Limits, Shared};

/// Browsers send every cookie of the host, whichever port set it.
const HEAD_BYTES_MAX: usize = 32 << 10;
const TLS_HANDSHAKE_BYTE: u8 = 22;
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const WARNING_INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn accept(
    listener: TcpListener,
    tls: Option<Tls>,
    routes: Router,
    lobby: Arc<Shared>,
    mut stop: watch::Receiver<bool>,
) {
    let (census, limits) = (Arc::default(), &lobby.config.limits);
    let mut quiet_until = Instant::now();
    let mut warn = |cause: &dyn std::fmt::Display| {
        if Instant::now() >= quiet_until {
            quiet_until = Instant::now() + WARNING_INTERVAL;
            tracing::warn!(%cause, "the lobby is turning connections away");
        }
    };
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = stop.changed() => break,
        };
        match accepted {
            Ok((_, peer)) if lobby.config.front.is_plain && !is_private(peer.ip()) => {
                warn(&format_args!("{} is a public address, and this server speaks plain HTTP", peer.ip()));
            }
            Ok((tcp, peer)) => {
                let own = Some(peer.ip()).filter(|&ip| !lobby.config.front.proxies.include(ip));
                match Place::take(own, &census, limits) {
                    Ok(place) => {
                        let (place, patience) = (Arc::new(place), seconds(limits.timeout_s));
                        let stream = Counted { tcp, _place: place.clone() };
                        let (lobby, routes, stop) = (lobby.clone(), routes.clone(), stop.clone());
                        let connection = Connection { peer, place, lobby, routes, patience, stop };
                        tokio::spawn(connection.serve(stream, tls.clone()));
                    }
                    Err(cause) => warn(&cause),
                }
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Usually the process is out of file handles, and trying again at once would spin.
            Err(error) => {
                warn(&error);
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    // The port is free before a shutdown sees this task's receiver go.
    drop(listener);
}

struct Connection {
    peer: SocketAddr,
    place: Arc<Place>,
    lobby: Arc<Shared>,
    routes: Router,
    patience: Duration,
    stop: watch::Receiver<bool>,
}

impl Connection {
    async fn serve(mut self, stream: Counted, tls: Option<Tls>) -> Option<()> {
        stream.tcp.set_nodelay(true).ok()?;
        // Until its first byte a connection costs no buffers, and does not delay a shutdown.
        let mut first = [0];
        self.patiently(stream.tcp.peek(&mut first)).await?;
        match tls {
            Some(tls) if first == [TLS_HANDSHAKE_BYTE] => {
                let stream = self.patiently(Box::pin(tls.accept(stream))).await??;
                Box::pin(self.speak_http(stream)).await
            }
            _ => {
                if tls.is_some() {
                    self.routes = Router::new().fallback(async || Refused::invalid("this server needs https://"));
                }
                Box::pin(self.speak_http(stream)).await
            }
        }
    }

    async fn patiently<T>(&mut self, step: impl Future<Output = io::Result<T>>) -> Option<T> {
        tokio::select! {
            done = timeout(self.patience, step) => done.ok()?.ok(),
            _ = self.stop.changed() => None,
        }
    }

    /// Notes whose request this is. A proxy's connection becomes one client's when it is upgraded.
    fn identify<B>(&self, request: &mut Request<B>) -> Result<(), Refused> {
        let (config, peer) = (&self.lobby.config, self.peer.ip());
        if is_private(peer) && request.headers().contains_key(FORWARDED_FOR) && !config.front.proxies.include(peer) {
            static HINT: Once = Once::new();
            HINT.call_once(|| tracing::warn!(%peer, "this proxy's players share one rate limit: give --trust-proxy"));
        }
        let client = config.front.proxies.client(peer, request.headers());
        request.extensions_mut().insert(ConnectInfo(SocketAddr::new(client, self.peer.port())));
        if client != peer && request.headers().contains_key(UPGRADE) {
            let too_many = |_| Refused::too_many("connections from this address", self.patience);
            self.place.charge(client, &config.limits).map_err(too_many)?;
        }
        Ok(())
    }

    async fn speak_http(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Option<()> {
        let requested = Notify::new();
        let (routes, mut stop) = (TowerToHyperService::new(self.routes.clone()), self.stop.clone());
        let service = service_fn(|mut request| {
            requested.notify_one();
            let answer = self.identify(&mut request).map(|()| routes.call(request));
            async move {
                match answer {
                    Ok(answer) => answer.await,
                    Err(refused) => Ok(refused.into_response()),
                }
            }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.patience).max_buf_size(HEAD_BYTES_MAX);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service).with_upgrades());
        loop {
            tokio::select! {
                ended = &mut connection => return ended.ok(),
                // A second change is the lobby's end.
                changed = stop.changed() => {
                    changed.ok()?;
                    connection.as_mut().graceful_shutdown();
                }
                // Time enough to answer, send and idle. Only a client that has stopped reading gets this far.
                woken = timeout(3 * self.patience, requested.notified()) => woken.ok()?,
            }
        }
    }
}

#[derive(Default)]
struct Census {
    total: u32,
    by_network: HashMap<IpAddr, u32>,
}

/// One connection's share of the limits, given back when dropped.
struct Place {
    network: OnceLock<IpAddr>,
    census: Arc<Mutex<Census>>,
}

impl Place {
    /// A proxy's connection has no `client` yet.
    fn take(client: Option<IpAddr>, census: &Arc<Mutex<Census>>, limits: &Limits) -> Result<Self, String> {
        let mut counts = census.lock().expect("nothing panics under this lock");
        if counts.total >= limits.connections.get() {
            return Err(format!("it has reached its limit of {}", limits.connections));
        }
        counts.total += 1;
        drop(counts);
        let place = Self { network: OnceLock::new(), census: census.clone() };
        client.map_or(Ok(()), |client| place.charge(client, limits)).map(|()| place)
    }

    fn charge(&self, client: IpAddr, limits: &Limits) -> Result<(), String> {
        let network = network_of(client);
        let mut counts = self.census.lock().expect("nothing panics under this lock");
        let others = counts.by_network.get(&network).copied().unwrap_or(0);
        if others >= limits.connections_per_address.get() && !network.is_loopback() {
            return Err(format!("{network} has reached its limit of {}", limits.connections_per_address));
        }
        if self.network.set(network).is_ok() {
            counts.by_network.insert(network, others + 1);
        }
        Ok(())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut counts = self.census.lock().expect("nothing panics under this lock");
        counts.total -= 1;
        if let Some(&network) = self.network.get()
            && let Some(others @ 1..) = counts.by_network.remove(&network).map(|count| count - 1)
        {
            counts.by_network.insert(network, others);
        }
    }
}

/// A socket that counts against the limits for as long as it is open, even after an upgrade.
struct Counted {
    tcp: TcpStream,
    _place: Arc<Place>,
}

impl AsyncRead for Counted {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Counted {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        parts: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tcp).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.tcp.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_a_cap_of_its_own_unless_it_is_loopback() {
        let limits = Limits { connections_per_address: 1.try_into().unwrap(), ..Limits::default() };
        let census = Arc::default();
        let take = |client: &str| Place::take(Some(client.parse().unwrap()), &census, &limits);
        let open = ["192.0.2.1", "192.0.2.2", "127.0.0.1", "127.0.0.1"].map(|client| take(client).unwrap());
        assert!(take("192.0.2.1").is_err());
        drop(open);
        assert!(census.lock().unwrap().by_network.is_empty() && census.lock().unwrap().total == 0);
        assert!(take("192.0.2.1").is_ok());
    }
}
