//! The address that the browser knows. Like a load balancer, it passes each request to a node that is alive.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_SECURITY_POLICY};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::net::TcpListener;

use super::{Demo, controls};

const REQUEST_BYTES_MAX: usize = 1 << 20;

#[derive(Clone)]
struct Front {
    demo: Arc<Demo>,
    http: Client<HttpConnector, Body>,
}

pub async fn serve(listener: TcpListener, demo: Arc<Demo>) -> std::io::Result<()> {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    let front = Front { demo: demo.clone(), http: Client::builder(TokioExecutor::new()).build(tcp) };
    axum::serve(listener, Router::new().fallback(forward).with_state(front).merge(controls::routes(demo))).await
}

async fn forward(State(front): State<Front>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, REQUEST_BYTES_MAX).await else {
        return StatusCode::PAYLOAD_TOO_LARGE.into_response();
    };
    let mut last = (StatusCode::SERVICE_UNAVAILABLE, "no node is running").into_response();
    for node in front.demo.nodes.urls() {
        let Some(answer) = front.ask(&node, head.clone(), body.clone()).await else { continue };
        last = answer;
        if last.status() != StatusCode::SERVICE_UNAVAILABLE {
            break;
        }
    }
    last
}

impl Front {
    async fn ask(&self, node: &str, mut head: Parts, body: Bytes) -> Option<Response> {
        let is_join = head.uri.path() == "/api/join";
        let path = if head.uri.path() == "/demo" { "/console/demo.html" } else { head.uri.path_and_query()?.as_str() };
        head.uri = format!("{node}{path}").parse().ok()?;
        let (mut head, body) = self.http.request(Request::from_parts(head, body.into())).await.ok()?.into_parts();
        let mut body = to_bytes(Body::new(body), usize::MAX).await.ok()?;

        // A ticket that names no node is for the one that gave it, and play does not pass through here.
        if is_join && let Ok(Value::Object(mut admitted)) = serde_json::from_slice(&body) {
            if admitted.contains_key("ticket") && admitted.get("url").is_none_or(Value::is_null) {
                admitted.insert("url".into(), node.into());
            }
            body = Value::Object(admitted).to_string().into();
            head.headers.remove(CONTENT_LENGTH);
        }
        // The demo's page shows the game and the console in frames.
        if let Some(policy) = head.headers.get_mut(CONTENT_SECURITY_POLICY) {
            *policy = policy.to_str().ok()?.replace("frame-ancestors 'none'", "frame-ancestors 'self'").parse().ok()?;
        }
        head.headers.insert("throng-demo", HeaderValue::from_static("1"));
        Some(Response::from_parts(head, body.into()))
    }
}
