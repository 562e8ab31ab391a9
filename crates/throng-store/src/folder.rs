//! Locks a data folder, checks what is in it, and connects.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection};

use crate::schema::{self, NEWEST_FORMAT};
use crate::sql::Pool;
use crate::{Error, MoveError, OpenError, Store};

/// The database's name inside the data folder.
pub const DATABASE_FILE: &str = "throng.db";

pub(crate) const LOG_FILE: &str = "throng.db-wal";
const LOCK_FILE: &str = "throng.lock";
const READERS: u32 = 2;
/// The write-ahead log is cut back to this after a burst.
const LOG_BYTES_KEPT: &str = "16777216";
const SQLITE_ERROR: i32 = 1;
const SQLITE_CORRUPT: i32 = 11;
const SQLITE_NOTADB: i32 = 26;

pub(crate) async fn open(folder: &Path) -> Result<Store, OpenError> {
    open_locked(folder, lock(folder)?).await
}

/// The folder must exist.
pub(crate) async fn open_shared(folder: &Path) -> Result<Store, OpenError> {
    let lock = private_file(&folder.join(LOCK_FILE)).map_err(io_error(folder))?;
    lock.try_lock_shared().map_err(|_| OpenError::InUse(folder.into()))?;
    open_locked(folder, lock).await
}

async fn open_locked(folder: &Path, lock: File) -> Result<Store, OpenError> {
    let path = folder.join(DATABASE_FILE);
    if path.try_exists().map_err(io_error(&path))? {
        check(&path).await?;
    } else {
        create(folder, &path).await?;
    }
    // A restored backup may be readable by others. SQLite gives its side files the same mode.
    #[cfg(unix)]
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).map_err(io_error(&path))?;

    let writer = pool(1, writing(&path));
    schema::migrate(&writer).await.map_err(database_error(&path))?;
    let (readers, lock) = (pool(READERS, reading(&path)), Some(Arc::new(lock)));
    Ok(Store {
        workers: writer.clone(),
        writers: writer,
        readers,
        is_failing: Arc::default(),
        boards: Arc::default(),
        lock,
    })
}

/// A store on a temporary copy of a folder. Even reading the original would write SQLite's side files.
pub(crate) struct Copy {
    pub store: Store,
    _folder: tempfile::TempDir,
    /// The original's, which a restored backup may not have.
    _lock: Option<File>,
}

impl Copy {
    pub async fn open(original: &Path) -> Result<Self, MoveError> {
        let has = |name| original.join(name).try_exists().map_err(io_error(original));
        if !has(DATABASE_FILE)? {
            return Err(MoveError::NoWorld(original.display().to_string()));
        }
        let lock = || take_lock(original, File::open(original.join(LOCK_FILE)).map_err(io_error(original))?);
        let lock = has(LOCK_FILE)?.then(lock).transpose()?;
        let folder = tempfile::tempdir().map_err(io_error(&std::env::temp_dir()))?;
        for name in [DATABASE_FILE, LOG_FILE] {
            if has(name)? {
                let (from, to) = (original.join(name), folder.path().join(name));
                let mut file = File::open(&from).map_err(io_error(&from))?;
                private_file(&to).and_then(|mut copy| io::copy(&mut file, &mut copy)).map_err(io_error(&to))?;
            }
        }
        let path = original.join(DATABASE_FILE);
        let store = open(folder.path()).await.map_err(|error| error.about(path.display().to_string()))?;
        Ok(Self { store, _folder: folder, _lock: lock })
    }
}

pub(crate) fn pool(connections: u32, options: SqliteConnectOptions) -> Pool {
    let pool = SqlitePoolOptions::new().idle_timeout(None).max_lifetime(None).test_before_acquire(false);
    Pool::Sqlite(pool.max_connections(connections).connect_lazy_with(options))
}

pub(crate) fn reading(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(path).read_only(true).disable_statement_logging()
}

/// For a file that is thrown away unless it is finished.
pub(crate) fn drafting(path: &Path) -> SqliteConnectOptions {
    reading(path).read_only(false).journal_mode(SqliteJournalMode::Memory).synchronous(SqliteSynchronous::Off)
}

fn writing(path: &Path) -> SqliteConnectOptions {
    reading(path)
        .read_only(false)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        // On macOS a plain fsync stops at the drive's cache.
        .pragma("fullfsync", "ON")
        .pragma("journal_size_limit", LOG_BYTES_KEPT)
        // So that a deleted account cannot be read from the file.
        .pragma("secure_delete", "ON")
        .pragma("temp_store", "MEMORY")
}

/// The system frees the lock when the process ends, however it ends.
pub(crate) fn lock(folder: &Path) -> Result<File, OpenError> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(io_error(folder))?;
    take_lock(folder, private_file(&folder.join(LOCK_FILE)).map_err(io_error(folder))?)
}

fn take_lock(folder: &Path, file: File) -> Result<File, OpenError> {
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(folder.into())),
        Err(TryLockError::Error(error)) => Err(io_error(folder)(error)),
    }
}

pub(crate) fn private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(false).open(path)
}

/// Builds the database under another name, so that a crash leaves a whole one or none.
async fn create(folder: &Path, path: &Path) -> Result<(), OpenError> {
    if folder.join(LOG_FILE).exists() {
        return Err(corrupt(path, "it is missing, but its -wal file is there"));
    }
    let draft = path.with_extension("new");
    private_file(&draft).map_err(io_error(&draft))?;
    let built = async {
        let pool = pool(1, writing(&draft));
        schema::migrate(&pool).await?;
        pool.acquire().await?.script("PRAGMA wal_checkpoint(TRUNCATE)").await?;
        pool.close().await;
        Ok::<_, Error>(())
    };
    built.await.map_err(database_error(&draft))?;
    fs::rename(&draft, path).map_err(io_error(path))?;
    sync(folder)
}

/// Makes the names in a folder last.
pub(crate) fn sync(folder: &Path) -> Result<(), OpenError> {
    if cfg!(unix) {
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(io_error(folder))?;
    }
    Ok(())
}

/// Reads the whole database through a connection that cannot write.
pub(crate) async fn check(path: &Path) -> Result<(), OpenError> {
    // SQLite would take an empty file for a new database, and delete its log.
    if fs::metadata(path).map_err(io_error(path))?.len() == 0 {
        return Err(corrupt(path, "it is empty"));
    }
    let failed = |error: sqlx::Error| {
        let Some(cause) = error.as_database_error() else { return database_error(path)(error) };
        match cause.code().and_then(|code| code.parse::<i32>().ok()).map(|extended| extended & 0xff) {
            Some(SQLITE_ERROR | SQLITE_CORRUPT | SQLITE_NOTADB) => corrupt(path, cause.message()),
            _ => database_error(path)(error),
        }
    };
    let mut db = reading(path).connect().await.map_err(failed)?;
    let verdict = async {
        let found = sqlx::query_scalar(schema::SELECT_FORMAT).fetch_one(&mut db).await.map_err(failed)?;
        if found > NEWEST_FORMAT {
            return Err(OpenError::Newer { database: path.display().to_string(), found, known: NEWEST_FORMAT });
        }
        let finding: String = sqlx::query_scalar("PRAGMA quick_check(1)").fetch_one(&mut db).await.map_err(failed)?;
        if finding == "ok" { Ok(()) } else { Err(corrupt(path, &finding)) }
    }
    .await;
    verdict.and(db.close().await.map_err(failed))
}

fn corrupt(path: &Path, cause: &str) -> OpenError {
    OpenError::Corrupt { path: path.into(), cause: cause.replace('\n', " ") }
}

pub(crate) fn io_error(path: &Path) -> impl FnOnce(io::Error) -> OpenError {
    move |error| OpenError::Io(path.into(), error)
}

fn database_error<E: Into<Error>>(path: &Path) -> impl FnOnce(E) -> OpenError {
    move |error| OpenError::Database(path.display().to_string(), error.into())
}
