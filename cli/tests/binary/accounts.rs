//! What happens to a player who is playing as their account changes.

use serde_json::json;
use throng::connect::Stage;
use throng::lobby::api::NewBan;
use throng::lobby::client::Client;

use crate::rig::{ADMIN, PASSWORD, Person, Server, eventually};

#[test]
fn edits_bans_and_deletion_reach_a_player_who_is_playing() {
    let server = Server::start(&["--workload", "crowd", "--players", "8"]);
    reach_a_player(&[server]);
}

/// Each change is asked of a node that the player is not on, if there is one.
pub fn reach_a_player(nodes: &[Server]) {
    let players_url = &nodes[0].url;
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let lobby = || {
        Client::new(&nodes.iter().min_by_key(|node| node.metric("throng_players") as u32).unwrap().url, None).unwrap()
    };
    let assert_gone = |mut ann: Person, told: &str| {
        ann.until(|ann| matches!(ann.players.stage(0), Stage::Gone(_)));
        assert!(matches!(ann.players.stage(0), Stage::Gone(why) if why.contains(told)), "{:?}", ann.players.stage(0));
        eventually(|| nodes.iter().all(|node| node.metric("throng_entities") == 0.0));
    };

    let mut ann = Person::enter(players_url, "Ann");
    let id = ann.play().unwrap().welcome.avatar.0;
    let edit = json!({"fields": {"score": 500}, "give": [{"kind": "ruby", "count": 3}]});
    let record = runtime.block_on(lobby().edit_player(ADMIN, id, &serde_json::from_value(edit).unwrap())).unwrap();
    assert!(record.player.is_online);
    let has_both = |ann: &Person| {
        ann.play().is_some_and(|play| play.predicted.body.score == 500)
            && ann.players.client(0).inventory().get("ruby") == Some(&3)
    };
    ann.until(has_both);

    // Whoever has the token that a new password gives is back at once.
    let change = async { lobby().change_password(&lobby().login("Ann", PASSWORD).await?, PASSWORD, PASSWORD).await };
    ann.players.set_token(0, runtime.block_on(change).unwrap());
    ann.until(|ann| ann.players.setback(0).is_some());
    ann.until(|ann| matches!(ann.players.stage(0), Stage::Connected(_)) && has_both(ann));
    runtime.block_on(lobby().ban(ADMIN, id, &NewBan { reason: "spam".into(), seconds: None })).unwrap();
    assert_gone(ann, "you were banned for good: spam");
    runtime.block_on(lobby().lift_ban(ADMIN, id)).unwrap();

    let mut ann = Person::enter(players_url, "Ann");
    ann.until(has_both);
    runtime.block_on(lobby().delete_player(ADMIN, id)).unwrap();
    assert_gone(ann, "this account was deleted");
    assert_eq!(runtime.block_on(lobby().audit_log(ADMIN, None)).unwrap()[0].detail, r#"{"ruby":3}"#);
}
