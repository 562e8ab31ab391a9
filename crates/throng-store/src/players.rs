//! Finding players, and changing their records from outside the game.

use std::time::SystemTime;

use serde_json::{Map, Value};
use throng_core::EntityId;
use throng_core::storage::{Holders, Transaction, Transfer};

use crate::audit::{self, Target};
use crate::sql::Param::{Int, Text};
use crate::{Ban, Denial, Error, Kind, Store, Verdict, bodies, scores, unix_ms};

/// The most players that a search finds.
const FOUND_MAX: u32 = 50;

/// An account, as an operator sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// The account's.
    pub id: EntityId,
    /// As players see it.
    pub name: String,
    /// Whose it is.
    pub kind: Kind,
    /// Whether its avatar is in the world.
    pub is_online: bool,
    /// The one that it is under now.
    pub ban: Option<Ban>,
}

/// Changes to a record, which happen together or not at all.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// Saved fields to set.
    pub fields: Map<String, Value>,
    /// Items to use up.
    pub take: Vec<(String, u64)>,
    /// Items to create.
    pub give: Vec<(String, u64)>,
}

impl Edit {
    fn transaction(&self, account: EntityId) -> Transaction {
        let transfers = |items: &[(String, u64)], from, to| {
            Vec::from_iter(items.iter().map(|(kind, count)| Transfer { from, to, kind: kind.clone(), count: *count }))
        };
        let transfers = [transfers(&self.take, Some(account), None), transfers(&self.give, None, Some(account))];
        Transaction { transfers: transfers.concat(), ..Transaction::default() }
    }

    fn describe(&self) -> String {
        let set = self.fields.iter().map(|(name, value)| format!("set {name} to {value}"));
        let took = self.take.iter().map(|(kind, count)| format!("took {count} {kind}"));
        let gave = self.give.iter().map(|(kind, count)| format!("gave {count} {kind}"));
        Vec::from_iter(set.chain(took).chain(gave)).join(", ")
    }
}

impl Store {
    /// The players whose [`Name::key`](crate::Name::key) has `text` in it, or whose id it is: exact matches, then
    /// those who are online, then the newest.
    pub async fn find_players(&self, text: &str) -> Result<Vec<Listing>, Error> {
        if text.contains('\0') {
            return Ok(Vec::new());
        }
        let pattern = format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let choice = format!(
            "WHERE accounts.id = $2 OR name_key LIKE $3 ESCAPE '!'
             ORDER BY (accounts.id = $2 OR name_key = $4) DESC, is_online DESC, accounts.id DESC LIMIT {FOUND_MAX}"
        );
        self.listings(&choice, &[Int(text.parse().unwrap_or(0)), Text(&pattern), Text(text)]).await
    }

    /// The player with this id.
    pub async fn player(&self, account: EntityId) -> Result<Option<Listing>, Error> {
        Ok(self.listings("WHERE accounts.id = $2", &[Int(account.0 as i64)]).await?.pop())
    }

    /// Changes a record, for an operator at `address`.
    ///
    /// Items change at once, as in any trade. Fields are set again after each save until the avatar is next loaded,
    /// since the one in the world goes on saving its own until [`Store::stale_avatars`] has it recalled.
    pub async fn edit(&self, account: EntityId, edit: &Edit, address: &str) -> Verdict<()> {
        let (mut db, id) = (self.begin().await?, account.0 as i64);
        let mut locked = bodies::lock(&mut db, &[(id,)]).await?;
        let Some(body) = locked.get_mut(&account).filter(|body| body.is_avatar()) else {
            return db.deny(Denial::Unknown).await;
        };
        let sql = "SELECT version, items, edits.fields, (SELECT value FROM counters WHERE name = 'generation')
                   FROM bodies LEFT JOIN inventories ON holder = id LEFT JOIN edits ON account = id WHERE id = $1";
        let (version, items, earlier, generation): (_, _, Option<String>, i64) = db.row(sql, &[Int(id)]).await?;
        let before = Holders::from([(account, bodies::inventory(version, items)?)]);
        match edit.transaction(account).apply(&before) {
            Ok(after) => bodies::write_inventories(&mut db, &after).await?,
            Err(refusal) => return db.deny(Denial::Ledger(refusal)).await,
        }
        let fields = bodies::merge(earlier.as_deref().unwrap_or("{}"), &serde_json::to_string(&edit.fields)?)?;
        body.patch(&fields)?;
        let sql = "INSERT INTO edits (account, fields, claim)
                   SELECT CAST(value ->> 0 AS BIGINT), value ->> 1, CAST(value ->> 2 AS BIGINT) FROM jsonb_each($1)
                   WHERE true ON CONFLICT (account) DO UPDATE SET fields = excluded.fields, claim = excluded.claim";
        db.execute_for(sql, &[(id, fields, body.claim(generation as u64))]).await?;
        bodies::write(&mut db, &locked).await?;
        scores::enter(&mut db, self.boards(), &bodies::with_new_fields(&locked)).await?;
        audit::write(&mut db, "edit", Target::Player(account), &edit.describe(), address).await?;
        db.commit().await.map(Ok)
    }

    /// The avatars that are in the world as they were before an edit, each with the claim that it was loaded under.
    pub async fn stale_avatars(&self) -> Result<Vec<(EntityId, u64)>, Error> {
        let sql = "SELECT account, edits.claim FROM edits CROSS JOIN bodies
                   WHERE edits.claim IS NOT NULL AND id = account AND bodies.claim = edits.claim
                   AND claim_generation = (SELECT value FROM counters WHERE name = 'generation')";
        let rows: Vec<(i64, i64)> = self.readers.acquire().await?.rows(sql, &[]).await?;
        Ok(rows.into_iter().map(|(account, claim)| (EntityId(account as u64), claim as u64)).collect())
    }

    /// The parameters of `choice` count from `$2`.
    async fn listings(&self, choice: &str, params: &[crate::sql::Param<'_>]) -> Result<Vec<Listing>, Error> {
        let sql = format!(
            "SELECT accounts.id, name, kind, ({}) AS is_online, reason, expires_at
             FROM accounts JOIN bodies ON bodies.id = accounts.id
             LEFT JOIN bans ON account = accounts.id AND (expires_at IS NULL OR expires_at > $1) {choice}",
            bodies::IS_CLAIMED
        );
        let params = [&[Int(unix_ms(SystemTime::now()))], params].concat();
        let rows: Vec<(i64, _, String, _, Option<String>, _)> =
            self.readers.acquire().await?.rows(&sql, &params).await?;
        let listings = rows.into_iter().map(|(id, name, kind, is_online, reason, until_ms)| {
            let ban = reason.map(|reason| Ban { reason, until_ms });
            Listing { id: EntityId(id as u64), name, kind: Kind::named(&kind), is_online, ban }
        });
        Ok(listings.collect())
    }
}
