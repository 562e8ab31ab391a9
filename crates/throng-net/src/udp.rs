//! Reads and writes UDP datagrams in batches.

#[cfg(target_os = "linux")]
mod linux;
mod sender;

use std::{
    io::{self, IoSliceMut},
    net::{IpAddr, SocketAddr, UdpSocket},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use quinn_udp::{RecvMeta, UdpSockRef, UdpSocketState};
pub use sender::Sender;

/// The kernel may join up to 64 KiB of one sender's datagrams. The odd extra keeps the buffers in different cache sets.
const BUFFER_BYTES: usize = 65536 + 320;
/// An older timestamp means that the wall clock was stepped.
const AGE_MAX: Duration = Duration::from_secs(1);

pub(crate) fn ip_header_bytes(remote: SocketAddr) -> usize {
    if remote.ip().to_canonical().is_ipv4() { 20 } else { 40 }
}

/// The IP and UDP headers of one datagram.
pub(crate) fn header_bytes(remote: SocketAddr) -> usize {
    ip_header_bytes(remote) + 8
}

/// Binds a socket, asking for buffers of the given size. On `[::]` it serves IPv4 too.
pub fn bind(address: SocketAddr, buffer_bytes: usize) -> io::Result<(UdpSocket, UdpSocketState)> {
    bind_with(address, buffer_bytes, |_| Ok(()))
}

/// The same, with options that must be set first.
pub(crate) fn bind_with(
    address: SocketAddr,
    buffer_bytes: usize,
    prepare: impl FnOnce(&socket2::Socket) -> io::Result<()>,
) -> io::Result<(UdpSocket, UdpSocketState)> {
    let socket = socket2::Socket::new(socket2::Domain::for_address(address), socket2::Type::DGRAM, None)?;
    prepare(&socket)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Linux clamps a size above its limit, but other systems refuse it.
    let sizes = || std::iter::successors(Some(buffer_bytes), |bytes| (*bytes > 65536).then_some(bytes / 2));
    sizes().find(|&bytes| socket.set_recv_buffer_size(bytes).is_ok());
    sizes().find(|&bytes| socket.set_send_buffer_size(bytes).is_ok());
    socket.bind(&address.into())?;
    let state = UdpSocketState::new((&socket).into())?;
    Ok((socket.into(), state))
}

/// A datagram that was read.
pub struct Datagram<'a> {
    pub remote: SocketAddr,
    pub local_ip: Option<IpAddr>,
    /// The kernel's time of arrival where it gives one, so that reading late does not inflate round trips.
    pub at: Instant,
    pub bytes: &'a [u8],
}

/// Buffers for reading up to `N` messages in one system call.
pub struct Receiver<const N: usize> {
    buffers: Vec<u8>,
    metas: [RecvMeta; N],
    count: usize,
}

impl<const N: usize> Default for Receiver<N> {
    fn default() -> Self {
        Self { buffers: vec![0; N * BUFFER_BYTES], metas: [RecvMeta::default(); N], count: 0 }
    }
}

impl<const N: usize> Receiver<N> {
    /// Reads a batch in place of the last, and says whether more may be waiting.
    pub fn receive(&mut self, socket: UdpSockRef<'_>, state: &UdpSocketState) -> io::Result<bool> {
        let mut chunks = self.buffers.chunks_exact_mut(BUFFER_BYTES);
        let mut slices: [_; N] = std::array::from_fn(|_| IoSliceMut::new(chunks.next().expect("there are N buffers")));
        self.count = 0;
        self.count = state.recv(socket, &mut slices, &mut self.metas)?;
        Ok(self.count == N.min(quinn_udp::BATCH_SIZE))
    }

    /// The datagrams of the last batch.
    pub fn datagrams(&self) -> impl Iterator<Item = Datagram<'_>> {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let now = Instant::now();
        self.metas[..self.count].iter().zip(self.buffers.chunks_exact(BUFFER_BYTES)).flat_map(move |(meta, buffer)| {
            let age = meta.timestamp.and_then(|stamp| wall.checked_sub(stamp)).filter(|age| *age < AGE_MAX);
            let at = age.and_then(|age| now.checked_sub(age)).unwrap_or(now);
            // An empty datagram is reported too, so that it is counted.
            (0..meta.len.max(1)).step_by(meta.stride.max(1)).map(move |start| Datagram {
                remote: meta.addr,
                local_ip: meta.dst_ip,
                at,
                bytes: &buffer[start..meta.len.min(start + meta.stride)],
            })
        })
    }
}
