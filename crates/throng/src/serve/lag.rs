//! Delay and loss for every client, to see in development how a game feels on a real network.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::value_parser;

use super::outlets::Passage;
use crate::Rng;
use crate::bots::fraction;
use crate::node::Connection;

/// No packet is held for longer.
pub const LAG_MAX: Duration = Duration::from_secs(2);
/// Each way. More are dropped, as a router would.
const PACKETS_HELD_MAX: usize = 65_536;

#[derive(clap::Args)]
#[group(id = "lag")]
pub struct Flags {
    /// Add this many milliseconds to every client's round trip
    #[arg(long, value_name = "ROUND_TRIP", default_value_t = 0, help_heading = "Testing a game")]
    #[arg(value_parser = value_parser!(u16).range(..=2000))]
    delay_ms: u16,
    /// Add up to this many more to each packet, at random
    #[arg(long, value_name = "MS", default_value_t = 0, help_heading = "Testing a game")]
    #[arg(value_parser = value_parser!(u16).range(..=1000))]
    jitter_ms: u16,
    /// Drop this fraction of every client's packets, in each direction
    #[arg(long, value_name = "FRACTION", default_value_t = 0.0, value_parser = fraction)]
    #[arg(help_heading = "Testing a game")]
    loss: f64,
}

/// Both directions of every connection.
pub struct Lag {
    pub inbound: Line,
    pub outbound: Line,
}

impl Lag {
    /// `None` if the flags ask for nothing.
    pub fn new(&Flags { delay_ms, jitter_ms, loss }: &Flags) -> Option<Self> {
        let [delay, jitter] = [delay_ms, jitter_ms].map(|ms| Duration::from_millis(ms.into()));
        let line = || Line::new(delay / 2, jitter, loss as f32, rand::random());
        (delay_ms > 0 || jitter_ms > 0 || loss > 0.0).then(|| {
            tracing::warn!(delay_ms, jitter_ms, loss, "every client's link is made worse on purpose");
            Self { inbound: line(), outbound: line() }
        })
    }

    /// When the next packet is due, either way.
    pub fn deadline(&self) -> Option<Instant> {
        [&self.inbound, &self.outbound].into_iter().filter_map(|line| Some(line.held.first_key_value()?.0.0)).min()
    }
}

/// One direction.
pub struct Line {
    delay: Duration,
    jitter: Duration,
    loss: f32,
    rng: Rng,
    /// By when each is due, and then in the order that they came.
    held: BTreeMap<(Instant, u64), Passage>,
    count: u64,
}

impl Line {
    fn new(delay: Duration, jitter: Duration, loss: f32, seed: u64) -> Self {
        Self { delay, jitter, loss, rng: Rng::new(seed), held: BTreeMap::new(), count: 0 }
    }

    fn hold(&mut self, due: Instant, connection: Connection, packet: Option<Vec<u8>>) {
        self.count += 1;
        self.held.insert((due, self.count), (connection, packet));
    }

    pub fn carry(&mut self, now: Instant, connection: Connection, packet: &[u8]) {
        if !self.rng.chance(self.loss) && self.held.len() < PACKETS_HELD_MAX {
            let due = now + self.delay + self.jitter.mul_f32(self.rng.between(0.0..1.0));
            self.hold(due, connection, Some(packet.into()));
        }
    }

    /// It is never lost, and comes after the connection's last packet.
    pub fn close(&mut self, now: Instant, connection: Connection) {
        self.hold(now + self.delay + self.jitter, connection, None);
    }

    /// The next that is due.
    pub fn poll(&mut self, now: Instant) -> Option<Passage> {
        Some(self.held.first_entry().filter(|next| next.key().0 <= now)?.remove())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packets_are_late_reordered_and_lost_as_asked_and_a_close_comes_last() {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        let mut line = Line::new(ms(50), ms(20), 0.25, 1);
        (0..1000_u16).for_each(|number| line.carry(start, 7, &number.to_be_bytes()));
        line.close(start, 7);
        assert_eq!(line.poll(start + ms(49)), None);
        let mut came = Vec::from_iter(std::iter::from_fn(|| line.poll(start + ms(70))));
        assert_eq!(came.pop(), Some((7, None)));
        assert!((700..800).contains(&came.len()) && !came.is_sorted(), "{}", came.len());
    }
}
