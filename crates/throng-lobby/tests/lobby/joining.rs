use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use serde_json::json;
use throng_core::EntityId;
use throng_core::admission::{Instance, Order, Report};
use throng_lobby::api::{Join, Joined};
use throng_lobby::server::Config;
use tokio::task::JoinSet;

use crate::rig::*;

#[tokio::test]
async fn a_join_has_the_documented_form() {
    let mut rig = Rig::new(config()).await;
    let tokens = rig.bots(2).await;
    let answer = rig.raw("POST /api/join", Some(&tokens[0]), "").await;
    let Ok(Order::Expect(ticket, admission)) = rig.orders.try_recv() else { panic!() };
    let hashes = ["ab".repeat(32)];
    let body = json!({"ticket": hex::encode(ticket), "zone": "plain", "instance": 0, "certificate_hashes": hashes});
    assert_eq!((answer.status, answer.body, admission.name.as_str()), (200, body, "Bot #1"));

    rig.enter(&tokens[0], "cell").await;
    let answer = rig.raw("POST /api/join", Some(&tokens[1]), r#"{"zone":"cell"}"#).await;
    assert_eq!((answer.status, answer.body), (202, json!({"queued": 1})));
    let instances = json!([{"number": 0, "players": 1}]);
    let cell = json!({"name": "cell", "title": "The cell", "players": 1, "capacity": 1, "instances": instances});
    assert_eq!(rig.raw("GET /api/zones", None, "").await.body["zones"][1], cell);

    rig.orders.close();
    assert_refused(rig.client.join(&tokens[0], &Join::default()).await, 503, "stopped");
}

#[tokio::test]
async fn a_full_zone_queues_in_order_and_lets_its_players_resume() {
    let mut rig =
        Rig::with_limits(json!({"zone_queue": 2, "joins_per_account": {"burst": 9999, "per_minute": 1}})).await;
    let [ann, bob, cat, dan] = &rig.bots(4).await[..] else { panic!() };
    let seat = rig.enter(ann, "cell").await;
    rig.enter(bob, "plain").await;
    assert_eq!((rig.join(bob, "cell").await, rig.join(cat, "cell").await), (Err(1), Err(2)));
    let cell = Join { zone: Some("cell".into()), ..Join::default() };
    assert_refused(rig.client.join(dan, &cell).await, 503, "queue are full");

    assert_eq!(rig.enter(ann, "").await, seat);
    assert_eq!((rig.join(cat, "cell").await, rig.join(bob, "cell").await), (Err(2), Err(1)));

    rig.reports.send(Report::Left(seat.account)).unwrap();
    assert_eq!(rig.join(cat, "cell").await, Err(1));
    assert_eq!(rig.enter(bob, "cell").await.instance, seat.instance);
    rig.enter(bob, "duel").await;
    eventually(async || rig.join(cat, "cell").await.is_ok()).await;
    rig.enter(cat, "cell").await;
    let players = async || Vec::from_iter(rig.client.zones().await.unwrap().iter().map(|zone| zone.players));
    eventually(async || players().await == [0, 1, 1]).await;
}

#[tokio::test]
async fn instances_open_as_they_fill_and_keep_their_players() {
    let mut rig = Rig::new(config()).await;
    let tokens = rig.bots(5).await;
    for _enter_then_resume in 0..2 {
        for (token, number) in tokens.iter().zip([0, 0, 1, 1]) {
            assert_eq!(rig.enter(token, "duel").await.instance.number, number);
        }
    }
    assert_eq!(rig.other_orders, [Order::Open(Instance { zone: "duel".into(), number: 1 })]);
    assert_eq!(rig.join(&tokens[4], "duel").await, Err(1));
}

#[tokio::test]
async fn a_party_stays_together() {
    let mut rig = Rig::new(config()).await;
    let [ann, bob, cat, dan] = &rig.bots(4).await[..] else { panic!() };
    let party = |code: &str| Join {
        zone: Some("duel".into()),
        party: Some(code.into()),
        rtt_ms: Some(-5.0),
        ..Join::default()
    };
    rig.reports.send(Report::Seated(EntityId(1), Instance { zone: "duel".into(), number: 1 }, 1)).unwrap();
    assert_eq!(rig.join_with(ann, party("Café owls")).await.unwrap().instance.number, 1);
    assert_eq!(rig.join_with(bob, party(" CAFE\u{301}  owls")).await.unwrap().instance.number, 1);
    assert_refused(rig.client.join(cat, &party("café ｏｗｌｓ")).await, 409, "larger than an instance");
    assert_eq!(rig.join_with(dan, party("")).await.unwrap().instance.number, 0);
}

#[tokio::test]
async fn placement_follows_the_measurements_and_the_rules_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rules.toml");
    let rules = |near: [&str; 2], far: [&str; 2]| {
        let rules = [("near", near), ("far", far)].map(|(distance, [quick, slow])| {
            format!(
                "'if distance is {distance} and time_ratio is quick then cost is {quick}',
                 'if distance is {distance} and time_ratio is slow then cost is {slow}',"
            )
        });
        let text = format!(
            "\u{feff}rules = [{}]
             inputs.distance = {{ range = [0, 200], terms = {{ near = [0, 0, 200], far = [0, 200, 200] }} }}
             inputs.time_ratio = {{ range = [1, 4], terms = {{ quick = [1, 1, 4], slow = [1, 4, 4] }} }}
             output.cost = {{ range = [0, 3], terms = {{ low = [0, 1, 2], high = [1, 2, 3] }} }}",
            rules.concat()
        );
        fs::write(&path, text.replace('\n', "\r\n")).unwrap();
    };
    let (likes_quick, likes_slow) = (["low", "high"], ["high", "low"]);
    let mut config = Config { rules_file: Some(path.clone()), ..config() };
    config.zones[0].capacity = 10_000;

    rules(["low", "hihg"], likes_slow);
    let error = Rig::start(config.clone(), folder.path(), "127.0.0.1:0").await.err().unwrap().to_string();
    assert!(error.contains("rules.toml") && error.contains("hihg"), "{error}");

    rules(likes_quick, likes_slow);
    let mut rig = Rig::new(config).await;
    for (number, loaded) in [(0, 40), (1, 10)] {
        let instance = Instance { zone: "plain".into(), number };
        rig.reports.send(Report::Seated(EntityId(9000 + u64::from(number)), instance.clone(), 1)).unwrap();
        let (loaded, unloaded) = (Duration::from_millis(loaded), Duration::from_millis(10));
        rig.reports.send(Report::TripTime { instance, loaded, unloaded }).unwrap();
    }
    let mut newcomers = rig.bots(1510).await;
    let mut instance_at = async |rtt_ms| {
        let join = Join { rtt_ms: Some(rtt_ms), ..Join::default() };
        rig.join_with(&newcomers.pop().unwrap(), join).await.unwrap().instance.number
    };
    assert_eq!((instance_at(0.0).await, instance_at(1e300).await), (1, 0));

    fs::write(&path, "rules = [").unwrap();
    tokio::time::sleep(Duration::from_millis(1200)).await;
    assert_eq!((instance_at(0.0).await, instance_at(200.0).await), (1, 0));
    rules(likes_slow, likes_quick);
    eventually(async || instance_at(0.0).await == 0).await;
    assert_eq!(instance_at(200.0).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_storm_gets_in_and_overfills_nothing() {
    let mut rig = Rig::new(config()).await;
    let mut joins = JoinSet::new();
    for token in rig.bots(2000).await {
        let client = rig.client.clone();
        joins.spawn(async move { client.join(&token, &Join::default()).await.unwrap() });
    }
    let mut tickets = BTreeSet::new();
    for joined in joins.join_all().await {
        let Joined::Admitted(admitted) = joined else { panic!() };
        assert!(tickets.insert(admitted.ticket));
    }
    let mut players = BTreeMap::from([(0, 0)]);
    while let Ok(order) = rig.orders.try_recv() {
        match order {
            Order::Open(instance) => assert_eq!(players.insert(instance.number, 0), None),
            Order::Expect(ticket, admission) => {
                assert!(tickets.remove(&ticket));
                *players.get_mut(&admission.instance.number).unwrap() += 1;
            }
            _ => panic!(),
        }
    }
    assert_eq!(Vec::from_iter(players.into_values()), [100; 20]);
}
