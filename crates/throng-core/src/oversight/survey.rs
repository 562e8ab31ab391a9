use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::EntityId;
use crate::admission::Instance;
use crate::cluster::PlotId;
use crate::hosting::HostId;

/// What a [`Survey`] is to cover.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    /// The instance to sketch.
    pub instance: Option<Instance>,
    /// The part of it whose bodies are wanted, as west, south, east and north in metres. By default, all.
    pub area: Option<[f32; 4]>,
    /// A player to look for.
    pub player: Option<EntityId>,
    /// The most avatars to list, and the most other bodies.
    pub dots_max: usize,
    /// The most hosts to list.
    pub hosts_max: usize,
}

/// One node at one moment. Its size does not grow with its players.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// The players whose connections it holds.
    pub players: usize,
    /// Those of them who are served through a relay.
    pub relayed: usize,
    /// The entities that it steps.
    pub entities: usize,
    /// The share of the last second that its tick's thread worked.
    pub busy: f32,
    /// Of a sample of its players: from a snapshot to its receipt.
    pub round_trips_ms: Vec<f32>,
    /// The avatars that it steps in each instance that has any.
    pub avatars: BTreeMap<PlotId, usize>,
    /// How many hosts it has.
    pub host_count: usize,
    /// The busiest of them.
    pub hosts: Vec<HostWork>,
    /// Its part of the instance that was asked for.
    pub sketch: Sketch,
    /// The player who was asked for, if it steps their avatar.
    pub found: Option<Whereabouts>,
}

/// A host, and what it does for its node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostWork {
    /// Its number on that node.
    pub id: HostId,
    /// Whose it is, unless the operator's.
    pub account: Option<EntityId>,
    /// Where players reach it.
    pub address: SocketAddr,
    /// What it can send. `None` until that has been measured.
    pub upload_bytes_per_s: Option<u32>,
    /// The share of that which its riders take.
    pub upload_share: f64,
    /// To the node and back.
    pub round_trip_ms: Option<f32>,
    /// How many players it relays for.
    pub rider_count: usize,
    /// The first few, with their names.
    pub riders: Vec<(EntityId, String)>,
    /// How many shards it thinks for.
    pub thinking_shards: usize,
    /// The instances that it runs.
    pub instances: Vec<String>,
}

/// A player's avatar: its id, its place in metres, and its name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dot(pub EntityId, pub f32, pub f32, pub String);

/// The bodies that one node steps in one instance.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sketch {
    /// For each shard with any, by its first cell: how many avatars, and how many other bodies.
    pub shards: BTreeMap<u32, [usize; 2]>,
    /// The avatars in the area that are [in a sample](Sketch::is_sampled) of one in `one_in`.
    pub dots: Vec<Dot>,
    /// A power of two.
    pub one_in: u64,
    /// The places of a sample of the other bodies there.
    pub others: Vec<[f32; 2]>,
}

impl Sketch {
    /// A sample keeps its members from one look to the next, and holds every thinner sample.
    pub fn is_sampled(id: EntityId, one_in: u64) -> bool {
        // Multiples of the golden ratio spread consecutive ids evenly.
        id.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) <= u64::MAX / one_in.max(1)
    }
}

/// Where an avatar is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Whereabouts {
    /// As in `sprawl/0`.
    pub instance: String,
    /// In metres.
    pub at: [f32; 2],
}
