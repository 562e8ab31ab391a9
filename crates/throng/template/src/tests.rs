//! The real server and real clients, on virtual time.

use std::time::Duration;

use throng::{Angle, Rng};
use throng_sim::{Settings, Simulation};

use crate::bot;
use crate::rules::{Body, Hoard};

const PATIENCE: Duration = Duration::from_secs(60);

fn body(sim: &Simulation<Hoard>, player: usize) -> Body {
    sim.avatar(player).map(|avatar| avatar.body).unwrap_or_default()
}

/// A world in which one player, a bot, is gathering.
fn start() -> (Simulation<Hoard>, usize) {
    let mut sim = Simulation::new(Hoard, Settings::seeded(1));
    let ada = sim.join("Ada", "meadow");
    sim.players[ada].bot = Some(bot::create(Rng::new(1)));
    (sim, ada)
}

#[test]
fn banked_coins_outlast_a_restart() {
    let (mut sim, ada) = start();
    sim.run_until(PATIENCE, |sim| body(sim, ada).score > 0).expect("Ada banks her coins");
    let banked = body(&sim, ada);
    assert_eq!(banked.load, 0);

    sim.restart();
    sim.run_until(PATIENCE, |sim| sim.avatar(ada).is_some()).expect("Ada is back");
    assert_eq!(body(&sim, ada).score, banked.score);
}

#[test]
fn a_shove_spills_the_load() {
    let (mut sim, ada) = start();
    let bob = sim.join("Bob", "meadow");
    sim.run_until(PATIENCE, |sim| body(sim, ada).load >= 2).expect("Ada gathers coins");
    sim.players[ada].bot = None;

    // Bob walks up to her.
    loop {
        let way = sim.avatar(bob).unwrap().position.to(sim.avatar(ada).unwrap().position);
        if way.length() < 2.0 {
            break;
        }
        assert!(sim.now() < PATIENCE, "Bob never reaches Ada");
        (sim.players[bob].input.steer.forward, sim.players[bob].input.steer.yaw) = (1.0, Angle::of(way.x, way.y));
        sim.run(Duration::from_millis(50));
    }
    let (before, entities) = (body(&sim, ada), sim.entities().count());
    sim.players[bob].input.action.shove = true;
    sim.run_until(Duration::from_secs(1), |sim| body(sim, ada).load == 0).expect("Ada drops her coins");
    assert_eq!(sim.entities().count(), entities + usize::from(before.load));
    assert_eq!(body(&sim, ada).score, before.score);
}
