//! The address that the browser knows. Like a load balancer, it passes each request to a node that is alive.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_SECURITY_POLICY};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{Client, Error};
use hyper_util::rt::TokioExecutor;
use serde_json::Value;
use tokio::net::TcpListener;

use super::Demo;
use super::controls::{self, refusal};

const REQUEST_BYTES_MAX: usize = 1 << 20;

type Http = Client<HttpConnector, Body>;

#[derive(Clone)]
struct Front {
    demo: Arc<Demo>,
    http: Http,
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
    pass_on(&front.http, front.demo.nodes.urls(), head, body).await
}

async fn pass_on(http: &Http, nodes: Vec<String>, head: Parts, body: Bytes) -> Response {
    let mut last = (StatusCode::SERVICE_UNAVAILABLE, "no node is running").into_response();
    for node in nodes {
        last = match ask(http, &node, head.clone(), body.clone()).await {
            Ok(answer) => answer,
            // Asking another node could make an announcement or a gift twice.
            Err(Silence::Cut) if head.uri.path().starts_with("/api/admin/") && !head.method.is_safe() => {
                return refusal(StatusCode::BAD_GATEWAY, "the node ended as it was asked: see whether it was done");
            }
            Err(_) => continue,
        };
        if last.status() != StatusCode::SERVICE_UNAVAILABLE {
            break;
        }
    }
    last
}

enum Silence {
    Unreached,
    /// The node may have acted.
    Cut,
}

async fn ask(http: &Http, node: &str, mut head: Parts, body: Bytes) -> Result<Response, Silence> {
    let is_join = head.uri.path() == "/api/join";
    let path = if head.uri.path() == "/demo" {
        "/console/demo.html"
    } else {
        head.uri.path_and_query().map_or("/", |it| it.as_str())
    };
    head.uri = format!("{node}{path}").parse().map_err(|_| Silence::Unreached)?;
    let answer = http.request(Request::from_parts(head, body.into())).await;
    let silence = |error: Error| if error.is_connect() { Silence::Unreached } else { Silence::Cut };
    let (mut head, body) = answer.map_err(silence)?.into_parts();
    let mut body = to_bytes(Body::new(body), usize::MAX).await.map_err(|_| Silence::Cut)?;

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
        let framed =
            String::from_utf8_lossy(policy.as_bytes()).replace("frame-ancestors 'none'", "frame-ancestors 'self'");
        *policy = framed.parse().expect("it was a header's value");
    }
    head.headers.insert("throng-demo", HeaderValue::from_static("1"));
    Ok(Response::from_parts(head, body.into()))
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn a_look_goes_on_to_the_next_node_but_an_order_that_may_have_been_obeyed_does_not() {
        let (dying, well) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let nodes = [&dying, &well].map(|node| format!("http://{}", node.local_addr().unwrap()));
        tokio::spawn(axum::serve(well, Router::new().fallback(async || "done")).into_future());
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = dying.accept().await {
                stream.read_u8().await.ok();
            }
        });
        let http = Client::builder(TokioExecutor::new()).build_http();
        for (method, status) in [("GET", StatusCode::OK), ("POST", StatusCode::BAD_GATEWAY)] {
            let request = Request::builder().method(method).uri("/api/admin/announcements").body(()).unwrap();
            assert_eq!(pass_on(&http, nodes.to_vec(), request.into_parts().0, Bytes::new()).await.status(), status);
        }
    }
}
