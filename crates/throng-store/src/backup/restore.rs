//! Makes a world from a backup.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::{BackupError, count, seal};
use crate::folder::{self, LOG_FILE, io_error};
use crate::postgres::Address;
use crate::sql::Param::Int;
use crate::tables::RowCounts;
use crate::{DATABASE_FILE, Error, Location, MoveError, Store, moving, unix_ms};

/// What was restored.
#[derive(Debug)]
pub struct Restored {
    /// How many rows each table has.
    pub rows: RowCounts,
    /// The folder or schema that now has the world which was replaced.
    pub set_aside: Option<String>,
}

/// Checks a backup, brings it to the newest format, and puts it in a place that no server is using. With `replaces`, a
/// world that is there is set aside.
pub async fn restore(file: &Path, target: &Location, replaces: bool) -> Result<Restored, BackupError> {
    let scratch = tempfile::tempdir().map_err(io_error(&std::env::temp_dir()))?;
    let database = scratch.path().join(DATABASE_FILE);
    seal::open(file, &database)?;
    let store = folder::open(scratch.path()).await.map_err(|error| error.about(file.display().to_string()))?;
    let aside = replaces.then(|| format!("replaced_{}", unix_ms(SystemTime::now())));
    let restored = async {
        start_afresh(&store).await?;
        match target {
            Location::Folder(folder) => {
                let rows = count(&mut store.readers.acquire().await?).await?;
                store.writers.acquire().await?.script("PRAGMA wal_checkpoint(TRUNCATE)").await?;
                store.close().await;
                Ok(Restored { rows, set_aside: install(&database, folder, aside)? })
            }
            Location::Database(url) => {
                let address: Address = url.parse()?;
                address.check().await?;
                match moving::fill(&store, &address, aside.as_deref()).await {
                    Ok((rows, has_moved)) => Ok(Restored { rows, set_aside: aside.filter(|_| has_moved) }),
                    Err(MoveError::NotEmpty(..)) if !replaces => {
                        Err(BackupError::Exists(format!("a world in {address}")))
                    }
                    Err(error) => Err(error.into()),
                }
            }
        }
    }
    .await;
    store.close().await;
    restored
}

/// No cluster has the restored world yet, and any node of the old one that turns up is fenced. Epochs go on from
/// the time, since a fixed step would give a second restore the same ones as the first.
async fn start_afresh(store: &Store) -> Result<(), Error> {
    store.set_clustered(false).await?;
    let mut db = store.begin().await?;
    let sql = "UPDATE counters SET value = max($1, 1 + (SELECT value FROM counters WHERE name = 'epoch'))
               WHERE name IN ('epoch', 'generation')";
    db.execute(sql, &[Int(unix_ms(SystemTime::now()))]).await?;
    db.commit().await
}

/// At no step is the folder without a database, since a server would take that for a new world.
fn install(database: &Path, folder: &Path, aside: Option<String>) -> Result<Option<String>, BackupError> {
    let _lock = folder::lock(folder)?;
    let found = Vec::from_iter([DATABASE_FILE, LOG_FILE].into_iter().filter(|name| folder.join(name).exists()));
    let exists = || BackupError::Exists(format!("a world in {}", folder.display()));
    let aside = (!found.is_empty()).then(|| aside.map(|name| folder.join(name)).ok_or_else(exists)).transpose()?;
    let mut draft = tempfile::Builder::new().prefix(".restoring-").tempfile_in(folder).map_err(io_error(folder))?;
    let written = File::open(database).and_then(|mut database| io::copy(&mut database, &mut draft));
    written.and_then(|_| draft.as_file().sync_all()).map_err(io_error(folder))?;
    if let Some(aside) = &aside {
        fs::create_dir(aside).map_err(io_error(aside))?;
        for name in found {
            let (from, to) = (folder.join(name), aside.join(name));
            let copy = |_| fs::copy(&from, &to).and_then(|_| File::open(&to)?.sync_all());
            fs::hard_link(&from, &to).or_else(copy).map_err(io_error(&to))?;
        }
        folder::sync(aside)?;
        // SQLite would apply the old log to the new database.
        if aside.join(LOG_FILE).exists() {
            fs::remove_file(folder.join(LOG_FILE)).map_err(io_error(folder))?;
        }
        folder::sync(folder)?;
    }
    draft.persist(folder.join(DATABASE_FILE)).map_err(|error| io_error(folder)(error.into()))?;
    folder::sync(folder)?;
    Ok(aside.map(|aside| aside.display().to_string()))
}
