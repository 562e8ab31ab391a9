//! Packets of kind 0: those that a client exchanges with a host, and those for the node that no host may carry.
//! The first byte names each.

use crate::{Malformed, PACKET_BYTES_MAX};

/// The longest Play or Snapshot, which leaves room to wrap it for a relay.
pub const PLAY_BYTES_MAX: usize = PACKET_BYTES_MAX - 32;

/// The first byte of whatever passes between a node and a host.
pub const LINK: u8 = 1 << 2;
const NOTE: u8 = 2 << 2;
const BOARD: u8 = 3 << 2;
const SEALED: u8 = 4 << 2;
const TESTIMONY: u8 = 5 << 2;
pub(crate) const TALK: u8 = 6 << 2;

/// A node's name for one player's stay on one relay.
pub type RideId = u16;
/// A secret that shows a host who is at the other end of a connection.
pub type Pass = [u8; 16];

/// Why a client gave up a ride.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing came by it for too long, or the player wants no relay.
    Left,
    /// A packet that came by it was not the node's.
    Altered,
}

/// What a player who agrees to hosts tells the node, once a second and whenever it changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note {
    /// Whether the player still agrees.
    pub consents: bool,
    /// The last ride that the client gave up.
    pub ended: Option<(RideId, Verdict)>,
}

/// A packet of kind 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hosted<'a> {
    /// Between a node and a host.
    Link(&'a [u8]),
    /// From a client to the node.
    Note(Note),
    /// From a client to the node: a [`Testimony`](crate::visit::Testimony).
    Testimony(&'a [u8]),
    /// Between a client and the node: a segment of the [social](crate::social) stream.
    Talk(&'a [u8]),
    /// From a client to a host, until it hears from it.
    Board(Pass),
    /// A Play or a Snapshot, between a client and its relay.
    Sealed {
        /// What only the client and the node can read. Its tag covers `shared` too.
        private: &'a [u8],
        /// Blocks that anyone may see. They follow the private part in the snapshot.
        shared: &'a [u8],
    },
}

impl<'a> Hosted<'a> {
    /// Whether a packet is of kind 0.
    pub fn is_kind_of(packet: &[u8]) -> bool {
        packet.first().is_some_and(|first| first & 3 == 0)
    }

    /// Parses one.
    pub fn read(packet: &'a [u8]) -> Result<Self, Malformed> {
        match *packet {
            [LINK, ref rest @ ..] => Ok(Self::Link(rest)),
            [NOTE, flags @ 0..6, low, high] => {
                let verdict = [None, Some(Verdict::Left), Some(Verdict::Altered)][usize::from(flags >> 1)];
                let ended = verdict.map(|verdict| (RideId::from_le_bytes([low, high]), verdict));
                Ok(Self::Note(Note { consents: flags & 1 == 1, ended }))
            }
            [TESTIMONY, ref rest @ ..] => Ok(Self::Testimony(rest)),
            [TALK, ref rest @ ..] => Ok(Self::Talk(rest)),
            [BOARD, ref pass @ ..] => pass.try_into().map(Self::Board).map_err(|_| Malformed),
            [SEALED, low, high, ref rest @ ..] => {
                let (private, shared) =
                    rest.split_at_checked(u16::from_le_bytes([low, high]).into()).ok_or(Malformed)?;
                Ok(Self::Sealed { private, shared })
            }
            _ => Err(Malformed),
        }
    }

    /// Replaces the content of `packet` with it.
    pub fn write(&self, packet: &mut Vec<u8>) {
        packet.clear();
        let mut write = |parts: &[&[u8]]| parts.iter().for_each(|part| packet.extend_from_slice(part));
        match *self {
            Self::Link(rest) => write(&[&[LINK], rest]),
            Self::Note(Note { consents, ended }) => {
                let (ride, verdict) = ended.map_or((0, 0), |(ride, verdict)| (ride, verdict as u8 + 1));
                write(&[&[NOTE, verdict << 1 | u8::from(consents)], &ride.to_le_bytes()]);
            }
            Self::Testimony(rest) => write(&[&[TESTIMONY], rest]),
            Self::Talk(rest) => write(&[&[TALK], rest]),
            Self::Board(pass) => write(&[&[BOARD], &pass]),
            Self::Sealed { private, shared } => {
                write(&[&[SEALED], &(private.len() as u16).to_le_bytes(), private, shared])
            }
        }
    }
}
