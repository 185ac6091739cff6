//! The `linkraft` program, built inside this package so that cargo keeps it fresh for the tests.

fn main() -> std::process::ExitCode {
    linkraft::main()
}
