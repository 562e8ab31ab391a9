//! One port for both TCP and UDP, unless UDP is given its own.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};

use anyhow::{Result, anyhow};
use socket2::{Domain, Socket, Type};
use throng_net::{Options, Server};

/// How many free TCP ports to try before one is free for UDP too.
const PICKS_MAX: usize = 32;
/// Everyone comes back at once after a restart.
const BACKLOG: i32 = 4096;

pub fn bind(address: SocketAddr, udp: Option<SocketAddr>, options: &Options) -> Result<(TcpListener, Server)> {
    let mut picks = 1;
    loop {
        let listener = listen(address).map_err(|error| explain("TCP", address, error))?;
        match Server::bind(udp.unwrap_or(listener.local_addr()?), options.clone()) {
            Ok(server) => return Ok((listener, server)),
            Err(error) => match error.kind() {
                ErrorKind::AddrInUse if address.port() == 0 && picks < PICKS_MAX => picks += 1,
                ErrorKind::AddrInUse => return Err(explain("UDP", udp.unwrap_or(address), error)),
                ErrorKind::InvalidInput => return Err(anyhow!("in [transport], {error}")),
                _ => return Err(error.into()),
            },
        }
    }
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    #[cfg(unix)]
    socket.set_reuse_address(true)?;
    // Accepted sockets inherit it, so the kernel hoards no stale snapshots for a slow WebSocket.
    #[cfg(target_os = "linux")]
    socket.set_tcp_notsent_lowat(16 << 10)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

fn explain(protocol: &str, address: SocketAddr, error: io::Error) -> anyhow::Error {
    let cause = match error.kind() {
        ErrorKind::AddrInUse => "the port is in use: stop what holds it, or choose another with --listen".to_owned(),
        _ => error.to_string(),
    };
    anyhow!("cannot listen on {protocol} {address}: {cause}")
}
