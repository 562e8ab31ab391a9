//! Calls about accounts: a player's own, and an operator's.

use http::Method;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Client, Error};
use crate::api::{
    Account, AuditEntry, AuditLog, Authorization, CodeLogin, Credentials, Deletion, Edit, Guest, GuestSession,
    JwtLogin, Kick, NewBan, NewPassword, Player, Players, Record, Session, SignInWays,
};

impl Client {
    /// How a new player can come by an account.
    pub async fn sign_in_ways(&self) -> Result<SignInWays, Error> {
        self.read("/api/sign-in", None).await
    }

    /// Signs in the guest who has `key`, or a new one.
    pub async fn guest(&self, key: Option<&str>) -> Result<GuestSession, Error> {
        self.post("/api/guest", None, &Guest { key: key.map(Into::into) }).await
    }

    /// Trades an issuer's token for the lobby's. To upgrade, give the guest's token too.
    pub async fn login_with_jwt(&self, login: &JwtLogin, guest_token: Option<&str>) -> Result<String, Error> {
        self.post("/api/login/jwt", guest_token, login).await.map(|Session { token }| token)
    }

    /// Where to send a player for an authorization code.
    pub async fn authorization(&self, issuer: &str) -> Result<Authorization, Error> {
        self.read(&format!("/api/sign-in/{issuer}"), None).await
    }

    /// Trades an authorization code for a token. To upgrade, give the guest's token too.
    pub async fn login_with_code(&self, login: &CodeLogin, guest_token: Option<&str>) -> Result<String, Error> {
        self.post("/api/login/oidc", guest_token, login).await.map(|Session { token }| token)
    }

    /// Whose a token is.
    pub async fn account(&self, token: &str) -> Result<Account, Error> {
        self.read("/api/account", Some(token)).await
    }

    /// Gives a guest a name and a password, and returns the token that replaces theirs.
    pub async fn upgrade(&self, token: &str, name: &str, password: &str) -> Result<String, Error> {
        let credentials = Credentials { name: name.into(), password: password.into() };
        self.post("/api/account/upgrade", Some(token), &credentials).await.map(|Session { token }| token)
    }

    /// Changes the password, and returns the token that replaces all the account's.
    pub async fn change_password(&self, token: &str, password: &str, new_password: &str) -> Result<String, Error> {
        let change = NewPassword { password: password.into(), new_password: new_password.into() };
        self.post("/api/account/password", Some(token), &change).await.map(|Session { token }| token)
    }

    /// All that is stored about the account.
    pub async fn export_account(&self, token: &str) -> Result<serde_json::Value, Error> {
        self.read("/api/account/export", Some(token)).await
    }

    /// Deletes the account. It needs the password if there is one.
    pub async fn delete_account(&self, token: &str, password: Option<&str>) -> Result<(), Error> {
        let deletion = Deletion { password: password.map(Into::into) };
        self.post("/api/account/delete", Some(token), &deletion).await.map(|IgnoredAny| ())
    }

    /// The players whose names have `search` in them, or whose id it is.
    pub async fn find_players(&self, admin_token: &str, search: &str) -> Result<Vec<Player>, Error> {
        let search = String::from_iter(form_urlencoded::byte_serialize(search.as_bytes()));
        self.read(&format!("/api/admin/players?search={search}"), Some(admin_token))
            .await
            .map(|Players { players }| players)
    }

    /// A player's record.
    pub async fn player(&self, admin_token: &str, id: u64) -> Result<Record, Error> {
        self.read(&format!("/api/admin/players/{id}"), Some(admin_token)).await
    }

    /// Changes a player's record, online or not, and returns it.
    pub async fn edit_player(&self, admin_token: &str, id: u64, edit: &Edit) -> Result<Record, Error> {
        self.act_on(Method::PATCH, admin_token, (id, ""), edit).await
    }

    /// Ends a player's sessions and connection.
    pub async fn kick(&self, admin_token: &str, id: u64, reason: &str) -> Result<Record, Error> {
        self.act_on(Method::POST, admin_token, (id, "/kick"), &Kick { reason: reason.into() }).await
    }

    /// The same, and keeps them out.
    pub async fn ban(&self, admin_token: &str, id: u64, ban: &NewBan) -> Result<Record, Error> {
        self.act_on(Method::POST, admin_token, (id, "/ban"), ban).await
    }

    /// Ends a player's ban.
    pub async fn lift_ban(&self, admin_token: &str, id: u64) -> Result<Record, Error> {
        self.act_on(Method::DELETE, admin_token, (id, "/ban"), &()).await
    }

    /// All that is stored about a player.
    pub async fn export_player(&self, admin_token: &str, id: u64) -> Result<serde_json::Value, Error> {
        self.read(&format!("/api/admin/players/{id}/export"), Some(admin_token)).await
    }

    /// Deletes a player's account.
    pub async fn delete_player(&self, admin_token: &str, id: u64) -> Result<(), Error> {
        self.act_on(Method::DELETE, admin_token, (id, ""), &()).await.map(|IgnoredAny| ())
    }

    /// The newest page of the audit log, or the one before an entry's id.
    pub async fn audit_log(&self, admin_token: &str, before: Option<u64>) -> Result<Vec<AuditEntry>, Error> {
        let query = before.map(|id| format!("?before={id}")).unwrap_or_default();
        self.read(&format!("/api/admin/audit{query}"), Some(admin_token)).await.map(|AuditLog { entries }| entries)
    }

    async fn read<T: DeserializeOwned>(&self, path: &str, token: Option<&str>) -> Result<T, Error> {
        self.parse(&self.get(path, token).await?)
    }

    async fn act_on<T: DeserializeOwned>(
        &self,
        method: Method,
        admin_token: &str,
        (id, action): (u64, &str),
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let body =
            (method != Method::DELETE).then(|| serde_json::to_vec(body).expect("requests are plain data").into());
        self.parse(&self.send_as(method, &format!("/api/admin/players/{id}{action}"), Some(admin_token), body).await?)
    }
}
