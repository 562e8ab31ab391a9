//! The table of routes, its description, and what every request goes through.

use std::sync::Arc;

use axum::extract::{FromRequest, Request, State};
use axum::middleware::{Next, from_extractor_with_state, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Info, Ref, ResponseBuilder};

use super::access::Admin;
use super::config::seconds;
use super::failure::{self, Refused};
use super::{Shared, accounts, audit, hosts, leaderboards, own_account, players, sign_in, social, zones};
use crate::api::Failure;

const BODY_BYTES_MAX: usize = 8192;

pub(super) fn all(lobby: &Arc<Shared>, public: Router, admin: Router) -> Router {
    let mut routes = Router::new()
        .route("/api/register", post(accounts::register))
        .route("/api/login", post(accounts::login))
        .route("/api/logout", post(accounts::logout))
        .route("/api/me", get(accounts::me))
        .route("/api/sign-in", get(sign_in::ways))
        .route("/api/sign-in/{issuer}", get(sign_in::authorization))
        .route("/api/guest", post(sign_in::guest))
        .route("/api/login/jwt", post(sign_in::jwt))
        .route("/api/login/oidc", post(sign_in::code))
        .route("/api/account", get(own_account::read))
        .route("/api/account/upgrade", post(own_account::upgrade))
        .route("/api/account/password", post(own_account::change_password))
        .route("/api/account/export", get(own_account::export))
        .route("/api/account/delete", post(own_account::delete))
        .route("/api/zones", get(zones::list))
        .route("/api/join", post(zones::join))
        .route("/api/social", get(social::read).post(social::change))
        .route("/api/leaderboards", get(leaderboards::list))
        .route("/api/leaderboards/{name}", get(leaderboards::read))
        .route("/api/host", post(hosts::volunteer))
        .route("/api/admin/bots", post(accounts::bots))
        .route("/api/admin/players", get(players::find))
        .route("/api/admin/players/{id}", get(players::read).patch(players::edit).delete(players::delete))
        .route("/api/admin/players/{id}/kick", post(players::kick))
        .route("/api/admin/players/{id}/ban", post(players::ban).delete(players::lift_ban))
        .route("/api/admin/players/{id}/mute", post(social::mute))
        .route("/api/admin/players/{id}/export", get(players::export))
        .route("/api/admin/audit", get(audit::read))
        .route("/api/openapi.json", get(description))
        .with_state(lobby.clone())
        .merge(public);
    if admin.has_routes() {
        // A fallback is no route, and would be left unguarded.
        routes = routes.merge(admin.reset_fallback().route_layer(from_extractor_with_state::<Admin, _>(lobby.clone())));
    }
    let routes = routes.layer(Extension(lobby.store.clone()));
    routes.layer(from_fn_with_state(lobby.clone(), around)).layer(from_fn_with_state(lobby.clone(), super::cors::guard))
}

async fn around(State(lobby): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let answered = tokio::time::timeout(seconds(lobby.config.limits.timeout_s), next.run(request)).await;
    let late = |_| Refused::unavailable("the request took too long to arrive or to be answered").into_response();
    let mut response = failure::as_json(answered.unwrap_or_else(late), &method, &uri).await;
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if uri.path().starts_with("/api/") {
        response.headers_mut().entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    }
    response
}

/// A parameter of the query, unless it is absent or empty.
pub(super) fn query(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into())
}

/// A JSON object, whatever its content type says. An empty body is `{}`.
pub(super) struct Body<T, const BYTES_MAX: usize = BODY_BYTES_MAX>(pub T);

impl<T: DeserializeOwned, S: Sync, const BYTES_MAX: usize> FromRequest<S> for Body<T, BYTES_MAX> {
    type Rejection = Refused;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refused> {
        let read = Limited::new(request.into_body(), BYTES_MAX).collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() {
                Refused::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is longer than {BYTES_MAX} bytes"))
            } else {
                Refused::invalid(format!("cannot read the body: {error}"))
            }
        });
        let bytes = read?.to_bytes();
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let json = if json.is_empty() { b"{}" } else { json };
        if !json.starts_with(b"{") {
            return Err(Refused::invalid("the body must be a JSON object"));
        }
        Json::from_bytes(json).map(|Json(value)| Self(value)).map_err(|error| Refused::invalid(error.body_text()))
    }
}

#[derive(OpenApi)]
#[openapi(
    paths(
        accounts::register,
        accounts::login,
        accounts::logout,
        accounts::me,
        accounts::bots,
        audit::read,
        own_account::read,
        own_account::upgrade,
        own_account::change_password,
        own_account::export,
        own_account::delete,
        players::find,
        players::read,
        players::edit,
        players::kick,
        players::ban,
        players::lift_ban,
        players::export,
        players::delete,
        sign_in::ways,
        sign_in::authorization,
        sign_in::guest,
        sign_in::jwt,
        sign_in::code,
        social::read,
        social::change,
        social::mute,
        leaderboards::list,
        leaderboards::read,
        hosts::volunteer,
        zones::list,
        zones::join
    ),
    components(schemas(Failure))
)]
struct Description;

async fn description(State(lobby): State<Arc<Shared>>) -> Json<openapi::OpenApi> {
    let mut description = Description::openapi();
    description.info = Info::new(format!("{} lobby", lobby.config.game), env!("CARGO_PKG_VERSION").to_owned());
    let bearer = || SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = description.components.get_or_insert_default();
    components.add_security_schemes_from_iter([("player", bearer()), ("admin", bearer())]);
    let failure = ResponseBuilder::new()
        .description("Refused. A 429 or 503 has a Retry-After header, in seconds")
        .content("application/json", Content::new(Some(Ref::from_schema_name("Failure"))))
        .build();
    let paths = description.paths.paths.values_mut();
    for operation in paths.flat_map(|path| [&mut path.get, &mut path.post, &mut path.patch, &mut path.delete]).flatten()
    {
        operation.responses.responses.insert("default".into(), failure.clone().into());
    }
    Json(description)
}
