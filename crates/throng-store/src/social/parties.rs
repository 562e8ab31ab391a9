//! Parties and their invitations.

use std::time::{Duration, SystemTime};

use throng_core::EntityId;

use super::{Changing, Objection, require};
use crate::sql::Db;
use crate::sql::Param::{Int, Text};
use crate::{Error, Store, accounts, unix_ms};

/// A party ends when no member has joined a zone for this long.
pub(crate) const PARTY_IDLE_MAX: Duration = Duration::from_secs(7 * 24 * 3600);
/// So that most joins write nothing.
const ACTIVITY_PRECISION: Duration = Duration::from_secs(3600);
const INVITATION_LIFETIME: Duration = Duration::from_secs(600);
/// To one player, and from one.
const INVITATIONS_MAX: i64 = 32;
const CODE_DIGITS: usize = 12;

/// A party, as the placing of joiners needs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    /// Never another party's.
    pub id: i64,
    /// How many times somebody has left it.
    pub departures: i64,
    /// What joins it.
    pub code: String,
    /// The first is the leader.
    pub members: Vec<EntityId>,
    active_at: i64,
}

pub(super) fn new_code() -> String {
    accounts::new_token()[..CODE_DIGITS].into()
}

async fn party_of(db: &mut Db, account: i64) -> Result<Option<Membership>, Error> {
    let sql = "SELECT id, departures, code, active_at, account FROM parties JOIN party_members ON party = id
               WHERE id = (SELECT party FROM party_members WHERE account = $1) ORDER BY place";
    let mut rows: Vec<(i64, i64, String, i64, i64)> = db.rows(sql, &[Int(account)]).await?;
    let members = rows.iter().map(|row| EntityId(row.4 as u64)).collect();
    Ok(rows.pop().map(|(id, departures, code, active_at, _)| Membership { id, departures, code, members, active_at }))
}

impl Membership {
    fn has(&self, account: i64) -> bool {
        self.members.contains(&EntityId(account as u64))
    }
}

impl Changing<'_> {
    /// An account's party, whose members are all told of the change.
    async fn party_of(&mut self, account: i64) -> Result<Option<Membership>, Error> {
        let party = party_of(self.db, account).await?;
        self.touched.extend(party.iter().flat_map(|party| &party.members).map(|member| member.0 as i64));
        Ok(party)
    }

    pub(super) async fn join_party(&mut self, code: &str) -> Result<(), Objection> {
        if party_of(self.db, self.me).await?.is_some_and(|party| party.code == code) {
            return Ok(());
        }
        self.depart(self.me).await?;
        let found: Option<(i64,)> = self.db.rows("SELECT id FROM parties WHERE code = $1", &[Text(code)]).await?.pop();
        let next_id = "UPDATE counters SET value = value + 1 WHERE name = 'party' RETURNING value";
        let (id,) = match found {
            Some(found) => found,
            None => self.db.row(next_id, &[]).await?,
        };
        let keep = "INSERT INTO parties (id, code, active_at) VALUES ($1, $2, $3)
                    ON CONFLICT (id) DO UPDATE SET active_at = excluded.active_at";
        self.db.execute(keep, &[Int(id), Text(code), Int(unix_ms(SystemTime::now()))]).await?;
        let enter = "INSERT INTO party_members (account, party, place)
                     SELECT $1, $2, COALESCE(MAX(place), 0) + 1 FROM party_members WHERE party = $2";
        self.between(enter, id).await?;
        let spent = "DELETE FROM party_invitations
                     WHERE account = $1 AND inviter IN (SELECT account FROM party_members WHERE party = $2)";
        self.between(spent, id).await?;
        let (size, most) = (self.party_of(self.me).await?.map_or(0, |it| it.members.len()), self.party_members_max);
        require(size <= most as usize, format!("that party is full, with {most} members"))
    }

    pub(super) async fn depart(&mut self, account: i64) -> Result<(), Objection> {
        let Some(party) = self.party_of(account).await? else { return Ok(()) };
        let invited = "SELECT account FROM party_invitations WHERE inviter = $1";
        self.touched.extend(self.db.rows::<(i64,)>(invited, &[Int(account)]).await?.into_iter().map(|(id,)| id));
        self.db.execute("DELETE FROM party_members WHERE account = $1", &[Int(account)]).await?;
        let sql = match party.members.len() {
            1 => "DELETE FROM parties WHERE id = $1",
            _ => "UPDATE parties SET departures = departures + 1 WHERE id = $1",
        };
        self.db.execute(sql, &[Int(party.id)]).await?;
        Ok(())
    }

    pub(super) async fn invite(&mut self, other: i64) -> Result<(), Objection> {
        match party_of(self.db, self.me).await? {
            Some(party) => require(!party.has(other), "that player is in your party already")?,
            None => self.join_party(&new_code()).await?,
        }
        let now = SystemTime::now();
        let lapsed = "DELETE FROM party_invitations WHERE (inviter = $1 OR account = $2) AND expires_at <= $3";
        self.db.execute(lapsed, &[Int(self.me), Int(other), Int(unix_ms(now))]).await?;
        let invite = "INSERT INTO party_invitations (inviter, account, expires_at) VALUES ($1, $2, $3)
                      ON CONFLICT (account, inviter) DO UPDATE SET expires_at = excluded.expires_at";
        self.db.execute(invite, &[Int(self.me), Int(other), Int(unix_ms(now + INVITATION_LIFETIME))]).await?;
        self.touched.push(other);
        let sent = self.count("party_invitations WHERE inviter = $1", self.me).await?;
        require(sent <= INVITATIONS_MAX, format!("you can have {INVITATIONS_MAX} invitations unanswered"))?;
        let shown = "party_invitations WHERE account = $1
                     AND inviter NOT IN (SELECT other FROM mutes WHERE account = $1)";
        let waiting = self.count(shown, other).await?;
        require(waiting <= INVITATIONS_MAX, "that player has too many invitations waiting")
    }

    /// Says whether there was one that had not lapsed.
    pub(super) async fn end_invitation(&mut self, inviter: i64) -> Result<bool, Objection> {
        let sql = "DELETE FROM party_invitations WHERE account = $1 AND inviter = $2 RETURNING expires_at";
        let ended: Option<(i64,)> = self.db.rows(sql, &[Int(self.me), Int(inviter)]).await?.pop();
        Ok(ended.is_some_and(|(expires_at,)| expires_at > unix_ms(SystemTime::now())))
    }

    pub(super) async fn accept_invitation(&mut self, inviter: i64) -> Result<(), Objection> {
        let is_invited = self.end_invitation(inviter).await?;
        match party_of(self.db, inviter).await?.filter(|_| is_invited) {
            Some(party) => self.join_party(&party.code).await,
            None => require(false, "you have no invitation from that player, or it has lapsed"),
        }
    }

    /// The id of the party that this player leads and the other is in.
    async fn led_party(&mut self, other: i64) -> Result<i64, Objection> {
        let party = self.party_of(self.me).await?.filter(|party| party.members[0].0 as i64 == self.me);
        let party = party.ok_or_else(|| Objection::Rule("only a party's leader can do that".into()))?;
        require(party.has(other), "that player is not in your party").map(|()| party.id)
    }

    pub(super) async fn kick(&mut self, other: i64) -> Result<(), Objection> {
        let party = self.led_party(other).await?;
        self.db.execute("UPDATE parties SET code = $2 WHERE id = $1", &[Int(party), Text(&new_code())]).await?;
        self.depart(other).await
    }

    pub(super) async fn promote(&mut self, other: i64) -> Result<(), Objection> {
        self.led_party(other).await?;
        let sql = "UPDATE party_members SET place = (SELECT place - 1 FROM party_members WHERE account = $1)
                   WHERE account = $2";
        self.between(sql, other).await?;
        Ok(())
    }
}

impl Store {
    /// The party of a player who is joining a zone, which keeps it from ending.
    pub async fn joining_party(&self, account: EntityId) -> Result<Option<Membership>, Error> {
        let party = party_of(&mut self.readers.acquire().await?, account.0 as i64).await?;
        let now = SystemTime::now();
        if let Some(party) = party.as_ref().filter(|party| party.active_at < unix_ms(now - ACTIVITY_PRECISION)) {
            let mut db = self.begin().await?;
            db.execute("UPDATE parties SET active_at = $2 WHERE id = $1", &[Int(party.id), Int(unix_ms(now))]).await?;
            db.commit().await?;
        }
        Ok(party)
    }
}
