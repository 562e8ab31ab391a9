//! The `throng` command: the arena, with every command that a game has.

fn main() -> std::process::ExitCode {
    throng::main::<throng_arena::Arena>()
}
