//! Whether a server can listen, and whether a running one is reached at its public addresses.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use throng_lobby::client::{Client, Error};
use tokio::net::{ToSocketAddrs, UdpSocket, lookup_host};
use tokio::time::timeout;

use super::{Findings, warning_if};
use crate::serve::{Settings, sockets};

const PATIENCE: Duration = Duration::from_secs(5);
const UDP_TRIES: u32 = 3;
const UDP_PATIENCE: Duration = Duration::from_millis(700);

pub(super) async fn check(settings: &Settings, findings: &mut Findings) {
    let (tcp, front) = (settings.listen, &settings.public.front);
    let udp = settings.public.udp_listen.unwrap_or(tcp);
    let scheme = front.scheme(tcp, settings.lobby.certificate.as_ref());
    let is_running = sockets::listen(tcp).is_err() && is_serving(scheme, tcp, udp).await;
    if is_running {
        findings.ok("ports", format!("a server answers on TCP {tcp} and UDP {udp}"));
    } else {
        let others = [settings.cluster.as_ref().map(|it| it.listen), front.acme.as_ref().and_then(|it| it.http)];
        for address in others.into_iter().flatten().filter(|address| address.port() != 0).chain([tcp]) {
            judge_port("TCP", address, sockets::listen(address).map(drop), findings);
        }
        judge_port("UDP", udp, std::net::UdpSocket::bind(udp).map(drop), findings);
    }
    if udp.ip().is_loopback() {
        let (finding, remedy) = match front.proxies.0.is_empty() {
            true => ("only this machine can play", "give --listen 0.0.0.0:PORT"),
            false => ("players will fall back to WebSocket", "give --udp-listen 0.0.0.0:PORT"),
        };
        findings.warning("ports", format!("UDP {udp} is on loopback, so {finding}"), remedy);
    }
    let named = front.acme.iter().flat_map(|acme| &acme.names).map(|name| format!("https://{name}:{}", tcp.port()));
    for url in front.url.clone().map_or_else(|| Vec::from_iter(named), |url| vec![url]) {
        match Client::new(&url, None) {
            Ok(client) => check_public(&client, is_running, findings).await,
            Err(error) => findings.problem("public", error, "mend --public-url"),
        }
    }
}

fn judge_port(protocol: &str, address: SocketAddr, bound: io::Result<()>, findings: &mut Findings) {
    let Err(error) = bound else { return findings.ok("ports", format!("{protocol} {address} is free")) };
    let remedy = match error.kind() {
        ErrorKind::AddrInUse => {
            format!("see what holds it with `ss -tulpn sport = :{}`, or take another", address.port())
        }
        ErrorKind::PermissionDenied => "grant CAP_NET_BIND_SERVICE, or take a port from 1024 up".into(),
        _ => "listen on 0.0.0.0, or on an address that this machine has".into(),
    };
    findings.problem("ports", format!("cannot listen on {protocol} {address}: {error}"), remedy);
}

async fn is_serving(scheme: &str, tcp: SocketAddr, udp: SocketAddr) -> bool {
    let local = |address: SocketAddr| match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) | IpAddr::V6(Ipv6Addr::UNSPECIFIED) => {
            (Ipv4Addr::LOCALHOST, address.port()).into()
        }
        _ => address,
    };
    let Ok(client) = Client::new(&format!("{scheme}://{}", local(tcp)), None) else { return false };
    // A certificate for its public name is not one for this address.
    speaks_quic(local(udp)).await
        && matches!(timeout(PATIENCE, client.zones()).await, Ok(Ok(_) | Err(Error::Untrusted(..))))
}

async fn check_public(client: &Client, is_running: bool, findings: &mut Findings) {
    let origin = client.origin();
    let Some(tcp_addresses) = resolve(origin, (client.host(), client.port()), findings).await else { return };
    let udp_addresses = match client.udp() {
        Some(udp) => resolve(udp, udp, findings).await.unwrap_or_default(),
        None => tcp_addresses,
    };
    if !is_running {
        return findings.ok("public", format!("{origin} has an address; run this again once the server is up"));
    }
    let firewall = "open the port in every firewall; a router that cannot loop back needs a try from outside";
    match timeout(PATIENCE, client.get("/healthz", None)).await {
        Ok(Ok(_)) => findings.ok("public", format!("{origin} is healthy")),
        Ok(Err(Error::Untrusted(_, cause))) => findings.problem(
            "public",
            format!("the certificate at {origin} is not trusted: {cause}"),
            "serve the whole chain of one for that name; with --acme, the server's log says why it has none",
        ),
        Ok(Err(error @ Error::Refused { .. })) => {
            findings.problem("public", format!("{origin} says: {error}"), "see the logs of the server and any proxy");
        }
        Ok(Err(error)) => findings.warning("public", error, firewall),
        Err(_) => findings.warning("public", format!("{origin} does not answer"), firewall),
    }
    for address in udp_addresses {
        let is_silent = !speaks_quic(address).await;
        let finding = if is_silent { "does not answer, so players there fall back to WebSocket" } else { "answers" };
        findings.judge("public", warning_if(is_silent), format!("UDP {address} {finding}"), firewall);
    }
}

async fn resolve(name: &str, place: impl ToSocketAddrs, findings: &mut Findings) -> Option<Vec<SocketAddr>> {
    let found = timeout(PATIENCE, lookup_host(place)).await.unwrap_or_else(|late| Err(late.into()));
    let failed = |error| findings.problem("public", format!("cannot find {name}: {error}"), "add its DNS record");
    found.map(Vec::from_iter).map_err(failed).ok()
}

/// A QUIC server answers a greeting in a version that it does not know with version 0 (RFC 9000, section 6).
async fn speaks_quic(address: SocketAddr) -> bool {
    let mut greeting = [0; 1200];
    greeting[..6].copy_from_slice(&[0xc0, 0x1a, 0x2a, 0x3a, 0x4a, 8]);
    let ask = async || {
        let socket = UdpSocket::bind(if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await.ok()?;
        socket.connect(address).await.ok()?;
        socket.send(&greeting).await.ok()?;
        let mut answer = [0xff; 1500];
        timeout(UDP_PATIENCE, socket.recv(&mut answer)).await.ok()?.ok().filter(|_| answer[1..5] == [0; 4])
    };
    for _ in 0..UDP_TRIES {
        if ask().await.is_some() {
            return true;
        }
    }
    false
}
