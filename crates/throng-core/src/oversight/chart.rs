use std::cmp::Reverse;

use serde::Serialize;

use crate::world::{Grid, Placement};
use crate::{Point, Solid, Zone};

const TILES_PER_SIDE_MAX: u32 = 128;
const SOLIDS_MAX: usize = 4000;

/// What never changes of a zone's map. Lengths are in metres.
#[derive(Clone, Debug, Serialize)]
pub struct Chart {
    /// The zone's extent.
    pub size: [f32; 2],
    /// The side of a tile, which is one cell unless the zone has very many.
    pub tile: f32,
    /// How many tiles make a row.
    pub columns: u32,
    /// Row by row, the place along the curve of each tile's first cell, by which the table gives its shard.
    pub cells: Vec<u32>,
    /// The largest solids, each as its west, south, east, north and top.
    pub solids: Vec<[f32; 5]>,
}

impl Chart {
    /// It walks every cell, so keep it off the tick's thread.
    pub fn new(zone: &Zone) -> Self {
        let size = Point::metres(zone.size[0], zone.size[1], zone.cell);
        let grid = Grid::new([size.x, size.y], size.z);
        let (ranks, [columns, rows]) = (Placement::new(&grid, 1).ranks, grid.counts());
        let stride = columns.max(rows).div_ceil(TILES_PER_SIDE_MAX);
        let every = |count| (0..count).step_by(stride as usize);
        let cells = every(rows).flat_map(|row| every(columns).map(move |column| grid.cell([column, row])));

        let mut solids = Vec::from_iter(&zone.solids);
        solids.sort_by_key(|Solid { min, max }| {
            Reverse(u64::from(max.x.abs_diff(min.x)) * u64::from(max.y.abs_diff(min.y)))
        });
        let outline = |solid: &&Solid| {
            let (min, max) = (solid.min.to_metres(), solid.max.to_metres());
            [min.x, min.y, max.x, max.y, max.z]
        };
        Self {
            size: zone.size,
            tile: zone.cell * stride as f32,
            columns: columns.div_ceil(stride),
            cells: cells.map(|cell| ranks[cell as usize]).collect(),
            solids: solids.iter().take(SOLIDS_MAX).map(outline).collect(),
        }
    }

    /// The `cells` of the tiles that touch an area.
    pub fn cells_within(&self, [west, south, east, north]: [f32; 4]) -> impl Iterator<Item = u32> {
        let span = |from: f32, to: f32| ((from / self.tile) as usize, (to / self.tile) as usize);
        let ((first_column, last_column), (first_row, last_row)) = (span(west, east), span(south, north));
        let rows = self.cells.chunks(self.columns as usize).take(last_row.saturating_add(1)).skip(first_row);
        rows.flat_map(move |row| row.iter().take(last_column.saturating_add(1)).skip(first_column)).copied()
    }
}
