//! What the other tests take for granted about the kit.

use std::process::Command;

use linkraft_tests::Process;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

#[test]
fn a_paused_process_ends_with_its_handle() {
    let mut process = Process::spawn(Command::new("sleep").arg("60"));
    let pid = Pid::from_raw(process.pid().cast_signed());
    process.signal(Signal::SIGSTOP);
    assert_eq!(kill(pid, None), Ok(()));
    drop(process);
    assert_eq!(kill(pid, None), Err(Errno::ESRCH));
}

#[tokio::test]
async fn the_binary_under_test_is_this_version() {
    let output = crate::lab().await.cli(["--version"]).run().await.exits(0);
    assert_eq!(output.stdout.trim(), concat!("linkraft ", env!("CARGO_PKG_VERSION")));
}
