//! The formats of the database, and the steps between them.

use crate::Error;
use crate::sql::Param::Int;
use crate::sql::{Db, IDLE_MAX, Lock, Pool};

/// Step `n` turns format `n` into format `n + 1`. A released step never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_start.sql"),
    include_str!("../migrations/0002_accounts.sql"),
    include_str!("../migrations/0003_social.sql"),
];

pub(crate) const NEWEST_FORMAT: i64 = MIGRATIONS.len() as i64;
pub(crate) const SELECT_FORMAT: &str = "SELECT COALESCE(MAX(version), 0) FROM migrations";

/// Brings the database to the newest format in one transaction, and returns the format that it had.
pub(crate) async fn migrate(pool: &Pool) -> Result<i64, Error> {
    let mut db = pool.begin(Lock::Format, 10 * IDLE_MAX).await?;
    let found = migrate_within(&mut db, NEWEST_FORMAT).await?;
    db.commit().await?;
    Ok(found)
}

/// Goes as far as `format`. The transaction must hold [`Lock::Format`].
pub(crate) async fn migrate_within(db: &mut Db, format: i64) -> Result<i64, Error> {
    db.script("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").await?;
    let (found,) = db.row(SELECT_FORMAT, &[]).await?;
    for (version, step) in (1..=format).zip(MIGRATIONS).filter(|&(version, _)| version > found) {
        db.script(step).await?;
        db.execute("INSERT INTO migrations (version) VALUES ($1)", &[Int(version)]).await?;
    }
    Ok(found)
}
