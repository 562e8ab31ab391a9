use std::net::{TcpListener, UdpSocket};
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use throng_cluster::testing::EtcdServer;
use throng_testbed::Postgres;

use crate::rig::{Server, certificate, free_port, throng};

/// A line for each finding: its level, its check, its text and its remedy.
fn examine(doctor: &mut Command) -> String {
    let output = doctor.arg("--json").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.success(), report["problems"] == 0);
    let line = |finding: &Value| {
        assert_eq!(finding["level"] == "ok", finding["remedy"].is_null(), "{finding}");
        ["level", "check", "finding", "remedy"].map(|key| finding[key].as_str().unwrap_or_default()).join(" ") + "\n"
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

fn doctor(folder: &Path, flags: &str) -> Command {
    let mut doctor = throng(folder, &["doctor"]);
    doctor.args(flags.split(' '));
    doctor
}

#[track_caller]
fn assert_finds(found: &str, kind: &str, text: &str) {
    assert!(found.lines().any(|line| line.starts_with(kind) && line.contains(text)), "no {kind}: {text}, in\n{found}");
}

#[test]
fn a_sound_machine_passes_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let found = examine(&mut doctor(folder.path(), "--listen 127.0.0.1:0"));
    assert!(!found.contains("problem"), "{found}");
    assert_finds(&found, "warning secrets", "THRONG_ADMIN_TOKEN");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    assert_finds(&examine(&mut doctor(folder.path(), "--config absent.toml")), "problem settings", "absent.toml");
}

#[test]
fn a_taken_port_a_damaged_store_and_a_low_limit_are_found() {
    let (folder, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    std::fs::write(folder.path().join("throng.db"), "not a database").unwrap();
    let (address, mut limited) = (taken.local_addr().unwrap().to_string(), Command::new("sh"));
    limited.args(["-c", "ulimit -n 500 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_throng")]);
    let found = examine(limited.args(["doctor", "--listen", &address, "--data"]).arg(folder.path()));
    assert_finds(&found, "problem ports", &format!("TCP {address}"));
    assert_finds(&found, "problem store", "restore");
    assert_finds(&found, "warning open files", "the limit is 500");
    #[cfg(target_os = "linux")]
    {
        let limit = |name| {
            std::fs::read_to_string(format!("/proc/sys/net/core/{name}")).unwrap().trim().parse::<u64>().unwrap()
        };
        let kib = limit("rmem_max").min(limit("wmem_max")).min(4 << 20) >> 10;
        assert_finds(&found, if kib < 4096 { "warning buffers" } else { "ok buffers" }, &format!(" {kib} KiB"));
    }
}

#[test]
fn a_certificate_that_browsers_would_refuse_is_found() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("t.toml"), "[lobby]\ncertificate = { chain = 'chain.pem', key = 'key.pem' }")
        .unwrap();
    let look =
        || examine(&mut doctor(folder.path(), "--listen 127.0.0.1:0 --config t.toml --public-url https://127.0.0.1:1"));
    assert_finds(&look(), "problem certificate", "chain.pem");
    certificate(folder.path(), "other.example");
    assert_finds(&look(), "problem certificate", "is not for 127.0.0.1");
    let key = rcgen::KeyPair::generate().unwrap();
    std::fs::write(folder.path().join("key.pem"), key.serialize_pem()).unwrap();
    let in_days = |days: f64| std::time::SystemTime::UNIX_EPOCH + std::time::Duration::from_secs_f64(days * 86400.0);
    let today = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() / 86400.0;
    for (from, to, kind, text) in [
        (-9.0, -1.0, "problem", "has expired"),
        (2.0, 9.0, "problem", "not valid yet"),
        (-9.0, 3.5, "warning", "3 days left"),
        (-9.0, 20_000.5, "ok", "20000 days left"),
    ] {
        let mut params = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
        (params.not_before, params.not_after) = (in_days(today + from).into(), in_days(today + to).into());
        std::fs::write(folder.path().join("chain.pem"), params.self_signed(&key).unwrap().pem()).unwrap();
        let found = look();
        assert_finds(&found, &format!("{kind} certificate"), text);
        assert!(!found.contains("is not for"));
    }
}

#[test]
fn a_running_server_is_tried_at_its_public_addresses() {
    let (server, swallowing) = (Server::start(&[]), UdpSocket::bind("127.0.0.1:0").unwrap());
    let flags = format!("--listen {} --public-url {}", server.address(), server.url);
    let found = examine(&mut doctor(server.folder.path(), &flags));
    assert_finds(&found, "ok public", "is healthy");
    assert_finds(&found, "ok public", &format!("UDP {} answers", server.address()));
    assert_finds(&found, "ok store", "has a world");
    let flags = format!("{flags} --public-udp {}", swallowing.local_addr().unwrap());
    assert_finds(&examine(&mut doctor(server.folder.path(), &flags)), "warning public", "fall back to WebSocket");
}

#[test]
#[ignore = "needs etcd and PostgreSQL's programs"]
fn the_database_and_each_member_of_etcd_are_checked() {
    let (folder, mut etcd, mut postgres) = (tempfile::tempdir().unwrap(), EtcdServer::start(), Postgres::start());
    let (database, absent) = (postgres.database(), format!("http://127.0.0.1:{}", free_port()));
    let flags = format!("--listen 127.0.0.1:0 --database {database} --etcd {},{absent}", etcd.url());
    let look = || examine(doctor(folder.path(), &flags).env("THRONG_CLUSTER_SECRET", "short"));
    let found = look();
    for (kind, text) in [
        ("ok store", "no world yet"),
        ("ok etcd", &etcd.url()),
        ("warning etcd", &absent),
        ("ok clock", "the database"),
        ("warning secrets", "THRONG_CLUSTER_SECRET"),
    ] {
        assert_finds(&found, kind, text);
    }
    assert!(!found.contains("problem"), "{found}");
    postgres.sql(&database, "ALTER SYSTEM SET fsync = off");
    postgres.restart();
    etcd.kill();
    let found = look();
    assert_finds(&found, "problem database", "fsync");
    assert_finds(&found, "problem etcd", &absent);
    postgres.stop();
    let found = look();
    assert_finds(&found, "problem store", "cannot open");
    assert!(!found.contains(Postgres::PASSWORD));
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"source <("$0" completions bash)
        offer() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); "$(complete -p throng | grep -o '_[a-z_]*')" "$1" "${!#}" "${@: -2:1}"; echo "${COMPREPLY[*]}"; }
        offer throng doc; offer throng serve --allow-o; offer throng doctor --workload cr"#;
    let output = Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_throng")]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "doctor\n--allow-origin\ncrowd\n", "{output:?}");
}
