//! Who is seated where, in the whole cluster.

use std::collections::{HashMap, HashSet};

use throng_core::EntityId;
use throng_core::admission::Instance;
use throng_core::cluster::NodeId;
use throng_plan::matchmaking::{self, Matchmaker, PlayerId};

/// One roster may lack a seat that is on its way to another edge.
const MISSES_MAX: u8 = 2;
/// The players of a node that has ended have this many rosters' time, a minute, to come back to their seats.
const MISSES_OF_ORPHANS_MAX: u8 = 12;

struct Seat {
    zone: String,
    edge: NodeId,
    /// How many rosters in a row have not had it.
    misses: u8,
}

/// Each change is also made to the matchmaker that is handed in.
#[derive(Default)]
pub(super) struct Seating {
    seats: HashMap<PlayerId, Seat>,
    /// Who has taken or left a seat, and whether that changed their zone.
    pub moves: Vec<(PlayerId, bool)>,
}

impl Seating {
    pub fn zone_of(&self, player: PlayerId) -> Option<&str> {
        self.seats.get(&player).map(|seat| seat.zone.as_str())
    }

    pub fn edge_of(&self, player: PlayerId) -> Option<NodeId> {
        self.seats.get(&player).map(|seat| seat.edge)
    }

    pub fn seat(&mut self, player: PlayerId, instance: Instance, edge: NodeId, matchmaker: &mut Matchmaker) {
        let former = self.seats.insert(player, Seat { zone: instance.zone.clone(), edge, misses: 0 });
        self.moves.push((player, former.is_none_or(|former| former.zone != instance.zone)));
        matchmaker.seated(player, &planned(instance));
        matchmaker.move_to_edge(player, edge);
    }

    pub fn leave(&mut self, player: PlayerId, matchmaker: &mut Matchmaker) {
        self.moves.push((player, self.seats.remove(&player).is_some()));
        matchmaker.left(player);
    }

    /// Makes up for reports that were lost, by all the seats that an edge has.
    pub fn check(&mut self, edge: NodeId, roster: Vec<(EntityId, Instance)>, matchmaker: &mut Matchmaker) {
        let listed = HashSet::<PlayerId>::from_iter(roster.iter().map(|(account, _)| account.0));
        self.miss(|player, at| at == edge && !listed.contains(&player), MISSES_MAX, matchmaker);
        for (EntityId(player), instance) in roster {
            match self.seats.get_mut(&player) {
                Some(seat) if seat.edge == edge && seat.zone == instance.zone => seat.misses = 0,
                // It may have left this edge since.
                Some(seat) if seat.edge != edge && seat.misses == 0 => {}
                _ => self.seat(player, instance, edge, matchmaker),
            }
        }
    }

    /// Counts a roster's time against the seats on edges that have ended.
    pub fn age_orphans(&mut self, is_member: impl Fn(NodeId) -> bool, matchmaker: &mut Matchmaker) {
        self.miss(|_, edge| !is_member(edge), MISSES_OF_ORPHANS_MAX, matchmaker);
    }

    fn miss(&mut self, is_missing: impl Fn(PlayerId, NodeId) -> bool, misses_max: u8, matchmaker: &mut Matchmaker) {
        let is_gone = |player: &PlayerId, seat: &mut Seat| {
            is_missing(*player, seat.edge) && {
                seat.misses += 1;
                seat.misses >= misses_max
            }
        };
        for (player, _) in self.seats.extract_if(is_gone) {
            self.moves.push((player, true));
            matchmaker.left(player);
        }
    }
}

pub(super) fn planned(Instance { zone, number }: Instance) -> matchmaking::Instance {
    matchmaking::Instance { zone, number }
}
