//! Signing in with no password: as a guest, or on an issuer's word.

use std::time::Duration;

use throng_core::EntityId;

use crate::accounts::{self, Kind, hash, new_token};
use crate::sql::Db;
use crate::sql::Param::{Int, Text};
use crate::{Denial, Error, Name, Store, Verdict, sign_outs};

/// Someone whom an issuer vouches for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// A token's `iss`. Only a guest's is empty.
    pub issuer: String,
    /// Its `sub`.
    pub subject: String,
}

impl Identity {
    /// Of the guest who has this key.
    pub fn of_guest(key: &str) -> Self {
        Self { issuer: String::new(), subject: hash(key) }
    }
}

/// How a guest will sign in once they have upgraded.
#[derive(Clone, Copy)]
pub enum Login<'a> {
    /// With the password that has this hash.
    Password(&'a str),
    /// Through an issuer.
    Identity(&'a Identity),
}

impl Store {
    /// Creates a guest under the first of `names` that is free, and returns a token and the key that gets others.
    pub async fn register_guest(&self, names: &[Name], lifetime: Duration) -> Verdict<(String, String)> {
        let key = new_token();
        let token = self.enrol(&Identity::of_guest(&key), Kind::Guest, names, lifetime).await?;
        Ok(token.map(|token| (token, key)))
    }

    /// Starts a session of the identity's account, creating that under the first free name if there is none.
    pub async fn register_identity(&self, identity: &Identity, names: &[Name], lifetime: Duration) -> Verdict<String> {
        self.enrol(identity, Kind::Person, names, lifetime).await
    }

    /// Starts a session of the identity's account.
    pub async fn open_session_of(&self, identity: &Identity, lifetime: Duration) -> Verdict<String> {
        let mut db = self.begin().await?;
        let Some(account) = owner(&mut db, identity).await? else { return db.deny(Denial::Unknown).await };
        accounts::lock_one(&mut db, account).await?;
        // A guest may have upgraded while the lock was awaited.
        if owner(&mut db, identity).await? != Some(account) {
            return db.deny(Denial::Unknown).await;
        }
        accounts::sign_in(db, account, lifetime).await
    }

    /// Makes a guest a person, under the first of `names` that is free or already theirs. The guest's key and sessions
    /// end, and it returns a new token.
    pub async fn upgrade(
        &self,
        guest: EntityId,
        login: Login<'_>,
        names: &[Name],
        lifetime: Duration,
    ) -> Verdict<String> {
        let (mut db, id) = (self.begin().await?, guest.0 as i64);
        accounts::lock(&mut db).await?;
        if accounts::lock_one(&mut db, guest).await?.is_none_or(|(kind, _)| kind != Kind::Guest) {
            return db.deny(Denial::NotGuest).await;
        }
        let Some(name) = first_free(&mut db, names, id).await? else { return db.deny(Denial::NameTaken).await };
        db.execute("DELETE FROM identities WHERE account = $1", &[Int(id)]).await?;
        let password_hash = match login {
            Login::Password(hash) => hash,
            Login::Identity(identity) if owner(&mut db, identity).await?.is_some() => {
                return db.deny(Denial::IdentityTaken).await;
            }
            Login::Identity(identity) => link(&mut db, identity, guest).await.map(|()| "")?,
        };
        let sql = "UPDATE accounts SET kind = 'person', name = $2, name_key = $3, password_hash = NULLIF($4, '')
                   WHERE id = $1";
        db.execute(sql, &[Int(id), Text(&name.shown), Text(&name.key), Text(password_hash)]).await?;
        sign_outs::sign_out(&mut db, &[guest], "this guest has become an account: log in to it").await?;
        accounts::sign_in(db, guest, lifetime).await
    }

    async fn enrol(&self, identity: &Identity, kind: Kind, names: &[Name], lifetime: Duration) -> Verdict<String> {
        let mut db = self.begin().await?;
        accounts::lock(&mut db).await?;
        if let Some(account) = owner(&mut db, identity).await? {
            accounts::lock_one(&mut db, account).await?;
            return accounts::sign_in(db, account, lifetime).await;
        }
        let Some(name) = first_free(&mut db, names, 0).await? else { return db.deny(Denial::NameTaken).await };
        let account = EntityId(accounts::create(&mut db, std::slice::from_ref(name), kind, None).await?[0] as u64);
        link(&mut db, identity, account).await?;
        accounts::sign_in(db, account, lifetime).await
    }
}

async fn owner(db: &mut Db, Identity { issuer, subject }: &Identity) -> Result<Option<EntityId>, Error> {
    let sql = "SELECT account FROM identities WHERE issuer = $1 AND subject = $2";
    let row: Option<(i64,)> = db.rows(sql, &[Text(issuer), Text(subject)]).await?.pop();
    Ok(row.map(|(id,)| EntityId(id as u64)))
}

async fn link(db: &mut Db, Identity { issuer, subject }: &Identity, account: EntityId) -> Result<(), Error> {
    let sql = "INSERT INTO identities (issuer, subject, account) VALUES ($1, $2, $3)";
    db.execute(sql, &[Text(issuer), Text(subject), Int(account.0 as i64)]).await.map(drop)
}

/// The first name that no account but `own` has.
async fn first_free<'a>(db: &mut Db, names: &'a [Name], own: i64) -> Result<Option<&'a Name>, Error> {
    for name in names {
        let sql = "SELECT id FROM accounts WHERE name_key = $1 AND id <> $2";
        if db.rows::<(i64,)>(sql, &[Text(&name.key), Int(own)]).await?.is_empty() {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
