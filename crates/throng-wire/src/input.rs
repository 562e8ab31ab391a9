use glam::Vec3;
use serde::{Deserialize, Serialize};

use crate::bits::{Reader, Writer};
use crate::{Angle, FIELDS_MAX, Schema, State};

/// Where a character is going and looking: the part of an input that the shared mover understands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Steer {
    /// From -1 (back) to 1 (forward).
    pub forward: f32,
    /// From -1 (left) to 1 (right).
    pub strafe: f32,
    /// Whether to jump, if standing on something.
    pub jump: bool,
    /// Which way forward is.
    pub yaw: Angle,
    /// How far up it looks.
    pub pitch: Angle,
}

impl Steer {
    /// What [`Steer::axes`] gives for 1.
    pub const FULL: i64 = 127;

    /// Facing along `way` and walking there, at full speed if it is a metre long or more. Its height is ignored.
    pub fn along(way: Vec3) -> Self {
        Self { forward: way.truncate().length().min(1.0), yaw: Angle::of(way.x, way.y), ..Self::default() }
    }

    /// `forward` and `strafe` as the wire carries them.
    pub fn axes(&self) -> [i64; 2] {
        [self.forward, self.strafe].map(|axis| (axis.clamp(-1.0, 1.0) * Self::FULL as f32).round() as i64)
    }

    /// The direction of the look, one metre long.
    pub fn aim(&self) -> Vec3 {
        let (sin_yaw, cos_yaw) = libm::sincosf(self.yaw.to_radians());
        let (sin_pitch, cos_pitch) = libm::sincosf(self.pitch.to_radians());
        Vec3::new(cos_yaw * cos_pitch, sin_yaw * cos_pitch, sin_pitch)
    }
}

/// One tick of a player's controls, or of an NPC's intent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(bound = "A: State")]
pub struct Input<A> {
    /// Movement and aim.
    pub steer: Steer,
    /// The game's own controls.
    #[serde(with = "crate::exact")]
    pub action: A,
    /// The time that the player was drawing others at, in sixteenths of a tick; the client fills it in. `None`, as
    /// for an NPC, means the present.
    pub drawn_at: Option<u64>,
}

impl<A: State> Input<A> {
    /// How many low bits of `drawn_at` travel.
    pub const DRAWN_AT_BITS: u32 = 20;

    /// An input that looks at the present.
    pub fn new(steer: Steer, action: A) -> Self {
        Self { steer, action, drawn_at: None }
    }

    /// The most bits that [`Input::write`] takes.
    pub fn bits_max(schema: &Schema) -> usize {
        49 + Self::DRAWN_AT_BITS as usize + schema.bits_max()
    }

    /// Writes it, given the schema of `A`.
    pub fn write(&self, writer: &mut Writer, schema: &Schema) {
        for axis in self.steer.axes() {
            writer.fixed((axis + Steer::FULL) as u64, 8);
        }
        writer.flag(self.steer.jump);
        writer.fixed(self.steer.yaw.0.into(), 16);
        writer.fixed(self.steer.pitch.0.into(), 16);
        writer.fixed(self.drawn_at.unwrap_or(0), Self::DRAWN_AT_BITS);
        let words = self.action.to_words();
        schema.write(writer, schema.unusual(&words), &words, &[]);
    }

    /// Reads one, with only the low bits of `drawn_at`. Whatever the bytes, every value is within its range.
    pub fn read(reader: &mut Reader, schema: &Schema) -> Self {
        let mut axis = || ((reader.fixed(8) as i64 - Steer::FULL) as f32 / Steer::FULL as f32).min(1.0);
        let (forward, strafe) = (axis(), axis());
        let jump = reader.flag();
        let (yaw, pitch) = (Angle(reader.fixed(16) as u16), Angle(reader.fixed(16) as u16));
        let drawn_at = Some(reader.fixed(Self::DRAWN_AT_BITS));
        let mut words = [0; FIELDS_MAX];
        words[..schema.defaults.len()].copy_from_slice(&schema.defaults);
        schema.read(reader, &mut words, &[]);
        Self { steer: Steer { forward, strafe, jump, yaw, pitch }, action: A::from_words(&words), drawn_at }
    }
}
