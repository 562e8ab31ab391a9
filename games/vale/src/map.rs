//! The lie of the land, and who lives on it.

use serde::{Deserialize, Serialize};
use serde_json::json;
use throng::{Entity, EntityId, Mover, Point, Rng, Solid, Terrain, Vec3, Zone};

use crate::items::{Item, PLANS};
use crate::{Body, Kind, Vale, building, settler};

const SIDE: f32 = 160.0;
/// The middle of the village.
pub const GREEN: Point = Point { x: 80_000, y: 80_000, z: 0 };
/// Nothing grows or is built this close to it, in metres.
pub const GREEN_RADIUS: f32 = 9.0;
const PLOT_METRES: f32 = 2.0;

/// West, south, east and north edges, in metres.
type Area = [f32; 4];
const HOUSES: [Area; 4] =
    [[70.0, 84.0, 76.0, 88.0], [84.0, 85.0, 90.0, 89.0], [69.0, 73.0, 74.0, 77.0], [86.0, 72.0, 91.0, 76.0]];
const PONDS: [Area; 4] =
    [[96.0, 88.0, 110.0, 98.0], [38.0, 52.0, 56.0, 64.0], [112.0, 30.0, 132.0, 44.0], [30.0, 112.0, 46.0, 130.0]];

/// A square of the grid that things grow and are built on, counted from the south-west.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plot(pub u8, pub u8);

impl Plot {
    /// The one that `place` is in.
    pub fn at(place: Point) -> Self {
        let place = place.to_metres() / PLOT_METRES;
        Self(place.x as u8, place.y as u8)
    }

    /// Its middle.
    pub fn centre(self) -> Point {
        Point::metres((f32::from(self.0) + 0.5) * PLOT_METRES, (f32::from(self.1) + 0.5) * PLOT_METRES, 0.0)
    }

    /// The id of whatever is built on it. Two settlers who build there at once ask for the same one, and the store
    /// refuses the second.
    pub fn id(self) -> EntityId {
        EntityId::from_hash(Rng::keyed([self.0.into(), self.1.into()]).bits())
    }

    /// Whether it is dry land outside the village.
    pub fn is_open(self, terrain: &Terrain) -> bool {
        terrain.is_clear(self.centre()) && self.centre().distance(GREEN) > GREEN_RADIUS
    }
}

pub fn zone() -> Zone {
    let solid = |&[west, south, east, north]: &Area| Solid {
        min: Point::metres(west, south, 0.0),
        max: Point::metres(east, north, 4.0),
    };
    Zone {
        title: "The Vale".into(),
        view_radius: 36.0,
        cell: 10.0,
        reach: 12.0,
        mover: Some(Mover { speed: 5.0, jump_speed: 0.0, ..Mover::default() }),
        solids: HOUSES.iter().chain(&PONDS).map(solid).collect(),
        // One world for everybody: a second instance would have none of the first's buildings.
        instances_max: 1,
        details: json!({
            "houses": HOUSES,
            "ponds": PONDS,
            "green": { "x": SIDE / 2.0, "y": SIDE / 2.0, "radius": GREEN_RADIUS },
            "plot": PLOT_METRES,
            "arm": settler::ARM,
            "earshot": settler::EARSHOT,
            "ripening": building::RIPENING.as_secs(),
            "plans": PLANS,
            "worth": Item::ALL.map(|item| (item, item.worth())),
        }),
        ..Zone::new("vale", [SIDE; 2])
    }
}

pub fn populate(terrain: &Terrain, rng: &mut Rng) -> Vec<Entity<Vale>> {
    let of_kind = |kind, place| Entity::<Vale>::new(place, Body { kind, ..Body::default() });
    let mut all: Vec<_> = wilds(terrain).map(|(kind, plot)| of_kind(kind, plot.centre())).collect();

    let mut add = |kind, name, place, think_every| {
        let mut npc = of_kind(kind, place);
        npc.set_record(name, json!(null));
        (npc.think_every, npc.pace) = (think_every, if kind == Kind::Deer { 90 } else { 30 });
        all.push(npc);
    };
    add(Kind::Merchant, "Marit", GREEN + Vec3::Y * 3.0, 0);
    for name in ["Osk", "Brenna", "Tolly"] {
        add(Kind::Villager, name, GREEN + Vec3::X * rng.between(-3.0..3.0), 30);
    }
    for _ in 0..16 {
        add(Kind::Deer, "", terrain.random_place(rng), 10);
    }
    all
}

/// What grows where. Buildings outlast a restart, so this must not depend on the world's seed.
fn wilds(terrain: &Terrain) -> impl Iterator<Item = (Kind, Plot)> {
    let side = (SIDE / PLOT_METRES) as u8;
    let plots = (0..side).flat_map(move |x| (0..side).map(move |y| Plot(x, y)));
    plots.filter(|plot| plot.is_open(terrain)).filter_map(|plot| {
        let mut rng = Rng::keyed([1, plot.0.into(), plot.1.into()]);
        let is_wood = Rng::keyed([2, (plot.0 / 7).into(), (plot.1 / 7).into()]).chance(0.35);
        let chances = [(Kind::Tree, if is_wood { 0.22 } else { 0.025 }), (Kind::Rock, 0.018), (Kind::Bush, 0.018)];
        chances.into_iter().find(|&(_, chance)| rng.chance(chance)).map(|(kind, _)| (kind, plot))
    })
}
