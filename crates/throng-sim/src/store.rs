use std::collections::{BTreeMap, BTreeSet};

use throng_core::EntityId;
use throng_core::admission::Instance;
use throng_core::storage::{
    Fence, Holders, Inventory, Refusal, Reply, Request, Saved, StoredAvatar, Transaction, Transfer,
};

/// A store in memory, with the rules of the real one, except that a checkpoint replaces a body's fields whole and no
/// transaction is ever forgotten.
#[derive(Default)]
pub struct MemoryStore {
    epoch: u64,
    generation: u64,
    revoked: BTreeSet<u64>,
    /// With the instance that each was last saved in.
    bodies: BTreeMap<EntityId, (Instance, Saved)>,
    /// The tick of each body that this generation has written.
    ticks: BTreeMap<EntityId, u64>,
    /// Those of this generation.
    claims: BTreeMap<EntityId, u64>,
    holders: Holders,
    committed: BTreeSet<u64>,
    /// How many of each kind committed transactions have created, less those that they used up.
    pub(crate) issued: BTreeMap<String, i128>,
}

impl MemoryStore {
    /// The inventory of every account and durable object.
    pub fn holders(&self) -> &Holders {
        &self.holders
    }

    /// What was last saved of an avatar or a durable object, and in which instance.
    pub fn saved(&self, id: EntityId) -> Option<&(Instance, Saved)> {
        self.bodies.get(&id)
    }

    /// The claim under which an account's avatar is in the world.
    pub fn claim(&self, account: EntityId) -> Option<u64> {
        self.claims.get(&account).copied()
    }

    /// Creates an account.
    pub fn register(&mut self, account: EntityId) {
        self.holders.insert(account, Inventory::default());
    }

    pub(crate) fn endow(&mut self, account: EntityId, kind: &str, count: u64) {
        let transfers = vec![Transfer { from: None, to: Some(account), kind: kind.to_owned(), count }];
        // No game's transaction has an id with the top bit set.
        let gift = Transaction { id: !(self.committed.len() as u64), transfers, ..Transaction::default() };
        self.commit(&Instance { zone: String::new(), number: 0 }, &gift).expect("an account can hold that many");
    }

    /// Issues an epoch, higher than all before.
    pub fn enlist(&mut self) -> u64 {
        self.epoch += 1;
        self.epoch
    }

    /// Carries out a request.
    pub fn handle(&mut self, fence: Fence, request: Request) -> Reply {
        if fence.generation < self.generation || self.revoked.contains(&fence.epoch) {
            return Reply::Fenced;
        }
        if fence.generation > self.generation {
            self.generation = fence.generation;
            self.ticks.clear();
            self.claims.clear();
        }
        match request {
            Request::Revoke(epoch) => {
                self.revoked.insert(epoch);
                Reply::Revoked
            }
            Request::Open(instance) => {
                let objects = self.bodies.values().filter(|(home, saved)| *home == instance && !saved.id.is_avatar());
                let objects = objects.map(|(_, saved)| (saved.clone(), self.holders[&saved.id].clone())).collect();
                Reply::Opened(instance, objects)
            }
            Request::Load { account, claim } => Reply::Loaded { account, claim, avatar: self.load(account, claim) },
            Request::Checkpoint(instance, bodies) => {
                bodies.into_iter().for_each(|saved| self.checkpoint(&instance, saved));
                Reply::Checkpointed
            }
            Request::Release { account, claim, last } => {
                if self.claims.get(&account) == Some(&claim) {
                    self.claims.remove(&account);
                    last.into_iter().for_each(|(instance, saved)| self.checkpoint(&instance, saved));
                }
                Reply::Released(claim)
            }
            Request::Commit(instance, asked) => {
                Reply::Committed { id: asked.id, outcome: self.commit(&instance, &asked) }
            }
        }
    }

    fn load(&mut self, account: EntityId, claim: u64) -> Option<StoredAvatar> {
        let Some(inventory) = self.holders.get(&account).filter(|_| account.is_avatar()) else {
            return Some(StoredAvatar { last: None, inventory: Inventory::default() });
        };
        let last = self.bodies.get(&account).map(|(instance, saved)| (instance.zone.clone(), saved.clone()));
        let is_ours = *self.claims.entry(account).or_insert(claim) == claim;
        is_ours.then(|| StoredAvatar { last, inventory: inventory.clone() })
    }

    fn checkpoint(&mut self, instance: &Instance, saved: Saved) {
        let belongs = match saved.id.is_avatar() {
            true => self.holders.contains_key(&saved.id),
            false => self.bodies.get(&saved.id).is_some_and(|(home, _)| home == instance),
        };
        if belongs && self.ticks.get(&saved.id) <= Some(&saved.tick) {
            self.write(instance, saved);
        }
    }

    fn write(&mut self, instance: &Instance, saved: Saved) {
        self.ticks.insert(saved.id, saved.tick);
        self.bodies.insert(saved.id, (instance.clone(), saved));
    }

    fn commit(&mut self, instance: &Instance, asked: &Transaction) -> Result<Vec<(EntityId, Inventory)>, Refusal> {
        let before = asked.holders().filter_map(|id| Some((id, self.holders.get(&id)?.clone()))).collect();
        if self.committed.contains(&asked.id) {
            return Ok(asked.answer(before));
        }
        let after = asked.apply(&before)?;
        self.committed.insert(asked.id);
        self.holders.extend(after.clone());
        asked.create.iter().for_each(|saved| self.write(instance, saved.clone()));
        for id in &asked.destroy {
            self.holders.remove(id);
            self.bodies.remove(id);
            self.ticks.remove(id);
        }
        for transfer in &asked.transfers {
            let made = i128::from(transfer.from.is_none()) - i128::from(transfer.to.is_none());
            *self.issued.entry(transfer.kind.clone()).or_default() += made * i128::from(transfer.count);
        }
        Ok(asked.answer(after))
    }
}
