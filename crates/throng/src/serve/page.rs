//! Serves the game's page and the SDK out of the binary.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, HOST, IF_NONE_MATCH};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::any;
use include_dir::DirEntry;

use crate::Page;

const POLICY: &str = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; img-src 'self' data: blob:; \
                      object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";

struct File {
    bytes: &'static [u8],
    content_type: String,
    tag: String,
}

type Files = HashMap<String, File>;

/// `nodes` is the scheme of the other nodes' URLs, if the page may be sent to other nodes or to hosts.
pub fn routes(page: &Page, nodes: Option<&'static str>) -> Router {
    let mut files = Files::new();
    add_folder(&mut files, "", page.0.entries());
    add_folder(&mut files, "console/", crate::console::PAGE.0.entries());
    throng_sdk::MODULES.iter().for_each(|(name, bytes)| add(&mut files, format!("throng/{name}"), bytes));
    let routes = Router::new().route("/console", any(async || Redirect::temporary("/console/")));
    routes.route("/", any(get)).route("/{*path}", any(get)).with_state((Arc::new(files), nodes))
}

/// Leaves out hidden files, such as an editor's or `.env`.
fn add_folder(files: &mut Files, prefix: &str, entries: &'static [DirEntry<'static>]) {
    let is_shown = |entry: &&DirEntry| entry.path().file_name().is_some_and(|name| name.as_encoded_bytes()[0] != b'.');
    for entry in entries.iter().filter(is_shown) {
        match entry {
            DirEntry::Dir(folder) => add_folder(files, prefix, folder.entries()),
            DirEntry::File(file) => add(files, format!("{prefix}{}", file.path().display()), file.contents()),
        }
    }
}

fn add(files: &mut Files, path: String, bytes: &'static [u8]) {
    let kind = mime_guess::from_path(&path).first_or_octet_stream();
    let content_type = if kind.type_() == "text" { format!("{kind}; charset=utf-8") } else { kind.to_string() };
    let tag = format!("\"{}\"", &blake3::hash(bytes).to_hex()[..32]);
    files.insert(path, File { bytes, content_type, tag });
}

async fn get(
    State((files, nodes)): State<(Arc<Files>, Option<&'static str>)>,
    path: Option<Path<String>>,
    method: Method,
    asked: HeaderMap,
) -> Response {
    let mut path = path.map(|Path(path)| path).unwrap_or_default();
    if path.is_empty() || path.ends_with('/') {
        path += "index.html";
    }
    let Some(file) = files.get(&path) else { return StatusCode::NOT_FOUND.into_response() };
    if !matches!(method, Method::GET | Method::HEAD) {
        return (StatusCode::METHOD_NOT_ALLOWED, [("allow", "GET, HEAD")]).into_response();
    }
    let text = |name| asked.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let headers = [
        (CONTENT_TYPE, file.content_type.clone()),
        (ETAG, file.tag.clone()),
        // Ask each time, so that a page never outlives the server that it matches.
        (CACHE_CONTROL, "no-cache".into()),
        (CONTENT_SECURITY_POLICY, policy(text(HOST), nodes)),
    ];
    if text(IF_NONE_MATCH).contains(&file.tag) {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, file.bytes).into_response()
    }
}

/// Not every browser takes `'self'` to cover the other schemes of the same host and port.
fn policy(host: &str, nodes: Option<&str>) -> String {
    if let Some(scheme) = nodes {
        // A page may move to a node that did not exist when it was loaded. Plain HTTP is only ever on loopback.
        let plain = if scheme == "http" {
            " http://127.0.0.1:* ws://127.0.0.1:* http://localhost:* ws://localhost:*"
        } else {
            ""
        };
        format!("{POLICY}; connect-src 'self' https://*:* wss://*:*{plain}")
    } else if !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-:".contains(&byte)) {
        format!("{POLICY}; connect-src 'self' https://{host} wss://{host} ws://{host}")
    } else {
        POLICY.to_owned()
    }
}
