//! Certificates from Pebble, an ACME server for tests, on loopback.

use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tempfile::TempDir;
use throng_cluster::testing::{EtcdServer, signal};
use throng_testbed::Postgres;

use crate::rig::{ADMIN, Daemon, Server, assert_fails, certificate, eventually, free_port, throng};

/// An authority, which may not have started yet.
struct Pebble {
    folder: TempDir,
    ports: [u16; 2],
    process: Option<Daemon>,
}

impl Pebble {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        certificate(folder.path(), "127.0.0.1");
        Self { folder, ports: [free_port(), free_port()], process: None }
    }

    /// It checks both kinds of challenge at `port`.
    fn start(&mut self, port: u16) {
        let [directory, management] = self.ports.map(|port| format!("127.0.0.1:{port}"));
        let config = json!({"pebble": {
            "listenAddress": directory, "managementListenAddress": management, "certificate": "chain.pem",
            "privateKey": "key.pem", "httpPort": port, "tlsPort": port, "certificateValidityPeriod": 3600,
        }});
        std::fs::write(self.folder.path().join("pebble.json"), config.to_string()).unwrap();
        let mut pebble = Command::new("pebble");
        pebble.args(["-config", "pebble.json"]).current_dir(&self.folder).env_remove("http_proxy");
        pebble.envs([("PEBBLE_VA_NOSLEEP", "1"), ("PEBBLE_WFE_NONCEREJECT", "0"), ("PEBBLE_AUTHZREUSE", "0")]);
        self.process =
            Some(Daemon::start(pebble.stdout(std::fs::File::create(self.folder.path().join("log")).unwrap())));
        eventually(|| self.curl(&["-k", "-o", "root.pem", &format!("https://{management}/roots/0")]).is_some());
        eventually(|| self.curl(&["-k", &self.directory()]).is_some());
    }

    fn directory(&self) -> String {
        format!("https://127.0.0.1:{}/dir", self.ports[0])
    }

    fn config(&self) -> String {
        let (directory, roots) = (self.directory(), self.folder.path().join("chain.pem"));
        format!(
            "[public]\nacme = ['localhost']\nacme_agree = true\nacme_directory = '{directory}'\nacme_roots = {roots:?}\n"
        )
    }

    fn curl(&self, args: &[&str]) -> Option<String> {
        let mut curl = Command::new("curl");
        let output = curl.args(["-sf4", "--noproxy", "*"]).args(args).current_dir(&self.folder).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    /// When a server's certificate expires, if it is one from this authority.
    fn expiry(&self, server: &Server) -> Option<u64> {
        let url = format!("{}/metrics", server.url.replace("127.0.0.1", "localhost"));
        let metrics = self.curl(&["--cacert", "root.pem", "--oauth2-bearer", ADMIN, &url])?;
        let name = "throng_certificate_expiry_timestamp_seconds{name=\"localhost\"} ";
        metrics.lines().find_map(|line| line.strip_prefix(name)?.parse().ok())
    }

    fn orders(&self) -> usize {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap().matches("Added order").count()
    }
}

fn serve(config: &str, port: u16) -> Server {
    Server::configured(config, |serve| serve.args(["--listen", &format!("127.0.0.1:{port}")]))
}

#[test]
#[ignore = "needs pebble and curl"]
fn a_certificate_is_got_over_tls_and_renewed_in_time() {
    let (mut pebble, port) = (Pebble::new(), free_port());
    pebble.start(port);
    let mut server = serve(&pebble.config(), port);
    eventually(|| server.log().contains("got a certificate"));
    assert!(server.signal("TERM").success());
    // In place of waiting for that one to age.
    let (due, third) = (SystemTime::now() + Duration::from_secs(2), Duration::from_secs(1200));
    let (key, mut params) = (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
    (params.not_before, params.not_after) = ((due - 2 * third).into(), (due + third).into());
    let aged = params.self_signed(&key).unwrap().pem() + &key.serialize_pem();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store = throng_store::Store::open(server.folder.path().join("throng-data")).await.unwrap();
        store.set_secret(&format!("acme {} certificate localhost", pebble.directory()), &aged).await.unwrap();
        store.close().await;
    });
    server.start_again();
    eventually(|| server.log().contains("got a certificate"));
    eventually(|| pebble.expiry(&server).is_some());
    assert_eq!(pebble.orders(), 2);
}

#[test]
#[ignore = "needs pebble and curl"]
fn a_certificate_is_got_over_http_and_outlasts_a_restart() {
    let (mut pebble, port, http) = (Pebble::new(), free_port(), free_port());
    pebble.start(http);
    let mut server = serve(&format!("{}acme_http = '127.0.0.1:{http}'", pebble.config()), port);
    eventually(|| pebble.expiry(&server).is_some());
    let moved = pebble.curl(&["-w", "%{redirect_url}", &format!("http://localhost:{http}/a?b")]);
    assert_eq!(moved.unwrap(), format!("https://localhost:{port}/a?b"));
    assert!(server.signal("TERM").success() && !server.log().contains("PRIVATE KEY"));

    let examined =
        throng(server.folder.path(), &["doctor", "--config", "throng.toml", "--listen", server.address()]).output();
    let said = String::from_utf8(examined.unwrap().stdout).unwrap();
    assert!(said.contains("/dir answers") && said.contains(&format!("forward TCP 80 to {http}")), "{said}");
    server.start_again();
    assert!(pebble.expiry(&server).is_some());
    assert_eq!(pebble.orders(), 1);
}

#[test]
#[ignore = "needs pebble and curl"]
fn a_failed_challenge_is_explained_and_a_restart_does_not_repeat_it_at_once() {
    let mut pebble = Pebble::new();
    pebble.start(free_port());
    let mut server = serve(&pebble.config(), 0);
    eventually(|| server.log().contains("cannot get a certificate"));
    assert!(server.log().contains("Failed to connect"), "{}", server.log());
    assert!(server.signal("TERM").success());
    server.start_again();
    let metrics = pebble.curl(&["-k", "--oauth2-bearer", ADMIN, &format!("{}/metrics", server.url)]).unwrap();
    assert!(metrics.contains("{name=\"localhost\"} 0\n"));
    assert_eq!(pebble.orders(), 1);
}

#[test]
#[ignore = "needs pebble, curl, etcd and PostgreSQL's programs"]
fn one_node_orders_another_answers_and_both_serve_it() {
    let (mut pebble, etcd, postgres) = (Pebble::new(), EtcdServer::start(), Postgres::start());
    let (database, port) = (postgres.database(), free_port());
    pebble.start(port);
    // Neither may order until the one that the authority reaches has been paused.
    let turn = format!("acme {} attempt localhost", pebble.directory());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store = throng_store::Store::connect(&database).await.unwrap();
        store.set_secret(&turn, &json!({"began": SystemTime::now(), "failures": 1}).to_string()).await.unwrap();
    });
    let [ordering, answering] = [0, port].map(|port| {
        Server::configured(&pebble.config(), |serve| {
            let flags = ["--listen", &format!("127.0.0.1:{port}"), "--etcd", &etcd.url(), "--database", &database];
            serve.args(flags).env("THRONG_CLUSTER_SECRET", "the secret of a test's cluster")
        })
    });
    signal(answering.id(), "STOP");
    postgres.sql(&database, &format!("DELETE FROM secrets WHERE name = '{turn}'"));
    eventually(|| pebble.orders() == 1);
    signal(answering.id(), "CONT");
    eventually(|| pebble.expiry(&ordering).is_some() && pebble.expiry(&answering).is_some());
    assert_eq!(pebble.orders(), 1);
    assert!(!answering.log().contains("got a certificate"));
}

#[test]
fn wrong_settings_are_refused_before_anything_is_asked() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, cause) in [
        ("--acme localhost", "--acme-agree"),
        ("--acme-agree", "need --acme"),
        ("--acme-agree --acme *.localhost", "no wildcard"),
        ("--acme-agree --acme 127.0.0.1", "takes names"),
        ("--acme-agree --acme localhost --plain-http --trust-proxy 127.0.0.1", "takes no certificate"),
        ("--acme-agree --acme localhost --acme-roots absent.pem", "absent.pem"),
        ("--acme-agree --acme localhost --acme-roots /dev/null", "holds no certificate"),
    ] {
        let serve = ["serve", "--listen", "127.0.0.1:0", "--acme-directory", "https://127.0.0.1:1/dir"];
        assert_fails(&throng(folder.path(), &serve).args(flags.split(' ')).output().unwrap(), cause);
    }
}
