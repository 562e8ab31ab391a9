//! What settlers carry, and what things cost.

use std::fmt;

use serde::{Deserialize, Serialize};
use throng::Choice;

use crate::Kind;

/// A building holds one of its builder's deeds, which bounds how much of the vale one settler can cover.
pub const DEED: &str = "deed";
/// Renown is kept in the ledger, so that it changes in the same trade as the building that earns it.
pub const RENOWN: &str = "renown";

/// Something that can be traded.
#[derive(Choice, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Item {
    #[default]
    Wood,
    Stone,
    Berries,
    Seed,
    Wheat,
    Bread,
    Coin,
}

impl Item {
    /// All of them.
    pub const ALL: [Self; 7] =
        [Self::Wood, Self::Stone, Self::Berries, Self::Seed, Self::Wheat, Self::Bread, Self::Coin];

    /// Its kind in the ledger.
    pub fn name(self) -> &'static str {
        match self {
            Self::Wood => "wood",
            Self::Stone => "stone",
            Self::Berries => "berries",
            Self::Seed => "seed",
            Self::Wheat => "wheat",
            Self::Bread => "bread",
            Self::Coin => "coin",
        }
    }

    /// The coins that the merchant pays for one. She asks twice as much.
    pub fn worth(self) -> Option<u64> {
        match self {
            Self::Wood | Self::Berries | Self::Seed => Some(1),
            Self::Stone => Some(2),
            Self::Wheat => Some(3),
            Self::Bread => Some(10),
            Self::Coin => None,
        }
    }
}

/// So many of one item.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Goods(pub Item, pub u16);

impl Goods {
    pub(crate) fn kind(self) -> &'static str {
        self.0.name()
    }

    pub(crate) fn count(self) -> u64 {
        self.1.into()
    }

    /// Counts come from players, and a stall's stock must fit its field.
    pub(crate) fn check(self) -> Result<(), &'static str> {
        if (1..=999).contains(&self.1) { Ok(()) } else { Err("Choose from 1 to 999") }
    }
}

impl fmt::Display for Goods {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.1, self.kind())
    }
}

/// What a building takes and brings.
#[derive(Serialize, Clone, Copy, Debug)]
pub struct Plan {
    pub kind: Kind,
    pub cost: &'static [Goods],
    pub renown: u64,
}

pub const PLANS: [Plan; 5] = [
    Plan { kind: Kind::Field, cost: &[Goods(Item::Seed, 1)], renown: 0 },
    Plan { kind: Kind::Campfire, cost: &[Goods(Item::Wood, 2), Goods(Item::Stone, 1)], renown: 1 },
    Plan { kind: Kind::Scarecrow, cost: &[Goods(Item::Wood, 3)], renown: 1 },
    Plan { kind: Kind::Stall, cost: &[Goods(Item::Wood, 5)], renown: 3 },
    Plan { kind: Kind::Cottage, cost: &[Goods(Item::Wood, 12), Goods(Item::Stone, 6)], renown: 10 },
];

impl Kind {
    pub(crate) fn plan(self) -> Option<&'static Plan> {
        PLANS.iter().find(|plan| plan.kind == self)
    }
}
