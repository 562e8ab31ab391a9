use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use throng::client::Client;
use throng::connect::{Options, Pilot, Players, Remote, Stage};
use throng::{Entity, Game, Input, Step, Zone};
use throng_arena::{Action, Body};

use crate::rig::{PASSWORD, Server, eventually, throng};

#[track_caller]
fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Cargo leaves both libraries beside this test, since it depends on their crate.
#[cfg(target_os = "linux")]
fn a_c_program_plays_with(library: &str) {
    let (square, game) = (Server::start(&["--workload", "crowd", "--players", "2"]), Server::start(&[]));
    let (folder, source) = (square.folder.path(), Path::new(env!("CARGO_MANIFEST_DIR")));
    std::fs::write(folder.join("arena.h"), succeed(&mut throng(folder, &["schema", "c"]))).unwrap();
    succeed(
        Command::new("cc")
            .current_dir(folder)
            .args(["-Wall", "-Wextra", "-Werror", "-o", "play", "-I.", "-I"])
            .args([source.join("../crates/throng-ffi/include"), source.join("tests/binary/play.c")])
            .arg(std::env::current_exe().unwrap().with_file_name(library))
            .args(["-Wl,--gc-sections", "-lm", "-lpthread", "-ldl"]),
    );
    succeed(Command::new(folder.join("play")).args([&square.url, &game.url]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_c_program_plays_with_the_shared_library() {
    a_c_program_plays_with("libthrong_ffi.so");
}

#[test]
#[cfg(target_os = "linux")]
fn a_c_program_plays_with_the_static_library() {
    a_c_program_plays_with("libthrong_ffi.a");
}

/// The arena, but for its events' type.
struct Stale;

impl Game for Stale {
    type Body = Body;
    type Memory = ();
    type Action = Action;
    type Event = Action;
    type Message = ();
    type Command = ();
    type Notice = ();

    fn zones(&self) -> Vec<Zone> {
        Vec::new()
    }

    fn step(&self, _: &mut Entity<Self>, _: &mut Step<Self>) {}
}

impl Pilot<Stale> for Stale {
    fn act(&mut self, _: usize, _: &mut Client<Self>, _: Duration) -> Input<Action> {
        panic!("it plays by the wrong schema")
    }
}

#[test]
fn a_rust_client_with_another_schema_is_told_so_and_reads_nothing() {
    let server = Server::start(&[]);
    let mut players = Players::<Stale>::new(Options::default()).unwrap();
    let remote = players.block_on(Remote::find(&server.url, None)).unwrap();
    let token = players.block_on(remote.lobby.register("Ann", PASSWORD)).unwrap();
    let ann = players.add(remote.into(), token, Client::new(true));
    eventually(|| {
        players.run_until(Instant::now() + Duration::from_millis(5), &mut Stale);
        assert!(players.client(ann).play().is_none());
        matches!(players.stage(ann), Stage::Gone(_))
    });
    assert!(players.setback(ann).unwrap().contains("another schema"));
}
