//! Calls to outside services.

use std::collections::BTreeSet;

use throng::*;
use throng_sim::Settings;

use crate::cluster::{host, trio};
use crate::meadow::*;
use crate::timers::cross_to_another_node;

/// A service that answers with the path that it was asked for.
pub fn open_shop(sim: &mut Sim, delay: std::time::Duration) {
    sim.services.delay = delay;
    sim.services.mock("shop", |call| Ok(Response::ok(&call.path)));
}

fn call(sim: &mut Sim, path: &str) {
    let before = sim.services.calls.len();
    sim.command(0, Command::Call(Call::get("shop", path)));
    sim.until("it is sent", |sim| sim.services.calls.len() > before);
}

#[test]
fn each_call_has_a_key_of_its_own_and_one_answer() {
    let mut sim = with_players(Meadow::EMPTY, Settings::seeded(1), &[(100.0, 100.0)]);
    open_shop(&mut sim, millis(500));
    sim.services.mock("bard", |_| Ok(Response::ok(&"a".repeat(Response::BYTES_MAX))));
    for service in ["shop", "shop", "bank", "bard"] {
        sim.command(0, Command::Call(Call::get(service, "/")));
    }
    sim.run(millis(400));
    assert_eq!(sim.me(0).memory.answers, []);
    sim.run(secs(5));
    let answer = Ok(Response::ok(&"/"));
    assert_eq!(sim.me(0).memory.answers, [answer.clone(), answer, Err(CallError::Unknown), Err(CallError::TooLong)]);
    assert_eq!(BTreeSet::from_iter(sim.services.calls.iter().map(|call| &call.key)).len(), 4);
}

#[test]
fn an_answer_follows_its_entity_and_a_failover_repeats_the_call_with_its_key() {
    let mut sim = trio(Meadow::EMPTY);
    open_shop(&mut sim, millis(1700));
    call(&mut sim, "/crossing");
    cross_to_another_node(&mut sim);
    sim.run(secs(3));
    assert_eq!(sim.services.calls.len(), 1);

    call(&mut sim, "/dying");
    sim.kill(host(&sim, 0));
    sim.run(secs(6));
    assert!(matches!(&sim.services.calls[1..], [first, repeat] if first == repeat), "{:?}", sim.services.calls);
    assert_eq!(sim.me(0).memory.answers, ["/crossing", "/dying"].map(|path| Ok(Response::ok(&path))));
}

#[test]
fn a_call_is_not_sent_until_a_replica_knows_of_it() {
    let mut sim = trio(Meadow::EMPTY);
    open_shop(&mut sim, millis(0));
    sim.run(secs(3));
    let machine = host(&sim, 0);
    sim.machines[machine].is_mute = true;
    sim.command(0, Command::Call(Call::get("shop", "/")));
    sim.command(0, Command::Count(1));
    sim.run(millis(300));
    assert_eq!((&sim.me(0).memory.counted[..], &sim.services.calls[..]), (&[1][..], &[][..]));
    sim.machines[machine].is_mute = false;
    sim.until("it is answered", |sim| sim.avatar(0).is_some_and(|me| me.memory.answers.len() == 1));
}
