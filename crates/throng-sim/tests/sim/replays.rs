//! Recording a world, and finding where a replay of it diverges.

use std::sync::Arc;

use throng::world::{Replay, ReplayError};
use throng::*;
use throng_sim::{Conditions, Settings};

use crate::calls::open_shop;
use crate::meadow::*;

const PLACES: [(f32, f32); 2] = [(100.0, 100.0), (110.0, 100.0)];

#[test]
fn a_recording_that_begins_mid_play_and_spans_a_crash_replays_exactly() {
    let mut settings = Settings { conditions: Conditions::POOR, ..Settings::seeded(3) };
    settings.options.layout.message_delay_max = 2;
    let mut sim = with_players(Meadow { side: 200.0, sheep: 40, ..Meadow::LIVELY }, settings, &PLACES);
    assert!(sim.check_determinism().is_err());
    sim.record();
    open_shop(&mut sim, millis(100));
    sim.players[1].bot = Rambler::until(secs(99), 1);
    let commands = [Command::Grant(5), Command::Bury(0), Command::Remind(1, secs(1), 1), Command::Echo("hi".into())];
    for command in commands.into_iter().chain([Command::Call(Call::get("shop", "/")), Command::Portal("barn".into())]) {
        sim.command(0, command);
        sim.run(millis(500));
    }
    sim.crash();
    sim.run(secs(6));
    assert!(sim.is_playing(1) && sim.notices(0).eq(["hi"]));
    sim.check_determinism().unwrap();
}

#[test]
fn the_first_entity_and_field_to_break_determinism_are_named() {
    let cases = [
        (Flaw::Body, "body.mood"),
        (Flaw::Memory, "memory.counted[1]"),
        (Flaw::Message, "messages sent"),
        (Flaw::Unserialised, "body.paint"),
        (Flaw::Spawn, "existence"),
    ];
    for (flaw, field) in cases {
        let mut sim = with_players(Meadow::EMPTY, Settings::seeded(1), &PLACES);
        sim.record();
        for _ in 0..2 {
            sim.command(1, Command::Flout(flaw));
            sim.run(millis(200));
        }
        let found = sim.divergence().unwrap();
        assert_eq!(Vec::from_iter(found.differences.iter().map(|it| &it.field)), [field]);
        assert_eq!(found.entity == sim.players[1].account, field != "existence");
        if field == "body.paint" {
            assert!(
                sim.check_determinism()
                    .unwrap_err()
                    .0
                    .contains("body.paint: recorded 2, replayed 1\nIt is \"player 1\"")
            );
        }
    }
}

#[test]
fn a_recording_has_no_chat_and_a_build_with_other_rules_diverges_where_they_differ() {
    let mut sim = with_players(Meadow::EMPTY, Settings::seeded(1), &PLACES);
    sim.node_mut().record();
    sim.players[0].client.say(social::Channel::Zone, "between us").unwrap();
    sim.command(0, Command::Rename("for all to see".into()));
    sim.run(secs(2));
    assert_eq!(crate::chat::lines(&sim, 1), ["between us"]);
    let clips = Vec::from_iter(std::iter::from_fn(|| sim.node_mut().poll_clip()));
    let has = |text: &str| clips.iter().any(|clip| String::from_utf8_lossy(clip).contains(text));
    assert!(has("for all to see") && !has("between us"));

    let mut replay = Replay::new(Arc::new(Meadow { crooked_from: 50, ..Meadow::EMPTY })).unwrap();
    assert_eq!(replay.play(clips.last().unwrap()).err(), Some(ReplayError::Unreadable));
    let Some(ReplayError::Diverged(found)) = clips.iter().find_map(|clip| replay.play(clip).err()) else { panic!() };
    assert_eq!((found.tick, found.entity), (50, EntityId(1)));
    assert_eq!(Vec::from_iter(found.differences.iter().map(|it| &it.field)), ["body.paint", "trades asked for"]);
}
