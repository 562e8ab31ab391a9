//! The bodies of an operator's routes about players. Times are milliseconds since 1970.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What a search found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Players {
    /// Up to 50: exact matches, then those who are online, then the newest.
    pub players: Vec<Player>,
}

/// An account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Player {
    /// Also the id of its avatar.
    pub id: u64,
    /// As players see it.
    pub name: String,
    /// Whether its avatar is in the world, on any node.
    pub is_online: bool,
    /// Whether it is a guest's.
    pub is_guest: bool,
    /// The one that it is under now.
    pub ban: Option<Ban>,
}

/// A ban in force.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Ban {
    /// What the player is told.
    pub reason: String,
    /// When it ends, if it does.
    pub until: Option<i64>,
}

/// An account with what is saved of its avatar.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Record {
    /// Whose it is.
    #[serde(flatten)]
    pub player: Player,
    /// Where it was last saved, unless it has never played.
    pub zone: Option<String>,
    /// The game's saved fields.
    pub fields: BTreeMap<String, serde_json::Value>,
    /// How many of each kind of item.
    pub inventory: BTreeMap<String, u64>,
    /// While an operator has muted them: until when, in milliseconds since 1970.
    pub muted_until: Option<u64>,
}

/// Changes to a record, which happen together or not at all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Edit {
    /// Saved fields to set. The others stay as they are.
    pub fields: BTreeMap<String, serde_json::Value>,
    /// Items to use up, before any are given.
    pub take: Vec<Items>,
    /// Items to create.
    pub give: Vec<Items>,
}

/// So many of one kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Items {
    /// As the game names it.
    pub kind: String,
    /// At least 1.
    pub count: u64,
}

/// A kick.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Kick {
    /// What the player is told, in up to 500 characters.
    pub reason: String,
}

/// A ban to impose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct NewBan {
    /// What the player is told, in up to 500 characters.
    pub reason: String,
    /// How long it lasts. By default, for good.
    pub seconds: Option<u32>,
}

/// A page of the audit log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct AuditLog {
    /// Up to 100, newest first.
    pub entries: Vec<AuditEntry>,
}

/// Something that was done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct AuditEntry {
    /// Rises with each.
    pub id: u64,
    /// When.
    pub at: i64,
    /// One word, such as `ban`.
    pub action: String,
    /// What it was done to: for a player, their present name.
    pub target: String,
    /// The player's id, if the target is one.
    pub player: Option<u64>,
    /// The reason, or what changed.
    pub detail: String,
    /// The operator's IP address. Empty if no operator did it.
    pub address: String,
}
