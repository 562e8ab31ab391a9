//! An operator's tools.

use serde_json::{Value, json};
use throng_lobby::api::NewBan;

use crate::rig::*;

#[tokio::test]
async fn players_are_found_by_part_of_a_name_or_by_id() {
    let rig = Rig::new(config()).await;
    rig.client.bot_tokens(ADMIN, &["a#", "Straße #1", "100% a#", "b_a#"].map(String::from)).await.unwrap();
    for (search, ids) in
        [("A#", &[1, 4, 3][..]), ("STRASSE ", &[2]), ("%", &[3]), ("_", &[4]), ("4", &[4]), ("\0", &[])]
    {
        let found = rig.client.find_players(ADMIN, search).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|player| player.id)), ids, "{search}");
    }
    assert_refused(rig.client.player(ADMIN, u64::MAX).await, 404, "no such account");
    assert_eq!(rig.raw("GET /api/admin/players/Ann", Some(ADMIN), "").await.status, 400);
}

#[tokio::test]
async fn an_edit_happens_whole_or_says_why_not() {
    let rig = Rig::new(config()).await;
    let token = rig.bots(1).await.remove(0);
    let edit = async |edit: Value| rig.raw("PATCH /api/admin/players/1", Some(ADMIN), &edit.to_string()).await;
    let gems = |count: u64| json!([{"kind": "gem", "count": count}]);
    for (asked, status, cause) in [
        (json!({"fields": {"mana": 1}}), 400, "health, score"),
        (json!({"fields": {"score": 1001}}), 400, "nearest that it holds is 1000"),
        (json!({"fields": {"score": "1"}}), 400, "such as 0"),
        (json!({"gift": gems(1)}), 400, "gift"),
        (json!({"give": gems(0)}), 400, "at least 1"),
        (json!({"give": gems(u64::MAX)}), 409, "cannot hold"),
        (json!({"fields": {"health": 1}, "take": gems(1)}), 409, "too few"),
    ] {
        let answer = edit(asked).await;
        assert!(answer.status == status && answer.body["error"].as_str().unwrap().contains(cause), "{answer:?}");
    }
    let record = json!({"id": 1, "name": "Bot #1", "is_online": false, "is_guest": false, "ban": null, "zone": null,
        "fields": {"score": 7, "health": 100}, "inventory": {"gem": 2}, "muted_until": null});
    assert_eq!(edit(json!({"fields": {"score": 7}, "give": gems(2)})).await.body, record);
    assert_eq!(rig.client.me(&token).await.unwrap().fields["score"], 7);
    let [entry] = &rig.client.audit_log(ADMIN, None).await.unwrap()[..] else { panic!() };
    assert_eq!(entry.detail, "set score to 7, gave 2 gem");
}

#[tokio::test]
async fn kicks_and_bans_tell_the_player_why_and_are_audited() {
    let rig = Rig::new(config()).await;
    let (client, token) = (&rig.client, rig.client.register("Ann", PASSWORD).await.unwrap());
    assert_refused(client.kick(&token, 1, "").await, 401, "admin token");
    assert_refused(client.kick(ADMIN, 1, &"x".repeat(501)).await, 400, "500");
    client.kick(ADMIN, 1, " be\r\nkind\0").await.unwrap();
    assert_refused(client.me(&token).await, 401, "you were kicked: be kind");

    let token = client.login("Ann", PASSWORD).await.unwrap();
    let banned = client.ban(ADMIN, 1, &NewBan { reason: "spam".into(), seconds: Some(3600) }).await.unwrap();
    assert_refused(client.me(&token).await, 401, "you were banned until 20");
    assert_refused(client.login("Ann", PASSWORD).await, 403, ": spam");
    assert_refused(client.login("Ann", "a wrong guess").await, 401, "wrong name or password");
    assert_eq!(client.lift_ban(ADMIN, 1).await.unwrap().player.ban, None);
    client.login("Ann", PASSWORD).await.unwrap();
    assert_eq!(client.export_player(ADMIN, 1).await.unwrap()["audit"].as_array().unwrap().len(), 3);
    assert_eq!(rig.raw("POST /drain", Some(ADMIN), "").await.status, 200);

    let log = client.audit_log(ADMIN, None).await.unwrap();
    let deeds = Vec::from_iter(log.iter().map(|it| format!("{} {} from {}", it.action, it.target, it.address)));
    assert_eq!(
        deeds,
        ["drain node 3", "export Ann", "unban Ann", "ban Ann", "kick Ann"].map(|it| format!("{it} from 127.0.0.1"))
    );
    assert!((3_540_000..=3_600_000).contains(&(banned.player.ban.unwrap().until.unwrap() - log[3].at)));
    assert_eq!(client.audit_log(ADMIN, Some(log[2].id)).await.unwrap(), log[3..]);
    client.delete_player(ADMIN, 1).await.unwrap();
    assert_refused(client.login("Ann", PASSWORD).await, 401, "wrong name or password");
}
