//! Bots for both servers. They print "ready" once all have joined, measure from one line of standard input to the
//! next, and print their figures as JSON.
//!
//! Each has its own socket and the library's own connection. A Bevy world each would let a core drive only a few dozen,
//! so they read and acknowledge replication messages without spawning entities. Both libraries use replicon's format.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::mpsc::{self, TryRecvError},
    time::{Duration, Instant},
};

use bevy::prelude::Result;
use bevy_replicon::postcard_utils::{entity_from_buf, from_buf};
use bytes::{Buf, Bytes};
use serde_json::json;

use crate::{
    crowd::{Echo, Input, TICK},
    wire::{Path, Wire},
};

/// Squads take turns through each tick to send, as independent players would.
const SQUADS: usize = 25;
/// One bot in this many times its inputs, so that echoes cost the server little.
const TIMED_EVERY: usize = 8;
/// Replicon's flags for the optional parts of a mutate message.
const HAS_USERDATA: u8 = 1;
const HAS_COUNT: u8 = 2;

/// The connections of some bots, in one library.
pub trait Squad {
    fn connect(server: SocketAddr, bots: &[Bot]) -> Self;
    /// Hands each bot what has arrived for it.
    fn hear(&mut self, bots: &mut [Bot]);
    /// Sends each bot's input and acknowledgements together, which is the cheapest for the server.
    fn speak(&mut self, bots: &mut [Bot]);
}

#[derive(Default)]
struct Tally {
    bytes: usize,
    snapshots: usize,
    bodies: usize,
    latencies: Vec<Duration>,
}

pub struct Bot {
    pub id: u64,
    pub wire: Wire,
    pub is_connected: bool,
    heading: u8,
    turns_at: Instant,
    inputs: u32,
    /// When each of the latest inputs that has had no echo was made.
    unanswered: VecDeque<Instant>,
    newest_tick: u32,
    acks: Vec<u8>,
    tally: Tally,
}

impl Bot {
    fn new(id: usize, wire: Wire) -> Self {
        Self {
            id: id as u64,
            wire,
            is_connected: false,
            heading: 0,
            turns_at: Instant::now(),
            inputs: 0,
            unanswered: VecDeque::new(),
            newest_tick: 0,
            acks: Vec::new(),
            tally: Tally::default(),
        }
    }

    pub fn input(&mut self) -> Input {
        let now = Instant::now();
        if now >= self.turns_at {
            (self.heading, self.turns_at) = (fastrand::u8(..), now + Duration::from_millis(fastrand::u64(1000..3000)));
        }
        self.inputs += 1;
        let is_timed = (self.id as usize).is_multiple_of(TIMED_EVERY);
        self.unanswered.extend(is_timed.then_some(now));
        Input { heading: self.heading, echo: is_timed.then_some(Echo(self.inputs)) }
    }

    /// Every input up to this one counts, or a slow server would hide its longest waits.
    pub fn hear_echo(&mut self, Echo(input): Echo) {
        let answered = self.unanswered.len().saturating_sub((self.inputs - input) as usize);
        self.tally.latencies.extend(self.unanswered.drain(..answered).map(|made| made.elapsed()));
    }

    /// Every body moves on every tick, so a tick's mutate messages name all that are in view.
    pub fn hear_mutations(&mut self, mut message: Bytes) -> Result {
        let flags = message.try_get_u8()?;
        self.acks.extend(message.try_get_u16()?.to_be_bytes());
        let (_update_tick, tick): (u32, u32) = from_buf(&mut message)?;
        if flags & HAS_USERDATA != 0 {
            skip_sized(&mut message)?;
        }
        if flags & HAS_COUNT != 0 {
            from_buf::<usize, _>(&mut message)?;
        }
        while message.has_remaining() {
            entity_from_buf(&mut message)?;
            skip_sized(&mut message)?;
            self.tally.bodies += 1;
        }
        self.tally.snapshots += usize::from(tick > self.newest_tick);
        self.newest_tick = self.newest_tick.max(tick);
        Ok(())
    }

    pub fn take_acks(&mut self) -> Option<Bytes> {
        (!self.acks.is_empty()).then(|| std::mem::take(&mut self.acks).into())
    }
}

fn skip_sized(message: &mut Bytes) -> Result {
    let length = from_buf(message)?;
    message.advance(length);
    Ok(())
}

pub fn play<S: Squad>(players: usize, path: Path) {
    let (mut poll, mut readable) = (mio::Poll::new().unwrap(), mio::Events::with_capacity(players));
    let bot = |id| Bot::new(id, Wire::new(path, poll.registry(), mio::Token(id)));
    let mut bots: Vec<_> = (0..players).map(bot).collect();
    let size = players.div_ceil(SQUADS);
    let mut squads: Vec<_> = bots.chunks(size).map(|bots| S::connect(path.server, bots)).collect();
    let (tell, told) = mpsc::channel();
    std::thread::spawn(move || std::io::stdin().lines().try_for_each(|_| tell.send(())));

    // The schedule is absolute, so a late wake does not lower the rate.
    let (mut next_turn, mut turn) = (Instant::now(), 0);
    let (mut is_ready, mut measuring_since) = (false, None);
    loop {
        std::thread::sleep(Duration::from_millis(1));
        poll.poll(&mut readable, Some(Duration::ZERO)).ok();
        for event in &readable {
            let bot = &mut bots[event.token().0];
            bot.tally.bytes += bot.wire.read();
        }
        let now = Instant::now();
        for (squad, bots) in squads.iter_mut().zip(bots.chunks_mut(size)) {
            bots.iter_mut().for_each(|bot| bot.wire.flush(now));
            if bots.iter().any(|bot| bot.wire.has_arrivals(now)) {
                squad.hear(bots);
            }
        }
        // After a stall each squad sends once, not once for each tick that it missed.
        next_turn = next_turn.max(now - TICK);
        while next_turn <= now {
            squads[turn].speak(bots.chunks_mut(size).nth(turn).unwrap());
            (next_turn, turn) = (next_turn + TICK / squads.len() as u32, (turn + 1) % squads.len());
        }
        if !is_ready && bots.iter().all(|bot| bot.tally.snapshots > 0) {
            is_ready = true;
            bots.iter_mut().for_each(|bot| bot.wire.start_losing(path.loss));
            println!("ready");
        }
        match (told.try_recv(), measuring_since) {
            (Err(TryRecvError::Empty), _) => {}
            (Err(TryRecvError::Disconnected), _) => return,
            (Ok(()), Some(since)) => return report(&bots, now - since),
            (Ok(()), None) => {
                bots.iter_mut().for_each(|bot| bot.tally = Tally::default());
                measuring_since = Some(now);
            }
        }
    }
}

fn report(bots: &[Bot], elapsed: Duration) {
    let total = |figure: fn(&Tally) -> usize| bots.iter().map(|bot| figure(&bot.tally)).sum::<usize>() as f64;
    let player_seconds = bots.len() as f64 * elapsed.as_secs_f64();
    let mut latencies: Vec<_> = bots.iter().flat_map(|bot| &bot.tally.latencies).collect();
    latencies.sort_unstable();
    let round = |figure: f64| (figure * 10.0).round() / 10.0;
    let percentile = |rank: usize| latencies.get(latencies.len() * rank / 100).map(|at| round(at.as_secs_f64() * 1e3));
    let figures = json!({
        "disconnects": bots.iter().filter(|bot| !bot.is_connected).count(),
        "snapshots_per_s": round(total(|tally| tally.snapshots) / player_seconds),
        "in_view_mean": round(total(|tally| tally.bodies) / total(|tally| tally.snapshots) - 1.0),
        "down_bytes_per_s": (total(|tally| tally.bytes) / player_seconds).round(),
        "latency_ms": { "p50": percentile(50), "p99": percentile(99) },
    });
    println!("{figures}");
}
