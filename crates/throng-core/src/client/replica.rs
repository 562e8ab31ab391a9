//! A client's copy of one body, with enough of its past to draw it between ticks.

use std::collections::VecDeque;

use throng_wire::{Field, Kind, Motion, Point, State};

/// A client draws at most two ticks behind its newest snapshot, and one more entry gives the state before that.
const HISTORY: usize = 4;
/// A body that turns up this far from where it was heading has jumped there, in millimetres.
const JUMP: i64 = 3000;

/// Values, each with the tick from which it holds.
pub(super) struct Timeline<T>(VecDeque<(u64, T)>);

impl<T: Copy> Timeline<T> {
    pub fn new(tick: u64, value: T) -> Self {
        let mut entries = VecDeque::with_capacity(HISTORY);
        entries.push_back((tick, value));
        Self(entries)
    }

    pub fn newest(&self) -> (u64, T) {
        self.0[self.0.len() - 1]
    }

    pub fn push(&mut self, tick: u64, value: T) {
        if self.0.pop_back_if(|newest| newest.0 >= tick).is_none() && self.0.len() == HISTORY {
            self.0.pop_front();
        }
        self.0.push_back((tick, value));
    }

    /// The value on `tick`, or the oldest.
    fn at(&self, tick: u64) -> T {
        self.0.iter().rev().find(|(from, _)| *from <= tick).unwrap_or(&self.0[0]).1
    }
}

pub(super) struct Replica<B> {
    /// How many pages have it: two for a moment as it changes cell, and two for a member of the viewer's group.
    pub pages: u32,
    pub grouped_pages: u32,
    /// The tick on which the last page let it go.
    pub left_at: u64,
    pub motions: Timeline<Motion>,
    pub bodies: Timeline<B>,
    /// The newest tick of an event, and four bits for the events had of it and each of the 31 ticks before.
    events: (u64, u128),
}

impl<B: State> Replica<B> {
    pub fn new(motion: Motion, tick: u64, defaults: &[u64]) -> Self {
        let (motions, bodies) = (Timeline::new(motion.tick, motion), Timeline::new(tick, B::from_words(defaults)));
        Self { pages: 0, grouped_pages: 0, left_at: 0, motions, bodies, events: (0, 0) }
    }

    /// Follows a path that came on `tick`. One that was lost and sent again holds from when it began.
    pub fn steer(&mut self, motion: Motion, tick: u64) {
        self.motions.push(if motion.tick > self.motions.newest().0 { motion.tick } else { tick }, motion);
    }

    /// Changes the words of the newest state from `tick` on.
    pub fn change(&mut self, tick: u64, change: impl FnOnce(&mut [u64])) {
        let mut words = self.bodies.newest().1.to_words();
        change(&mut words);
        self.bodies.push(tick, B::from_words(&words));
    }

    /// Whether an event is new, rather than a repeat.
    pub fn admit_event(&mut self, tick: u64, ordinal: u8) -> bool {
        let (newest, seen) = &mut self.events;
        if tick > *newest {
            (*newest, *seen) = (tick, seen.unbounded_shl((tick - *newest).min(32) as u32 * 4));
        }
        let bit = 1_u128.unbounded_shl((*newest - tick).min(32) as u32 * 4 + u32::from(ordinal));
        let is_new = bit != 0 && *seen & bit == 0;
        *seen |= bit;
        is_new
    }

    /// Where it is, `fraction` of the way from `tick` to the next.
    pub fn position(&self, tick: u64, fraction: f64, gravity: i32) -> Point {
        let next = self.motions.at(tick + 1);
        let (from, to) = (self.motions.at(tick).at(tick, gravity), next.at(tick + 1, gravity));
        let has_jumped = (0..3).any(|axis| (to[axis] - from[axis] - i64::from(next.velocity[axis])).abs() > JUMP);
        let fraction = if has_jumped { 0.0 } else { fraction };
        [0, 1, 2].map(|axis| (from[axis] as f64 + (to[axis] - from[axis]) as f64 * fraction).round() as i32).into()
    }

    /// Its state, with floats and angles blended `fraction` of the way from `tick` to the next.
    pub fn body(&self, tick: u64, fraction: f64, fields: &[Field]) -> B {
        let (from, to) = (self.bodies.at(tick), self.bodies.at(tick + 1));
        if from == to || fraction == 0.0 {
            return from;
        }
        let mut words = from.to_words();
        for ((word, to), field) in words.iter_mut().zip(to.to_words()).zip(fields) {
            let towards = |by: i64| word.wrapping_add_signed((by as f64 * fraction).round() as i64);
            let by = to.wrapping_sub(*word) as i64;
            *word = match field.kind {
                Kind::Float { .. } => towards(by),
                Kind::Angle { bits } => towards(by << (64 - bits) >> (64 - bits)) & field.kind.word_max(),
                _ => *word,
            };
        }
        B::from_words(&words)
    }
}
