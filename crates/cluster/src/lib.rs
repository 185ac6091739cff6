//! One process's view of its cluster: a copy of the directory, who leads each group, and a way to
//! call any member.
//!
//! The view is kept by watching every node (`watching`). A node in the same process is called
//! through the same interface as a remote one, without the socket. Placement is planned here too,
//! because the reconciler acts on the same plan that tells a router whether the cluster is settled.

mod addresses;
mod contacts;
mod full_disks;
pub mod health;
mod hidden_codes;
mod leaders;
pub mod placement;
mod recognition;
mod seeds;
mod session;
mod shard_map;
pub mod splitting;
#[cfg(test)]
mod tests;
mod version;
mod watching;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use full_disks::lack_of_room;
use futures_util::future::{join_all, try_join_all};
use linkraft_core::api::NodeId;
use linkraft_core::limits;
use linkraft_core::problem::Problem;
use linkraft_rpc::calls::{AwaitRouters, Call, NodeReport, ReadMeta, Report};
use linkraft_rpc::{CallError, ConnectError, Credentials, Handler, reply_to};
use linkraft_schema::directory::{ClusterId, Directory, Group};
use linkraft_schema::state::Counters;
use linkraft_supervisor::Supervisor;
use parking_lot::{Mutex, RwLock};
pub use seeds::Seeds;
pub use session::{Prepared, RESEND_PAUSE, Session, unexpected};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
pub use watching::ChangeSink;

const REPORT_WAIT: Duration = Duration::from_secs(1);

pub struct Cluster {
    id: ClusterId,
    credentials: Credentials,
    supervisor: Supervisor,
    directory: watch::Sender<Arc<Directory>>,
    local: OnceLock<(NodeId, Arc<dyn Handler>)>,
    /// Sent even before a router is attached, which may be in time to be told the answer.
    router_id: u64,
    router: OnceLock<Arc<dyn ChangeSink>>,
    routes: RwLock<BTreeMap<NodeId, addresses::Route>>,
    runs: recognition::Runs,
    /// Why each node that cannot be reached cannot be.
    unreachable: Mutex<BTreeMap<NodeId, CallError>>,
    full_disks: full_disks::FullDisks,
    contacts: contacts::ContactBook,
    leaders: leaders::Leaders,
    /// Asks for every node to be watched now, not at the next interval.
    hurry: Notify,
}

impl Cluster {
    /// Starts from a copy of the directory that may be old. Nothing happens until [`Self::start_watching`].
    pub fn new(
        directory: Arc<Directory>,
        credentials: Credentials,
        supervisor: Supervisor,
    ) -> Arc<Self> {
        credentials.raise_cluster_version(directory.cluster_version);
        let cluster = Self {
            id: directory.cluster,
            credentials,
            supervisor,
            local: OnceLock::new(),
            router_id: rand::random(),
            router: OnceLock::new(),
            routes: RwLock::default(),
            runs: recognition::Runs::default(),
            unreachable: Mutex::default(),
            full_disks: RwLock::default(),
            contacts: contacts::ContactBook::default(),
            leaders: leaders::Leaders::default(),
            hurry: Notify::new(),
            directory: watch::Sender::new(directory.clone()),
        };
        cluster.update_routes(&directory);
        cluster.leaders.add_groups(&directory);
        Arc::new(cluster)
    }

    /// Makes `handler` answer the calls to `node`. A process has at most one node.
    pub fn attach_node(&self, node: NodeId, handler: Arc<dyn Handler>) {
        self.local.get_or_init(|| (node, handler));
    }

    /// Makes `sink` receive the shards' changes. A process has at most one router.
    pub fn attach_router(&self, sink: Arc<dyn ChangeSink>) {
        // Held so that no newer directory can slip past between these two steps.
        let directory = self.directory.borrow();
        self.router.get_or_init(|| sink).directory_changed(&directory);
    }

    pub fn id(&self) -> ClusterId {
        self.id
    }

    pub fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    pub fn local_node(&self) -> Option<NodeId> {
        self.local.get().map(|&(node, _)| node)
    }

    pub fn directory(&self) -> Arc<Directory> {
        self.directory.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Directory>> {
        self.directory.subscribe()
    }

    /// Takes `directory` if it is newer than the copy.
    pub fn learn(&self, mut directory: Arc<Directory>) {
        self.directory.send_if_modified(|copy| {
            let newer = directory.cluster == self.id && directory.recency() > copy.recency();
            if newer {
                if directory.shards.count() < copy.shards.count() {
                    // The meta group has yet to record a split that this process has seen happen.
                    Arc::make_mut(&mut directory).divide();
                }
                self.leaders.add_groups(&directory);
                self.contacts.follow_splits(&copy.shards, &directory.shards);
                self.credentials.raise_cluster_version(directory.cluster_version);
                self.update_routes(&directory);
                if let Some(sink) = self.router.get() {
                    sink.directory_changed(&directory);
                }
                *copy = directory;
            }
            newer
        });
    }

    /// Reads the meta group, so that the copy holds every change acknowledged before this call.
    pub async fn refresh(&self) -> Result<Counters, Problem> {
        let asked_at = Instant::now();
        let read =
            ReadMeta { router: self.router_id, directory_revision: self.directory().revision };
        let state = self.ask_leader(Group::META, read).await?;
        if let Some(directory) = state.directory {
            self.learn(directory);
        }
        self.confirm(asked_at);
        Ok(state.counters)
    }

    /// Returns once every router has the changes acknowledged before this call, or has lapsed.
    pub async fn await_routers(&self) {
        let all_lapsed = Instant::now() + limits::DIRECTORY_LAPSE;
        let ask = async {
            self.refresh().await.ok()?;
            let directory = self.directory();
            let wait = AwaitRouters { revision: directory.revision };
            if self.call(self.leader(Group::META)?, wait.clone()).await.ok()? {
                return Some(());
            }
            // Another node may have led meta lately, and have granted leases of its own.
            try_join_all(directory.members.keys().map(|&node| self.call(node, wait.clone())))
                .await
                .ok()
                .map(drop)
        };
        if !matches!(tokio::time::timeout_at(all_lapsed, ask).await, Ok(Some(()))) {
            tokio::time::sleep_until(all_lapsed).await;
        }
    }

    fn confirm(&self, as_of: Instant) {
        if let Some(sink) = self.router.get() {
            sink.directory_confirmed(as_of);
        }
    }

    /// Calls one member. It waits for as long as the connection lives; see [`Self::call_within`].
    pub async fn call<C: Call>(&self, node: NodeId, call: C) -> Result<C::Reply, CallError> {
        let to = Some((self.id, node));
        if let Some((_, handler)) = self.local.get().filter(|&&(local, _)| local == node) {
            return reply_to::<C>(handler.clone().handle(to, call.into()).await);
        }
        self.peer(node)
            .ok_or_else(|| ConnectError::Io("it has no peer address".into()))?
            .call(to, call)
            .await
    }

    pub async fn call_within<C: Call>(
        &self,
        node: NodeId,
        call: C,
        wait: Duration,
    ) -> Result<C::Reply, CallError> {
        tokio::time::timeout(wait, self.call(node, call)).await.unwrap_or(Err(CallError::TIMED_OUT))
    }

    /// Whether `node` answered the last time that it was watched.
    pub fn is_reachable(&self, node: NodeId) -> bool {
        !self.unreachable.lock().contains_key(&node)
    }

    /// The nodes to which no connection could be opened, the last time that they were watched.
    pub fn taking_no_connections(&self) -> Vec<NodeId> {
        let unreachable = self.unreachable.lock();
        let closed = unreachable.iter().filter(|(_, error)| matches!(error, CallError::NotSent(_)));
        closed.map(|(&node, _)| node).collect()
    }

    /// The reports of the members that are up.
    pub async fn reports(&self) -> BTreeMap<NodeId, NodeReport> {
        let directory = self.directory();
        let ask = |&node| async move {
            Some((node, self.call_within(node, Report, REPORT_WAIT).await.ok()?))
        };
        join_all(directory.members.keys().map(ask)).await.into_iter().flatten().collect()
    }
}
