use throng_wire::{EntityId, Point, Schema, State};

use super::{Entity, Game};
use crate::storage::{Refusal, Saved, Transaction, Transfer};

/// Changes to ledger items that happen together or not at all. [`Step::trade`](super::Step::trade) starts one.
///
/// Holders are avatars, whether or not they are playing, and durable objects. In whatever order it is built, a trade
/// checks versions, creates objects, moves items in the order given, and then destroys objects.
#[must_use = "nothing happens until it is passed to `Step::commit`"]
pub struct Trade(pub(crate) Transaction);

impl Trade {
    fn push(mut self, from: Option<EntityId>, to: Option<EntityId>, kind: &str, count: u64) -> Self {
        self.0.transfers.push(Transfer { from, to, kind: kind.to_owned(), count });
        self
    }

    /// Moves items from one holder to another. The trade is refused if the giver has too few.
    pub fn transfer(self, from: EntityId, to: EntityId, kind: &str, count: u64) -> Self {
        self.push(Some(from), Some(to), kind, count)
    }

    /// Creates items.
    pub fn grant(self, to: EntityId, kind: &str, count: u64) -> Self {
        self.push(None, Some(to), kind, count)
    }

    /// Uses items up. The trade is refused if the holder has too few.
    pub fn spend(self, from: EntityId, kind: &str, count: u64) -> Self {
        self.push(Some(from), None, kind, count)
    }

    /// Refuses the trade unless `holder`'s inventory still has this version.
    pub fn expect(mut self, holder: EntityId, version: u64) -> Self {
        self.0.expect.push((holder, version));
        self
    }

    /// Creates a durable object with the `saved` fields of `body`, and returns its id. It enters the zone once the
    /// trade is on disk, and is there after every restart until a trade destroys it.
    pub fn create<B: State>(&mut self, position: Point, body: B) -> EntityId {
        let id = super::Rng::keyed([self.0.id, self.0.create.len() as u64]).id();
        self.0.create.push(saved(&Schema::of::<B>(), id, position, &body));
        id
    }

    /// Creates a durable object with an id of the game's choosing, from [`EntityId::named`] or [`EntityId::from_hash`].
    ///
    /// The trade is refused if an object with that id exists in any zone. So with an id made from a place, only one of
    /// two players who build there at once succeeds. To use an id again, wait until its last object is out of sight.
    pub fn create_as<B: State>(mut self, id: EntityId, position: Point, body: B) -> Self {
        self.0.create.push(saved(&Schema::of::<B>(), id, position, &body));
        self
    }

    /// Removes a durable object. The trade is refused unless it exists and is left empty.
    pub fn destroy(mut self, object: EntityId) -> Self {
        self.0.destroy.push(object);
        self
    }
}

/// The store's answer to a [`Trade`], for the entity that asked.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Outcome {
    /// What [`Step::commit`](super::Step::commit) returned.
    pub id: u64,
    /// `Ok` once it is on disk. The entity's inventory shows it on the same tick.
    pub result: Result<(), Refusal>,
}

fn saved(schema: &Schema, id: EntityId, position: Point, body: &impl State) -> Saved {
    Saved { id, tick: 0, position, fields: serde_json::Value::Object(schema.save(&body.to_words())).to_string() }
}

impl<G: Game> Entity<G> {
    /// What a checkpoint would write, unless it is not a holder or the last one wrote the same.
    pub(crate) fn unsaved(&mut self, schema: &Schema, tick: u64) -> Option<Saved> {
        let holder = self.holder.as_mut()?;
        let now = saved(schema, self.id, self.position, &self.body);
        (holder.last_saved.as_ref() != Some(&now)).then(|| Saved { tick, ..holder.last_saved.insert(now).clone() })
    }
}
