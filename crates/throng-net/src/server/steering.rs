//! Sockets that share a port. The kernel picks one by the first byte of a packet's connection id and not by its
//! sender, so a client whose address changes stays with its thread.

use std::{
    io,
    net::{SocketAddr, UdpSocket},
    os::fd::AsRawFd,
};

use libc::{BPF_A, BPF_ABS, BPF_ALU, BPF_B, BPF_JA, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_MOD, BPF_RET};
use quinn_udp::UdpSocketState;

use crate::udp;

/// Binds `count` sockets. Number `n` gets the ids whose first byte leaves that remainder.
pub(super) fn bind(
    address: SocketAddr,
    buffer_bytes: usize,
    count: u8,
) -> io::Result<Vec<(UdpSocket, UdpSocketState)>> {
    // A socket that does not share fails if the port is in use, even by another server's that do.
    let address = udp::bind(address, buffer_bytes)?.0.local_addr()?;
    let bind = |_| udp::bind_with(address, buffer_bytes, |socket| socket.set_reuse_port(true));
    let sockets = (0..count).map(bind).collect::<io::Result<Vec<_>>>()?;
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    // RFC 8999: the id starts at byte 6 if the first bit is set, and otherwise at byte 1.
    let mut steps = [
        step(BPF_LD | BPF_B | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JSET | BPF_K, 0x80, 2),
        step(BPF_LD | BPF_B | BPF_ABS, 6, 0),
        step(BPF_JMP | BPF_JA, 1, 0),
        step(BPF_LD | BPF_B | BPF_ABS, 1, 0),
        step(BPF_ALU | BPF_MOD | BPF_K, count.into(), 0),
        step(BPF_RET | BPF_A, 0, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (socket, length) = (sockets[0].0.as_raw_fd(), size_of_val(&program) as libc::socklen_t);
    // SAFETY: `program` has the given length and points to `len` steps, which the kernel copies before this returns.
    let outcome = unsafe {
        libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_ATTACH_REUSEPORT_CBPF, (&raw const program).cast(), length)
    };
    if outcome == 0 { Ok(sockets) } else { Err(io::Error::last_os_error()) }
}
