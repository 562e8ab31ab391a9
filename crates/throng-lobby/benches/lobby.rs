//! A storm of joins and a run of logins over loopback, with the client in the same process.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use axum::Router;
use throng_lobby::api::{Join, Joined};
use throng_lobby::client::Client;
use throng_lobby::server::{Config, Limits, Lobby, Node, ZoneConfig};
use throng_store::Store;
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::JoinSet;

const PLAYERS: usize = 2000;
const ROUNDS: usize = 5;
const LOGINS: u32 = 10;

/// How long it takes to create the bots, to admit them, to admit them again, and to log one person in.
async fn round() -> [Duration; 4] {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let config = Config {
        game: "Bench".into(),
        zones: vec![ZoneConfig { name: "plain".into(), title: "Plain".into(), capacity: 100, instances_max: 50 }],
        default_fields: Default::default(),
        nearest_value: |_, _| None,
        accounts: Default::default(),
        admin_token: "admin".into(),
        limits: Limits::default(),
        social: Default::default(),
        rules_file: None,
        certificate: None,
        front: Default::default(),
    };
    let ((orders, _orders), (_reports, reports)) = (unbounded_channel(), unbounded_channel());
    let (public_routes, admin_routes) = (Router::new(), Router::new());
    let node = Node {
        orders,
        wake: Box::new(|| {}),
        reports,
        certificate_hashes: Box::new(Vec::new),
        public_routes,
        admin_routes,
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let lobby = Lobby::start(config, Store::open(&folder).await.unwrap(), node, listener).await.unwrap();
    let client = Client::new(&lobby.url(), None).unwrap();

    let start = Instant::now();
    let tokens = client.bot_tokens("admin", &Vec::from_iter((0..PLAYERS).map(|n| format!("Bot #{n}")))).await.unwrap();
    let created = start.elapsed();
    let storm = async || {
        let start = Instant::now();
        let joins = tokens.iter().zip((0..200).cycle()).map(|(token, rtt_ms)| {
            let (client, token) = (client.clone(), token.clone());
            async move { client.join(&token, &Join { rtt_ms: Some(rtt_ms.into()), ..Join::default() }).await }
        });
        assert!(JoinSet::from_iter(joins).join_all().await.iter().all(|join| matches!(join, Ok(Joined::Admitted(_)))));
        start.elapsed()
    };
    let (joined, resumed) = (storm().await, storm().await);

    client.register("Ann", "correct horse").await.unwrap();
    let start = Instant::now();
    for _ in 0..LOGINS {
        client.login("Ann", "correct horse").await.unwrap();
    }
    [created, joined, resumed, start.elapsed() / LOGINS]
}

#[tokio::main]
async fn main() {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(round().await);
    }
    let labels =
        [format!("create {PLAYERS} bots"), "join them all".into(), "resume them all".into(), "one login".into()];
    for (index, label) in labels.iter().enumerate() {
        rounds.sort_by_key(|round| round[index]);
        println!("{label}: {:.1?}", rounds[ROUNDS / 2][index]);
    }
}
