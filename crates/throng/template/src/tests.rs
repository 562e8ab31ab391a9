//! The real server and real clients, on virtual time.

use std::time::Duration;

use throng::Rng;
use throng_sim::{Settings, Simulation};

use crate::bot;
use crate::rules::Hoard;

/// A world in which one player, a bot, is gathering.
fn start() -> (Simulation<Hoard>, usize) {
    let mut sim = Simulation::new(Hoard, Settings::seeded(1));
    let ada = sim.enter("Ada");
    sim.players[ada].bot = Some(bot::create(Rng::new(1)));
    (sim, ada)
}

#[test]
fn banked_coins_outlast_a_restart() {
    let (mut sim, ada) = start();
    sim.until("Ada banks her coins", |sim| sim.me(ada).body.score > 0);
    let banked = sim.me(ada).body;
    assert_eq!(banked.load, 0);

    sim.restart();
    sim.until("Ada is back", |sim| sim.is_playing(ada));
    assert_eq!(sim.me(ada).body.score, banked.score);
}

#[test]
fn a_shove_spills_the_load() {
    let (mut sim, ada) = start();
    let bob = sim.enter("Bob");
    sim.until("Ada has two coins", |sim| sim.me(ada).body.load >= 2);
    sim.players[ada].bot = None;
    sim.run(Duration::from_secs(1));
    sim.walk_to(bob, sim.me(ada).position, 2.0);

    let (load, entities) = (sim.me(ada).body.load, sim.entities().count());
    sim.players[bob].input.action.shove = true;
    sim.until("Ada drops her coins", |sim| sim.me(ada).body.load == 0);
    assert!(load >= 2);
    assert_eq!(sim.entities().count(), entities + usize::from(load));
}
