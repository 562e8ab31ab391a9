//! One node on worlds that are unlike the two workloads. `docs/benchmarks.md` has the results.

use std::sync::Arc;
use std::time::{Duration, Instant};

use throng::world::{Layout, World};
use throng::{Angle, Game, Rng, State};
use throng_sim::{Settings, Simulation};

use crate::TICK_RATE;
use crate::plain::{Body, Figure, Plain, Walker, ZONE};

const SECONDS: u32 = 3;

macro_rules! many_fields {
    ($($name:ident)*) => {
        /// Forty fields, one of which changes about five times a second.
        #[derive(State, Clone, Copy, Debug, Default, PartialEq)]
        struct Forty {
            #[state(bits = 10, tolerance = 1.8)]
            yaw: Angle,
            $($name: u16,)*
        }

        impl Figure for Forty {
            fn live(&mut self, yaw: Angle, rng: &mut Rng) {
                self.yaw = yaw;
                if rng.chance(0.25) {
                    let fields = [$(&mut self.$name),*];
                    *fields[rng.below(fields.len())] = rng.bits() as u16;
                }
            }
        }
    };
}

many_fields!(a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 a10 a11 a12 b0 b1 b2 b3 b4 b5 b6 b7 b8 b9 b10 b11 b12 c0 c1 c2 c3 c4 c5 c6 c7 c8 c9 c10 c11 c12);

/// Prints a Markdown row for each kind of world, at three sizes.
pub fn worlds() {
    let plain = |players| Plain::<Body>::new(players, TICK_RATE, 0);
    // Half of the usual area for each, since players see NPCs too.
    let with_npcs = |npcs: usize, do_npcs_walk| {
        let mut game = plain(npcs / 2);
        (game.npcs, game.do_npcs_walk) = (npcs, do_npcs_walk);
        game
    };
    let crowds = [40, 400, 4000];
    row("Walking players", crowds, |players| cost(plain(players), players, false));
    row("Players who turn at random on every tick", crowds, |players| cost(plain(players), players, true));
    row("Players with forty fields", crowds, |players| {
        cost(Plain::<Forty>::new(players, TICK_RATE, 0), players, false)
    });
    row("Players on one spot, 10 m wide", [20, 200, 2000], |players| {
        let mut game = plain(players);
        game.side = 10.0;
        cost(game, players, false)
    });
    row("Idle NPCs, and 100 players", [1000, 10_000, 100_000], |npcs| cost(with_npcs(npcs, false), 100, false));
    row("Walking NPCs, and 100 players", [1000, 10_000, 100_000], |npcs| cost(with_npcs(npcs, true), 100, false));
}

fn row(name: &str, sizes: [usize; 3], cost: impl Fn(usize) -> (Duration, u64)) {
    let cells = sizes.map(|size| {
        let (tick, bytes) = cost(size);
        format!("{size}: {:.2} ms, {:.1} kB/s", tick.as_secs_f64() * 1e3, bytes as f64 / 1e3)
    });
    println!("| {name} | {} |", cells.join(" | "));
}

/// A tick's CPU time, and what a player is sent each second.
fn cost<B: Figure>(game: Plain<B>, players: usize, is_erratic: bool) -> (Duration, u64) {
    let settings = Settings { step: Duration::from_secs(1) / TICK_RATE, decodes_views: false, ..Settings::default() };
    let mut sim = Simulation::new(game, settings);
    for number in 0..players {
        let mut walker = Walker::new(&game, Rng::new(number as u64), None);
        walker.is_erratic = is_erratic;
        sim.join(&format!("player-{number}"), ZONE);
        sim.players[number].bot = Some(Box::new(walker));
    }
    sim.run(Duration::from_secs(SECONDS.into()));
    assert!(sim.players.iter().all(|player| player.client.play().is_some()));
    sim.stopwatch = || cpu_time::ThreadTime::now().as_duration();
    sim.take_meters();
    sim.run(Duration::from_secs(SECONDS.into()));
    let meter = sim.take_meters()[0];
    (meter.worked / (SECONDS * TICK_RATE), meter.player_bytes / (players as u64 * u64::from(SECONDS)))
}

/// The tick alone with 100,000 walking NPCs, on one thread and on several by turns.
pub fn threads(count: usize) {
    let mut game = Plain::<Body>::new(50_000, TICK_RATE, 0);
    game.npcs = 100_000;
    let mut world = World::new(Arc::new(game), game.zones().remove(0), Layout::default()).expect("the zone is valid");
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count).build().expect("threads can be started");
    let mut time = |is_parallel| {
        let began = Instant::now();
        pool.install(|| (0..10).for_each(|_| drop(world.tick(is_parallel))));
        began.elapsed() / 10
    };
    let rounds = [(); 15].map(|()| [time(false), time(true)]);
    let [one, many] = [0, 1].map(|which| {
        let mut times = rounds.map(|round| round[which]);
        times.sort_unstable();
        times[times.len() / 2]
    });
    println!("a tick takes {one:.2?} on one thread and {many:.2?} on {count}: {:.2} times", one.div_duration_f64(many));
}
