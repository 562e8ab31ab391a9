//! Players' ties to each other: friends, mutes and parties.

mod friends;
mod parties;

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use throng_core::EntityId;
use throng_core::social::{Change, Contacts, Friend, Party, Person};

pub use parties::Membership;
pub(crate) use parties::PARTY_IDLE_MAX;

use crate::audit::{self, Target};
use crate::sql::Db;
use crate::sql::Param::{Int, Text};
use crate::{Denial, Error, Store, Verdict, unix_ms};

/// Why a [`Change`] was not made.
#[derive(Debug, thiserror::Error)]
pub enum Objection {
    /// It names no account.
    #[error("there is no player of that name")]
    NoSuchPlayer,
    /// It is against the rules, as this says to the player.
    #[error("{0}")]
    Rule(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] Error),
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<(), Objection> {
    if holds { Ok(()) } else { Err(Objection::Rule(otherwise.into())) }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tie {
    // Those that are read first decide what becomes of the later.
    Muted,
    Asked,
    Asker,
    Inviter,
    Member,
    Silence,
}

const TIES: &str = "(
    WITH wanted AS (SELECT CAST(value ->> 0 AS BIGINT) AS id FROM jsonb_each($1))
    SELECT 'muted' AS tie, account, other, 0 AS figure, '' AS code FROM mutes WHERE account IN (SELECT id FROM wanted)
    UNION ALL SELECT 'asked', account, other, 0, '' FROM friendships WHERE account IN (SELECT id FROM wanted)
    UNION ALL SELECT 'asker', other, account, 0, '' FROM friendships WHERE other IN (SELECT id FROM wanted)
    UNION ALL SELECT 'inviter', account, inviter, expires_at, '' FROM party_invitations
        WHERE account IN (SELECT id FROM wanted)
    UNION ALL SELECT 'member', own.account, mate.account, mate.place, code
        FROM party_members AS own JOIN party_members AS mate ON mate.party = own.party JOIN parties ON id = own.party
        WHERE own.account IN (SELECT id FROM wanted)
    UNION ALL SELECT 'silence', account, account, expires_at, '' FROM silences WHERE account IN (SELECT id FROM wanted)
) AS ties JOIN accounts ON accounts.id = other";

/// Reads them at one instant. No friend has a zone, since the store does not know who is online.
async fn contacts(db: &mut Db, accounts: &[EntityId]) -> Result<HashMap<EntityId, Contacts>, Error> {
    let keys = Vec::from_iter(accounts.iter().map(|account| (account.0,)));
    let mut ties: Vec<(Tie, i64, String, EntityId, EntityId, String)> =
        db.select_for("tie, figure, name, other, account, code", TIES, &keys).await?;
    ties.sort_unstable();
    let mut all = HashMap::<_, Contacts>::from_iter(accounts.iter().map(|&account| (account, Contacts::default())));
    let (now, mut muted) = (unix_ms(SystemTime::now()), HashSet::new());
    for (tie, figure, name, id, account, code) in ties {
        let (contacts, other) = (all.entry(account).or_default(), Person { id, name });
        match tie {
            Tie::Muted => {
                muted.insert((account, id));
                contacts.muted.push(other);
            }
            Tie::Asked => contacts.asked.push(other),
            Tie::Asker if contacts.asked.extract_if(.., |asked| asked.id == id).next().is_some() => {
                contacts.friends.push(Friend { id, name: other.name, zone: None });
            }
            Tie::Asker | Tie::Inviter if muted.contains(&(account, id)) => {}
            Tie::Asker => contacts.requests.push(other),
            Tie::Inviter => contacts.invitations.extend((figure > now).then_some(other)),
            Tie::Member => contacts.party.get_or_insert(Party { code, members: Vec::new() }).members.push(other),
            Tie::Silence => contacts.silenced_until = (figure > now).then_some(figure as u64),
        }
    }
    Ok(all)
}

/// Until the transaction ends, nobody else changes any contacts. Returns the newest party's id.
pub(crate) async fn lock(db: &mut Db) -> Result<i64, Error> {
    db.row("SELECT value FROM counters WHERE name = 'party' /* FOR UPDATE */", &[]).await.map(|(newest,)| newest)
}

async fn person(db: &mut Db, name_key: &str) -> Result<Option<Person>, Error> {
    // PostgreSQL's text cannot hold this, so no name has it.
    if name_key.contains('\0') {
        return Ok(None);
    }
    let row = db.rows("SELECT id, name FROM accounts WHERE name_key = $1", &[Text(name_key)]).await?.pop();
    Ok(row.map(|(id, name): (i64, String)| Person { id: EntityId(id as u64), name }))
}

/// One player's change in progress.
struct Changing<'a> {
    db: &'a mut Db,
    me: i64,
    party_members_max: u32,
    /// The accounts whose contacts it may have changed.
    touched: Vec<i64>,
}

impl Changing<'_> {
    async fn apply(&mut self, change: &Change, key_of: fn(&str) -> String) -> Result<(), Objection> {
        lock(self.db).await?;
        let other = match change.name() {
            Some(name) => person(self.db, &key_of(name)).await?.ok_or(Objection::NoSuchPlayer)?.id.0 as i64,
            None => 0,
        };
        require(other != self.me, "that is your own name")?;
        match change {
            Change::AskFriend { .. } => self.befriend(other, false).await,
            Change::AcceptFriend { .. } => self.befriend(other, true).await,
            Change::RemoveFriend { .. } => self.remove_friend(other).await,
            Change::Mute { .. } => self.mute(other).await,
            Change::Unmute { .. } => self.unmute(other).await,
            Change::CreateParty => self.join_party(&parties::new_code()).await,
            Change::JoinParty { code } => self.join_party(code).await,
            Change::Invite { .. } => self.invite(other).await,
            Change::AcceptInvitation { .. } => self.accept_invitation(other).await,
            Change::DeclineInvitation { .. } => self.end_invitation(other).await.map(drop),
            Change::LeaveParty => self.depart(self.me).await,
            Change::Kick { .. } => self.kick(other).await,
            Change::Promote { .. } => self.promote(other).await,
        }
    }

    /// Runs a statement in which `$1` is this player and `$2` the other.
    async fn between(&mut self, sql: &str, other: i64) -> Result<u64, Error> {
        self.db.execute(sql, &[Int(self.me), Int(other)]).await
    }

    /// How many rows a source has, in which `$1` is an account.
    async fn count(&mut self, source: &str, account: i64) -> Result<i64, Error> {
        self.db.row(&format!("SELECT count(*) FROM {source}"), &[Int(account)]).await.map(|(count,)| count)
    }
}

impl Store {
    /// The contacts of each account. No friend has a zone, since the store does not know who is online.
    pub async fn contacts(&self, accounts: &[EntityId]) -> Result<HashMap<EntityId, Contacts>, Error> {
        contacts(&mut self.readers.acquire().await?, accounts).await
    }

    /// The player with this [`Name::key`](crate::Name::key).
    pub async fn person(&self, name_key: &str) -> Result<Option<Person>, Error> {
        person(&mut self.readers.acquire().await?, name_key).await
    }

    /// Makes a player's change, and returns the accounts whose contacts may now differ. `key_of` gives a name's key.
    pub async fn change_contacts(
        &self,
        account: EntityId,
        change: &Change,
        key_of: fn(&str) -> String,
        party_members_max: u32,
    ) -> Result<Vec<EntityId>, Objection> {
        let (mut db, me) = (self.begin().await?, account.0 as i64);
        let mut changing = Changing { db: &mut db, me, party_members_max, touched: vec![me] };
        let outcome = changing.apply(change, key_of).await;
        let touched = changing.touched.into_iter().map(|id| EntityId(id as u64)).collect();
        match outcome {
            Ok(()) => db.commit().await?,
            Err(Objection::Store(_)) => {}
            Err(_) => db.roll_back().await?,
        }
        outcome.map(|()| touched)
    }

    /// Keeps a player from speaking for a time, for an operator at `address`. A time of zero lets them speak again.
    pub async fn silence(&self, account: EntityId, time: Duration, reason: &str, address: &str) -> Verdict<()> {
        let Some(mut db) = self.begin_on(account).await? else { return Ok(Err(Denial::Unknown)) };
        let sql = "INSERT INTO silences (account, expires_at) VALUES ($1, $2)
                   ON CONFLICT (account) DO UPDATE SET expires_at = excluded.expires_at";
        // Another node's clock may be behind this one's.
        let until = if time.is_zero() { 0 } else { unix_ms(SystemTime::now() + time) };
        db.execute(sql, &[Int(account.0 as i64), Int(until)]).await?;
        let (action, detail) = match (time.is_zero(), humantime::format_duration(time)) {
            (true, _) => ("unmute", reason.to_owned()),
            (false, time) if reason.is_empty() => ("mute", format!("for {time}")),
            (false, time) => ("mute", format!("for {time}: {reason}")),
        };
        audit::write(&mut db, action, Target::Player(account), &detail, address).await?;
        db.commit().await.map(Ok)
    }
}
