//! What the lobby and a node say to each other.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use throng_wire::{EntityId, Point};

use crate::cluster::NodeId;
use crate::node::Atlas;

/// How long a ticket can be used after the node hears of it.
pub const TICKET_LIFETIME: Duration = Duration::from_secs(20);

/// One running copy of a zone. Number 0 is always open; the lobby opens others when it is full.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Instance {
    /// The zone's name.
    pub zone: String,
    /// Which copy of the zone.
    pub number: u32,
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.zone, self.number)
    }
}

/// A secret that lets one connection take one seat, once. The lobby hands it out as hexadecimal text.
pub type Ticket = [u8; 16];

/// Whom a ticket admits, and to where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Admission {
    /// The account, whose id is also its avatar's.
    pub account: EntityId,
    /// The account's name.
    pub name: String,
    /// Where the avatar goes. If it is in another instance, it moves.
    pub instance: Instance,
    /// Where it enters if it has no saved place in that zone. By default the world draws a place.
    pub start: Option<Point>,
    /// The serial of the newest sign-out when the lobby checked the session. A later one of this account ends it.
    pub sign_outs_seen: u64,
}

/// From the lobby to a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// Honour this ticket for [`TICKET_LIFETIME`]. It replaces the account's earlier unused ticket.
    Expect(Ticket, Admission),
    /// Honour this ticket of a host, which is an account's or else the operator's, for [`TICKET_LIFETIME`].
    ExpectHost(Ticket, Option<EntityId>),
    /// Drop the account's unused ticket, since another node has a newer one.
    Forget(EntityId),
    /// End an account's hosts, and its tickets and seat if they are from before the sign-out with this serial.
    SignOut(EntityId, u64),
    /// If an account's avatar is here under this claim, have it leave and be loaded again: its record was edited.
    Recall(EntityId, u64),
    /// Send text to another node's lobby, as a [`Report::Note`]. It may be lost.
    Tell(NodeId, String),
    /// Start an instance. Tickets for it may follow at once.
    Open(Instance),
    /// Stop an instance that is empty and that no ticket leads to.
    Close(Instance),
    /// About chat, friends or parties.
    Social(crate::social::Order),
}

/// From a node to the lobby.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// An account used its ticket, and holds a seat in this instance and no other, on this node's edge.
    Seated(EntityId, Instance, NodeId),
    /// An account gave up its seat, or stayed away until it expired.
    Left(EntityId),
    /// An account's host was caught lying, and must get no ticket for [`BAR_TIME`](crate::hosting::BAR_TIME).
    Barred(EntityId),
    /// How long an input takes to come back as a snapshot, not counting the network. Sent every second.
    TripTime {
        /// The instance that was measured.
        instance: Instance,
        /// With the present load.
        loaded: Duration,
        /// With no load.
        unloaded: Duration,
    },
    /// How many players the node could serve in all, by how busy it is. Sent every second.
    Room(u32),
    /// All the seats on a node's edge. In a cluster, the registrar and its deputy get each node's every few seconds,
    /// and the other lobbies as they start and then by turns.
    Roster(NodeId, Vec<(EntityId, Instance)>),
    /// What another node's lobby said with [`Order::Tell`].
    Note(String),
    /// About chat, friends or parties.
    Social(crate::social::Report),
    /// The cluster has changed.
    #[serde(skip)]
    Atlas(Arc<Atlas>),
}
