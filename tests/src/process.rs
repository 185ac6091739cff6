//! A child process that cannot outlive its test.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// Waits for the end of its input, which comes however the test's process dies.
const WATCHDOG: &str = r#"read -r _; kill -s KILL -- "-$0""#;

/// A child in a process group of its own, so that signals also reach it behind a wrapper. It is
/// killed when this is dropped, or when the test's process dies without unwinding.
#[derive(Debug)]
pub struct Process {
    child: Child,
    /// Gone once the child is reaped, as its id may then name another process.
    watchdog: Option<Child>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.process_group(0).spawn();
        let child = child.unwrap_or_else(|e| panic!("cannot run {:?}: {e}", command.get_program()));
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", WATCHDOG, &child.id().to_string()]).process_group(0);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut process = Self { child, watchdog: None };
        process.watchdog = Some(watchdog.spawn().expect("sh runs"));
        process
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Does nothing once the process has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            killpg(Pid::from_raw(self.pid().cast_signed()), signal).expect("our own child");
        }
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("our own child")?;
        if let Some(mut watchdog) = self.watchdog.take() {
            watchdog.kill().and_then(|()| watchdog.wait()).expect("our own child");
        }
        Some(status)
    }

    /// Sends SIGKILL, and returns once the process has let go of its files and ports.
    pub fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.child.wait().expect("our own child");
        self.exit_status();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
