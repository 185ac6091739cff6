//! The replicas of one process, and what they share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use linkraft_cluster::Cluster;
use linkraft_core::api::NodeId;
use linkraft_rpc::calls::{Refusal, Run};
use linkraft_schema::directory::{Group, ReplicaId, node_of};
use linkraft_storage::EngineKind;
use linkraft_supervisor::{Fatal, Result, Supervisor};
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::Metrics;
use super::directory_leases::DirectoryLeases;
use super::disk::Disk;
use super::exports::Exports;
use super::hosting::Unopened;
use super::watchers::Watchers;
use crate::folder::Folder;
use crate::raft::{self, GroupLog, Log, Network, Proposer, Raft, Replica, StateMachine};
use crate::state_machine::State;
use crate::store::Store;

const HAND_OVER_WAIT: Duration = Duration::from_secs(3);
const HAND_OVER_POLL: Duration = Duration::from_millis(20);

pub struct Node {
    pub id: NodeId,
    pub cluster: Arc<Cluster>,
    pub folder: Arc<Folder>,
    pub store: Arc<Store>,
    pub engine: EngineKind,
    pub metrics: Metrics,
    pub leases: DirectoryLeases,
    pub watchers: Watchers,
    pub exports: Exports,
    pub disk: Disk,
    pub is_stopping: AtomicBool,
    /// The size past which a shard that this node leads is split.
    pub split_bytes: u64,
    pub(super) log: Log,
    proposer: Proposer,
    /// For the newest log entries of all groups together.
    pub(super) tail_bytes: usize,
    pub(super) replicas: RwLock<BTreeMap<Group, Arc<Replica>>>,
    pub(super) unopened: Mutex<BTreeMap<ReplicaId, Unopened>>,
}

impl Node {
    /// Opens the log and the store. Nothing runs until [`Self::host_stored`].
    pub async fn open(
        id: NodeId,
        cluster: Arc<Cluster>,
        folder: Arc<Folder>,
        engine: EngineKind,
        cache_bytes: usize,
        split_bytes: u64,
    ) -> Result<Arc<Self>> {
        let (metrics, supervisor) = (Metrics::default(), cluster.supervisor().clone());
        let (log_path, state_path) = (folder.log_path(), folder.state_path());
        let (for_log, fsync_seconds) = (supervisor.clone(), metrics.fsync_seconds.clone());
        let (log, (store, tables)) = tokio::try_join!(
            supervisor.on_disk(move || Log::open(&log_path, for_log, fsync_seconds)),
            supervisor.on_disk(move || Store::open(&state_path, engine, cache_bytes)),
        )?;
        Ok(Arc::new(Self {
            id,
            cluster,
            folder,
            store,
            engine,
            metrics,
            leases: DirectoryLeases::default(),
            watchers: Watchers::new(),
            exports: Exports::default(),
            disk: Disk::new(cache_bytes),
            is_stopping: AtomicBool::new(false),
            split_bytes,
            log,
            proposer: Proposer::start(&supervisor),
            tail_bytes: cache_bytes / 32,
            replicas: RwLock::default(),
            unopened: Mutex::new(
                tables.into_iter().map(|(id, it)| (id, Unopened::Stored(it))).collect(),
            ),
        }))
    }

    /// Presents this run to the other members; see [`Cluster::begin_run`].
    pub async fn begin_run(&self, address: Option<String>, seeds: &[String]) {
        let run = Run { node: self.id, address, history: (*self.log.runs).clone() };
        self.cluster.begin_run(run, self.log.synced.clone(), seeds).await;
    }

    pub async fn checkpoint(&self, slack: Duration) -> Result<()> {
        let started = Instant::now();
        self.store
            .checkpoint_in_turn(slack)
            .await
            .inspect_err(|error| self.supervisor().fail(error.clone()))?;
        self.metrics.checkpoint_seconds.observe(started.elapsed().as_secs_f64());
        tracing::debug!("a checkpoint took {:?}", started.elapsed());
        Ok(())
    }

    pub fn supervisor(&self) -> &Supervisor {
        self.cluster.supervisor()
    }

    pub fn replica(&self, group: Group) -> Result<Arc<Replica>, Refusal> {
        self.replicas.read().get(&group).cloned().ok_or(Refusal::NotHere)
    }

    pub fn replicas(&self) -> Vec<Arc<Replica>> {
        self.replicas.read().values().cloned().collect()
    }

    /// Starts a replica on its table, or empty if it has none.
    pub(super) async fn start(&self, group: Group, id: ReplicaId, tail_bytes: usize) -> Result<()> {
        let (log, store, table) =
            (self.log.clone(), self.store.clone(), self.unopened.lock().remove(&id));
        let open = move || {
            let state = match table {
                Some(Unopened::SplitOff(state)) => state,
                Some(Unopened::Stored(prefix)) => State::open(&store, id, Some(prefix))?,
                None => State::open(&store, id, None)?,
            };
            Ok((GroupLog::open(&log, id, tail_bytes)?, state))
        };
        let (log, state) = self.supervisor().on_disk(open).await?;
        let network = Network {
            cluster: self.cluster.clone(),
            group,
            state: state.clone(),
            log: log.clone(),
            progress: Arc::default(),
            proposer: self.proposer.clone(),
            spares: Arc::default(),
            is_muted: Arc::default(),
            needed: Arc::default(),
            outgoing: Arc::default(),
        };
        let (outgoing, supervisor) = (network.outgoing.clone(), self.supervisor().clone());
        let machine = StateMachine { state, outgoing, supervisor };
        let raft = Raft::new(id, Arc::new(raft::config(group)), network.clone(), log, machine)
            .await
            // A failure of the log or the store has been reported as such before this.
            .map_err(|stopped| Fatal::bug(format!("{group} cannot start: {stopped}")))?;
        self.replicas.write().insert(group, Arc::new(Replica::new(id, raft, network)));
        Ok(())
    }

    /// Passes on every lead that another node can take, and seeks no more.
    pub async fn hand_over_all(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.replicas().iter().for_each(|replica| replica.stop_campaigning());
        let hand_over = async {
            for turn in 0.. {
                let mut is_done = true;
                for (place, replica) in
                    self.replicas().iter().filter(|replica| replica.raft.is_leader()).enumerate()
                {
                    let others: Vec<NodeId> = replica
                        .voters_keeping_up()
                        .into_iter()
                        .map(node_of)
                        .filter(|&node| node != self.id)
                        .collect();
                    // A hand-over that has had time to work and has not is tried on another node.
                    if let Some(&to) = others.iter().cycle().nth(place + turn / 25) {
                        is_done = false;
                        if turn % 25 == 0
                            && let Err(refusal) = replica.hand_over(to).await
                        {
                            tracing::debug!("cannot hand over {}: {refusal}", replica.group);
                        }
                    }
                }
                // This node's vote may be needed, so it stays until the successors are elected.
                let is_led = |replica: &Arc<Replica>| self.cluster.leader(replica.group).is_some();
                if is_done && (turn == 0 || self.replicas().iter().all(is_led)) {
                    return;
                }
                tokio::time::sleep(HAND_OVER_POLL).await;
            }
        };
        if tokio::time::timeout(HAND_OVER_WAIT, hand_over).await.is_err() {
            tracing::warn!("stopping without having handed over every lead");
        }
    }
}
