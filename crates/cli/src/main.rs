//! The `linkraft` binary.

fn main() -> std::process::ExitCode {
    linkraft::main()
}
