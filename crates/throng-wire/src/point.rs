use std::ops::Add;

use glam::Vec3;
use serde::{Deserialize, Serialize};

/// A place in a zone, in whole millimetres: `x` east, `y` north and `z` up.
///
/// Places are integers so that they are as precise far from the origin as near it. Offsets between them are
/// [`Vec3`]s in metres.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "[i32; 3]", into = "[i32; 3]")]
pub struct Point {
    /// Millimetres east.
    pub x: i32,
    /// Millimetres north.
    pub y: i32,
    /// Millimetres up.
    pub z: i32,
}

impl Point {
    /// The point at these coordinates in metres.
    pub fn metres(x: f32, y: f32, z: f32) -> Self {
        Self::default() + Vec3::new(x, y, z)
    }

    /// The offset from here to `other`, in metres.
    pub fn to(self, other: Self) -> Vec3 {
        let span = |from: i32, to: i32| (i64::from(to) - i64::from(from)) as f32 / 1000.0;
        Vec3::new(span(self.x, other.x), span(self.y, other.y), span(self.z, other.z))
    }

    /// The distance to `other`, in metres.
    pub fn distance(self, other: Self) -> f32 {
        self.to(other).length()
    }

    /// The yaw that faces `other` from here.
    pub fn heading(self, other: Self) -> crate::Angle {
        let way = self.to(other);
        crate::Angle::of(way.x, way.y)
    }

    /// The coordinates in metres.
    pub fn to_metres(self) -> Vec3 {
        Self::default().to(self)
    }
}

impl Add<Vec3> for Point {
    type Output = Self;

    /// Moves by an offset in metres. A NaN moves nothing, and an infinity stops at the end of the range.
    fn add(self, metres: Vec3) -> Self {
        let moved = |from: i32, by: f32| from.saturating_add((f64::from(by) * 1000.0).round() as i32);
        Self { x: moved(self.x, metres.x), y: moved(self.y, metres.y), z: moved(self.z, metres.z) }
    }
}

impl From<[i32; 3]> for Point {
    fn from([x, y, z]: [i32; 3]) -> Self {
        Self { x, y, z }
    }
}

impl From<Point> for [i32; 3] {
    fn from(point: Point) -> Self {
        [point.x, point.y, point.z]
    }
}
