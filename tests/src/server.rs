//! One `linkraft serve`, through all of its restarts.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use linkraft_client::Client;
use nix::sys::signal::Signal;

use crate::cli::Cli;
use crate::http::Http;
use crate::lab::{ADMIN_KEY, CLUSTER_SECRET, Lab};
use crate::port::Port;
use crate::process::Process;
use crate::wait;

const PRINTED_LOG_LINES: usize = 60;

/// A server's settings and, while it runs, its process. A change to a public field takes effect at
/// the next start.
pub struct Server {
    pub name: String,
    pub binary: PathBuf,
    /// A command that runs the binary, such as `prlimit --nofile=1024`.
    pub wrapper: Vec<String>,
    pub data: PathBuf,
    pub listen: SocketAddr,
    /// `None` for a single node or a router.
    pub peer_listen: Option<SocketAddr>,
    /// Where the others reach it, if that is not `peer_listen`.
    pub advertise: Option<String>,
    /// The other flags, by their names without dashes.
    pub flags: BTreeMap<String, String>,
    /// Starts out with the admin key and the cluster secret.
    pub env: BTreeMap<String, String>,
    /// Each start makes a new one, so that no request meets a dead process's connection.
    pub http: Http,
    // Dropped in this order: the process ends before its ports and folder are given up.
    process: Option<Process>,
    log_start: usize,
    ports: [Port; 2],
    lab: Lab,
}

impl Server {
    /// A single node with default settings, not yet started.
    pub fn new(lab: &Lab) -> Self {
        let name = lab.fresh_name("server");
        let ports = [Port::reserve(), Port::reserve()];
        let env = [("LINKRAFT_ADMIN_KEY", ADMIN_KEY), ("LINKRAFT_CLUSTER_SECRET", CLUSTER_SECRET)];
        Self {
            binary: lab.binary().into(),
            wrapper: Vec::new(),
            data: lab.path(&name),
            listen: ports[0].addr(),
            peer_listen: None,
            advertise: None,
            flags: BTreeMap::new(),
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            http: Http::new(ports[0].addr()),
            process: None,
            log_start: 0,
            name,
            ports,
            lab: lab.clone(),
        }
    }

    /// Starts a single node with these flags, and waits until it is ready.
    pub async fn single(lab: &Lab, flags: &[(&str, &str)]) -> Self {
        let mut server = Self::new(lab);
        server.set_flags(flags).start().await;
        server
    }

    pub fn lab(&self) -> &Lab {
        &self.lab
    }

    /// Sets `--name value`, in place of any earlier value.
    pub fn flag(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.flags.insert(name.into(), value.to_string());
        self
    }

    pub fn set_flags(&mut self, flags: &[(&str, &str)]) -> &mut Self {
        flags.iter().fold(self, |server, (name, value)| server.flag(name, value))
    }

    pub fn set_env(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.env.insert(name.into(), value.to_string());
        self
    }

    /// Gives it a peer port.
    pub fn listen_for_peers(&mut self) -> &mut Self {
        self.peer_listen = Some(self.ports[1].addr());
        self
    }

    /// Where the others reach it.
    pub fn peer(&self) -> Option<String> {
        self.advertise.clone().or(self.peer_listen.map(|addr| addr.to_string()))
    }

    pub fn url(&self) -> String {
        let scheme = if self.flags.contains_key("tls-cert") { "https" } else { "http" };
        format!("{scheme}://{}", self.listen)
    }

    /// The client library, with the admin key.
    pub fn client(&self) -> Client {
        Client::new([self.url()], ADMIN_KEY).expect("a client")
    }

    /// `linkraft ARGS` against this server, with the admin key.
    pub fn cli(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Cli {
        self.lab.cli(args).against(&[self.url()])
    }

    /// Starts the process, and waits for nothing.
    pub fn spawn(&mut self) -> &mut Self {
        assert!(!self.is_running(), "{} is running already", self.name);
        let mut command = self.lab.command(&self.wrapper, &self.binary);
        command.arg("serve").arg("--data").arg(&self.data).envs(&self.env);
        command.args(["--listen", &self.listen.to_string()]);
        command.args(self.peer_listen.map(|addr| format!("--peer-listen={addr}")));
        command.args(self.advertise.as_ref().map(|addr| format!("--advertise={addr}")));
        command.args(self.flags.iter().map(|(name, value)| format!("--{name}={value}")));
        let log = File::options().create(true).append(true).open(self.file("log"));
        command.stdin(Stdio::null()).stderr(log.expect("a log file"));
        command.stdout(File::create(self.file("out")).expect("a log file"));
        self.log_start = self.whole_log().len();
        self.http = Http::new(self.listen);
        self.process = Some(Process::spawn(&mut command));
        self
    }

    /// Waits until `/-/ready` says 200. It speaks plain HTTP only.
    pub async fn ready(&mut self) {
        wait::until(&format!("{} is ready", self.name), async || {
            assert!(self.is_running(), "{} ended before it was ready", self.name);
            self.http.get("/-/ready").try_send().await.is_ok_and(|answer| answer.status == 200)
        })
        .await;
    }

    pub async fn start(&mut self) {
        self.spawn().ready().await;
    }

    /// Starts the process, asserts that it ends with status 1, and returns what it said.
    pub async fn refuses_to_start(&mut self) -> String {
        let status = self.spawn().exited().await;
        assert_eq!(status.code(), Some(1), "{} should have refused to start", self.name);
        self.log()
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Process::pid)
    }

    /// A paused process counts as running.
    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|process| process.exit_status().is_none())
    }

    /// How the latest process ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut()?.exit_status()
    }

    /// Waits until the process ends.
    pub async fn exited(&mut self) -> ExitStatus {
        wait::value(&format!("{} to end", self.name), async || self.exit_status()).await
    }

    /// SIGKILL. The process is gone when this returns.
    pub fn kill(&mut self) -> &mut Self {
        self.process.iter_mut().for_each(Process::kill);
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        self.process.as_mut().expect("the server was started").signal(signal);
        self
    }

    /// SIGTERM, which must end the process with status 0.
    pub async fn stop(&mut self) {
        let status = self.signal(Signal::SIGTERM).exited().await;
        assert!(status.success(), "SIGTERM ended {} with {status}", self.name);
    }

    pub fn pause(&mut self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn resume(&mut self) {
        self.signal(Signal::SIGCONT);
    }

    /// Kills the process, starts it again and waits until it is ready.
    pub async fn restart(&mut self) {
        self.kill().start().await;
    }

    /// Kills the process and removes its data folder.
    pub fn wipe(&mut self) -> &mut Self {
        fs::remove_dir_all(&self.kill().data).expect("the data folder is removed");
        self
    }

    /// Copies the data folder, as a file backup would. The process must not be writing to it.
    pub fn copy_data_to(&self, path: &Path) {
        let copied = Command::new("cp").arg("-a").arg(&self.data).arg(path).status();
        assert!(copied.expect("cp runs").success(), "the data folder is copied");
    }

    /// Kills the process, and puts a copy of its folder in that folder's place.
    pub fn put_back(&mut self, copy: &Path) -> &mut Self {
        self.wipe();
        let moved = Command::new("mv").arg(copy).arg(&self.data).status();
        assert!(moved.expect("mv runs").success(), "the copy is put back");
        self
    }

    /// Standard output since the latest start.
    pub fn stdout(&self) -> String {
        self.read("out")
    }

    /// Standard error since the latest start.
    pub fn log(&self) -> String {
        self.whole_log().get(self.log_start..).unwrap_or_default().into()
    }

    /// Standard error of every start.
    pub fn whole_log(&self) -> String {
        self.read("log")
    }

    /// Waits until the log since the latest start has this text.
    pub async fn logs(&self, text: &str) {
        wait::until(&format!("{} logs {text:?}", self.name), async || self.log().contains(text))
            .await;
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.lab.path(&format!("{}.{extension}", self.name))
    }

    /// Empty before the first start.
    fn read(&self, extension: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(extension)).unwrap_or_default()).into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (status, log) = (self.exit_status(), self.whole_log());
            let lines: Vec<&str> = log.lines().collect();
            let end = lines[lines.len().saturating_sub(PRINTED_LOG_LINES)..].join("\n");
            let state = status.map_or("not ended".into(), |status| status.to_string());
            eprintln!("---- {} at {} ({state}) ----\n{end}", self.name, self.listen);
        }
    }
}
