//! Several servers that belong together.

use std::ffi::OsStr;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use linkraft_client::{Client, ClusterStatus, NodeId};

use crate::cli::Cli;
use crate::lab::{ADMIN_KEY, Lab};
use crate::server::Server;
use crate::wait;

/// A paused server accepts connections and never answers.
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

/// Servers by their place, counted from 0. The founder at place `i` is node `i + 1`.
pub struct Cluster {
    pub servers: Vec<Server>,
    lab: Lab,
}

impl Cluster {
    /// Founders that have not been started, so that their settings can still be changed.
    pub fn plan(lab: &Lab, nodes: usize) -> Self {
        let founder = |_| {
            let mut server = Server::new(lab);
            server.listen_for_peers();
            server
        };
        Self { servers: (0..nodes).map(founder).collect(), lab: lab.clone() }
    }

    /// Founds a cluster with these flags on each node, and waits until it is settled.
    pub async fn start(lab: &Lab, nodes: usize, flags: &[(&str, &str)]) -> Self {
        let mut cluster = Self::plan(lab, nodes);
        for server in &mut cluster.servers {
            server.set_flags(flags);
        }
        cluster.list_peers().start_all().await;
        cluster
    }

    /// Gives each server `--peers`, from where each is reached now.
    pub fn list_peers(&mut self) -> &mut Self {
        let peers = self.peers();
        for server in &mut self.servers {
            server.flag("peers", &peers);
        }
        self
    }

    /// Starts each server that is not running, and waits until the cluster is settled.
    pub async fn start_all(&mut self) -> ClusterStatus {
        for server in &mut self.servers {
            if !server.is_running() {
                server.spawn();
            }
        }
        for server in &mut self.servers {
            server.ready().await;
        }
        self.settled().await
    }

    pub fn kill_all(&mut self) {
        for server in &mut self.servers {
            server.kill();
        }
    }

    /// Adds a node that will join when it is started.
    pub fn add_node(&mut self) -> &mut Server {
        self.add_joiner().listen_for_peers()
    }

    /// Adds a router that will attach when it is started.
    pub fn add_router(&mut self) -> &mut Server {
        self.add_joiner().flag("role", "router")
    }

    fn add_joiner(&mut self) -> &mut Server {
        let mut server = Server::new(&self.lab);
        server.flag("join", self.peers());
        self.servers.push_mut(server)
    }

    fn peers(&self) -> String {
        self.servers.iter().filter_map(Server::peer).collect::<Vec<_>>().join(",")
    }

    pub fn lab(&self) -> &Lab {
        &self.lab
    }

    /// The servers that serve links, running or not.
    pub fn routers(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter().filter(|server| server.flags.get("role").is_none_or(|r| r != "node"))
    }

    pub fn urls(&self) -> Vec<String> {
        self.routers().map(Server::url).collect()
    }

    /// The client library, with every router and the admin key.
    pub fn client(&self) -> Client {
        Client::builder(self.urls(), ADMIN_KEY).deadline(wait::PATIENCE).build().expect("a client")
    }

    /// `linkraft ARGS` against every router, with the admin key.
    pub fn cli(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Cli {
        self.lab.cli(args).against(&self.urls())
    }

    /// The view of each server that answers.
    pub async fn views(&self) -> Vec<ClusterStatus> {
        let ask = |server: &Server| server.http.api("GET", "/cluster").timeout(STATUS_TIMEOUT);
        let asked = self.servers.iter().map(|server| ask(server).try_send());
        let answers = futures_util::future::join_all(asked).await.into_iter().flatten();
        answers.filter(|answer| answer.status == 200).map(|answer| answer.parse()).collect()
    }

    /// Waits until `holds` is true of the view of each server that answers, and returns one view.
    pub async fn until(&self, what: &str, holds: impl Fn(&ClusterStatus) -> bool) -> ClusterStatus {
        let mut views = Vec::new();
        let agreed = wait::within(wait::PATIENCE * 2, async || {
            views = self.views().await;
            views.first().filter(|_| views.iter().all(&holds)).cloned()
        });
        agreed.await.unwrap_or_else(|| panic!("gave up waiting for: {what}\n{views:?}"))
    }

    pub async fn settled(&self) -> ClusterStatus {
        self.until("the cluster is settled", |status| status.settled).await
    }

    /// The place of the server that is this member.
    pub fn place_of(&self, status: &ClusterStatus, id: NodeId) -> usize {
        let node = status.nodes.iter().find(|node| node.id == id).expect("a member");
        self.servers.iter().position(|server| server.peer() == node.peer).expect("one of ours")
    }

    /// The place of the server that leads a shard.
    pub async fn leader_of(&self, shard: usize) -> usize {
        let leader = |status: &ClusterStatus| status.shards[shard].group.leader;
        let status = self.until("the shard has a leader", |status| leader(status).is_some()).await;
        self.place_of(&status, leader(&status).expect("just waited for"))
    }
}

impl Index<usize> for Cluster {
    type Output = Server;

    fn index(&self, place: usize) -> &Server {
        &self.servers[place]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, place: usize) -> &mut Server {
        &mut self.servers[place]
    }
}
