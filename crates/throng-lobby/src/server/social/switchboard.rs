//! Serves the players whose seats are on this node: it keeps their contacts, pushes what changes, and takes their
//! requests one at a time each.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use throng_core::EntityId;
use throng_core::admission::Admission;
use throng_core::social::{Contacts, Friend, News, Order, Report, Request};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{MissedTickBehavior, interval};

use crate::server::Shared;
use crate::server::failure::Refused;

/// The most accounts whose contacts one statement reads.
const READ_AT_ONCE_MAX: usize = 512;
const REQUESTS_WAITING_MAX: usize = 8;
/// Word of a change can be lost between nodes, and invitations lapse. So everyone's contacts are read again in turn,
/// once a minute.
const REVIEW_INTERVAL: Duration = Duration::from_secs(5);
const REVIEW_TURNS: u64 = 12;

pub(in crate::server) enum Event {
    /// A player took a seat, or a new connection to it, or gave it up.
    Moved {
        account: EntityId,
        is_here: bool,
        is_other_zone: bool,
    },
    /// A player sent this, which should be a [`Request`].
    Asked(Admission, bytes::Bytes),
    /// These players' contacts have changed.
    Changed(Vec<EntityId>),
    Served(EntityId),
    Read(Vec<EntityId>, Result<HashMap<EntityId, Contacts>, throng_store::Error>),
}

impl From<Report> for Event {
    fn from(report: Report) -> Self {
        match report {
            Report::Asked(admission, json) => Self::Asked(admission, json),
            Report::Changed(accounts) => Self::Changed(accounts),
        }
    }
}

#[derive(Default)]
struct Local {
    /// With no friend's zone. `None` until they have been read.
    contacts: Option<Arc<Contacts>>,
    /// Whether the client needs them even if they have not changed.
    is_owed: bool,
    /// Whether they are known to have changed. Requests wait, so that a line goes to the party that was just joined.
    is_behind: bool,
    waiting: VecDeque<(Admission, Request)>,
    is_busy: bool,
}

pub(in crate::server) struct Switchboard {
    lobby: Arc<Shared>,
    locals: HashMap<EntityId, Local>,
    /// Each local's friends, as the friend and then the local.
    watchers: BTreeSet<(EntityId, EntityId)>,
    unread: HashSet<EntityId>,
    /// Those whose last read failed, which is tried again at the next review.
    failed: HashSet<EntityId>,
    /// One read at a time, so that an older one never replaces a newer.
    is_reading: bool,
}

impl Switchboard {
    pub async fn run(lobby: Arc<Shared>, mut events: UnboundedReceiver<Event>) {
        let (locals, watchers, unread, failed) = Default::default();
        let mut board = Self { lobby, locals, watchers, unread, failed, is_reading: false };
        let (mut reviews, mut turn) = (interval(REVIEW_INTERVAL), 0);
        reviews.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(event) = events.recv() => board.handle(event),
                _ = reviews.tick() => {
                    turn = (turn + 1) % REVIEW_TURNS;
                    board.unread.extend(board.locals.keys().filter(|account| account.0 % REVIEW_TURNS == turn));
                    board.unread.extend(board.failed.drain());
                }
            }
            board.read();
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Moved { account, is_here, is_other_zone } => {
                if is_here {
                    self.welcome(account);
                } else if let Some(local) = self.locals.remove(&account) {
                    self.unwatch(account, local.contacts.as_deref());
                }
                if is_other_zone {
                    self.tell_friends(account);
                }
            }
            Event::Asked(admission, json) => self.take(admission, &json),
            Event::Changed(accounts) => {
                for account in accounts {
                    let Some(local) = self.locals.get_mut(&account) else { continue };
                    local.is_behind = true;
                    self.unread.insert(account);
                }
            }
            Event::Served(account) => {
                self.locals.entry(account).and_modify(|local| local.is_busy = false);
                self.serve(account);
            }
            Event::Read(accounts, outcome) => {
                self.is_reading = false;
                let mut read =
                    outcome.inspect_err(|error| tracing::error!(%error, "cannot read players' contacts")).ok();
                for account in accounts {
                    self.update(account, read.as_mut().and_then(|read| read.remove(&account)));
                    self.serve(account);
                }
            }
        }
    }

    fn welcome(&mut self, account: EntityId) {
        let local = self.locals.entry(account).or_default();
        (local.is_owed, local.is_behind) = (true, true);
        self.unread.insert(account);
    }

    fn unwatch(&mut self, account: EntityId, contacts: Option<&Contacts>) {
        for friend in contacts.iter().flat_map(|contacts| &contacts.friends) {
            self.watchers.remove(&(friend.id, account));
        }
    }

    fn tell_friends(&self, account: EntityId) {
        let pairs = self.watchers.range((account, EntityId::NONE)..=(account, EntityId(u64::MAX)));
        let watchers = Vec::from_iter(pairs.map(|&(_, watcher)| watcher));
        let contacts = watchers.first().and_then(|watcher| self.locals[watcher].contacts.as_ref());
        if let Some(friend) = contacts.and_then(|contacts| contacts.friends.iter().find(|it| it.id == account)) {
            let presence = News::Presence(Friend { zone: self.lobby.desk.seated_in(account), ..friend.clone() });
            self.lobby.order(Order::Tell(watchers, (&presence).into()));
        }
    }

    fn read(&mut self) {
        if self.is_reading || self.unread.is_empty() {
            return;
        }
        self.is_reading = true;
        let accounts = Vec::from_iter(self.unread.extract_if(|_| true).take(READ_AT_ONCE_MAX));
        let lobby = self.lobby.clone();
        tokio::spawn(async move {
            let outcome = lobby.store.contacts(&accounts).await;
            lobby.switchboard.send(Event::Read(accounts, outcome)).ok();
        });
    }

    /// If the read failed, the player goes on with the contacts that they had.
    fn update(&mut self, account: EntityId, read: Option<Contacts>) {
        let Some(local) = self.locals.get_mut(&account) else { return };
        local.is_behind &= self.unread.contains(&account);
        if read.is_none() {
            self.failed.insert(account);
        }
        let Some(contacts) = read.map(Arc::new).or_else(|| local.contacts.clone()) else { return };
        let former = local.contacts.replace(contacts.clone());
        if std::mem::take(&mut local.is_owed) || former.as_ref() != Some(&contacts) {
            self.unwatch(account, former.as_deref());
            self.watchers.extend(contacts.friends.iter().map(|friend| (friend.id, account)));
            self.lobby.order(Order::Mute(account, contacts.muted.iter().map(|muted| muted.id).collect()));
            self.lobby.tell(account, &News::Contacts(self.lobby.with_presence((*contacts).clone()).into()));
        }
    }

    fn take(&mut self, admission: Admission, json: &[u8]) {
        let account = admission.account;
        // Word that the seat is elsewhere may have been stale.
        if !self.locals.contains_key(&account) {
            self.welcome(account);
        }
        let waiting = &mut self.locals.entry(account).or_default().waiting;
        match serde_json::from_slice(json) {
            Ok(request) if waiting.len() < REQUESTS_WAITING_MAX => waiting.push_back((admission, request)),
            Ok(_) => self.lobby.tell(account, &News::Refused("too many requests are waiting".into())),
            Err(error) => self.lobby.tell(account, &News::Refused(format!("the request is not understood: {error}"))),
        }
        self.serve(account);
    }

    fn serve(&mut self, account: EntityId) {
        let Some(local) = self.locals.get_mut(&account).filter(|local| !local.is_busy && !local.is_behind) else {
            return;
        };
        let Some((admission, request)) = local.waiting.pop_front() else { return };
        local.is_busy = true;
        let (lobby, contacts) = (self.lobby.clone(), local.contacts.clone());
        tokio::spawn(async move {
            let outcome = match (request, contacts) {
                (Request::Change(change), _) => lobby.change_contacts(account, change).await,
                (Request::Say { channel, text }, Some(contacts)) => {
                    lobby.say(admission, &contacts, channel, &text).await
                }
                // An operator may have muted them.
                (Request::Say { .. }, None) => Err(Refused::unavailable("the server's database is failing")),
            };
            if let Err(refused) = outcome {
                lobby.tell(account, &News::Refused(refused.into_cause()));
            }
            lobby.switchboard.send(Event::Served(account)).ok();
        });
    }
}

impl Shared {
    fn tell(&self, account: EntityId, news: &News) {
        self.order(Order::Tell(vec![account], news.into()));
    }
}
