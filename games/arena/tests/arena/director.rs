use throng_arena::{Arena, Aura, BREAK_SECONDS, Command, Notice, PIT, ROUND_SECONDS, Round, Row, SPRAWL, TROPHY};

use crate::stage::*;

fn board(sim: &Sim) -> Option<(Vec<Row>, Round)> {
    notices(sim, 0).rev().find_map(|notice| match notice {
        Notice::Board { rows, round, .. } => Some((rows.clone(), (*round)?)),
        _ => None,
    })
}

#[test]
fn a_round_ends_in_trophies_and_a_truce_and_the_next_starts_afresh() {
    let mut sim = start(Arena::Game, PIT, 6);
    script(&mut sim, 1..6, "hunt");
    command(&mut sim, 0, Command::Watch);
    run(&mut sim, ROUND_SECONDS + 4.0);
    let (rows, round) = board(&sim).unwrap();
    assert_eq!((round.number, round.over), (1, true));
    assert!(rows.is_sorted_by(|a, b| a.score >= b.score) && rows[3].score > 0, "{rows:?}");
    for (rank, row) in rows.iter().enumerate() {
        let inventory = sim.players[row.name[1..].parse::<usize>().unwrap()].client.inventory();
        assert_eq!(inventory.get(TROPHY), (rank < 3).then_some(&1));
    }
    assert!((0..6).all(|player| body(&sim, player).aura == Aura::Shield && body(&sim, player).health > 0));

    script(&mut sim, 1..6, "idle");
    run(&mut sim, BREAK_SECONDS - 2.0);
    let (rows, round) = board(&sim).unwrap();
    assert_eq!((round.number, round.over, rows[0].score), (2, false, 0));
}

#[test]
fn the_fallen_come_back_further_from_the_living_than_chance_would_put_them() {
    let mut sim = start(Arena::Game, PIT, 12);
    script(&mut sim, 0..12, "hunt");
    let (mut assigned, mut by_chance, mut rng) = (Vec::new(), Vec::new(), throng::Rng::new(0));
    while assigned.len() < 30 {
        let dead: Vec<_> = (0..12).filter(|&player| body(&sim, player).health == 0).collect();
        run(&mut sim, 0.1);
        for player in dead.into_iter().filter(|&player| body(&sim, player).health > 0) {
            let living = || (0..12).filter(|&other| other != player && body(&sim, other).health > 0);
            let room = |point| living().map(|other| place(&sim, other).distance(point)).fold(f32::MAX, f32::min);
            assigned.push(room(place(&sim, player)));
            let terrain = &sim.players[0].client.play().unwrap().terrain;
            by_chance.extend((0..100).map(|_| room(terrain.random_place(&mut rng))));
        }
        assert!(sim.now() < secs(170.0), "too few deaths");
    }
    let [assigned, by_chance] = [assigned, by_chance].map(|rooms| rooms.iter().sum::<f32>() / rooms.len() as f32);
    assert!(assigned > 1.15 * by_chance, "{assigned} m against {by_chance} m");
}

#[test]
fn commands_are_limited() {
    let mut sim = start(Arena::Game, SPRAWL, 1);
    (0..5).for_each(|_| command(&mut sim, 0, Command::Watch));
    assert!(!was_told(&sim, 0, "Not so fast"));
    (0..30).for_each(|_| sim.players[0].client.command(&Command::Watch).unwrap());
    run(&mut sim, 0.5);
    assert!(was_told(&sim, 0, "Not so fast"));
}
