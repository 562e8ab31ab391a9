//! The bodies of the routes for contacts and leaderboards.

use serde::{Deserialize, Serialize};
pub use throng_wire::social::{Change, Contacts, Friend, Party, Person};

/// An operator's mute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Silence {
    /// For how long from now. It replaces any earlier mute, so 0 ends one.
    pub seconds: u64,
    /// For the audit log.
    #[serde(default)]
    pub reason: String,
}

/// The game's leaderboards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Leaderboards {
    /// In the game's order.
    pub leaderboards: Vec<Leaderboard>,
}

/// One leaderboard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Leaderboard {
    /// That of the saved field by which it ranks.
    pub name: String,
    /// Whether the least score ranks first.
    pub is_lowest_first: bool,
}

/// A way to look at a leaderboard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum View {
    /// From the best down, a page at a time.
    #[default]
    Top,
    /// With the player in the middle.
    Around,
    /// The player and their friends, ranked among themselves.
    Friends,
}

/// Which part of a leaderboard to read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct RankingQuery {
    /// By default `top`.
    #[serde(default)]
    #[cfg_attr(feature = "server", param(inline))]
    pub view: View,
    /// The most rows: 20 by default, and at most 250.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

/// A part of a leaderboard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Ranking {
    /// Best first. Of equal scores, the older account's is first.
    pub rows: Vec<Score>,
    /// How many are on the board, or among the friends.
    pub players: u64,
    /// The player's own row, whether or not it is among these. Null if they have no score.
    pub me: Option<Score>,
    /// What to give as `after` for the next page, if there is one.
    pub next: Option<String>,
}

/// A row of a leaderboard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Score {
    /// From 1. Equal scores share a rank.
    pub rank: u64,
    /// The account.
    pub id: u64,
    /// Its name.
    pub name: String,
    /// The field's value.
    pub score: i64,
}
