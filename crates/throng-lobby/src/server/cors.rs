//! Lets pages of the allowed origins call the lobby, and refuses the others.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::header::{ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ORIGIN, VARY};
use http::{HeaderValue, Method, StatusCode};

use super::Shared;
use super::failure::Refused;

const PREFLIGHT: [(&str, &str); 3] = [
    ("access-control-allow-methods", "GET, POST, PUT, PATCH, DELETE"),
    ("access-control-allow-headers", "authorization, content-type"),
    ("access-control-max-age", "3600"),
];

/// Withholding the headers would not do: a browser sends a plain POST without asking, and only hides the answer.
pub(super) async fn guard(State(lobby): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let mut response = match request.headers().get(ORIGIN).cloned() {
        None => next.run(request).await,
        Some(_) if !lobby.config.front.origins.admit(request.headers(), None) => {
            let cause = "this page's origin may not use this server: its operator allows one with --allow-origin";
            Refused::new(StatusCode::FORBIDDEN, cause).into_response()
        }
        Some(origin) => {
            let mut response = match *request.method() {
                Method::OPTIONS => (StatusCode::NO_CONTENT, PREFLIGHT).into_response(),
                _ => next.run(request).await,
            };
            response.headers_mut().insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            response.headers_mut().insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("retry-after"));
            response
        }
    };
    response.headers_mut().append(VARY, HeaderValue::from_static("origin"));
    response
}
