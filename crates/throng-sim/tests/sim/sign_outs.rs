//! What nodes do when an account is signed out, or its record is edited.

use throng::admission::Order;
use throng::client::{Parting, Status};
use throng::wire::packet::Farewell;
use throng_sim::Settings;

use crate::cluster::trio;
use crate::meadow::*;

fn tell(sim: &mut Sim, machine: usize, order: &Order) {
    let now = sim.now();
    sim.machines[machine].node.handle_order(now, order.clone());
}

fn is_signed_out(sim: &Sim) -> bool {
    sim.players[0].client.status() == Status::Parted(Parting::Dismissed(Farewell::SignedOut))
}

#[test]
fn a_sign_out_ends_the_seat_and_older_tickets_on_every_node_but_no_later_login() {
    let mut sim = trio(Meadow::EMPTY);
    let order = Order::SignOut(sim.players[0].account, 5);
    (0..3).for_each(|machine| tell(&mut sim, machine, &order));
    assert!(sim.run_until(millis(200), is_signed_out).is_some());
    assert!(sim.run_until(millis(500), |sim| sim.avatar(0).is_none()).is_some());
    // The simulator's lobby goes on giving out tickets, as a real one does for a join that it had already checked.
    for lobby in 0..3 {
        sim.players[0].lobby = lobby;
        sim.reload(0);
        assert!(sim.run_until(secs(1), is_signed_out).is_some());
        assert_eq!(sim.run_until(secs(1), |sim| sim.avatar(0).is_some()), None);
    }

    sim.players[0].sign_outs_seen = 5;
    until_playing(&mut sim);
    (0..3).for_each(|machine| tell(&mut sim, machine, &order));
    assert_eq!(sim.run_until(secs(2), is_signed_out), None);
    sim.check_items().unwrap();
}

/// The claim that the store has player 0's avatar under.
fn claim(sim: &Sim) -> Option<u64> {
    sim.store.claim(sim.players[0].account)
}

#[test]
fn a_recalled_avatar_is_loaded_again_once_while_its_player_stays_connected() {
    for mut sim in [with_players(Meadow::EMPTY, Settings::default(), &[(10.0, 10.0)]), trio(Meadow::EMPTY)] {
        sim.players[0].bot = None;
        order(&mut sim, 0, Command::Paint(77));
        sim.run(secs(1));
        let (first, moves) = (claim(&sim).unwrap(), sim.players[0].moves);
        let recall = Order::Recall(sim.players[0].account, first);
        let recall_everywhere = |sim: &mut Sim| (0..sim.machines.len()).for_each(|machine| tell(sim, machine, &recall));
        recall_everywhere(&mut sim);
        let is_back = |sim: &Sim| sim.avatar(0).is_some() && claim(sim).is_some_and(|claim| claim != first);
        assert!(sim.run_until(millis(500), is_back).is_some());

        let second = claim(&sim);
        recall_everywhere(&mut sim);
        order(&mut sim, 0, Command::Count(7));
        sim.run(secs(2));
        let avatar = sim.avatar(0).unwrap();
        assert_eq!((avatar.body.paint, &avatar.memory.counted[..]), (77, &[7][..]));
        assert_eq!((claim(&sim), sim.players[0].moves), (second, moves));
        sim.check_items().unwrap();
    }
}
