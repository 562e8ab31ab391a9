//! The store, etcd, and the secrets that guard a server.

use std::time::Duration;

use throng_store::{CONNECTIONS_PER_STORE, DatabaseServer, OpenError};

use super::{Findings, Level, machine, warning_if};
use crate::process;
use crate::serve::Settings;

/// A trade takes several trips, and holds its locks meanwhile.
const ROUND_TRIP_ADVISED: Duration = Duration::from_millis(20);
const ADMIN_TOKEN_BYTES_ADVISED: usize = 32;
const NEW_SECRET: &str = "use one from `openssl rand -hex 32`";

pub(super) async fn check(settings: &Settings, findings: &mut Findings) {
    let location = settings.location();
    match location.examine().await {
        Ok(found) => {
            let state = if found.has_world { "has a world that this release can open" } else { "has no world yet" };
            findings.ok("store", format!("{location} {state}"));
            found.server.iter().for_each(|server| check_database(server, findings));
        }
        Err(error @ OpenError::Corrupt { .. }) => findings.problem("store", error, "run `restore BACKUP --replace`"),
        Err(error @ OpenError::Newer { .. }) => findings.problem("store", error, "or restore a backup of this release"),
        Err(error) => findings.problem("store", error, "check --data or --database, and that this user may use it"),
    }
    if process::admin_token().is_some_and(|token| token.len() < ADMIN_TOKEN_BYTES_ADVISED) {
        findings.warning("secrets", "THRONG_ADMIN_TOKEN is short enough to guess", NEW_SECRET);
    }
    let Some(cluster) = &settings.cluster else { return };
    if cluster.is_secret_short() {
        findings.warning("secrets", "THRONG_CLUSTER_SECRET is short enough to guess", NEW_SECRET);
    }
    let members = cluster.etcd.examine().await;
    let level = if members.iter().any(Result::is_ok) { Level::Warning } else { Level::Problem };
    for member in &members {
        match member {
            Ok(member) if member.alarms.is_empty() => findings.ok("etcd", format!("{} has a quorum", member.url)),
            Ok(member) => findings.problem(
                "etcd",
                format!("{} takes no writes: {}", member.url, member.alarms.join(", ")),
                "run etcdctl's compact, defrag and alarm disarm, and start etcd with --auto-compaction-retention 1h",
            ),
            Err(error) => findings.judge("etcd", level, error, "start it, or mend --etcd and cluster.etcd_tls"),
        }
    }
    if members.len() == 1 {
        findings.warning(
            "etcd",
            "it has one URL, so no node can fail over while that is down",
            "give --etcd three members",
        );
    }
}

fn check_database(server: &DatabaseServer, findings: &mut Findings) {
    const CHECK: &str = "database";
    if !server.syncs {
        findings.problem(CHECK, "fsync is off, so a crash loses acknowledged trades", "set fsync = on");
    }
    if !server.is_writable {
        findings.problem(CHECK, "this user cannot create tables in it", "use the primary, as the database's owner");
    }
    if !server.is_private {
        findings.warning(CHECK, "the connection is not encrypted", "turn on ssl, and add ?sslmode=verify-full");
    }
    let (free, needed) = (server.connections_free, CONNECTIONS_PER_STORE);
    let finding = format!("{free} connections are free, and a node takes up to {needed}");
    findings.judge(CHECK, warning_if(free < needed.into()), finding, "raise max_connections");
    let (is_far, finding) =
        (server.round_trip > ROUND_TRIP_ADVISED, format!("it answers in {:.1?}", server.round_trip));
    findings.judge(CHECK, warning_if(is_far), finding, "keep it in the same region as the nodes");
    machine::compare_clocks("the database", server.clock_ahead_ms as f64 / 1000.0, findings);
}
