//! The `vale` command.

fn main() -> std::process::ExitCode {
    throng_vale::main()
}
