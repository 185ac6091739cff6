//! Running `linkraft` commands.

use std::ffi::OsStr;
use std::fs::File;
use std::process::Command;

use serde_json::Value;

use crate::lab::{ADMIN_KEY, Lab};
use crate::process::Process;
use crate::wait;

/// A command that has not been run.
#[must_use]
pub struct Cli {
    lab: Lab,
    command: Command,
    stdin: Vec<u8>,
}

impl Lab {
    /// `linkraft ARGS` in the scratch folder, with no URL or key set.
    pub fn cli(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Cli {
        let mut command = self.command(&[], self.binary());
        command.args(args);
        Cli { lab: self.clone(), command, stdin: Vec::new() }
    }
}

impl Cli {
    /// Aims the command at these routers, with the admin key.
    pub fn against(self, urls: &[String]) -> Self {
        self.env("LINKRAFT_URL", urls.join(",")).env("LINKRAFT_KEY", ADMIN_KEY)
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { stdin: input.into(), ..self }
    }

    /// Runs the command to its end.
    pub async fn run(mut self) -> Output {
        let asked = format!("linkraft {:?}", self.command.get_args().collect::<Vec<_>>());
        let name = self.lab.fresh_name("command");
        let stdin = self.lab.write(&format!(".{name}.in"), &self.stdin);
        let [stdout, stderr] = ["out", "err"].map(|end| self.lab.path(&format!(".{name}.{end}")));
        self.command.stdin(File::open(stdin).expect("a scratch file"));
        self.command.stdout(File::create(&stdout).expect("a scratch file"));
        self.command.stderr(File::create(&stderr).expect("a scratch file"));
        let mut process = Process::spawn(&mut self.command);
        let status = wait::within(wait::PATIENCE * 2, async || process.exit_status()).await;
        let [bytes, stderr] = [stdout, stderr].map(|path| std::fs::read(path).expect("its output"));
        let stderr: String = String::from_utf8_lossy(&stderr).into();
        let code = status.unwrap_or_else(|| panic!("{asked} did not end: {stderr}")).code();
        Output { asked, code, stdout: String::from_utf8_lossy(&bytes).into(), bytes, stderr }
    }
}

/// What a command left behind.
pub struct Output {
    asked: String,
    /// The exit status, unless a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    /// Standard output, where it is not text.
    pub bytes: Vec<u8>,
    pub stderr: String,
}

impl Output {
    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let Self { asked, stdout, stderr, .. } = &self;
        assert_eq!(self.code, Some(code), "{asked}\nstdout: {stdout:.4000}\nstderr: {stderr}");
        self
    }

    /// Asserts that standard error has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{}: no {text:?} in: {}", self.asked, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("{}: {error}: {}", self.asked, self.stdout),
        }
    }
}
