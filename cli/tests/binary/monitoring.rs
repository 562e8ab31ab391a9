//! The alert rules and the dashboard, against what a real node exports.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use throng_cluster::testing::EtcdServer;
use throng_testbed::Postgres;

use crate::rig::{ADMIN, Server};

const ALERTS: &str = include_str!("../../../deploy/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../../../deploy/monitoring/dashboard.json");

fn promtool(args: &[&str]) -> Command {
    let mut promtool = Command::new("promtool");
    promtool.args(args).current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/monitoring"));
    promtool
}

#[track_caller]
fn assert_passes(command: &mut Command) {
    let output = command.output().expect("promtool is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|word| word.starts_with("throng_")).collect()
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_when_it_should_and_each_panel_has_a_query_that_parses() {
    assert_passes(&mut promtool(&["check", "rules", "--lint-fatal", "alerts.yaml"]));
    assert_passes(&mut promtool(&["check", "config", "--syntax-only", "prometheus.yaml"]));
    assert_passes(&mut promtool(&["test", "rules", "alerts.test.yaml"]));
    let tests = include_str!("../../../deploy/monitoring/alerts.test.yaml");
    for name in ALERTS.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tests.contains(&format!("alertname=\"{name}\"")), "{name} has no test");
    }

    let dashboard: Value = serde_json::from_str(&DASHBOARD.replace("$__rate_interval", "1m")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let rule = |(number, target): (usize, &Value)| json!({"record": format!("query{number}"), "expr": target["expr"]});
    let rules = Vec::from_iter(targets.flatten().enumerate().map(rule));
    assert!(!rules.is_empty());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"groups": [{"name": "panels", "rules": rules}]}).to_string()).unwrap();
    assert_passes(promtool(&["check", "rules"]).arg(file.path()));
}

#[test]
#[ignore = "needs promtool, etcd and PostgreSQL's programs"]
fn a_node_exports_every_metric_that_they_name() {
    let (etcd, postgres) = (EtcdServer::start(), Postgres::start());
    let flags = ["--listen", "127.0.0.1:0", "--etcd", &etcd.url(), "--database", &postgres.database()];
    let node = Server::configured("", |serve| serve.args(flags).env("THRONG_CLUSTER_SECRET", "a test's secret"));
    let answer = node.request("GET /metrics", &format!("authorization: Bearer {ADMIN}\r\n"));
    let metrics = answer.split_once("\r\n\r\n").unwrap().1;
    let (exported, named) = (metric_names(metrics), &metric_names(ALERTS) | &metric_names(DASHBOARD));
    assert!(named.contains("throng_players") && named.is_subset(&exported), "{:?}", &named - &exported);
    let file = node.folder.path().join("metrics");
    std::fs::write(&file, metrics).unwrap();
    assert_passes(promtool(&["check", "metrics"]).stdin(std::fs::File::open(file).unwrap()));
}
