//! Named values that every node shares.

use crate::sql::Db;
use crate::sql::Param::Text;
use crate::{Error, Store, accounts};

const INSERT: &str = "INSERT INTO secrets (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING";

impl Store {
    /// The secret stored under `name`, which becomes `fresh` if there is none.
    pub async fn secret(&self, name: &str, fresh: &str) -> Result<String, Error> {
        let mut db = self.begin().await?;
        db.execute(INSERT, &[Text(name), Text(fresh)]).await?;
        let value = read(&mut db, name).await?.ok_or(sqlx::Error::RowNotFound)?;
        db.commit().await?;
        Ok(value)
    }

    /// The admin token, generated the first time that it is asked for.
    pub async fn admin_token(&self) -> Result<String, Error> {
        self.secret("admin_token", &accounts::new_token()).await
    }

    /// The secret stored under `name`.
    pub async fn find_secret(&self, name: &str) -> Result<Option<String>, Error> {
        read(&mut self.readers.acquire().await?, name).await
    }

    /// Stores a secret, in place of any of that name.
    pub async fn set_secret(&self, name: &str, value: &str) -> Result<(), Error> {
        let mut db = self.begin().await?;
        write(&mut db, name, value).await?;
        db.commit().await
    }

    /// Stores a secret if it is still `former`, and says whether it was. Of several nodes that try at once, one succeeds.
    pub async fn swap_secret(&self, name: &str, former: Option<&str>, value: &str) -> Result<bool, Error> {
        let mut db = self.begin().await?;
        let update = "UPDATE secrets SET value = $2 WHERE name = $1 AND value = $3";
        let changed = match former {
            Some(former) => db.execute(update, &[Text(name), Text(value), Text(former)]).await?,
            None => db.execute(INSERT, &[Text(name), Text(value)]).await?,
        };
        db.commit().await.map(|()| changed == 1)
    }
}

pub(crate) async fn read(db: &mut Db, name: &str) -> Result<Option<String>, Error> {
    Ok(db.rows("SELECT value FROM secrets WHERE name = $1", &[Text(name)]).await?.pop().map(|(value,)| value))
}

pub(crate) async fn write(db: &mut Db, name: &str, value: &str) -> Result<(), Error> {
    let sql = "INSERT INTO secrets (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2";
    db.execute(sql, &[Text(name), Text(value)]).await.map(drop)
}
