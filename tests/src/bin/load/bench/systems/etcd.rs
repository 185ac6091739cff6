//! A cluster of three etcd members, with default timeouts.

use anyhow::Result;
use linkraft_tests::{Http, Lab, Port, wait};
use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{ETCD, System};
use crate::Endpoint;
use crate::bench::Bench;
use crate::bench::programs::{Daemon, command};

const MEMBERS: usize = 3;
const QUOTA_BYTES: u64 = 8 << 30;

pub struct Etcd {
    pub members: Vec<Daemon>,
    client_ports: [Port; MEMBERS],
    peer_ports: [Port; MEMBERS],
    folder: TempDir,
}

fn url(port: &Port) -> String {
    format!("http://{}", port.addr())
}

/// Whether a page of the server on `port` has this text.
async fn says(port: &Port, path: &str, text: &str) -> bool {
    Http::new(port.addr()).get(path).try_send().await.is_ok_and(|page| page.text().contains(text))
}

impl Etcd {
    pub async fn start(bench: &Bench) -> Result<Self> {
        let [client_ports, peer_ports] = [(); 2].map(|()| [(); MEMBERS].map(|()| Port::reserve()));
        let folder = bench.fresh_folder().await?;
        let mut this = Self { members: Vec::new(), client_ports, peer_ports, folder };
        this.members = (0..MEMBERS).map(|at| this.spawn(&bench.lab, at)).collect::<Result<_>>()?;
        this.healthy().await?;
        Ok(this)
    }

    pub async fn restart(&mut self, bench: &Bench, place: usize) -> Result<()> {
        self.members[place].process.kill();
        self.members[place] = self.spawn(&bench.lab, place)?;
        self.healthy().await
    }

    fn spawn(&self, lab: &Lab, place: usize) -> Result<Daemon> {
        let name = |place| format!("etcd-{place}");
        let all: Vec<String> =
            (0..MEMBERS).map(|at| format!("{}={}", name(at), url(&self.peer_ports[at]))).collect();
        let (client, peer) = (url(&self.client_ports[place]), url(&self.peer_ports[place]));
        let mut etcd = command("etcd")?;
        etcd.current_dir(&self.folder).args(["--name", &name(place), "--data-dir", &name(place)]);
        etcd.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
        etcd.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
        etcd.args(["--initial-cluster", &all.join(","), "--logger", "zap", "--log-level", "error"]);
        etcd.arg(format!("--quota-backend-bytes={QUOTA_BYTES}"));
        Daemon::start(lab, &name(place), etcd, Signal::SIGKILL)
    }

    async fn healthy(&mut self) -> Result<()> {
        for (member, port) in self.members.iter_mut().zip(&self.client_ports) {
            let is_healthy = async || says(port, "/health", r#""health":"true""#).await;
            member.until("etcd is healthy", is_healthy).await?;
        }
        Ok(())
    }

    /// The place of the member that leads.
    pub async fn leader(&self) -> usize {
        wait::value("etcd has a leader", async || {
            for (place, port) in self.client_ports.iter().enumerate() {
                if says(port, "/metrics", "\netcd_server_is_leader 1\n").await {
                    return Some(place);
                }
            }
            None
        })
        .await
    }

    /// The members whose places are `chosen`.
    pub fn endpoint(&self, chosen: impl Fn(usize) -> bool) -> Endpoint {
        let places = (0..MEMBERS).filter(|&place| chosen(place));
        Endpoint { url: places.map(|at| url(&self.client_ports[at])).collect(), key: String::new() }
    }
}

impl System for Etcd {
    fn name(&self) -> &'static str {
        ETCD
    }

    fn pids(&self) -> Vec<u32> {
        self.members.iter().map(|member| member.process.pid()).collect()
    }
}
