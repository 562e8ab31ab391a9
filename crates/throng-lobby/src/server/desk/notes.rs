//! What desks say to each other. Between nodes it goes as JSON, and may be lost.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use throng_core::Point;
use throng_core::admission::{Admission, Instance, Ticket};
use throng_core::cluster::{NodeId, Profile};
use throng_plan::matchmaking::PlayerId;

use super::Answer;

/// A join that has been checked.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::server) struct Wish {
    pub player: PlayerId,
    pub name: String,
    pub zone: String,
    /// What the matchmaker calls their party.
    pub party: Option<String>,
    /// Its members, the leader first.
    pub mates: Vec<PlayerId>,
    pub rtt_ms: Option<f64>,
    /// Where the avatar was last saved, if in that zone.
    pub saved_at: Option<Point>,
    /// Whether the edge must be the node that was asked.
    pub here: bool,
    pub sign_outs_seen: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(in crate::server) enum Outcome {
    /// With the edge, unless it is the node that was asked.
    Admitted(Ticket, Instance, Option<Profile>),
    Queued(u64),
}

/// Where an answer goes: a node, and its number for the join.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Asker {
    pub node: NodeId,
    pub serial: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Placing {
    pub asker: Asker,
    pub admission: Admission,
    pub party: Option<String>,
    pub edge: NodeId,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Note {
    /// To the registrar.
    Ask(Asker, Wish),
    /// From the registrar to every desk, so that any can take its place.
    Placed(Placing),
    /// From the registrar to its deputy: a place in a queue.
    Waiting(Wish, usize),
    /// To the desk that was asked.
    Answer(u64, Answer),
    /// To the registrar: an edge's trip time, now and with no load.
    TripTime(NodeId, Duration, Duration),
    /// To the registrar: how many players an edge could serve.
    Room(NodeId, u32),
}
