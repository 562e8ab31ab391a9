//! What operators have done.

use std::time::SystemTime;

use throng_core::EntityId;

use crate::sql::Db;
use crate::sql::Param::{Int, Text};
use crate::{Error, Store, unix_ms};

/// The most entries that one call reads.
const PAGE_MAX: i64 = 100;

/// One entry of the audit log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditEntry {
    /// Rises with each.
    pub id: u64,
    /// In milliseconds since 1970.
    pub at_ms: i64,
    /// One word, such as `ban`.
    pub action: String,
    /// What it was done to.
    pub target: String,
    /// The account, if the target is one.
    pub player: Option<EntityId>,
    /// The reason, or what changed.
    pub detail: String,
    /// The operator's IP address. Empty if no operator did it.
    pub address: String,
}

pub(crate) enum Target<'a> {
    /// Its name is looked up when the log is read, so that deleting it leaves none behind.
    Player(EntityId),
    Other(&'a str),
}

impl Store {
    /// Adds to the audit log.
    pub async fn audit(&self, action: &str, target: &str, detail: &str, address: &str) -> Result<(), Error> {
        let mut db = self.begin().await?;
        write(&mut db, action, Target::Other(target), detail, address).await?;
        db.commit().await
    }

    /// The 100 newest entries, or the newest before an id. The newest is first.
    pub async fn audit_log(&self, before: Option<u64>) -> Result<Vec<AuditEntry>, Error> {
        let sql = "SELECT audit.id, acted_at, action, COALESCE(name, target), player, detail, address
                   FROM audit LEFT JOIN accounts ON accounts.id = player
                   WHERE audit.id < $1 ORDER BY audit.id DESC LIMIT $2";
        let before = before.and_then(|id| id.try_into().ok()).unwrap_or(i64::MAX);
        let rows: Vec<(i64, _, _, _, Option<i64>, _, _)> =
            self.readers.acquire().await?.rows(sql, &[Int(before), Int(PAGE_MAX)]).await?;
        let entries = rows.into_iter().map(|(id, at_ms, action, target, player, detail, address)| {
            let player = player.map(|id| EntityId(id as u64));
            AuditEntry { id: id as u64, at_ms, action, target, player, detail, address }
        });
        Ok(entries.collect())
    }
}

/// Call it last in a transaction, since it locks a counter that every entry needs.
pub(crate) async fn write(
    db: &mut Db,
    action: &str,
    target: Target<'_>,
    detail: &str,
    address: &str,
) -> Result<(), Error> {
    let (player, target) = match target {
        Target::Player(id) => (id.0 as i64, format!("deleted account {}", id.0)),
        Target::Other(text) => (0, text.to_owned()),
    };
    // PostgreSQL's text cannot hold a NUL.
    let [target, detail] = [&target, detail].map(|text| text.replace('\0', "\u{fffd}"));
    let (id,) = db.row("UPDATE counters SET value = value + 1 WHERE name = 'audit' RETURNING value", &[]).await?;
    let sql = "INSERT INTO audit (id, acted_at, action, player, target, detail, address)
               VALUES ($1, $2, $3, NULLIF($4, 0), $5, $6, $7)";
    let now = unix_ms(SystemTime::now());
    db.execute(sql, &[Int(id), Int(now), Text(action), Int(player), Text(&target), Text(&detail), Text(address)])
        .await?;
    Ok(())
}
