//! Timers, and the wall clock.

use throng::*;
use throng_sim::Settings;

use crate::cluster::{host, trio};
use crate::meadow::*;

/// The numbers of the letters that an entity has had from itself.
pub fn rung(entity: &Entity<Meadow>) -> &[u32] {
    entity.memory.letters_heard.get(&entity.id()).map_or(&[], |numbers| numbers)
}

fn alone() -> Sim {
    with_players(Meadow::EMPTY, Settings::seeded(1), &[(100.0, 100.0)])
}

#[test]
fn a_timer_fires_once_on_its_tick_unless_it_is_cancelled() {
    let mut sim = alone();
    for command in [Command::Remind(1, secs(2), 1), Command::Remind(2, secs(1), 1), Command::Cancel] {
        sim.command(0, command);
    }
    sim.command(0, Command::Remind(3, secs(2), 1));
    sim.until("they are set", |sim| sim.me(0).memory.timer.is_some());
    assert_eq!(sim.until("they fire", |sim| !rung(sim.me(0)).is_empty()), secs(2));
    sim.run(secs(3));
    assert_eq!(rung(sim.me(0)), [1, 3]);
}

#[test]
fn timers_in_ticks_and_on_the_wall_clock_wake_a_sleeper() {
    let mut sim = alone();
    sim.command(0, Command::Bury(0));
    sim.until("there is a chest", |sim| sim.nearest(0, |_| true).is_some());
    let chest = sim.nearest(0, |_| true).unwrap().id();
    sim.command(0, Command::Write(chest));
    sim.run(secs(2));
    assert_eq!(rung(sim.entity(chest).unwrap()), [1]);
    sim.skip(secs(56));
    let waited = sim.until("the minute is up", |sim| rung(sim.entity(chest).unwrap()) == [1, 2]);
    assert!((secs(1)..secs(4)).contains(&waited), "{waited:?}");
}

#[test]
fn a_step_that_sets_too_many_timers_sets_none() {
    let mut sim = alone();
    sim.command(0, Command::Remind(1, millis(100), 1025));
    sim.run(secs(1));
    assert!(sim.faults.remove(0).message.contains("1,024 timers") && rung(sim.me(0)).is_empty());
    sim.command(0, Command::Remind(1, millis(100), 1024));
    sim.until("all fire", |sim| rung(sim.me(0)).len() == 1024);
}

/// Sends player 0 to a part of the meadow that another node has.
pub fn cross_to_another_node(sim: &mut Sim) {
    let first = host(sim, 0);
    for (x, y) in [(20.0, 20.0), (580.0, 580.0), (20.0, 580.0), (580.0, 20.0)] {
        sim.command(0, Command::Teleport(Point::metres(x, y, 0.0)));
        sim.run(millis(400));
        if host(sim, 0) != first {
            return;
        }
    }
    panic!("one node has every corner");
}

#[test]
fn timers_follow_their_entity_to_another_node_and_through_its_death() {
    let mut sim = trio(Meadow::EMPTY);
    sim.command(0, Command::Remind(1, secs(5), 1));
    sim.command(0, Command::RemindAt(2, sim.date() + secs(8)));
    cross_to_another_node(&mut sim);
    sim.kill(host(&sim, 0));
    sim.run(secs(2));
    assert!(rung(sim.me(0)).is_empty());
    sim.run(secs(8));
    assert_eq!(rung(sim.me(0)), [1, 2]);
}
