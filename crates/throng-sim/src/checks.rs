//! Invariants.

use std::collections::BTreeMap;

use throng_core::node::Node;
use throng_core::wire::Readers;
use throng_core::{Audience, Game, Seen, State};

use crate::Simulation;

/// A broken invariant.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(pub String);

/// As plain text, which is what `unwrap` then shows.
impl std::fmt::Debug for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        match $holds {
            true => {}
            false => return Err(Violation(format!($($message)*))),
        }
    };
}

impl<G: Game> Simulation<G> {
    /// Each body is stepped by one shard of one node, and each avatar in at most one instance.
    pub(crate) fn check_owners(&self) -> Result<(), Violation> {
        for (instance, world) in self.nodes().flat_map(Node::worlds) {
            require!(world.entities().count() == world.entity_count(), "the directory of {instance} is wrong");
        }
        let mut bodies: Vec<_> =
            self.entities().map(|(instance, it)| (it.id(), (!it.id().is_avatar()).then_some(instance))).collect();
        bodies.sort_unstable();
        let twice = bodies.windows(2).find(|pair| pair[0] == pair[1]);
        require!(twice.is_none(), "a body has two owners: {twice:?}");
        Ok(())
    }

    /// Checks a player's view against the truth of the node's last tick: that it has every body in range that the
    /// player may see, within its ring's bounds, and nothing hidden or far away.
    ///
    /// On a perfect link this holds on every tick. On others it holds once the world has been still for a moment.
    pub fn check_view(&self, player: usize) -> Result<(), Violation> {
        let (Some(play), Some(me)) = (self.players[player].client.play(), self.avatar(player)) else {
            return Err(Violation(format!("player {player} is not playing")));
        };
        let (instance, _) = self.entities().find(|(_, entity)| entity.id() == me.id()).expect("an avatar");
        let parts = self.nodes().flat_map(Node::worlds).filter(|(part, _)| *part == instance);
        let truths: Vec<_> = parts.flat_map(|(_, world)| world.scene().all()).collect();
        let zone = self.node().zones().find(|zone| zone.name == instance.zone).expect("an instance has a zone");
        let mut drawn: BTreeMap<_, _> = play.view.bodies(play.tick as f64).map(|body| (body.id, body)).collect();
        for &truth in &truths {
            let (id, distance) = (truth.id, me.position.to(truth.position).truncate().length());
            let is_in_group = truth.group != 0 && truth.group == me.group;
            let may_see = match truth.audience {
                Audience::Everyone => true,
                Audience::Group => is_in_group,
                Audience::Player(player) => player == me.id(),
                Audience::Chosen => truths.iter().any(|seen| seen.id == me.id() && self.game.shows(truth, seen)),
                Audience::Nobody => false,
            };
            let Some(body) = drawn.remove(&id) else {
                require!(!may_see || distance > zone.view_radius, "player {player} lacks {id}, {distance} m away");
                continue;
            };
            require!(may_see, "player {player} sees {id}, which is hidden from them");
            require!(distance <= zone.view_radius + 2.0 * zone.cell, "player {player} sees {id}, {distance} m away");
            let ring = zone.rings.iter().rfind(|ring| ring.from <= distance).expect("the first ring starts at 0");
            let error = body.position.distance(truth.position);
            require!(error <= ring.position_error + 1e-5, "player {player} has {id} {error} m off at {distance} m");
            let shares_group = is_in_group && matches!(truth.audience, Audience::Everyone | Audience::Group);
            let reader = if shares_group { Readers::Group } else { Readers::Everyone };
            check_fields(truth, &body.body, reader, ring.looseness)
                .map_err(|Violation(what)| Violation(format!("player {player} has {what}")))?;
        }
        require!(drawn.is_empty(), "player {player} still sees {:?}, which are gone", drawn.keys());
        Ok(())
    }

    /// Checks that the store holds just the items that were created and not used up, and that every copy in the node
    /// and in a client agrees with the store. It holds whenever no trade is under way.
    pub fn check_items(&self) -> Result<(), Violation> {
        let mut unaccounted = self.store.issued.clone();
        for (kind, &count) in self.store.holders().values().flat_map(|inventory| &inventory.items) {
            *unaccounted.entry(kind.clone()).or_default() -= i128::from(count);
        }
        require!(unaccounted.values().all(|&count| count == 0), "items are not conserved: {unaccounted:?}");
        for (id, inventory) in self.store.holders() {
            let entity = self.entity(*id);
            let is_open =
                |(home, _): &(_, _)| self.nodes().flat_map(Node::worlds).any(|(instance, _)| instance == home);
            let is_expected = !id.is_avatar() && self.store.saved(*id).is_some_and(is_open);
            require!(entity.is_some() || !is_expected, "durable object {id} is not in the world");
            require!(entity.is_none_or(|entity| entity.inventory() == inventory), "the node has other items for {id}");
        }
        for player in self.players.iter().filter(|player| player.client.play().is_some()) {
            let is_seated = player.client.status() == throng_core::client::Status::Seated;
            let agrees = *player.client.inventory() == self.store.holders()[&player.account].items;
            require!(agrees || !is_seated, "{} was told of other items than the store has", player.account);
        }
        Ok(())
    }
}

/// Each field that `reader` is sent is within its tolerance, and each other one has its default.
fn check_fields<G: Game>(truth: &Seen<G>, drawn: &G::Body, reader: Readers, looseness: f32) -> Result<(), Violation> {
    let [true_words, drawn_words, defaults] = [truth.body, *drawn, G::Body::default()].map(|body| body.to_words());
    for (index, field) in G::Body::FIELDS.iter().enumerate() {
        let (expected, tolerance) = match field.readers <= reader {
            true => (true_words[index], field.tolerance_words * f64::from(looseness)),
            false => (defaults[index], 0.0),
        };
        let is_close = field.distance(drawn_words[index], expected) as f64 <= tolerance;
        require!(is_close, "`{}` of {} as word {} and not {expected}", field.name, truth.id, drawn_words[index]);
    }
    Ok(())
}
