//! A client's copy of one body, with enough of its past to draw it between ticks.

use throng_wire::{Field, Kind, Motion, Point, State, Words};

/// A client draws at most two ticks behind its newest snapshot, and one more entry gives the state before that.
const HISTORY: usize = 4;
/// A body that turns up this far from where it was heading has jumped there, in millimetres.
const JUMP: i64 = 3000;

/// Values, each with the tick from which it holds. It is a ring with no allocation, since a view has thousands.
struct Timeline<T> {
    newest: usize,
    entries: [(u64, T); HISTORY],
}

impl<T: Copy> Timeline<T> {
    fn new(tick: u64, value: T) -> Self {
        Self { newest: 0, entries: [(tick, value); HISTORY] }
    }

    fn newest(&self) -> (u64, T) {
        self.entries[self.newest % HISTORY]
    }

    fn push(&mut self, tick: u64, value: T) {
        let (newest, previous) = (self.newest().0, self.entries[(self.newest + HISTORY - 1) % HISTORY].0);
        if newest < tick {
            self.newest = (self.newest + 1) % HISTORY;
        } else if previous == newest {
            // It is still the first, which fills the ring.
            self.entries.fill((tick, value));
        }
        self.entries[self.newest % HISTORY] = (tick, value);
    }

    /// The entry that holds on `tick`, or the oldest.
    fn at(&self, tick: u64) -> &(u64, T) {
        let entry = |age: usize| &self.entries[(self.newest + HISTORY - age) % HISTORY];
        (0..HISTORY - 1).map(entry).find(|(from, _)| *from <= tick).unwrap_or(entry(HISTORY - 1))
    }
}

/// A body's fields on one tick.
#[derive(Clone, Copy)]
struct Fields<B> {
    body: B,
    /// If any angle turns: in each, how far on each tick.
    turns: Option<B>,
}

impl<B: State> Fields<B> {
    fn from_words(words: &Words, fields: &[Field]) -> Self {
        let (mut still, mut turns, mut is_turning) = (*words, *words, false);
        for (index, field) in fields.iter().enumerate().filter(|(_, field)| field.is_angle()) {
            let (word, turn) = field.split(words[index]);
            (still[index], turns[index]) = (word, turn as u64 & field.kind.word_max());
            is_turning |= turn != 0;
        }
        Self { body: B::from_words(&still), turns: is_turning.then(|| B::from_words(&turns)) }
    }

    fn words_after(&self, ticks: u64, fields: &[Field]) -> Words {
        let mut words = self.body.to_words();
        if let Some(turns) = self.turns.map(|turns| turns.to_words()) {
            for (index, field) in fields.iter().enumerate().filter(|(_, field)| field.is_angle()) {
                words[index] = field.turned(Field::turning(words[index], turns[index] as i32), ticks);
            }
        }
        words
    }

    fn after(&self, ticks: u64, fields: &[Field]) -> B {
        if self.turns.is_none() {
            return self.body;
        }
        let mut words = self.words_after(ticks, fields);
        fields.iter().zip(&mut words).for_each(|(field, word)| *word = field.split(*word).0);
        B::from_words(&words)
    }
}

pub(super) struct Replica<B> {
    /// How many pages have it: two for a moment as it changes cell, and two for a member of the viewer's group.
    pub pages: u32,
    pub grouped_pages: u32,
    /// The tick on which the last page let it go.
    pub left_at: u64,
    motions: Timeline<Motion>,
    bodies: Timeline<Fields<B>>,
    /// The newest tick of an event, and four bits for the events had of it and each of the 31 ticks before.
    events: (u64, u128),
}

impl<B: State> Replica<B> {
    pub fn new(motion: Motion, tick: u64, defaults: &[u64]) -> Self {
        let fields = Fields { body: B::from_words(defaults), turns: None };
        let (motions, bodies) = (Timeline::new(motion.tick, motion), Timeline::new(tick, fields));
        Self { pages: 0, grouped_pages: 0, left_at: 0, motions, bodies, events: (0, 0) }
    }

    /// Follows a path that came on `tick`. One that was lost and sent again holds from when it began.
    pub fn steer(&mut self, motion: Motion, tick: u64) {
        self.motions.push(if motion.tick > self.motions.newest().0 { motion.tick } else { tick }, motion);
    }

    /// Changes the words of the newest state from `tick` on.
    pub fn change(&mut self, tick: u64, fields: &[Field], change: impl FnOnce(&mut [u64])) {
        let (from, state) = self.bodies.newest();
        let mut words = state.words_after(tick.saturating_sub(from), fields);
        change(&mut words);
        self.bodies.push(tick, Fields::from_words(&words, fields));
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
        let next = self.motions.at(tick + 1).1;
        let (from, to) = (self.motions.at(tick).1.at(tick, gravity), next.at(tick + 1, gravity));
        let has_jumped = (0..3).any(|axis| (to[axis] - from[axis] - i64::from(next.velocity[axis])).abs() > JUMP);
        let fraction = if has_jumped { 0.0 } else { fraction };
        [0, 1, 2].map(|axis| (from[axis] as f64 + (to[axis] - from[axis]) as f64 * fraction).round() as i32).into()
    }

    /// Its state, with floats and angles blended `fraction` of the way from `tick` to the next.
    pub fn body(&self, tick: u64, fraction: f64, fields: &[Field]) -> B {
        let [from, to] = [tick, tick + 1].map(|tick| {
            let (from, state) = self.bodies.at(tick);
            state.after(tick.saturating_sub(*from), fields)
        });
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
