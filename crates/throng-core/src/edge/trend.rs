//! Tells a steady turn from a sudden one, so that viewers can be told to carry it on.

use throng_wire::block::CURVE_MAX;

/// How many ticks' changes are averaged, which smooths out their rounding.
const TICKS_MAX: u8 = 4;
/// Rounding to millimetres hides the heading of anything slower, in millimetres a tick.
const SPEED_MIN: f32 = 20.0;
const CURVE_PER_RADIAN: f32 = 65536.0 / std::f32::consts::TAU;

/// How much something has lately changed on each tick.
#[derive(Clone, Copy, Default)]
pub(super) struct Trend {
    change: f32,
    /// For how many ticks in a row the change has been about that.
    ticks: u8,
}

impl Trend {
    /// Takes a tick's change, which rounding may have put off by `noise`.
    #[inline]
    pub fn observe(&mut self, change: f32, noise: f32) {
        let is_alike = (change - self.change).abs() <= noise + self.change.abs() / 4.0;
        self.ticks = if is_alike { TICKS_MAX.min(self.ticks + 1) } else { 1 };
        self.change += (change - self.change) / f32::from(self.ticks);
        if change == 0.0 && self.change.abs() < noise / 8.0 {
            *self = Self::default();
        }
    }

    /// Whether it has died away, so that ticks with no change need not be observed.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.ticks == 0
    }

    /// The change to expect on the next ticks, unless it is beyond `max`.
    #[inline]
    pub fn steady(&self, max: i32) -> i32 {
        Some(self.change.round() as i32).filter(|change| self.ticks > 1 && change.abs() <= max).unwrap_or(0)
    }

    /// Takes the velocities of two ticks in a row, and returns the path's curve.
    #[inline]
    pub fn curve(&mut self, before: [i32; 3], now: [i32; 3]) -> i16 {
        if before[..2] == now[..2] && self.is_over() {
            return 0;
        }
        let [before, now] = [before, now].map(|[x, y, _]| glam::Vec2::new(x as f32, y as f32));
        let (along, speed) = (before.dot(now), now.length());
        if speed < SPEED_MIN || (along - speed * speed).abs() > speed * (2.0 + speed / 16.0) {
            *self = Self::default();
            return 0;
        }
        let (slope, noise) = (before.perp_dot(now) / along, 2.0 * CURVE_PER_RADIAN / speed);
        self.observe((slope - slope * slope * slope / 3.0) * CURVE_PER_RADIAN, noise);
        Some(self.steady(CURVE_MAX.into())).filter(|&curve| curve.abs() as f32 > noise / 4.0).unwrap_or(0) as i16
    }
}
