//! A game whose states are bare words, and what those words mean under a schema that was learnt.

use std::f64::consts::TAU;

use serde_json::{Value as Json, json};
use throng_core::wire::message::Schemas;
use throng_core::wire::{FIELDS_MAX, Field, Kind, Readers, State, Words};
use throng_core::{Entity, Game, Step, Zone};

use crate::boundary::Failure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bare(pub Words);

impl Default for Bare {
    fn default() -> Self {
        Self([0; FIELDS_MAX])
    }
}

impl State for Bare {
    const FIELDS: &'static [Field] = &[];

    fn write_words(&self, words: &mut [u64]) {
        words.iter_mut().zip(self.0).for_each(|(to, word)| *to = word);
    }

    fn from_words(words: &[u64]) -> Self {
        Self(std::array::from_fn(|index| words.get(index).copied().unwrap_or(0)))
    }

    fn write_exact(&self, words: &mut [u64]) {
        self.write_words(words);
    }

    fn from_exact(words: &[u64]) -> Self {
        Self::from_words(words)
    }
}

/// Only ever played, so it has no rules.
pub struct AnyGame;

impl Game for AnyGame {
    type Body = Bare;
    type Memory = ();
    type Action = Bare;
    type Event = Bare;
    type Message = ();
    type Command = Json;
    type Notice = Json;

    fn zones(&self) -> Vec<Zone> {
        Vec::new()
    }

    fn step(&self, _: &mut Entity<Self>, _: &mut Step<Self>) {}
}

impl Bare {
    /// Its fields as C is given them.
    pub fn values(&self, fields: &[Field]) -> impl Iterator<Item = f64> {
        std::iter::zip(fields, &self.0).map(|(field, &word)| match field.kind {
            Kind::Int { .. } | Kind::Float { .. } => field.to_json(word).as_f64().unwrap_or_default(),
            Kind::Angle { bits } => {
                let turns = word as f64 / f64::from(1 << bits);
                (turns - turns.round()) * TAU
            }
            _ => word as f64,
        })
    }
}

/// The reverse of [`Bare::values`], for one field.
pub fn word_of(field: &Field, value: f64) -> Result<u64, Failure> {
    let word = match field.kind {
        Kind::Int { .. } | Kind::Float { .. } => field.from_json(&json!(value)),
        Kind::Angle { .. } => field.from_json(&json!(value.to_degrees())),
        _ => Some(value as u64).filter(|&word| word as f64 == value && word <= field.kind.word_max()),
    };
    word.ok_or_else(|| Failure::invalid(format_args!("`{}` cannot be {value}", field.name)))
}

pub fn find_field(schemas: &Schemas, part: &str, name: &str) -> Result<u32, Failure> {
    let schema = match part {
        "body" => &schemas.body,
        "event" => &schemas.event,
        "action" => &schemas.action,
        _ => return Err(Failure::invalid(format_args!("{part:?} is not \"body\", \"event\" or \"action\""))),
    };
    let index = schema.fields.iter().position(|field| field.name == name && field.readers != Readers::Server);
    index.map(|index| index as u32).ok_or_else(|| Failure::invalid(format_args!("the {part} has no field {name:?}")))
}
