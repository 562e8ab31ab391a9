//! A bot's UDP socket, with any added delay and loss.

use std::{
    collections::VecDeque,
    net::{Ipv4Addr, SocketAddr},
    time::{Duration, Instant},
};

use bytes::BytesMut;
use mio::{Interest, Registry, Token, net::UdpSocket};

const IP_AND_UDP_HEADER_BYTES: usize = 28;

#[derive(Clone, Copy)]
pub struct Path {
    pub server: SocketAddr,
    pub one_way: Duration,
    pub loss: f32,
}

/// Datagrams on their way in one direction, each with the time when it is due.
#[derive(Default)]
struct Flight(VecDeque<(Instant, BytesMut)>);

impl Flight {
    fn push(&mut self, path: Path, datagram: &[u8]) {
        if fastrand::f32() >= path.loss {
            self.0.push_back((Instant::now() + path.one_way, datagram.into()));
        }
    }

    fn is_due(&self, now: Instant) -> bool {
        self.0.front().is_some_and(|(due, _)| *due <= now)
    }

    fn pop(&mut self, now: Instant) -> Option<BytesMut> {
        self.0.pop_front_if(|(due, _)| *due <= now).map(|(_, datagram)| datagram)
    }
}

pub struct Wire {
    socket: UdpSocket,
    path: Path,
    down: Flight,
    up: Flight,
}

impl Wire {
    /// Loses nothing at first: renetcode never repeats the last packet of its handshake, so some bots would not join.
    pub fn new(path: Path, registry: &Registry, token: Token) -> Self {
        let mut socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a socket for each bot");
        socket.connect(path.server).unwrap();
        registry.register(&mut socket, token, Interest::READABLE).unwrap();
        Self { socket, path: Path { loss: 0.0, ..path }, down: Flight::default(), up: Flight::default() }
    }

    pub fn start_losing(&mut self, loss: f32) {
        self.path.loss = loss;
    }

    /// Empties the socket. Returns the bytes that the server sent, with headers.
    pub fn read(&mut self) -> usize {
        let (mut buffer, mut bytes) = ([0; 1500], 0);
        while let Ok(length) = self.socket.recv(&mut buffer) {
            bytes += length + IP_AND_UDP_HEADER_BYTES;
            self.down.push(self.path, &buffer[..length]);
        }
        bytes
    }

    pub fn has_arrivals(&self, now: Instant) -> bool {
        self.down.is_due(now)
    }

    pub fn receive(&mut self) -> Option<BytesMut> {
        self.down.pop(Instant::now())
    }

    pub fn send(&mut self, datagram: &[u8]) {
        self.up.push(self.path, datagram);
        self.flush(Instant::now());
    }

    pub fn flush(&mut self, now: Instant) {
        while let Some(datagram) = self.up.pop(now) {
            // A failure is one more lost datagram.
            self.socket.send(&datagram).ok();
        }
    }
}
