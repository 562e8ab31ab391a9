//! What a node tells its lobby of the cluster.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use throng_wire::Point;

use super::Node;
use super::steward::SILENCE_MAX;
use crate::admission::{Instance, Report};
use crate::cluster::peer::Peer;
use crate::cluster::{NodeId, Table};
use crate::game::Stage;
use crate::world::Placement;
use crate::{Game, Rng};

/// How often lobbies are told of every seat, since a link may have lost a report.
const ROSTER_INTERVAL: Duration = Duration::from_secs(5);

/// The cluster as one node sees it: which nodes take players, and which of them steps each place.
pub struct Atlas {
    /// The node whose view this is.
    pub me: NodeId,
    /// The members that take players and are not silent, oldest first. The first one's lobby is the *registrar*, which
    /// places every joiner, and the second one's is its *deputy*.
    pub edges: Vec<NodeId>,
    /// The placement table.
    pub table: Table,
    zones: Vec<(Arc<Stage>, Arc<Placement>)>,
}

impl Atlas {
    /// Where an avatar will enter an instance, given where it was last saved in that zone and a random number, and the
    /// node that owns that place. `None` if the instance is not laid out yet.
    pub fn arrival(&self, instance: &Instance, saved: Option<Point>, random: u64) -> Option<(Point, NodeId)> {
        let (stage, placement) = self.zones.iter().find(|(stage, _)| stage.zone.name == instance.zone)?;
        let saved = saved.filter(|&place| stage.grid.clamp(place) == place);
        let place = saved.unwrap_or_else(|| stage.terrain.random_place(&mut Rng::new(random)));
        let plot = &self.table.plots[&self.table.plot_of(instance)?];
        Some((place, plot.owner(placement.ranks[stage.grid.cell_at(place) as usize])))
    }
}

impl fmt::Debug for Atlas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Atlas").field("me", &self.me).field("edges", &self.edges).finish_non_exhaustive()
    }
}

impl<G: Game> Node<G> {
    /// In a cluster, after a tick's reports of seats: an atlas if it has changed, and a roster if one is due.
    pub(super) fn brief_lobbies(&mut self) {
        if self.steward.is_alone() {
            return;
        }
        let edges = Vec::from_iter(self.table.active().filter(|&node| !self.is_silent(node, SILENCE_MAX)));
        let told = self.steward.atlas.as_ref().map_or(&[][..], |told| &told.edges);
        let mut readers = BTreeSet::from_iter(edges.iter().filter(|&node| *node != self.id && !told.contains(node)));
        if self.tick.is_multiple_of(self.ticks(ROSTER_INTERVAL)) {
            // The registrar and its deputy place joiners by it. The others only tell friends, so they take turns.
            let turn = (self.tick / self.ticks(ROSTER_INTERVAL) + self.id) as usize % edges.len().max(1);
            readers.extend(edges.iter().take(2).chain(edges.get(turn)).chain([&self.id]));
        }
        if !readers.is_empty() {
            let seats = self.edge.admissions().map(|admission| (admission.account, admission.instance.clone()));
            let roster = Peer::<G>::Report(Report::Roster(self.id, seats.collect()));
            readers.into_iter().for_each(|&node| self.post.send(node, &roster));
        }
        if self
            .steward
            .atlas
            .as_ref()
            .is_none_or(|told| told.table.revision != self.table.revision || told.edges != edges)
        {
            let first = self.worlds().filter(|(instance, _)| instance.number == 0);
            let zones = first.map(|(_, world)| (world.stage().clone(), world.scene().placement.clone())).collect();
            let atlas = Arc::new(Atlas { me: self.id, edges, table: self.table.clone(), zones });
            self.reports.push_back(Report::Atlas(self.steward.atlas.insert(atlas).clone()));
        }
    }
}
