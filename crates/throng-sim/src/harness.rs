//! What a game's tests do most: play as a person would, and wait for what comes of it.

use std::time::Duration;

use throng_core::bot::Bot;
use throng_core::client::{Client, Happening};
use throng_core::node::Node;
use throng_core::{Entity, Game, Input, Moment, Point, Steer};

use crate::Simulation;

/// Virtual time costs little, so every wait is generous.
const PATIENCE: Duration = Duration::from_secs(60);

struct Script<F>(F);

impl<G: Game, F: FnMut(&mut Client<G>, Duration) -> Input<G::Action> + Send> Bot<G> for Script<F> {
    fn act(&mut self, client: &mut Client<G>, now: Duration) -> Input<G::Action> {
        self.0(client, now)
    }
}

impl<G: Game> Simulation<G> {
    /// Has a new player join the first zone, and waits until they are playing.
    #[track_caller]
    pub fn enter(&mut self, name: &str) -> usize {
        let zone = self.node().zones().next().expect("a game has a zone").name.clone();
        let player = self.join(name, &zone);
        self.until("the player is in", |sim| sim.is_playing(player));
        player
    }

    /// Whether a player has an avatar, and their client knows it.
    pub fn is_playing(&self, player: usize) -> bool {
        let client = &self.players[player].client;
        client.status() == throng_core::client::Status::Seated
            && client.play().is_some()
            && self.avatar(player).is_some()
    }

    /// Lets time pass until `holds`, and returns how long that took.
    ///
    /// # Panics
    /// Naming `what` was awaited, after a minute of virtual time or at any [fault](Simulation::faults) in game code.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) -> Duration {
        let took = self.run_until(PATIENCE, |sim| !sim.faults.is_empty() || holds(sim));
        if let Some(fault) = self.faults.first() {
            panic!("a fault while waiting until {what}: {fault}");
        }
        let Some(took) = took else { panic!("gave up waiting until {what}") };
        took
    }

    /// A player's avatar.
    ///
    /// # Panics
    /// If it is not in the world.
    #[track_caller]
    pub fn me(&self, player: usize) -> &Entity<G> {
        let Some(avatar) = self.avatar(player) else { panic!("player {player} has no avatar") };
        avatar
    }

    /// Of the entities in a player's instance for which `suits` holds, the nearest to them.
    pub fn nearest(&self, player: usize, mut suits: impl FnMut(&Entity<G>) -> bool) -> Option<&Entity<G>> {
        let (home, me) = self.entities().find(|(_, entity)| entity.id() == self.players[player].account)?;
        let others = self.entities().filter(|&(instance, it)| instance == home && it.id() != me.id() && suits(it));
        others.map(|(_, it)| it).min_by_key(|it| (it.position.distance(me.position).to_bits(), it.id()))
    }

    /// Has a player's client send a command, which takes as long as their link does.
    #[track_caller]
    pub fn command(&mut self, player: usize, command: G::Command) {
        self.players[player].client.command(&command).expect("the command can be sent");
    }

    /// Every notice that a player has been sent, oldest first, but for those that a bot heard.
    pub fn notices(&self, player: usize) -> impl DoubleEndedIterator<Item = &G::Notice> {
        let heard = self.players[player].heard.iter();
        heard.filter_map(|happening| if let Happening::Notice(notice) = happening { Some(notice) } else { None })
    }

    /// How many of `kind` the store has for a player, whether or not they are playing.
    pub fn items(&self, player: usize, kind: &str) -> u64 {
        self.store.holders().get(&self.players[player].account).map_or(0, |inventory| inventory.count(kind))
    }

    /// Puts a closure at a player's controls, which is called for each input as a [`Bot`] is.
    pub fn script(
        &mut self,
        player: usize,
        act: impl FnMut(&mut Client<G>, Duration) -> Input<G::Action> + Send + 'static,
    ) {
        self.players[player].bot = Some(Box::new(Script(act)));
    }

    /// Walks a player by the shared mover until they are `within` so many metres of `goal`, and waits for them to stop.
    /// They go straight, and follow the edge of any solid in the way.
    #[track_caller]
    pub fn walk_to(&mut self, player: usize, goal: Point, within: f32) {
        let start = self.now();
        while self.now() < start + PATIENCE * 5 {
            let play = self.players[player].client.play();
            let place = play.map(|play| play.predicted.pose.position);
            let is_there = place.is_some_and(|place| place.to(goal).truncate().length() <= within);
            let steer = play.zip(place).filter(|_| !is_there).map(|(play, place)| play.terrain.steer(place, goal));
            self.players[player].input.steer =
                steer.unwrap_or(Steer { forward: 0.0, ..self.players[player].input.steer });
            if is_there && self.avatar(player).map(|me| me.position) == place {
                return;
            }
            self.step();
        }
        panic!("player {player} found no way to {}", goal.to_metres());
    }

    /// What the wall clock says.
    pub fn date(&self) -> Moment {
        self.epoch + self.now()
    }

    /// Puts the wall clock forward with no tick between, as if the server had been off for so long.
    pub fn skip(&mut self, duration: Duration) {
        self.epoch = self.epoch + duration;
    }

    /// Gives a player items in the store, from before they joined.
    ///
    /// # Panics
    /// If time has passed since [`Simulation::join`], so that a node may have read their inventory.
    #[track_caller]
    pub fn endow(&mut self, player: usize, kind: &str, count: u64) {
        let account = self.players[player].account;
        let is_known = self.nodes().flat_map(Node::worlds).any(|(_, world)| world.entity(account).is_some());
        assert!(!is_known && self.players[player].connection.is_none(), "endow a player straight after `join`");
        self.store.endow(account, kind, count);
    }
}
