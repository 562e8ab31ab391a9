use throng_wire::Point;
use throng_wire::zone::HEIGHT_MAX;

/// Square cells over a zone, numbered row by row. Lengths are in millimetres.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    size: [i32; 2],
    side: i32,
    counts: [u32; 2],
}

impl Grid {
    pub fn new(size: [i32; 2], side: i32) -> Self {
        Self { size, side, counts: size.map(|length| (length as u32).div_ceil(side as u32).max(1)) }
    }

    pub fn side(&self) -> i32 {
        self.side
    }

    pub fn counts(&self) -> [u32; 2] {
        self.counts
    }

    pub fn len(&self) -> usize {
        self.counts[0] as usize * self.counts[1] as usize
    }

    /// How far outside its cell a body goes before it belongs to another, so that one on a border does not flap.
    pub fn hysteresis(&self) -> i32 {
        self.side / 32
    }

    /// The nearest point inside the zone.
    #[inline]
    pub fn clamp(&self, Point { x, y, z }: Point) -> Point {
        Point { x: x.clamp(0, self.size[0]), y: y.clamp(0, self.size[1]), z: z.clamp(-HEIGHT_MAX, HEIGHT_MAX) }
    }

    #[inline]
    fn index(&self, along: i32, axis: usize) -> u32 {
        (along.max(0) as u32 / self.side as u32).min(self.counts[axis] - 1)
    }

    #[inline]
    pub fn cell(&self, [column, row]: [u32; 2]) -> u32 {
        row * self.counts[0] + column
    }

    #[inline]
    pub fn coordinates(&self, cell: u32) -> [u32; 2] {
        [cell % self.counts[0], cell / self.counts[0]]
    }

    #[inline]
    pub fn cell_at(&self, point: Point) -> u32 {
        self.cell([self.index(point.x, 0), self.index(point.y, 1)])
    }

    /// The cell of a body at `point` whose cell was `home`.
    #[inline]
    pub fn rehome(&self, home: u32, point: Point) -> u32 {
        let [min, max] = self.bounds(home, self.hysteresis());
        let is_near = (min.x..=max.x).contains(&point.x) && (min.y..=max.y).contains(&point.y);
        if is_near { home } else { self.cell_at(point) }
    }

    /// The corners of the space above and below a cell, grown by `margin`.
    #[inline]
    pub fn bounds(&self, cell: u32, margin: i32) -> [Point; 2] {
        let [x, y] = self.coordinates(cell).map(|index| index as i32 * self.side);
        let far = self.side + margin;
        [Point { x: x - margin, y: y - margin, z: i32::MIN }, Point { x: x + far, y: y + far, z: i32::MAX }]
    }

    /// The cells within `margin` of the rectangle with these corners, in order.
    #[inline]
    pub fn between(&self, a: Point, b: Point, margin: i32) -> impl Iterator<Item = u32> + use<> {
        let (columns, width) = (self.span([a.x, b.x], margin, 0), self.counts[0]);
        self.span([a.y, b.y], margin, 1).flat_map(move |row| columns.clone().map(move |column| row * width + column))
    }

    #[inline]
    fn span(&self, [a, b]: [i32; 2], margin: i32, axis: usize) -> std::ops::Range<u32> {
        self.index(a.min(b).saturating_sub(margin), axis)..self.index(a.max(b).saturating_add(margin), axis) + 1
    }

    /// The cells that, grown by `slack`, are within `reach` of a point: in order, each with the square of its distance.
    #[inline]
    pub fn gaps(&self, at: Point, slack: i32, reach: i32) -> impl Iterator<Item = (u32, i64)> + use<> {
        let (side, width) = (self.side, self.counts[0]);
        let gap = move |along: i32, index: u32| {
            let start = index as i32 * side;
            i64::from(along - along.clamp(start - slack, start + side + slack)).pow(2)
        };
        let (columns, rows) = (self.span([at.x; 2], reach + slack, 0), self.span([at.y; 2], reach + slack, 1));
        let row =
            move |row| columns.clone().map(move |column| (row * width + column, gap(at.x, column) + gap(at.y, row)));
        rows.flat_map(row).filter(move |&(_, gap)| gap <= i64::from(reach).pow(2))
    }
}
