//! Everything that the vale replicates, remembers and says.

use serde::{Deserialize, Serialize};
use throng::{Angle, Choice, EntityId, Moment, State, Timer};

use crate::items::{Goods, Item};
use crate::map::Plot;

/// What an entity is.
#[derive(Choice, Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Gives wood.
    #[default]
    Tree,
    /// Gives stone.
    Rock,
    /// Gives berries.
    Bush,
    /// A player.
    Settler,
    /// Buys and sells at fixed prices.
    Merchant,
    /// Strolls about the village.
    Villager,
    /// Flees from settlers, and nibbles their crops.
    Deer,
    /// Ripens into wheat, whether or not the server is running.
    Field,
    /// Keeps deer off the fields around it.
    Scarecrow,
    /// Bakes bread.
    Campfire,
    /// Sells its owner's goods while they are away.
    Stall,
    /// Brings renown.
    Cottage,
}

/// What is drawn of an entity, and read by those around it.
#[derive(State, Clone, Copy, Debug, Default, PartialEq)]
pub struct Body {
    /// What it is.
    #[state(saved)]
    pub kind: Kind,
    /// Which way it faces.
    #[state(bits = 6, tolerance = 8.0)]
    pub yaw: Angle,
    /// Whether it is gathering or grazing.
    pub is_working: bool,
    /// How many times a tree, rock or bush has been gathered from since it last grew back.
    #[state(range = 0..=3)]
    pub taken: u8,
    /// Who built it.
    #[state(saved)]
    pub builder: EntityId,
    /// When a field can be reaped.
    #[state(saved)]
    pub ripe_at: Moment,
    /// What a stall sells.
    #[state(saved)]
    pub ware: Item,
    /// How many coins a stall asks for each.
    #[state(saved, range = 0..=999)]
    pub price: u16,
    /// How many a stall has left.
    #[state(range = 0..=999)]
    pub stock: u16,
    /// A settler's renown, copied from the ledger for the leaderboard.
    #[state(owner, saved)]
    pub renown: u32,
}

/// What an entity keeps to itself.
#[derive(Serialize, Deserialize, Clone, Debug, Default)]
pub struct Memory {
    /// How many inputs in a row it has worked for.
    pub(crate) labour: u64,
    /// The tick before which a settler's commands are refused.
    pub(crate) busy_until: u64,
    /// What ends a meal's burst of speed.
    pub(crate) meal: Option<Timer>,
    /// The offer that a settler has been made, and what will withdraw it.
    pub(crate) offer: Option<(Offer, Timer)>,
    /// What to say, and to whom, if each trade that the store has not answered goes through.
    pub(crate) pending: Vec<(u64, Vec<(EntityId, String)>)>,
    /// Whether a gift code is being checked.
    pub(crate) is_redeeming: bool,
}

/// The controls, besides walking.
#[derive(State, Clone, Copy, Debug, Default, PartialEq)]
pub struct Action {
    /// Gather from whatever is nearest.
    pub work: bool,
}

/// One settler's proposal to another.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    /// Who makes it.
    pub from: EntityId,
    /// What they would give.
    pub give: Goods,
    /// What they want for it.
    pub want: Goods,
}

/// From one entity to another, or from its own timers.
#[derive(Serialize, Deserialize, Clone, Debug)]
pub enum Message {
    /// The sender has worked on this for long enough to gather from it.
    Gathered,
    /// A deer has been at this field.
    Nibbled,
    /// The sender wants this building taken down.
    Dismantle,
    /// A settler of this name proposes a swap.
    Offered(Offer, String),
    /// A tree, rock or bush is whole again.
    Regrown,
    /// A meal has worn off.
    Hungry,
    /// An offer was not answered in time.
    OfferLapsed,
    /// It is midnight, UTC.
    NewDay,
}

/// What a player can ask for.
#[derive(Serialize, Deserialize, Clone, Debug)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant's line explains its fields")]
pub enum Command {
    /// Put up anything but a stall on a plot nearby.
    Build { kind: Kind, plot: Plot },
    /// Put up a stall that sells these goods at `price` each.
    OpenStall { plot: Plot, goods: Goods, price: u16 },
    /// Take down one's own building, and take back what is in it.
    Dismantle { plot: Plot },
    /// Buy one `ware` from a stall, if that is still what it sells at `price`.
    Shop { plot: Plot, ware: Item, price: u16 },
    /// Buy from the merchant.
    Buy(Goods),
    /// Sell to the merchant.
    Sell(Goods),
    /// Bake a loaf at a campfire.
    Bake,
    /// Eat berries or bread, to walk faster for a while.
    Eat(Item),
    /// Propose a swap to a settler nearby.
    Offer { to: EntityId, give: Goods, want: Goods },
    /// Agree to an offer. It is repeated so that nobody can change it at the last moment.
    Accept(Offer),
    /// Turn the open offer down.
    Decline,
    /// Have the `gifts` service check a code.
    Redeem(String),
    /// Be told the server's clock.
    Clock,
}

/// What a player is told.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// The server's clock, by which fields ripen.
    Clock(Moment),
    /// Something happened.
    News(String),
    /// Why a command did nothing.
    Refused(String),
    /// A settler of this name proposes a swap.
    Offered(Offer, String),
    /// The offer is no longer open.
    OfferClosed,
}
