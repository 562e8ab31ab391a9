//! Connects to a PostgreSQL server.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor};
use tokio::time::timeout;
use tracing::subscriber::{NoSubscriber, with_default};
use url::Url;

use crate::schema::{self, NEWEST_FORMAT};
use crate::sql::{Pool, SERVING_LOCK};
use crate::{Error, OpenError, Store};

/// How long the lobby waits for a connection, and then for a statement, before it tells a player to come back.
const LOBBY_PATIENCE: Duration = Duration::from_secs(2);
pub(crate) const WORKER_PATIENCE: Duration = Duration::from_secs(10);
const LOBBY_CONNECTIONS: u32 = 6;
/// A worker uses one at a time. The rest stand in for any that a failing network has left hanging.
const WORKER_CONNECTIONS: u32 = 3;
/// The most connections that one store makes to PostgreSQL.
pub const CONNECTIONS_PER_STORE: u32 = LOBBY_CONNECTIONS + WORKER_CONNECTIONS;
const PARAMETERS: [&str; 12] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

/// Where a PostgreSQL database is. It prints without its password.
#[derive(Clone)]
pub(crate) struct Address(PgConnectOptions);

impl FromStr for Address {
    type Err = OpenError;

    /// No error quotes the text, any part of which may be a misplaced password.
    fn from_str(text: &str) -> Result<Self, OpenError> {
        let invalid = |cause: &str| OpenError::Url(cause.into());
        let escape = "a password's punctuation must be percent-encoded";
        if !["postgres://", "postgresql://"].iter().any(|scheme| text.trim().to_lowercase().starts_with(scheme)) {
            return Err(invalid("it does not start with postgres://"));
        }
        let url = Url::parse(text).map_err(|error| invalid(&format!("{error}; {escape}")))?;
        if url.fragment().is_some() || url.path().contains('@') {
            return Err(invalid(escape));
        }
        if url.query_pairs().any(|(key, _)| !PARAMETERS.contains(&&*key)) {
            return Err(invalid(&format!("its parameters must be among {}; {escape}", PARAMETERS.join(", "))));
        }
        // The driver would log a malformed line of a .pgpass file.
        let options = with_default(NoSubscriber::new(), || PgConnectOptions::from_url(&url));
        let options = options.map_err(|_| invalid("its sslmode, port, hostaddr or percent-encoding is wrong"))?;
        Ok(Self(options.disable_statement_logging()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(options) = self;
        let host = options.get_socket().map_or(options.get_host().into(), |socket| socket.to_string_lossy());
        let name = options.get_database().unwrap_or(options.get_username());
        write!(f, "the database {name:?} at {host}:{}", options.get_port())
    }
}

impl Address {
    /// Connects once without a pool, which would keep trying and hide the cause of a failure.
    pub async fn check(&self) -> Result<(), OpenError> {
        let encoding = async {
            let mut db = self.0.connect().await?;
            let encoding: String = sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut db).await?;
            db.close().await.map(|()| encoding)
        };
        let encoding =
            timeout(WORKER_PATIENCE, encoding).await.map_err(|_| self.failed(Error::Silent(WORKER_PATIENCE)))?;
        match encoding.map_err(|error| self.failed(error.into()))? {
            encoding if encoding == "UTF8" => Ok(()),
            encoding => Err(OpenError::Encoding(self.to_string(), encoding)),
        }
    }

    pub fn pool(&self, connections: u32, patience: Duration) -> Pool {
        self.pool_with(PgPoolOptions::new().max_connections(connections), patience, "")
    }

    /// Its connections stay open, to show that a server is running, and end soon after its machine vanishes.
    fn workers(&self) -> Pool {
        let pool = PgPoolOptions::new().max_connections(WORKER_CONNECTIONS).idle_timeout(None).max_lifetime(None);
        let serving = format!(
            "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5; SELECT pg_advisory_lock_shared({SERVING_LOCK})"
        );
        self.pool_with(pool, WORKER_PATIENCE, &serving)
    }

    fn pool_with(&self, pool: PgPoolOptions, patience: Duration, more: &str) -> Pool {
        // The first two end what a node that has stalled or been cut off left running. Any level of the third but
        // `off` waits for the disk, and the operator's choice among those stands.
        let settings = format!(
            "SET statement_timeout = {}; SET tcp_user_timeout = 5000; SET client_min_messages = warning;
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
             {more}",
            patience.as_millis()
        );
        let pool = pool.acquire_timeout(patience.min(LOBBY_PATIENCE));
        let pool = pool.after_connect(move |db, _| {
            let settings = sqlx::raw_sql(AssertSqlSafe(settings.clone()));
            Box::pin(async move { db.execute(settings).await.map(drop) })
        });
        Pool::Postgres(pool.connect_lazy_with(self.0.clone()), patience)
    }

    pub fn failed(&self, error: Error) -> OpenError {
        OpenError::Database(self.to_string(), error)
    }
}

pub(crate) async fn connect(address: &Address) -> Result<Store, OpenError> {
    address.check().await?;
    let (workers, lobby) = (address.workers(), address.pool(LOBBY_CONNECTIONS, LOBBY_PATIENCE));
    let found = schema::migrate(&lobby).await.map_err(|error| address.failed(error))?;
    if found > NEWEST_FORMAT {
        return Err(OpenError::Newer { database: address.to_string(), found, known: NEWEST_FORMAT });
    }
    Ok(Store {
        workers,
        writers: lobby.clone(),
        readers: lobby,
        is_failing: Default::default(),
        boards: Default::default(),
        lock: None,
    })
}
