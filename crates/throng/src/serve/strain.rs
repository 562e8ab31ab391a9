//! What a node does past its capacity: first it thins out far rings, and then it has joiners queue.

use std::time::{Duration, Instant};

use crate::node::THINNING_MAX;

const INTERVAL: Duration = Duration::from_millis(250);
/// As parts of the load at which joiners queue.
const THINNING_FROM: f32 = 0.86;
const THINNING_UNTIL: f32 = 0.75;
/// How many joiners an idle node takes before it has measured them.
const JOINERS_MAX: f32 = 4000.0;
/// With fewer players than this they are not what makes a node busy.
const ROOM_MIN: u32 = 100;

pub struct Strain {
    since: Instant,
    worked: Duration,
    busy_max: f32,
    /// Smoothed over about a second.
    busy: f32,
    pub thinning: u8,
    /// How many players the node could serve.
    pub room: u32,
}

impl Strain {
    /// Joiners queue once ticks take `busy_max` of a core. Reading their packets takes up to a third as much again.
    pub fn new(now: Instant, busy_max: f32) -> Self {
        Self { since: now, worked: Duration::ZERO, busy_max, busy: 0.0, thinning: 0, room: JOINERS_MAX as u32 }
    }

    /// Counts a tick's CPU time, and says whether it has reconsidered. Waiting for a core does not count: neither
    /// remedy would help with that.
    pub fn add(&mut self, now: Instant, worked: Duration, players: usize) -> bool {
        self.worked += worked;
        if now < self.since + INTERVAL {
            return false;
        }
        let latest = std::mem::take(&mut self.worked).div_duration_f32(now - std::mem::replace(&mut self.since, now));
        self.busy += (latest - self.busy) / 3.0;
        if self.busy.min(latest) > THINNING_FROM * self.busy_max {
            self.thinning = THINNING_MAX.min(self.thinning + 1);
        } else if self.busy < THINNING_UNTIL * self.busy_max {
            self.thinning = self.thinning.saturating_sub(1);
        }
        let (busy, players) = (self.busy.max(latest), players as f32);
        // Players may cost more as they grow in number, so only half of the room that seems left is offered.
        let joiners = if players < ROOM_MIN as f32 { JOINERS_MAX } else { players / busy.max(0.001) / 2.0 };
        self.room = ROOM_MIN.max((players + (joiners * (self.busy_max - busy)).clamp(0.0, JOINERS_MAX)) as u32);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets in all of `wanting` that there is room for, for ten seconds, and returns the players and the thinning.
    fn settle(strain: &mut Strain, wanting: u32, cost: impl Fn(u32, u8) -> f32) -> (u32, u8) {
        let mut players = 0;
        for _ in 0..40 {
            players = strain.room.min(players + 300).max(players).min(wanting);
            strain.add(strain.since + INTERVAL, INTERVAL.mul_f32(cost(players, strain.thinning)), players as usize);
        }
        (players, strain.thinning)
    }

    #[test]
    fn views_thin_out_before_anyone_queues_and_come_back_afterwards() {
        let mut strain = Strain::new(Instant::now(), 0.7);
        let cost = |players, thinning| players as f32 / 4000.0 * (1.0 - f32::from(thinning) / 10.0);
        assert_eq!(settle(&mut strain, 2000, cost), (2000, 0));
        assert!(matches!(settle(&mut strain, 2600, cost), (2600, 1..)));
        assert!(matches!(settle(&mut strain, 9000, cost), (3800..=4000, THINNING_MAX)));
        assert_eq!(settle(&mut strain, 500, cost), (500, 0));
    }

    #[test]
    fn a_world_that_is_busy_by_itself_still_lets_some_in() {
        assert_eq!(settle(&mut Strain::new(Instant::now(), 0.7), 50, |_, _| 0.95).0, 50);
    }
}
