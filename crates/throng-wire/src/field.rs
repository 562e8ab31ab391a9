//! One field of a [`State`](crate::State), and the word that stands for its value on the wire.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::EntityId;
use crate::bits::{Reader, Writer, bits_for};

/// Above this many bits, an angle's word in a block says by how many words it turns on each tick.
const TURN_SHIFT: u32 = 16;

/// What a field holds, and how its value maps to a word, which counts from 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Kind {
    /// The word is 0 or 1.
    Bool,
    /// The value is `min + word`.
    Int { min: i64, max: i64 },
    /// The value is `min + word * step`, but at most `max`.
    Float { min: f64, max: f64, step: f64 },
    /// The value is `word / 2^bits` of a turn.
    Angle { bits: u32 },
    /// The word picks a name.
    Choice { names: &'static [&'static str] },
    /// The word is an entity's id.
    Id,
}

impl Kind {
    /// The largest word.
    #[inline]
    pub const fn word_max(&self) -> u64 {
        match *self {
            Self::Bool => 1,
            Self::Int { min, max } => (max - min) as u64,
            Self::Float { min, max, step } => ((max - min) / step + 0.5) as u64,
            Self::Angle { bits } => (1 << bits) - 1,
            Self::Choice { names } => names.len() as u64 - 1,
            Self::Id => 2 * EntityId::HASHED - 1,
        }
    }

    /// The word nearest to a number, given in degrees for an angle. A NaN gives 0.
    #[inline]
    pub(crate) fn word_of(&self, number: f64) -> u64 {
        let word = match *self {
            Self::Int { min, .. } => number - min as f64,
            Self::Float { min, step, .. } => (number - min) / step,
            Self::Angle { bits } => {
                return (number / 360.0 * f64::from(1 << bits)).round() as i64 as u64 & self.word_max();
            }
            _ => number,
        };
        ((word + 0.5) as u64).min(self.word_max())
    }
}

/// Who is sent a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Readers {
    /// Everyone who sees the body.
    Everyone,
    /// Players in the body's group.
    Group,
    /// The player whose avatar it is.
    Owner,
    /// No client.
    Server,
}

/// A field's description. `#[derive(State)]` builds it with the methods named after its options.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Field {
    /// Its name in the struct.
    pub name: &'static str,
    /// What it holds.
    #[serde(flatten)]
    pub kind: Kind,
    /// Who is sent it.
    pub readers: Readers,
    /// Whether it is checkpointed.
    #[serde(skip)]
    pub is_saved: bool,
    /// How far a near viewer's copy may be off, in words.
    #[serde(skip)]
    pub tolerance_words: f64,
    /// The width of a word.
    pub word_bits: u32,
}

#[doc(hidden)]
impl Field {
    pub const fn new(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, readers: Readers::Everyone, is_saved: false, tolerance_words: 0.0, word_bits: 0 }
    }

    pub const fn group(self) -> Self {
        Self { readers: Readers::Group, ..self }
    }

    pub const fn owner(self) -> Self {
        Self { readers: Readers::Owner, ..self }
    }

    pub const fn server(self) -> Self {
        Self { readers: Readers::Server, ..self }
    }

    pub const fn saved(self) -> Self {
        Self { is_saved: true, ..self }
    }

    /// In the field's own unit until [`Field::checked`], which knows the step.
    pub const fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance_words: tolerance, ..self }
    }

    pub const fn range(mut self, from: f64, to: f64) -> Self {
        assert!(from < to, "a `range` runs from low to high");
        match &mut self.kind {
            Kind::Int { min, max } => {
                assert!(*min <= from as i64 && to as i64 <= *max, "the `range` does not fit the field's type");
                (*min, *max) = (from as i64, to as i64);
            }
            Kind::Float { min, max, .. } => (*min, *max) = (from, to),
            _ => panic!("`range` is for integers and floats"),
        }
        self
    }

    pub const fn step(mut self, size: f64) -> Self {
        let Kind::Float { step, .. } = &mut self.kind else { panic!("`step` is for floats") };
        *step = size;
        self
    }

    pub const fn bits(mut self, count: u32) -> Self {
        let Kind::Angle { bits } = &mut self.kind else { panic!("`bits` is for angles; give a number a `range`") };
        assert!(count >= 1 && count <= 16, "an angle has 1 to 16 `bits`");
        *bits = count;
        self
    }

    pub const fn checked(mut self) -> Self {
        match self.kind {
            Kind::Int { .. } => {}
            Kind::Float { min, max, step } => {
                assert!(min < max && step > 0.0, "a float needs a `range` and a `step`");
                assert!((max - min) / step < u32::MAX as f64, "a float has at most 2^32 steps in its `range`");
                self.tolerance_words /= step;
            }
            Kind::Angle { bits } => self.tolerance_words *= (1 << bits) as f64 / 360.0,
            _ => assert!(self.tolerance_words == 0.0, "`tolerance` is for numbers and angles"),
        }
        self.word_bits = bits_for(self.kind.word_max());
        self
    }
}

impl Field {
    /// How far apart two words are.
    #[inline]
    pub fn distance(&self, a: u64, b: u64) -> u64 {
        match self.kind {
            Kind::Angle { bits } => a.abs_diff(b).min((1 << bits) - a.abs_diff(b)),
            _ => a.abs_diff(b),
        }
    }

    /// The nearest word whose low `shift` bits are 0.
    #[inline]
    pub fn coarsen(&self, word: u64, shift: u32) -> u64 {
        if shift == 0 {
            return word;
        }
        let rounded = word + (1 << (shift - 1));
        let max = self.kind.word_max();
        let in_range = if matches!(self.kind, Kind::Angle { .. }) { rounded & max } else { rounded.min(max) };
        in_range >> shift << shift
    }

    /// Whether it is dead reckoned where it goes without its low `shift` bits.
    #[inline]
    pub fn may_turn(&self, shift: u32) -> bool {
        shift > 0 && self.is_angle()
    }

    /// Whether its words go round.
    #[inline]
    pub fn is_angle(&self) -> bool {
        matches!(self.kind, Kind::Angle { .. })
    }

    /// The fastest turn that is followed, in words a tick.
    #[inline]
    pub fn turn_max(&self) -> i32 {
        (1 << self.word_bits) / 32
    }

    /// An angle's word, turning by so many words a tick.
    #[inline]
    pub fn turning(word: u64, turn: i32) -> u64 {
        word | u64::from(turn as u16) << TURN_SHIFT
    }

    /// A word without its turn, and that turn. Only an angle has one.
    #[inline]
    pub fn split(&self, word: u64) -> (u64, i32) {
        match self.kind {
            Kind::Angle { .. } => (word & self.kind.word_max(), ((word >> TURN_SHIFT) as i16).into()),
            _ => (word, 0),
        }
    }

    /// What a word becomes after `ticks`.
    #[inline]
    pub fn turned(&self, word: u64, ticks: u64) -> u64 {
        match self.split(word) {
            (_, 0) => word,
            (word, turn) => {
                let word = word.wrapping_add((turn as u64).wrapping_mul(ticks));
                Self::turning(word & self.kind.word_max(), turn)
            }
        }
    }

    /// A word that takes the most bits to write.
    pub(crate) fn longest_word(&self) -> u64 {
        match self.kind {
            Kind::Angle { .. } => Self::turning(0, self.turn_max()),
            _ => EntityId::HASHED - 1,
        }
    }

    fn turn_order(&self) -> u32 {
        self.word_bits.saturating_sub(7)
    }

    /// Writes a word without its low `shift` bits. An angle that is turning keeps them.
    #[inline]
    pub fn write(&self, writer: &mut Writer, word: u64, shift: u32) {
        match self.kind {
            Kind::Id => writer.id(EntityId(word)),
            _ if self.may_turn(shift) => {
                let (word, turn) = self.split(word);
                let shift = if turn == 0 { shift } else { 0 };
                writer.sparse(turn, self.turn_order());
                writer.fixed(word >> shift, self.word_bits - shift);
            }
            _ => writer.fixed(word >> shift, self.word_bits - shift),
        }
    }

    /// Reads a word, which is never past the field's range.
    #[inline]
    pub fn read(&self, reader: &mut Reader, shift: u32) -> u64 {
        match self.kind {
            Kind::Id => reader.id().0,
            _ if self.may_turn(shift) => {
                let turn = reader.sparse(self.turn_order());
                let shift = if turn == 0 { shift } else { 0 };
                Self::turning(reader.fixed(self.word_bits.saturating_sub(shift)) << shift, turn)
            }
            _ => (reader.fixed(self.word_bits.saturating_sub(shift)) << shift).min(self.kind.word_max()),
        }
    }

    /// The value as it is saved, which does not depend on the field's range or precision. Angles are in degrees.
    pub fn to_json(&self, word: u64) -> Json {
        match self.kind {
            Kind::Bool => json!(word == 1),
            Kind::Int { min, .. } => json!(min + word as i64),
            Kind::Float { min, max, step } => json!((min + word as f64 * step).min(max)),
            Kind::Angle { bits } => json!(word as f64 * 360.0 / f64::from(1 << bits)),
            Kind::Choice { names } => json!(names[word as usize]),
            Kind::Id => json!(word),
        }
    }

    /// The word nearest to a saved value, unless that is of another kind or names no variant.
    pub fn from_json(&self, value: &Json) -> Option<u64> {
        match self.kind {
            Kind::Bool => value.as_bool().map(u64::from),
            Kind::Choice { names } => names.iter().position(|&name| value == name).map(|index| index as u64),
            Kind::Id => value.as_u64().filter(|&id| id <= self.kind.word_max()),
            _ => value.as_f64().map(|number| self.kind.word_of(number)),
        }
    }
}
