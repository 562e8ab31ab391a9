//! As much of etcd's HTTP gateway as nodes use, kept in memory: leases, one compare-and-swap, and a watch of every key.
//!
//! Keys and values stay in the base 64 in which they come, and numbers go out as text.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch::Sender;

use super::controls::guard;

const LEASE_S: u64 = 2;
const EXPIRY_INTERVAL: Duration = Duration::from_millis(100);

struct Entry {
    value: Value,
    lease: Option<u64>,
    /// 0 once it is deleted.
    created: u64,
    changed: u64,
}

#[derive(Default)]
struct Directory {
    revision: u64,
    entries: BTreeMap<String, Entry>,
    /// When each was last renewed.
    leases: BTreeMap<u64, Instant>,
    granted: u64,
}

/// What nodes must show. Loopback is open to every user of the machine and to any page in a browser, and whoever can
/// write the table can have the console send its token elsewhere.
pub fn directory_pass(cluster_secret: &str) -> String {
    hex::encode(blake3::derive_key("throng demo directory", cluster_secret.as_bytes()))
}

pub async fn serve(listener: TcpListener, pass: String) -> std::io::Result<()> {
    let directory = Sender::new(Directory::default());
    let routes = Router::new()
        .route("/v3/{*method}", post(call))
        .route_layer(from_fn_with_state(pass, guard))
        .with_state(directory.clone());
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            change(&directory, |it| it.end_leases(|_, renewed_at| renewed_at.elapsed() > Duration::from_secs(LEASE_S)));
        }
    });
    axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await
}

/// Wakes the watches if any key has changed.
fn change(directory: &Sender<Directory>, act: impl FnOnce(&mut Directory)) {
    directory.send_if_modified(|directory| {
        let before = directory.revision;
        act(directory);
        directory.revision != before
    });
}

async fn call(State(directory): State<Sender<Directory>>, Path(method): Path<String>, body: Bytes) -> Response {
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    if method == "watch" {
        return watch(&directory, request["create_request"]["start_revision"].as_u64().unwrap_or(0));
    }
    let mut answer = None;
    change(&directory, |directory| answer = directory.answer(&method, &request));
    answer.map_or(StatusCode::BAD_REQUEST.into_response(), |answer| Json(answer).into_response())
}

fn watch(directory: &Sender<Directory>, start: u64) -> Response {
    let lines = futures_util::stream::unfold((directory.subscribe(), start), |(mut changes, from)| async move {
        let directory = changes.wait_for(|directory| directory.revision >= from).await.ok()?;
        let events = Vec::from_iter(directory.pairs(|entry| entry.changed >= from).map(|pair| json!({"kv": pair})));
        let (line, next) = (format!("{}\n", json!({"result": {"events": events}})), directory.revision + 1);
        drop(directory);
        Some((Ok::<_, Infallible>(line), (changes, next)))
    });
    Body::from_stream(lines).into_response()
}

impl Directory {
    fn answer(&mut self, method: &str, request: &Value) -> Option<Value> {
        let lease = request["ID"].as_u64();
        Some(match method {
            "lease/grant" => {
                self.granted += 1;
                self.leases.insert(self.granted, Instant::now());
                json!({"ID": self.granted.to_string(), "TTL": LEASE_S.to_string()})
            }
            "lease/keepalive" => {
                let renewed = self.leases.get_mut(&lease?).map(|renewed_at| *renewed_at = Instant::now());
                json!({"result": {"TTL": renewed.map_or(0, |()| LEASE_S).to_string()}})
            }
            "lease/revoke" => {
                self.end_leases(|id, _| Some(id) == lease);
                json!({})
            }
            "kv/put" => self.put(request).map(|()| json!({}))?,
            "kv/range" => {
                let pairs = Vec::from_iter(self.pairs(|entry| entry.created > 0));
                json!({"header": {"revision": self.revision.to_string()}, "kvs": pairs})
            }
            "kv/txn" => {
                let succeeded = request["compare"].as_array()?.iter().all(|comparison| self.holds(comparison));
                for operation in request["success"].as_array()?.iter().filter(|_| succeeded) {
                    self.put(&operation["request_put"])?;
                }
                json!({"succeeded": succeeded})
            }
            _ => return None,
        })
    }

    fn pairs(&self, is_wanted: impl Fn(&Entry) -> bool) -> impl Iterator<Item = Value> {
        let wanted = self.entries.iter().filter(move |(_, entry)| is_wanted(entry));
        wanted
            .map(|(key, entry)| json!({"key": key, "value": entry.value, "create_revision": entry.created.to_string()}))
    }

    /// A version is only ever compared with 0, to ask whether the key exists.
    fn holds(&self, comparison: &Value) -> bool {
        let entry = comparison["key"].as_str().and_then(|key| self.entries.get(key)).filter(|entry| entry.created > 0);
        if comparison["target"] == "VALUE" {
            entry.is_some_and(|entry| entry.value == comparison["value"])
        } else {
            entry.is_some() == (comparison["result"] == "GREATER")
        }
    }

    fn put(&mut self, put: &Value) -> Option<()> {
        let (key, lease) = (put["key"].as_str()?, put["lease"].as_u64());
        if lease.is_some_and(|lease| !self.leases.contains_key(&lease)) {
            return None;
        }
        self.revision += 1;
        let created = self.entries.get(key).map(|entry| entry.created).filter(|&at| at > 0).unwrap_or(self.revision);
        let value = put["value"].as_str().unwrap_or_default().into();
        self.entries.insert(key.into(), Entry { value, lease, created, changed: self.revision });
        Some(())
    }

    fn end_leases(&mut self, has_ended: impl Fn(u64, Instant) -> bool) {
        self.leases.retain(|&id, renewed_at| !has_ended(id, *renewed_at));
        for entry in self.entries.values_mut() {
            if entry.lease.take_if(|lease| !self.leases.contains_key(lease)).is_some() {
                self.revision += 1;
                (entry.created, entry.changed) = (0, self.revision);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn only_a_node_that_knows_the_clusters_secret_is_answered() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, directory_pass("ours")));
        let shown = |secret| format!("authorization: {}\r\n", directory_pass(secret));
        for (header, status) in [(String::new(), "401"), (shown("theirs"), "401"), (shown("ours"), "200")] {
            let (mut stream, mut answer) = (tokio::net::TcpStream::connect(address).await.unwrap(), String::new());
            let request = format!("POST /v3/kv/range HTTP/1.0\r\n{header}\r\n");
            stream.write_all(request.as_bytes()).await.unwrap();
            stream.read_to_string(&mut answer).await.unwrap();
            assert_eq!(answer.split(' ').nth(1), Some(status));
        }
    }
}
