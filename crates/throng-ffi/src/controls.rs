//! The controls, which a game sets on each frame and the client reads on each tick.

use std::collections::BTreeMap;

use throng_core::wire::{Field, Kind, Schema, State, set_bits};
use throng_core::{Angle, Input, Steer};

use crate::ThrongSteer;
use crate::any_game::{Bare, word_of};
use crate::boundary::Failure;

#[derive(Default)]
pub struct Controls {
    steer: Steer,
    /// The words of the action's fields that have been set.
    held: BTreeMap<usize, u64>,
    /// Whether jump was pressed since the last input, and the set of flags that were.
    pressed: (bool, u64),
}

impl Controls {
    pub fn steer(&mut self, &ThrongSteer { forward, strafe, yaw, pitch, jump }: &ThrongSteer) -> Result<(), Failure> {
        if ![forward, strafe, yaw, pitch].iter().all(|number| number.is_finite()) {
            return Err(Failure::invalid("`steer` has a number that is not finite"));
        }
        self.pressed.0 |= jump && !self.steer.jump;
        self.steer = Steer { forward, strafe, jump, yaw: Angle::radians(yaw), pitch: Angle::radians(pitch) };
        Ok(())
    }

    pub fn act(&mut self, fields: &[Field], index: usize, value: f64) -> Result<(), Failure> {
        let field =
            fields.get(index).ok_or_else(|| Failure::invalid(format_args!("the action has no field {index}")))?;
        let word = word_of(field, value)?;
        if self.held.insert(index, word) != Some(word) && field.kind == Kind::Bool {
            self.pressed.1 |= word << index;
        }
        Ok(())
    }

    pub fn take_input(&mut self, schema: &Schema) -> Input<Bare> {
        let (jumped, flags) = std::mem::take(&mut self.pressed);
        let mut action = Bare::from_words(&schema.defaults);
        self.held.iter().for_each(|(&index, &word)| action.0[index] = word);
        set_bits(flags).for_each(|index| action.0[index] = 1);
        Input::new(Steer { jump: self.steer.jump || jumped, ..self.steer }, action)
    }
}
