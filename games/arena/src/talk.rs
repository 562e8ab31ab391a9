//! What players and entities tell each other. `web/types.js` mirrors the commands and the notices.

use serde::{Deserialize, Serialize};
use throng::{EntityId, Point};

use crate::items::Gem;
use crate::state::Kind;

/// From a player to their avatar.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Command {
    /// Offers a nearby player a swap, in place of any earlier offer.
    Offer {
        /// The other player.
        to: EntityId,
        /// What is offered.
        #[serde(flatten)]
        swap: Swap,
    },
    /// Accepts an offer, if its terms are still these.
    Accept {
        /// Who made it.
        from: EntityId,
        /// As the [`Notice::Offer`] gave it.
        #[serde(flatten)]
        swap: Swap,
    },
    /// Spends one gem of each kind on [`Aura::Overdrive`](crate::Aura::Overdrive).
    Fuse,
    /// Asks for a [`Notice::Board`] every second.
    Watch,
}

/// One gem for another, as the player who offers it sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Swap {
    /// What they give.
    pub give: Gem,
    /// What they get.
    pub want: Gem,
}

/// From the game to a player.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Notice {
    /// A line to show for a moment.
    Info { text: String },
    /// The player made a kill, and has made `streak` in this life.
    Killed { victim: String, points: u32, streak: u32 },
    /// The player was killed.
    Died { killer: String },
    /// The player picked something up. Gems show in the inventory instead.
    Took { kind: Kind },
    /// A supply drop waits for the player, for so many seconds.
    Supply { x: f32, y: f32, seconds: f32 },
    /// Somebody offers a swap, for so many seconds.
    Offer {
        from: EntityId,
        name: String,
        #[serde(flatten)]
        swap: Swap,
        seconds: f32,
    },
    /// The best players, and this one's place and score among them all.
    Board { rows: Vec<Row>, place: usize, score: u32, players: usize, round: Option<Round> },
}

impl Notice {
    pub(crate) fn info(text: impl Into<String>) -> Self {
        Self::Info { text: text.into() }
    }
}

/// A line of the scoreboard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The player's name.
    pub name: String,
    /// Their points in this round or, in an endless zone, since they entered it.
    pub score: u32,
}

/// Where a zone that is played in rounds has got to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// Counted from 1.
    pub number: u32,
    /// What is left of the round, or of the break after it.
    pub seconds: u64,
    /// Whether this is the break.
    pub over: bool,
}

/// From one entity to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Message {
    /// To whoever a shot met, who decides what it does.
    Hit { damage: u8, from: Point, name: String },
    /// To the killer.
    Killed { victim: String, points: u32 },
    /// From a pickup, to the player who won it.
    Gift(Kind),
    /// To the player who made an offer.
    Accept(Swap),
    /// From the director: where to come back.
    Spawn(Point),
    /// From the director: nobody is hurt until this tick, when everyone spawns afresh.
    Truce { until: u64 },
    /// To the director.
    Report(Report),
}

/// From a player to the director.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// They entered the zone, with this name.
    Joined(String, Point),
    /// They left it.
    Left,
    /// They are alive, and here.
    At(Point),
    /// They need a spawn point, having fallen here.
    Fell(Point),
    /// They won points.
    Scored(u32),
    /// They want the scoreboard.
    Watching,
}
