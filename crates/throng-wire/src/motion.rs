use serde::{Deserialize, Serialize};

use crate::Point;

/// Everything that the shared mover reads and writes. A player is told their own exactly, to predict from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pose {
    /// Where the feet are.
    pub position: Point,
    /// The upward speed, in millimetres a tick.
    pub rise: i32,
    /// The walking speed, as a percentage of the mover's. At 0 the character cannot jump either.
    pub pace: u8,
}

/// A path for dead reckoning: where a body was on one tick, and how it was moving.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Motion {
    /// The tick.
    pub tick: u64,
    /// Where it was.
    pub position: Point,
    /// How far it had come since the tick before, in millimetres.
    pub velocity: [i32; 3],
    /// Whether gravity bends the path, as far as the ground.
    pub falling: bool,
    /// How far the velocity turns anticlockwise on each tick, in 65,536ths of a turn.
    pub curve: i16,
}

impl Motion {
    /// Whether the path goes anywhere.
    #[inline]
    pub fn is_moving(&self) -> bool {
        self.velocity != [0; 3] || self.falling
    }

    /// Where the path is on `tick`, in millimetres, under a `gravity` in millimetres a tick squared.
    #[inline]
    pub fn at(&self, tick: u64, gravity: i32) -> [i64; 3] {
        // The cap keeps the arithmetic in range for a client that has heard nothing for hours.
        let ticks = tick.saturating_sub(self.tick).min(0xffff) as i64;
        let ([x, y, z], Point { x: from_x, y: from_y, z: from_z }) = (self.velocity.map(i64::from), self.position);
        let [x, y] = if self.curve == 0 || ticks == 0 { [x * ticks, y * ticks] } else { self.chord(ticks as f64) };
        let height = i64::from(from_z) + z * ticks;
        let height =
            if self.falling { (height - i64::from(gravity) * (ticks * (ticks + 1) / 2)).max(0) } else { height };
        [i64::from(from_x) + x, i64::from(from_y) + y, height]
    }

    /// The way from the start of an arc to where it is after `ticks`.
    fn chord(&self, ticks: f64) -> [i64; 2] {
        let half_turn = f64::from(self.curve) * (std::f64::consts::PI / 65536.0);
        let (length, (sin, cos)) = (libm::sin(ticks * half_turn) / half_turn, libm::sincos((ticks + 1.0) * half_turn));
        let [x, y] = [0, 1].map(|axis| f64::from(self.velocity[axis]) * length);
        [x * cos - y * sin, x * sin + y * cos].map(|along| along.round() as i64)
    }
}
