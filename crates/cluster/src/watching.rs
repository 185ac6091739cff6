//! Asking every node, a few times a second, what it leads and what has changed.
//!
//! One call for each node covers all its groups, so an idle cluster's traffic does not grow with
//! the number of shards. The answers find leaders, spread the directory and keep caches right.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use linkraft_core::api::NodeId;
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_rpc::CallError;
use linkraft_rpc::calls::{PROOF_AGE, Refusal, Watch, Watched};
use linkraft_schema::directory::{Directory, Group};
use linkraft_schema::version::ClusterVersion;
use tokio::time::Instant;

use crate::Cluster;

const INTERVAL: Duration = Duration::from_millis(250);
/// The interval while a request is waiting for a leader.
const HURRIED_INTERVAL: Duration = Duration::from_millis(15);
const WAIT: Duration = Duration::from_millis(1500);
/// A node that has just been started beside this one is not worth a warning.
const START_GRACE: Duration = Duration::from_secs(3);

/// A router's side of watching. Its methods must be quick.
pub trait ChangeSink: Send + Sync + 'static {
    /// How many of each shard's changes it has been given.
    fn seen(&self) -> Vec<u64>;

    /// As of `as_of`, the shard had had no more than `changes` changes, and those since
    /// [`Self::seen`] were to the links in `changed`; to any link, where that is `None`.
    fn shard_confirmed(
        &self,
        shard: ShardId,
        changes: u64,
        changed: Option<&[LinkKey]>,
        as_of: Instant,
    );

    fn directory_changed(&self, directory: &Arc<Directory>);

    /// As of `as_of`, there was no newer directory.
    fn directory_confirmed(&self, as_of: Instant);
}

impl Cluster {
    /// Keeps the view up to date from now on, with a task for each member. Members that cannot be
    /// reached are also looked for at `seeds`.
    pub fn start_watching(self: &Arc<Self>, seeds: Vec<String>) {
        self.supervisor.spawn("find_members", self.clone().keep_searching(seeds));
        let (cluster, mut directory) = (self.clone(), self.subscribe());
        self.supervisor.spawn("watch_members", async move {
            let mut watched = BTreeSet::new();
            loop {
                let members: Vec<NodeId> =
                    directory.borrow_and_update().members.keys().copied().collect();
                for node in members.into_iter().filter(|&node| watched.insert(node)) {
                    cluster.supervisor.spawn("watch_node", cluster.clone().watch_node(node));
                }
                if directory.changed().await.is_err() {
                    return;
                }
            }
        });
    }

    async fn watch_node(self: Arc<Self>, node: NodeId) {
        let started = Instant::now();
        let mut warned: Option<CallError> = None;
        while self.directory().members.contains_key(&node) {
            let hurried = self.hurry.notified();
            let asked_at = Instant::now();
            let (directory_revision, shards) = self.directory().recency();
            let watch = Watch {
                router: self.router_id,
                supports: ClusterVersion::NEWEST.number(),
                directory_revision,
                shards,
                seen: self.router.get().map(|sink| sink.seen()).unwrap_or_default(),
            };
            match self.ask_recognized(node, watch).await {
                Ok(watched) => {
                    self.unreachable.lock().remove(&node);
                    if warned.take().is_some() {
                        tracing::info!("node {node} is reachable again");
                    }
                    self.apply_watched(
                        node,
                        watched,
                        asked_at.checked_sub(PROOF_AGE).unwrap_or(asked_at),
                    );
                }
                Err(error) => {
                    self.note_leads(node, &[]);
                    self.note_disk(node, None);
                    let is_news =
                        warned.as_ref().is_none_or(|warned| is_lasting(&error) && *warned != error);
                    if is_news && (is_lasting(&error) || started.elapsed() > START_GRACE) {
                        tracing::warn!("{}", self.describe(node, &error));
                        warned = Some(error.clone());
                    }
                    self.unreachable.lock().insert(node, error);
                }
            }
            let hurry = async {
                hurried.await;
                tokio::time::sleep_until(asked_at + HURRIED_INTERVAL).await;
            };
            tokio::time::timeout_at(asked_at + INTERVAL, hurry).await.ok();
        }
        self.note_leads(node, &[]);
        self.note_disk(node, None);
    }

    /// Watches a node, and believes the answer only from a run that this process has accepted.
    async fn ask_recognized(&self, node: NodeId, watch: Watch) -> Result<Watched, CallError> {
        let watched = self.call_within(node, watch, WAIT).await?;
        if Some(node) != self.local_node() && !self.note_progress(node, watched.progress) {
            self.recognize(node).await?;
            if !self.note_progress(node, watched.progress) {
                return Err(CallError::Lost("it has restarted"));
            }
        }
        Ok(watched)
    }

    fn apply_watched(&self, node: NodeId, watched: Watched, as_of: Instant) {
        if let Some(directory) = watched.directory {
            self.learn(directory);
        }
        self.note_disk(node, watched.full_disk);
        for lead in &watched.leads {
            // With the old map, a parent's word would be taken to cover its child's links too.
            if lead.cut.is_some_and(|cut| !self.note_cut(cut)) {
                continue;
            }
            if let Some(shard) = lead.group.shard() {
                self.contacts.note(shard, lead, as_of);
            }
            if lead.group == Group::META {
                self.confirm(as_of);
            } else if let Some((sink, shard)) = self.router.get().zip(lead.group.shard()) {
                sink.shard_confirmed(shard, lead.changes, lead.changed.as_deref(), as_of);
            }
        }
        self.note_leads(node, &watched.leads);
    }

    pub(super) fn describe(&self, node: NodeId, error: &CallError) -> String {
        let address = self.peer(node).map(|peer| format!(" at {}", peer.address()));
        format!("node {node}{} cannot be reached: {error}", address.unwrap_or_default())
    }
}

/// Whether it takes an operator to mend this.
fn is_lasting(error: &CallError) -> bool {
    match error {
        CallError::NotSent(error) => error.is_lasting(),
        other => matches!(other, CallError::Refused(Refusal::Stranger(_))),
    }
}
