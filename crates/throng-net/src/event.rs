//! What the server and the client report.

use std::{net::SocketAddr, ops::Range, time::Instant};

/// Names a connection. A server or a pool never gives the same one twice.
pub type ConnectionId = u64;

/// The low bits of an id are the index of its slot, so finding a connection needs no hashing.
const SLOT_BITS: u32 = 22;
/// One more than the greatest index of a slot.
pub(crate) const SLOTS_MAX: usize = (1 << SLOT_BITS) - 1;

pub(crate) fn connection_id(serial: u64, slot: usize) -> ConnectionId {
    serial << SLOT_BITS | slot as u64
}

pub(crate) fn slot_of(id: ConnectionId) -> usize {
    id as usize & SLOTS_MAX
}

#[cfg(feature = "server")]
pub(crate) fn serial_of(id: ConnectionId) -> u64 {
    id >> SLOT_BITS
}

/// Why a connection ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CloseReason {
    /// This end closed it.
    #[error("closed by this end")]
    Local,
    /// The other end closed it.
    #[error("closed by the other end")]
    Peer,
    /// The other end fell silent, or did not finish the handshake in time.
    #[error("timed out")]
    TimedOut,
    /// It was refused or broke, for the cause given.
    #[error("{0}")]
    Failed(String),
}

impl CloseReason {
    pub(crate) fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// Something that happened to a connection: one `Opened`, then packets, then exactly one `Closed`.
///
/// A client's attempt that fails gives only `Closed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// Packets may now be sent.
    Opened {
        /// The connection.
        id: ConnectionId,
        /// The other end's address, as of now.
        remote: SocketAddr,
    },
    /// A packet arrived.
    Packet {
        /// The connection.
        id: ConnectionId,
        /// When it reached this machine, which may be a little before it was read.
        at: Instant,
        /// Its content, which may be empty.
        bytes: &'a [u8],
    },
    /// The connection is over, whichever end closed it.
    Closed {
        /// The connection.
        id: ConnectionId,
        /// Why.
        reason: &'a CloseReason,
    },
}

enum Entry {
    Opened(SocketAddr),
    Packet(Instant, Range<usize>),
    Closed(CloseReason),
}

/// A batch of events, in order. Reuse one, and receiving allocates nothing.
#[derive(Default)]
pub struct Events {
    entries: Vec<(ConnectionId, Entry)>,
    bytes: Vec<u8>,
}

impl Events {
    /// The events, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = Event<'_>> {
        self.entries.iter().map(|&(id, ref entry)| match entry {
            Entry::Opened(remote) => Event::Opened { id, remote: *remote },
            Entry::Packet(at, range) => Event::Packet { id, at: *at, bytes: &self.bytes[range.clone()] },
            Entry::Closed(reason) => Event::Closed { id, reason },
        })
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Replaces the content of `into` with these events, leaving none here.
    pub(crate) fn hand_over(&mut self, into: &mut Self) {
        std::mem::swap(self, into);
        self.entries.clear();
        self.bytes.clear();
    }

    /// Moves `later` events to the end.
    #[cfg(feature = "server")]
    pub(crate) fn append(&mut self, later: &mut Self) {
        let offset = self.bytes.len();
        self.bytes.append(&mut later.bytes);
        self.entries.extend(later.entries.drain(..).map(|(id, entry)| match entry {
            Entry::Packet(at, range) => (id, Entry::Packet(at, offset + range.start..offset + range.end)),
            entry => (id, entry),
        }));
    }

    pub(crate) fn push_opened(&mut self, id: ConnectionId, remote: SocketAddr) {
        let remote = SocketAddr::new(remote.ip().to_canonical(), remote.port());
        self.entries.push((id, Entry::Opened(remote)));
    }

    pub(crate) fn push_packet(&mut self, id: ConnectionId, at: Instant, bytes: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        self.entries.push((id, Entry::Packet(at, start..self.bytes.len())));
    }

    pub(crate) fn push_closed(&mut self, id: ConnectionId, reason: CloseReason) {
        self.entries.push((id, Entry::Closed(reason)));
    }
}
