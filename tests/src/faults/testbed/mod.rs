//! What faults are done to: real processes, the wires between them, and their disks.

mod disk;
mod files;
mod network;
mod shim;

use std::collections::BTreeSet;
use std::process::ExitStatus;
use std::sync::Arc;

use futures_util::future::join_all;
use linkraft_core::api::{ClusterStatus, NewDomain, NodeId};

pub use self::disk::Disk;
pub use self::files::{files_under, kind_of};
pub use self::network::{Harm, Network, Slot};
pub use self::shim::{Fault, Shim};
use super::model::{DOMAINS, HASH};
use super::traffic::Traffic;
use super::{Engine, Plan};
use crate::{Cluster, Http, Lab, Server, wait};

/// The smallest cache, so that little data brings checkpoints, purges and snapshots.
const CACHE_MB: usize = 8;
pub const FOUNDING_SHARDS: usize = 4;
/// Each shard makes every later round a little longer.
pub const MOST_SHARDS: usize = 16;
/// The points fall into so many equal slices, and no split cuts one. So a code from each slice
/// reaches every shard, whichever splits there have been.
pub const SLICES: u128 = 32;

/// The founders of a cluster. A single store is slot 0 alone.
pub const NODES: [Slot; 3] = [0, 1, 2];
/// A process that is only a router.
pub const ROUTER: Slot = 3;
/// A node that runs only while replicas are moved to it.
pub const SPARE: Slot = 4;

pub struct Testbed {
    // Dropped in this order: processes, then their disks, then the folder that holds both.
    pub cluster: Cluster,
    pub network: Network,
    disks: Vec<Disk>,
    lab: Lab,
    traffic: Arc<Traffic>,
    /// The slots that were started and not ended since. The traffic goes to them.
    started: BTreeSet<Slot>,
    /// The slots that a fault may end.
    doomed: BTreeSet<Slot>,
}

impl Testbed {
    /// Lays the processes out, and starts none.
    pub async fn new(lab: &Lab, plan: &Plan, traffic: Arc<Traffic>, own_disks: bool) -> Self {
        let (mut network, mut disks) = (Network::default(), Vec::new());
        let mut cluster = Cluster::plan(lab, if plan.single { 1 } else { NODES.len() });
        if plan.single {
            cluster[0].peer_listen = None;
        } else {
            for slot in NODES {
                put_behind_proxy(&mut network, slot, &mut cluster[slot]).await;
            }
            cluster.list_peers().add_router();
            put_behind_proxy(&mut network, SPARE, cluster.add_node()).await;
        }
        for (slot, server) in cluster.servers.iter_mut().enumerate() {
            server.env.extend(plan.breakage.clone().map(|name| ("LINKRAFT_BREAK".into(), name)));
            if slot == ROUTER {
                continue;
            }
            let engine = match (plan.engine, slot) {
                (Engine::Sled, _) | (Engine::Mixed, 1 | SPARE) => "sled",
                (Engine::Fjall | Engine::Mixed, _) => "fjall",
            };
            server
                .flag("cache-mb", CACHE_MB)
                .flag("shards", FOUNDING_SHARDS)
                .flag("engine", engine);
            if own_disks && NODES.contains(&slot) {
                let disk = Disk::new(&lab.path(&format!("disk-{slot}"))).expect("a loop mount");
                server.data = disk.path().join("data");
                disks.push(disk);
            }
        }
        let (started, doomed) = Default::default();
        Self { cluster, network, disks, lab: lab.clone(), traffic, started, doomed }
    }

    pub async fn found(&mut self) {
        self.recover().await;
        let client = self.cluster[0].client();
        let add = async |domain: &super::model::Domain| {
            let domain = NewDomain {
                serve_stale_secs: Some(domain.serve_stale.as_secs() as u32),
                // The traffic's own misses must not use the budget up.
                miss_limit: domain.serve_stale.is_zero().then_some(1_000_000),
                ..NewDomain::new(domain.host, domain.preset)
            };
            client.add_domain(&domain).await.expect("a domain is added");
        };
        // Ids are given out in order, and the traffic has to know this domain's.
        add(&HASH).await;
        join_all(DOMAINS.into_iter().filter(|&domain| *domain != HASH).map(add)).await;
    }

    pub fn lab(&self) -> &Lab {
        &self.lab
    }

    /// Every slot that runs between faults.
    pub fn regulars(&self) -> Vec<Slot> {
        (0..self.cluster.servers.len().min(SPARE)).collect()
    }

    pub fn nodes(&self) -> Vec<Slot> {
        (0..self.cluster.servers.len().min(ROUTER)).collect()
    }

    /// The router that faults on nodes leave alone.
    pub fn witness(&self) -> Http {
        self.cluster.servers.get(ROUTER).unwrap_or(&self.cluster[0]).http.clone()
    }

    pub fn disk(&self, slot: Slot) -> &Disk {
        &self.disks[slot]
    }

    fn note(&mut self, slot: Slot, pid: Option<u32>) {
        self.doomed.remove(&slot);
        self.started.remove(&slot);
        self.started.extend(pid.and(Some(slot)));
        self.network.place(slot, pid);
        let routers = self.started.iter().map(|&slot| self.cluster[slot].http.clone());
        self.traffic.set_routers(routers.collect());
    }

    pub fn spawn(&mut self, slot: Slot) {
        let pid = self.cluster[slot].spawn().pid();
        self.note(slot, pid);
    }

    /// Starts a process with a variable that its later starts will not have.
    pub fn spawn_with(&mut self, slot: Slot, variables: &[(&str, &str)]) {
        let usual = self.cluster[slot].env.clone();
        for (name, value) in variables {
            self.cluster[slot].set_env(name, value);
        }
        self.spawn(slot);
        self.cluster[slot].env = usual;
    }

    pub fn kill(&mut self, slot: Slot) {
        self.cluster[slot].kill();
        self.note(slot, None);
    }

    pub fn wipe(&mut self, slot: Slot) {
        self.kill(slot);
        self.cluster[slot].wipe();
    }

    /// Lets a process end by itself, until it is next started.
    pub fn doom(&mut self, slot: Slot) {
        self.doomed.insert(slot);
    }

    pub fn exit_status(&mut self, slot: Slot) -> Option<ExitStatus> {
        let status = self.cluster[slot].exit_status()?;
        self.note(slot, None);
        Some(status)
    }

    /// Waits like [`wait::value`], and panics as soon as a process ends unasked.
    pub async fn until<T>(
        &mut self,
        what: &str,
        mut probe: impl AsyncFnMut(&mut Self) -> Option<T>,
    ) -> T {
        wait::value(what, async || {
            for &slot in self.started.difference(&self.doomed) {
                let server = &mut self.cluster[slot];
                if let Some(status) = server.exit_status() {
                    let last_words = server.log().lines().last().map(String::from);
                    panic!("{} ended by itself, with {status}: {last_words:?}", server.name);
                }
            }
            probe(self).await
        })
        .await
    }

    pub async fn is_ready(&self, slot: Slot) -> bool {
        let answer = self.cluster[slot].http.get("/-/ready").try_send().await;
        answer.is_ok_and(|answer| answer.status == 200)
    }

    /// Waits until the process is ready, and at once asks it for the newest links.
    pub async fn greet(&mut self, slot: Slot) {
        let is_ready = async |bed: &mut Self| bed.is_ready(slot).await.then_some(());
        self.until("a started process is ready", is_ready).await;
        self.traffic.follow_newest_links(&self.cluster[slot].http).await;
    }

    /// Starts the first of these nodes, as many as make a majority.
    pub async fn start_a_majority(&mut self, nodes: &[Slot]) {
        let majority = &nodes[..nodes.len() / 2 + 1];
        majority.iter().for_each(|&slot| self.spawn(slot));
        for &slot in majority {
            self.greet(slot).await;
        }
    }

    /// Heals the network, and starts what is down.
    pub async fn heal(&mut self) {
        self.network.heal();
        let mut down = self.regulars();
        down.retain(|&slot| !self.cluster[slot].is_running());
        down.iter().for_each(|&slot| self.spawn(slot));
        for slot in down {
            self.greet(slot).await;
        }
    }

    pub async fn recover(&mut self) -> ClusterStatus {
        self.heal().await;
        self.settled().await
    }

    /// Waits until every process sees a settled cluster of just the nodes that are running.
    pub async fn settled(&mut self) -> ClusterStatus {
        self.until("the cluster is settled", async |bed| bed.settled_view().await).await
    }

    pub async fn settled_view(&self) -> Option<ClusterStatus> {
        let nodes = self.started.iter().filter(|&&slot| slot != ROUTER).count();
        let mut last = None;
        for &slot in &self.started {
            let whole = |status: &ClusterStatus| {
                status.settled
                    && status.nodes.len() == nodes
                    && status.nodes.iter().all(|node| node.up)
            };
            last = Some(view(&self.cluster[slot].http).await.filter(whole)?);
        }
        last
    }

    pub fn node_in(&self, status: &ClusterStatus, slot: Slot) -> Option<NodeId> {
        let peer = self.cluster[slot].peer();
        status.nodes.iter().rfind(|node| node.peer == peer).map(|node| node.id)
    }

    pub async fn metric(&self, slot: Slot, name: &str) -> Option<f64> {
        metric(&self.cluster[slot].http, name).await
    }
}

/// The value of a metric without labels, if the process answers.
pub async fn metric(process: &Http, name: &str) -> Option<f64> {
    let text = process.get("/-/metrics").key(crate::ADMIN_KEY).try_send().await.ok()?.text();
    let prefix = format!("linkraft_{name} ");
    text.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
}

/// The cluster as one router sees it, if it answers.
pub async fn view(router: &Http) -> Option<ClusterStatus> {
    let answer = router.api("GET", "/cluster").try_send().await.ok()?;
    (answer.status == 200).then(|| answer.parse())
}

async fn put_behind_proxy(network: &mut Network, slot: Slot, server: &mut Server) {
    let target = server.peer_listen.expect("a node has a peer port");
    server.advertise = Some(network.add_proxy(slot, target).await.expect("a proxy").to_string());
}
