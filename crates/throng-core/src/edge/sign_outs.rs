//! Accounts whose sessions have all been ended, as by a ban. What the lobby gave them before is good no more.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashMap;
use throng_wire::EntityId;

use crate::admission::Admission;

/// Far longer than a ticket lasts, since a node that cannot reach the database goes on renewing its players' spares.
const REMEMBERED: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct SignOuts {
    /// The serial of each account's newest.
    newest: FxHashMap<EntityId, u64>,
    /// When each was heard of.
    heard: VecDeque<(Duration, EntityId, u64)>,
    news: Vec<EntityId>,
}

impl SignOuts {
    /// Serials rise.
    pub fn note(&mut self, now: Duration, account: EntityId, serial: u64) {
        self.newest.insert(account, serial);
        self.heard.push_back((now, account, serial));
        self.news.push(account);
    }

    pub(super) fn covers(&self, admission: &Admission) -> bool {
        self.newest.get(&admission.account).is_some_and(|&serial| admission.sign_outs_seen < serial)
    }

    /// The accounts that were signed out since the last call.
    pub(super) fn take_news(&mut self, now: Duration) -> Vec<EntityId> {
        while let Some((_, account, serial)) = self.heard.pop_front_if(|(at, ..)| now > *at + REMEMBERED) {
            if self.newest.get(&account) == Some(&serial) {
                self.newest.remove(&account);
            }
        }
        std::mem::take(&mut self.news)
    }
}
