//! The bodies of the routes by which players sign in and look after their accounts.

use serde::{Deserialize, Serialize};

/// How a new player can come by an account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct SignInWays {
    /// Whether they can choose a name and a password.
    pub registration: bool,
    /// Whether they can play as a guest.
    pub guests: bool,
    /// The OpenID Connect issuers that a browser can be sent to.
    pub issuers: Vec<IssuerListing>,
}

/// An issuer, for a menu.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct IssuerListing {
    /// What requests call it.
    pub name: String,
    /// What players see.
    pub title: String,
}

/// What a client needs to ask an issuer for an authorization code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Authorization {
    /// The `iss` that may come back with the code.
    pub issuer: String,
    /// Where to send the player.
    pub authorization_endpoint: String,
    /// The game's id there.
    pub client_id: String,
    /// What to ask for.
    pub scope: String,
}

/// A guest who is new, or is coming back.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Guest {
    /// From an earlier answer. Without it a new guest is made.
    pub key: Option<String>,
}

/// A guest's session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct GuestSession {
    /// Sent from now on as `Authorization: Bearer TOKEN`.
    pub token: String,
    /// The guest's only way back in once the token has ended. Keep it as a password is kept.
    pub key: String,
}

/// A token that one of the server's issuers has signed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct JwtLogin {
    /// In compact form.
    pub jwt: String,
    /// For a new account, if the token gives it no name.
    pub name: Option<String>,
    /// Whether the guest whose token is the request's bearer becomes this account.
    #[serde(default)]
    pub upgrade: bool,
}

/// An authorization code from an OpenID Connect issuer.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct CodeLogin {
    /// The issuer's `name`.
    pub issuer: String,
    /// What the issuer sent the player back with.
    pub code: String,
    /// The PKCE secret whose hash the code was asked for with.
    pub code_verifier: String,
    /// As the code was asked for.
    pub redirect_uri: String,
    /// As the code was asked for.
    pub nonce: String,
    /// For a new account, if the issuer gives it no name.
    pub name: Option<String>,
    /// Whether the guest whose token is the request's bearer becomes this account.
    #[serde(default)]
    pub upgrade: bool,
}

/// Whose a token is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Account {
    /// Also the id of its avatar. It never changes, and is never reused.
    pub id: u64,
    /// As players see it.
    pub name: String,
    /// Whether it can still upgrade.
    pub is_guest: bool,
    /// Whether it has one to change, and to confirm a deletion with.
    pub has_password: bool,
}

/// A change of password.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct NewPassword {
    /// The present one.
    pub password: String,
    /// From 8 to 256 characters.
    pub new_password: String,
}

/// A request to delete one's account.
#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
pub struct Deletion {
    /// Needed if the account has one.
    pub password: Option<String>,
}
