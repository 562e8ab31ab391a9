//! The way on foot from anywhere in a zone to one place, round its solids.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{Angle, Point, Terrain};

const TILES_PER_SIDE_MAX: f32 = 400.0;
/// A place inside a building is reached anywhere round it, within this many tiles of the nearest open ground.
const DOORSTEP_TILES: i32 = 4;
const LOOKAHEAD_TILES: usize = 3;
/// Bots stop at up to this many tiles from the place, each at its own distance, so that they make a crowd and not a ring.
const SPREAD_TILES: usize = 40;
const NEIGHBOURS: [[i32; 2]; 8] = [[1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub zone: String,
    /// In metres.
    pub at: [f32; 2],
}

pub struct Routes {
    /// In metres.
    tile: f32,
    counts: [i32; 2],
    goal: [i32; 2],
    /// From each tile to the place. `u32::MAX` where there is no way.
    steps: Vec<u32>,
}

impl Routes {
    pub fn new(terrain: &Terrain, place: &Place) -> Self {
        let size = terrain.size();
        let tile = (size[0].max(size[1]) / TILES_PER_SIDE_MAX).max(1.0);
        let counts = size.map(|side| (side / tile).ceil() as i32);
        let goal = [0, 1].map(|axis| ((place.at[axis] / tile) as i32).clamp(0, counts[axis] - 1));
        let tiles = (0..counts[1]).flat_map(|y| (0..counts[0]).map(move |x| [x, y]));
        let is_open =
            |[x, y]: [i32; 2]| terrain.is_clear(Point::metres((x as f32 + 0.5) * tile, (y as f32 + 0.5) * tile, 0.0));
        let open = Vec::from_iter(tiles.clone().map(is_open));
        let mut routes = Self { tile, counts, goal, steps: vec![u32::MAX; open.len()] };

        let distance = |[x, y]: [i32; 2]| (x - goal[0]).abs() + (y - goal[1]).abs();
        let ground = tiles.zip(&open).filter(|(_, is_open)| **is_open).map(|(at, _)| at);
        let doorstep = ground.clone().map(distance).min().unwrap_or(0) + DOORSTEP_TILES;
        let mut queue = VecDeque::from_iter(ground.filter(|&at| distance(at) <= doorstep).map(|at| (at, 0)));
        while let Some(([x, y], steps)) = queue.pop_front() {
            let Some(index) = routes.index([x, y]).filter(|&index| open[index] && routes.steps[index] > steps) else {
                continue;
            };
            routes.steps[index] = steps;
            queue.extend(NEIGHBOURS[..4].iter().map(|[dx, dy]| ([x + dx, y + dy], steps + 1)));
        }
        routes
    }

    fn index(&self, [x, y]: [i32; 2]) -> Option<usize> {
        ((0..self.counts[0]).contains(&x) && (0..self.counts[1]).contains(&y))
            .then(|| (y * self.counts[0] + x) as usize)
    }

    fn steps_from(&self, at: [i32; 2]) -> u32 {
        self.index(at).map_or(u32::MAX, |index| self.steps[index])
    }

    /// Which way a bot should walk, unless it has arrived.
    pub fn heading(&self, position: Point, bot: usize) -> Option<Angle> {
        let metres = position.to_metres() / self.tile;
        let mut at = [metres.x as i32, metres.y as i32];
        if self.steps_from(at) as usize <= 6 + bot * 7 % SPREAD_TILES {
            return None;
        }
        for _ in 0..LOOKAHEAD_TILES {
            let around = NEIGHBOURS.map(|[dx, dy]| [at[0] + dx, at[1] + dy]);
            at = around.into_iter().min_by_key(|&next| self.steps_from(next))?;
            // On top of something there are no routes, and straight on leads off it.
            if self.steps_from(at) == u32::MAX {
                at = self.goal;
                break;
            }
        }
        Some(Angle::of(at[0] as f32 + 0.5 - metres.x, at[1] as f32 + 0.5 - metres.y))
    }
}
