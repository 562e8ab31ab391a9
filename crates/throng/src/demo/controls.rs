//! The routes behind the demo's buttons.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;

use super::rally::Place;
use super::{Demo, VOLUNTEERS_MAX, lock};

type Shared = State<Arc<Demo>>;

pub fn routes(demo: Arc<Demo>) -> Router {
    Router::new()
        .route("/api/admin/demo", get(async |State(demo): Shared| state(&demo)))
        .route("/api/admin/demo/nodes", post(add_node))
        .route("/api/admin/demo/nodes/{machine}", delete(kill_node))
        .route("/api/admin/demo/volunteers", put(set_volunteers))
        .route("/api/admin/demo/rally", put(set_rally))
        .route_layer(from_fn_with_state(format!("Bearer {}", demo.token), guard))
        .with_state(demo)
}

pub fn refusal(status: StatusCode, cause: impl ToString) -> Response {
    (status, Json(json!({"error": cause.to_string()}))).into_response()
}

/// Lets through only those whose `Authorization` is the `pass`.
pub async fn guard(State(pass): State<String>, request: Request, next: Next) -> Response {
    // Hashes compare in constant time.
    let shown = request.headers().get(AUTHORIZATION).map(|value| blake3::hash(value.as_bytes()));
    if shown != Some(blake3::hash(pass.as_bytes())) {
        return refusal(StatusCode::UNAUTHORIZED, "that is not the admin token");
    }
    next.run(request).await
}

fn state(demo: &Demo) -> Response {
    let wishes = lock(&demo.wishes);
    Json(json!({"volunteers": wishes.volunteers, "rally": wishes.rally})).into_response()
}

async fn add_node(State(demo): Shared) -> Response {
    // On a task of its own, so that the node is listed even if the page goes away.
    match tokio::spawn(async move { demo.nodes.add().await }).await.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(machine) => Json(json!({"machine": machine})).into_response(),
        Err(error) => refusal(StatusCode::CONFLICT, error),
    }
}

async fn kill_node(State(demo): Shared, Path(machine): Path<String>) -> Response {
    demo.nodes.kill(&machine).map_or_else(|error| refusal(StatusCode::CONFLICT, error), |()| state(&demo))
}

#[derive(Deserialize)]
struct Volunteers {
    count: u16,
}

async fn set_volunteers(State(demo): Shared, Json(Volunteers { count }): Json<Volunteers>) -> Response {
    if count > VOLUNTEERS_MAX {
        return refusal(StatusCode::CONFLICT, format!("the demo runs at most {VOLUNTEERS_MAX} volunteers"));
    }
    lock(&demo.wishes).volunteers = count;
    state(&demo)
}

/// `null` lets the bots go their own ways.
async fn set_rally(State(demo): Shared, Json(place): Json<Option<Place>>) -> Response {
    lock(&demo.wishes).rally = place;
    state(&demo)
}
