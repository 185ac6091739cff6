//! Finding and running other programs: to their end, or in the background.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use linkraft_tests::{Lab, Process, wait};
use nix::sys::signal::Signal;
use tokio::process::Command;

/// Looks on the PATH, and then where Debian keeps nginx and the newest PostgreSQL.
pub fn find(program: impl AsRef<Path>) -> Result<PathBuf> {
    let program = program.as_ref();
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = versions.max_by_key(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let mut folders: Vec<PathBuf> = match program.components().count() {
        1 => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
        _ => vec![std::env::current_dir()?],
    };
    folders.push("/usr/sbin".into());
    folders.extend(newest.map(|entry| entry.path().join("bin")));
    let found = folders.iter().map(|folder| folder.join(program)).find(|path| path.is_file());
    found.with_context(|| format!("{} is missing; see scripts/bench --help", program.display()))
}

/// A command whose output does not depend on the user's language.
pub fn command(program: impl AsRef<Path>) -> Result<Command> {
    let mut command = Command::new(find(program)?);
    command.env("LC_ALL", "C.UTF-8").kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

/// Runs a command, which must succeed, and returns what it printed.
pub async fn output(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let child = command.spawn().with_context(|| format!("running {program}"))?;
    let ended = child.wait_with_output().await?;
    let said = String::from_utf8_lossy(&ended.stderr);
    ensure!(ended.status.success(), "{program} ended with {}: {}", ended.status, said.trim());
    Ok(String::from_utf8_lossy(&ended.stdout).trim().into())
}

/// A program in the background. When this is dropped, it gets its stopping signal and time to end.
pub struct Daemon {
    pub process: Process,
    name: String,
    stop: Signal,
}

impl Daemon {
    /// Its output goes to `NAME.log` in the lab.
    pub fn start(lab: &Lab, name: &str, command: Command, stop: Signal) -> Result<Self> {
        let log =
            File::options().create(true).append(true).open(lab.path(&format!("{name}.log")))?;
        let process = Process::spawn(command.into_std().stdout(log.try_clone()?).stderr(log));
        Ok(Self { process, name: name.into(), stop })
    }

    /// Waits until `holds` is true, and fails at once if the program ends.
    pub async fn until(&mut self, what: &str, mut holds: impl AsyncFnMut() -> bool) -> Result<()> {
        let ended = wait::within(wait::PATIENCE, async || match self.process.exit_status() {
            Some(status) => Some(Some(status)),
            None => holds().await.then_some(None),
        });
        let ended = ended.await.with_context(|| format!("gave up waiting for: {what}"))?;
        ended.map_or(Ok(()), |status| bail!("{} ended with {status}", self.name))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.process.signal(self.stop);
        let began = Instant::now();
        while self.process.exit_status().is_none() && began.elapsed() < wait::PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
