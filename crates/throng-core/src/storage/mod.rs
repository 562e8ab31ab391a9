//! What a node asks of the store, and the answers. The store carries out requests in the order given.

mod ledger;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use throng_wire::{EntityId, Point};

pub use ledger::Holders;

use crate::admission::Instance;

/// The most of one kind of item that a holder can have, which a JavaScript number holds exactly.
pub const ITEM_COUNT_MAX: u64 = (1 << 53) - 1;
/// The most kinds of item that a holder can have.
pub const ITEM_KINDS_MAX: usize = 1024;
/// The longest name of a kind of item.
pub const ITEM_KIND_BYTES_MAX: usize = 128;

/// The ledger items of one avatar or durable object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    /// Rises with every transaction that changes the items; 0 before the first.
    pub version: u64,
    /// How many of each kind. No count is 0.
    pub items: BTreeMap<String, u64>,
}

impl Inventory {
    /// How many of `kind` it holds.
    pub fn count(&self, kind: &str) -> u64 {
        self.items.get(kind).copied().unwrap_or(0)
    }
}

/// The checkpointed part of an avatar or a durable object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saved {
    /// Whose it is.
    pub id: EntityId,
    /// The tick on which it was so. Within a generation, the store never replaces a later state with an earlier one.
    pub tick: u64,
    /// Where the body was.
    pub position: Point,
    /// The body's `saved` fields, as a JSON object by name.
    pub fields: String,
}

/// A node's right to use the store.
///
/// Each time a node starts, the store issues it an epoch, higher than all before. A generation is one unbroken run of
/// the world, named by the epoch of the node that began it. The store accepts only the newest generation that it has
/// seen, and within that only epochs that have not been revoked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fence {
    /// The run of the world.
    pub generation: u64,
    /// The node.
    pub epoch: u64,
}

/// Items that change hands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    /// Who gives them, or `None` to create them.
    pub from: Option<EntityId>,
    /// Who gets them, or `None` to use them up.
    pub to: Option<EntityId>,
    /// What they are.
    pub kind: String,
    /// How many.
    pub count: u64,
}

/// Changes to the ledger that happen together or not at all, in the order of these fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    /// Below 2^63. Asking again with the id of a committed transaction changes nothing, and succeeds.
    pub id: u64,
    /// Holders whose inventories must still have these versions.
    pub expect: Vec<(EntityId, u64)>,
    /// Durable objects to create in the request's instance.
    pub create: Vec<Saved>,
    /// Items to move, one transfer after another.
    pub transfers: Vec<Transfer>,
    /// Durable objects to remove. Each must exist, and be empty by now.
    pub destroy: Vec<EntityId>,
}

/// Why a transaction changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// An inventory is not at the expected version.
    #[error("the inventory of {0} has changed")]
    Changed(EntityId),
    /// There is no such account or durable object.
    #[error("{0} is neither an account nor a durable object")]
    Unknown(EntityId),
    /// An object to create exists already.
    #[error("{0} exists already")]
    Exists(EntityId),
    /// A giver has too few of a kind.
    #[error("{0} has too few of {1:?}")]
    TooFew(EntityId, String),
    /// A receiver would pass [`ITEM_COUNT_MAX`] or [`ITEM_KINDS_MAX`].
    #[error("{0} cannot hold more of {1:?}")]
    TooMany(EntityId, String),
    /// An object to destroy still holds items.
    #[error("{0} still holds items")]
    NotEmpty(EntityId),
    /// The node did not pass it on: it is too large, or too many transactions are waiting for the store.
    #[error("the transaction is too large, or too many are waiting")]
    OverLimit,
}

/// From a node to the store, which gets each with the node's [`Fence`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Refuse the node with this epoch from now on. Answered by [`Reply::Revoked`].
    Revoke(u64),
    /// Read an instance's durable objects. Answered by [`Reply::Opened`].
    Open(Instance),
    /// Read an account's avatar, and mark it as being in the world under `claim`, unless it already is under another
    /// claim of this generation. Answered by [`Reply::Loaded`].
    Load {
        /// The account.
        account: EntityId,
        /// Below 2^63. Asking again with the same claim succeeds again.
        claim: u64,
    },
    /// Write bodies behind. It never touches the ledger, and an object that no longer exists is passed over. Answered
    /// by [`Reply::Checkpointed`].
    Checkpoint(Instance, Vec<Saved>),
    /// Checkpoint an avatar for the last time and take its mark away, if `claim` still holds it. Answered by
    /// [`Reply::Released`].
    Release {
        /// The account.
        account: EntityId,
        /// What it was loaded under.
        claim: u64,
        /// Its last state, unless it never entered.
        last: Option<(Instance, Saved)>,
    },
    /// Change the ledger. Answered by [`Reply::Committed`].
    Commit(Instance, Transaction),
}

/// An account's avatar, as the store has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredAvatar {
    /// The zone that it was last saved in, and its body then; `None` if it has never played. One that was edited
    /// before it played has an empty zone.
    pub last: Option<(String, Saved)>,
    /// Its items.
    pub inventory: Inventory,
}

/// From the store to a node, once what was asked is on disk. A request that fails is tried until it succeeds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The fence is stale, so nothing was done, whatever was asked.
    Fenced,
    /// An epoch is revoked.
    Revoked,
    /// An instance's durable objects, in order of id.
    Opened(Instance, Vec<(Saved, Inventory)>),
    /// An account's avatar.
    Loaded {
        /// The account that was asked for.
        account: EntityId,
        /// The claim that was made.
        claim: u64,
        /// `None` if it is in the world under another claim.
        avatar: Option<StoredAvatar>,
    },
    /// One checkpoint is done with.
    Checkpointed,
    /// This claim is over.
    Released(u64),
    /// A transaction's outcome.
    Committed {
        /// The transaction's id.
        id: u64,
        /// On success, the present inventory of each surviving holder that its transfers name, in order of id.
        outcome: Result<Vec<(EntityId, Inventory)>, Refusal>,
    },
}
