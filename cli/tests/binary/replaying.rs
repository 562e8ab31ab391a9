use std::time::Duration;

use serde_json::Value;

use crate::rig::{Person, Server, assert_fails, report, throng};

#[test]
fn a_lagged_world_is_recorded_and_replayed_and_a_bad_file_is_explained() {
    let mut server = Server::start(&["--record", "tape", "--delay-ms", "300", "--loss", "0.05"]);
    let mut ada = Person::enter(&server.url, "Ada");
    ada.hands.0.forward = 1.0;
    ada.until(|ada| !ada.players.client(0).latencies().is_empty());
    assert!(ada.players.client(0).latencies()[0] >= Duration::from_millis(300));
    let bots = report(&mut server.bots(&["--count", "2", "--transport", "websocket"]));
    assert!(bots["latency_ms"]["p50"].as_f64().unwrap() >= 299.0, "{bots}");
    assert!(server.signal("TERM").success());

    let folder = server.folder.path();
    let replay = |bytes: &[u8], option: &[&str]| {
        std::fs::write(folder.join("copy"), bytes).unwrap();
        throng(folder, &["replay", "copy"]).args(option).output().unwrap()
    };
    let tape = std::fs::read(folder.join("tape")).unwrap();
    let watched = replay(&tape, &["--watch", "1"]);
    let said = String::from_utf8_lossy(&watched.stdout);
    assert!(said.contains(": position: ") && said.contains("exactly") && watched.stderr.is_empty(), "{watched:?}");
    let cut: Value = serde_json::from_slice(&replay(&tape[..tape.len() - 30], &["--json"]).stdout).unwrap();
    assert!(cut["is_whole"] == false && cut["ticks"].as_u64() > Some(20), "{cut}");

    for at in [20, 30, 60, 400] {
        let mut damaged = tape.clone();
        damaged[at] ^= 1;
        assert_fails(&replay(&damaged, &[]), "it is damaged in the block that starts at byte");
    }
    assert_fails(&replay(b"", &[]), "it is not a recording");
    assert_fails(&replay(&tape[..40], &[]), "cut short before its first tick");
    let clobbering = ["serve", "--listen", "127.0.0.1:0", "--record", "log"];
    assert_fails(&throng(folder, &clobbering).output().unwrap(), "log is there already, and is not a recording");
}
