//! Draws the player's own avatar smoothly, though its prediction moves a tick at a time: the twin of `glide.js`.

use std::time::Duration;

use throng_core::Point;
use throng_core::wire::message::Welcome;

/// A little longer than a tick, so that an input which is slightly late causes no pause.
const GLIDE_TICKS: f32 = 1.2;
/// A move this much longer than four steps is a jump, in metres.
const JUMP: f32 = 3.0;

#[derive(Default)]
pub struct Glide {
    from: Point,
    to: Point,
    start: Duration,
}

impl Glide {
    /// Where to draw an avatar that is predicted to be at `to`.
    pub fn follow(&mut self, to: Point, now: Duration, welcome: &Welcome) -> Point {
        let share = (now - self.start).as_secs_f32() * welcome.tick_rate as f32 / GLIDE_TICKS;
        let drawn = self.from + self.from.to(self.to) * share.min(1.0);
        if to == self.to {
            return drawn;
        }
        let step = welcome.zone.gait.map_or(0.0, |gait| gait.speed as f32 / 1000.0);
        let from = if self.to.distance(to) > JUMP + 4.0 * step { to } else { drawn };
        *self = Self { from, to, start: now };
        from
    }
}
