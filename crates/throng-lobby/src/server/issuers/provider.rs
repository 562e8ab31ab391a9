//! An issuer that is reached over HTTP: its discovery document, its keys and its token endpoint.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{Request, Uri, request};
use http_body_util::Full;
use serde::Deserialize;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, timeout};

use super::keys::{self, Key};
use crate::api::CodeLogin;
use crate::client::{Client, Error};
use crate::server::failure::Refused;

/// A key that the issuer withdraws is trusted for at most this long, while the issuer answers.
const FRESH: Duration = Duration::from_secs(300);
/// While it does not, the last keys are used for this long.
const USABLE: Duration = Duration::from_secs(24 * 3600);
/// Between fetches that failed, or that a token asked for: anyone can make up a token with an unknown key.
const PAUSE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(5);
/// Codes that are being redeemed at once.
const EXCHANGES_MAX: usize = 256;

/// What OpenID Connect Discovery §3 describes, as far as it is needed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    issuer: String,
    jwks_uri: String,
    pub authorization_endpoint: Option<String>,
    token_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Vec<String>,
    pub scopes_supported: Option<Vec<String>>,
}

pub(super) struct Published {
    pub metadata: Metadata,
    pub keys: Vec<Key>,
    tokens: Option<Endpoint>,
    fetched_at: Instant,
}

pub(super) struct Provider {
    issuer: String,
    /// The discovery document, or else the JWK set.
    start: Endpoint,
    pub is_discovered: bool,
    /// Held across a fetch, so that there is one at a time.
    cache: Arc<Mutex<Cache>>,
    exchanges: Semaphore,
}

#[derive(Default)]
struct Cache {
    published: Option<Arc<Published>>,
    paused_until: Option<Instant>,
}

impl Provider {
    /// Nothing is fetched until it is needed, so an issuer that is down does not stop the server from starting.
    pub fn new(issuer: &str, jwks_url: Option<&str>) -> Result<Self, String> {
        let discovery = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        Ok(Self {
            issuer: issuer.into(),
            start: Endpoint::new(jwks_url.unwrap_or(&discovery))?,
            is_discovered: jwks_url.is_none(),
            cache: Arc::default(),
            exchanges: Semaphore::new(EXCHANGES_MAX),
        })
    }

    /// What it publishes. If that is `doubted`, as when its keys did not verify a token, it may be fetched again.
    pub async fn published(self: &Arc<Self>, doubted: Option<&Arc<Published>>) -> Result<Arc<Published>, Refused> {
        let mut cache = self.cache.clone().lock_owned().await;
        let is_doubted = cache.published.as_ref().zip(doubted).is_some_and(|(has, doubted)| Arc::ptr_eq(has, doubted));
        let is_stale = cache.published.as_ref().is_none_or(|has| has.fetched_at.elapsed() >= FRESH);
        if (is_stale || is_doubted) && cache.paused_until.is_none_or(|until| Instant::now() >= until) {
            let provider = self.clone();
            // As a task of its own, it ends even if the caller hangs up.
            let fetching = tokio::spawn(async move {
                let fetched = provider.fetch().await;
                cache.paused_until = (is_doubted || fetched.is_err()).then(|| Instant::now() + PAUSE);
                match fetched {
                    Ok(published) => cache.published = Some(Arc::new(published)),
                    Err(cause) => tracing::error!(issuer = provider.issuer, cause, "cannot fetch an issuer's keys"),
                }
                cache
            });
            cache = fetching.await.map_err(|_| unreachable())?;
        }
        cache.published.clone().filter(|has| has.fetched_at.elapsed() < USABLE).ok_or_else(unreachable)
    }

    async fn fetch(&self) -> Result<Published, String> {
        let mut answer = self.start.get().await?;
        let mut metadata = Metadata::default();
        if self.is_discovered {
            metadata = serde_json::from_slice(&answer).map_err(|error| format!("{}: {error}", self.start.url))?;
            if metadata.issuer != self.issuer {
                return Err(format!("it calls itself {:?}, which `issuer` must be exactly", metadata.issuer));
            }
            // A browser is sent there, so it must not be a script.
            metadata.authorization_endpoint.as_deref().map(Endpoint::new).transpose()?;
            answer = Endpoint::new(&metadata.jwks_uri)?.get().await?;
        }
        let keys = keys::from_jwks(&answer).map_err(|cause| format!("cannot use its JWK set: {cause}"))?;
        let tokens = metadata.token_endpoint.as_deref().map(Endpoint::new).transpose()?;
        Ok(Published { metadata, keys, tokens, fetched_at: Instant::now() })
    }

    /// Trades an authorization code for an ID token (RFC 6749 §4.1.3, RFC 7636 §4.5).
    pub async fn redeem(
        self: &Arc<Self>,
        login: &CodeLogin,
        client_id: &str,
        secret: Option<&str>,
    ) -> Result<String, Refused> {
        #[derive(Deserialize)]
        struct Tokens {
            id_token: String,
        }
        let _turn = self.exchanges.try_acquire().map_err(|_| unreachable())?;
        let published = self.published(None).await?;
        let endpoint = published.tokens.as_ref().ok_or_else(|| Refused::invalid("that issuer redeems no codes"))?;
        let methods = &published.metadata.token_endpoint_auth_methods_supported;
        let takes_basic = methods.is_empty() || methods.iter().any(|method| method == "client_secret_basic");

        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", &login.code),
            ("code_verifier", &login.code_verifier),
            ("redirect_uri", &login.redirect_uri),
        ];
        let mut request = Request::post(&endpoint.url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        match secret {
            Some(secret) if takes_basic => {
                let pair =
                    [client_id, secret].map(|it| String::from_iter(form_urlencoded::byte_serialize(it.as_bytes())));
                request = request.header(AUTHORIZATION, format!("Basic {}", STANDARD.encode(pair.join(":"))));
            }
            _ => form.extend([("client_id", client_id)].into_iter().chain(secret.map(|it| ("client_secret", it)))),
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let cause = match endpoint.send(request, form.into()).await {
            Ok(answer) => match serde_json::from_slice(&answer) {
                Ok(Tokens { id_token }) => return Ok(id_token),
                Err(_) => "its answer has no `id_token`".to_owned(),
            },
            Err(Error::Refused { status: 400..=403, message, .. }) => {
                return Err(Refused::unauthorized(&format!("the issuer refused the code ({message}): sign in again")));
            }
            Err(error) => error.to_string(),
        };
        tracing::error!(issuer = self.issuer, cause, "cannot redeem an authorization code");
        Err(unreachable())
    }
}

fn unreachable() -> Refused {
    Refused::unavailable("the server cannot reach that sign-in service")
}

/// A URL that is HTTPS, or on loopback. No redirect from it is followed.
struct Endpoint {
    url: Uri,
    client: Client,
}

impl Endpoint {
    fn new(text: &str) -> Result<Self, String> {
        let endpoint = text.parse().ok().and_then(|url: Uri| {
            let client = Client::new(&format!("{}://{}", url.scheme()?, url.authority()?), None).ok()?;
            client.is_private().then_some(Self { url, client })
        });
        endpoint.ok_or_else(|| format!("{text:?} is not an https:// URL"))
    }

    async fn get(&self) -> Result<Bytes, String> {
        self.send(Request::get(&self.url), Bytes::new()).await.map_err(|error| match error {
            Error::Untrusted(_, cause) => format!("{}: its certificate is not trusted: {cause}", self.url),
            error => format!("{}: {error}", self.url),
        })
    }

    async fn send(&self, request: request::Builder, body: Bytes) -> Result<Bytes, Error> {
        let request = request.header(ACCEPT, "application/json").header(USER_AGENT, "throng");
        let request = request.body(Full::new(body)).expect("its URL and headers are valid");
        let late = |_| Err(Error::Unreachable(self.client.origin().into(), format!("no answer in {PATIENCE:?}")));
        timeout(PATIENCE, self.client.exchange(request)).await.unwrap_or_else(late)
    }
}
