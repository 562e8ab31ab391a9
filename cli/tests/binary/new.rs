//! What `throng new` writes. `cli/install-tests` builds and plays it.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::rig::{assert_fails, throng};

fn manifest(name: &str, options: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output = throng(folder.path(), &["new", name]).args(options).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for file in ["Cargo.lock", ".gitignore", "src/rules.rs", "web/index.html"] {
        assert!(folder.path().join(name).join(file).exists(), "{file}");
    }
    fs::read_to_string(folder.path().join(name).join("Cargo.toml")).unwrap()
}

#[test]
fn a_game_depends_on_the_source_that_is_named_or_else_on_the_programs_own() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().canonicalize().unwrap();
    let by_path = format!("throng = {{ path = {:?} }}", root.join("crates/throng"));
    for (options, line) in [
        (&[][..], by_path.as_str()),
        (&["--throng", root.to_str().unwrap()], &by_path),
        (&["--throng", root.join("crates/throng").to_str().unwrap()], &by_path),
        (&["--throng", "https://example.com/t.git"], r#"throng-sim = { git = "https://example.com/t.git" }"#),
        (&["--throng", "git@example.com:us/t.git"], r#"throng = { git = "ssh://git@example.com/us/t.git" }"#),
    ] {
        let manifest = manifest("game", options);
        assert!(manifest.contains(line) && !manifest.contains("patch"), "{options:?}: {manifest}");
    }
}

#[test]
fn a_game_finds_a_relative_source_after_both_move_and_breaks_no_workspace_around_it() {
    let folder = tempfile::tempdir().unwrap();
    let (studio, moved) = (folder.path().join("studio"), folder.path().join("moved"));
    for name in ["throng", "throng-sim"] {
        let source = studio.join("engine/crates").join(name);
        fs::create_dir_all(source.join("src")).unwrap();
        fs::write(source.join("src/lib.rs"), "").unwrap();
        fs::write(source.join("Cargo.toml"), format!("package.name = {name:?}")).unwrap();
    }
    let workspace = r#"workspace = { members = ["games/*", "./solo", "try-*"], exclude = ["games/apart"] }"#;
    fs::write(studio.join("Cargo.toml"), workspace).unwrap();
    let games = [("games/one", true), ("solo", true), ("try-2", true), ("games/apart", false), ("a/b", false)];
    for (game, _) in games {
        assert!(throng(&studio, &["new", game, "--throng", "engine"]).output().unwrap().status.success());
    }
    fs::rename(studio, &moved).unwrap();

    for (game, is_member) in games {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(moved.join(game)).args(["metadata", "--offline", "--no-deps", "--format-version", "1"]);
        let output = cargo.output().unwrap();
        assert!(output.status.success(), "{game}: {}", String::from_utf8_lossy(&output.stderr));
        let found: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(found["workspace_root"].as_str().unwrap().ends_with("moved"), is_member, "{game}");
        let found = found.to_string();
        assert!(found.contains("moved/engine/crates/throng-sim") && !found.contains("studio/engine"), "{found}");
    }
}

#[test]
fn any_folder_gives_a_name_that_cargo_takes() {
    for (folder, name) in
        [("a/My \"Big\" Game!", "my-big-game"), ("2048", "game-2048"), ("test", "game-test"), ("游戏", "game")]
    {
        assert!(manifest(folder, &[]).contains(&format!("name = \"{name}\"\n")), "{folder}");
    }
}

#[test]
fn nothing_is_written_over_a_file_or_without_a_source() {
    let folder = tempfile::tempdir().unwrap();
    let new = |args: &[&str]| throng(folder.path(), &["new"]).args(args).output().unwrap();
    fs::write(folder.path().join("README.md"), "mine").unwrap();
    assert_fails(&new(&["."]), "is not empty");
    assert_fails(&new(&["README.md"]), "cannot make the folder README.md");
    assert_fails(&new(&["game", "--throng", "nowhere"]), "neither a folder nor a Git URL");
    assert_fails(&new(&["game", "--throng", "."]), "holds neither Throng's repository nor");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(folder.path().join("README.md")).unwrap(), "mine");
}
