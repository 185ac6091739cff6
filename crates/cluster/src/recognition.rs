//! Keeping out a node that runs from an old or a second copy of its data folder.
//!
//! Raft is safe only while no node forgets a vote or an entry. So every process remembers how far it
//! has seen each node's log get (`linkraft_schema::runs`), and two nodes exchange Raft messages only
//! after each has shown that its folder includes what the other saw. A node that learns that its own
//! does not is *retired*: it stops, and its folder never starts again.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use linkraft_core::api::NodeId;
use linkraft_rpc::CallError;
use linkraft_rpc::calls::{Introduce, Raft, Recognition, Recognize, Refusal, Run};
use linkraft_schema::directory::{Group, ReplicaId, node_of};
use linkraft_schema::runs::{Progress, RunHistory, Sightings};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::Cluster;

/// How long a node waits for the process that answers at a caller's known address.
const TWIN_WAIT: Duration = Duration::from_millis(500);
const RECOGNIZE_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Runs {
    /// This node's run, and its log's count of syncs.
    own: OnceLock<(Run, Arc<AtomicU64>)>,
    /// Whether every peer that could be reached at the start has had its chance to object.
    has_begun: AtomicBool,
    sightings: Mutex<Sightings>,
    /// Why this node must stop for good.
    retirement: SetOnce<String>,
}

impl Cluster {
    /// Takes in what an earlier run of this process saw. It must come before any call.
    pub fn restore_sightings(&self, sightings: Sightings) {
        *self.runs.sightings.lock() = sightings;
    }

    pub fn sightings(&self) -> Sightings {
        let (directory, mut sightings) = (self.directory(), self.runs.sightings.lock());
        sightings.retain(|node, _| directory.members.contains_key(node));
        sightings.clone()
    }

    /// Shows this node's run to every member that can be reached. It must come before the node's
    /// replicas start, or an old copy could vote before a peer that knows better had objected. For a
    /// node that is refused, it never returns; see [`Self::retired`].
    pub async fn begin_run(self: &Arc<Self>, run: Run, syncs: Arc<AtomicU64>, seeds: &[String]) {
        let (node, has_address) = (run.node, run.address.is_some());
        self.runs.own.get_or_init(|| (run, syncs));
        let unanswered = async |nodes: Vec<NodeId>| -> Vec<NodeId> {
            // A node that answers "not here" is itself starting, and has raised no objection.
            let ask = async |node| match self.recognize(node).await {
                Ok(()) | Err(CallError::Refused(Refusal::NotHere)) => None,
                Err(_) => Some(node),
            };
            join_all(nodes.into_iter().map(ask)).await.into_iter().flatten().collect()
        };
        if has_address {
            // This node is asked too, in case the original of a copied folder is still at its address.
            let mut lost = unanswered(self.directory().members.keys().copied().collect()).await;
            lost.retain(|&other| other != node);
            if !lost.is_empty() {
                unanswered(self.search(&lost, seeds).await).await;
            }
        }
        if self.is_retired() {
            return std::future::pending().await;
        }
        self.runs.has_begun.store(true, Ordering::Release);
        // This tells the others where this node is, if it has moved.
        for &other in self.directory().members.keys().filter(|&&other| other != node) {
            let cluster = self.clone();
            self.supervisor.spawn("present_run", async move {
                let ended = cluster.recognize(other).await;
                tracing::debug!(?ended, "presented this run to node {other}");
            });
        }
    }

    fn has_begun(&self) -> bool {
        self.runs.has_begun.load(Ordering::Acquire)
    }

    pub(crate) fn own_node(&self) -> Option<NodeId> {
        self.runs.own.get().map(|(run, _)| run.node)
    }

    /// `None` where this process has no log open.
    pub fn own_progress(&self) -> Option<Progress> {
        let (run, syncs) = self.runs.own.get()?;
        Some(Progress { syncs: syncs.load(Ordering::Acquire), ..run.history.current() })
    }

    /// Takes this node out of its cluster for good. `reason` includes the repair.
    pub fn retire(&self, reason: String) {
        self.runs.retirement.set(reason).ok();
    }

    pub fn is_retired(&self) -> bool {
        self.runs.retirement.initialized()
    }

    /// Returns, with the reason, once this node must stop for good.
    pub async fn retired(&self) -> &str {
        self.runs.retirement.wait().await
    }

    fn sighting(&self, node: NodeId) -> Option<Progress> {
        self.runs.sightings.lock().get(&node).copied()
    }

    /// Records a node's progress, and says whether that is of the run which has been accepted.
    pub(crate) fn note_progress(&self, node: NodeId, progress: Progress) -> bool {
        let mut sightings = self.runs.sightings.lock();
        let accepted = sightings.get_mut(&node).filter(|seen| seen.run == progress.run);
        accepted.map(|seen| seen.syncs = seen.syncs.max(progress.syncs)).is_some()
    }

    /// Accepts a node's current run, unless its folder lacks something that this process has seen.
    fn accept(&self, node: NodeId, history: &RunHistory) -> bool {
        let (mut sightings, current) = (self.runs.sightings.lock(), history.current());
        let seen = sightings.entry(node).or_insert(current);
        if seen.run != current.run && history.includes(*seen) {
            *seen = current;
        }
        seen.run == current.run
    }

    /// Retires this node if a peer has seen it further on than its folder is.
    fn check_own_history(&self, witness: &str, seen: Option<Progress>) {
        if let Some(((run, _), seen)) = self.runs.own.get().zip(seen)
            && !run.history.includes(seen)
        {
            self.retire(format!(
                "it is an old copy of node {}'s folder: {witness} has seen that node get further, and acknowledged links could be lost. \
                 Start the node on its newest folder, or on an empty one, which joins as a new member",
                run.node
            ));
        }
    }

    /// Compares runs with a member. It fails unless that member's run is accepted.
    pub(crate) async fn recognize(&self, node: NodeId) -> Result<(), CallError> {
        let caller = self.runs.own.get().map(|(run, _)| run.clone());
        let call = Recognize { caller, is_trial: !self.has_begun(), seen: self.sighting(node) };
        let Recognition { history, seen, twin } =
            self.call_within(node, call, RECOGNIZE_WAIT).await?;
        if let Some((own, address)) = self.own_node().zip(twin) {
            self.retire(format!(
                "it is a copy of the folder of node {own}, which is running at {address}. \
                 To add a node, give it an empty folder; to move one, stop it before copying its folder"
            ));
        }
        self.check_own_history(&format!("node {node}"), seen);
        match history {
            _ if Some(node) == self.own_node() => Ok(()),
            Some(history) if self.accept(node, &history) => Ok(()),
            Some(_) => {
                Err(Refusal::Stranger("it runs from an old copy of its data folder".into()).into())
            }
            None => Err(Refusal::NotHere.into()),
        }
    }

    pub async fn answer_recognize(
        &self,
        Recognize { caller, is_trial, seen }: Recognize,
    ) -> Recognition {
        let own = self.runs.own.get().map(|(run, _)| run);
        let history = own.filter(|_| self.has_begun()).map(|run| run.history.clone());
        let witness = caller.as_ref().map_or("a peer".into(), |run| format!("node {}", run.node));
        self.check_own_history(&witness, seen);
        let Some(caller) = caller else { return Recognition { history, seen: None, twin: None } };

        let run = caller.history.current().run;
        if let Some(own) = own.filter(|own| own.node == caller.node) {
            let twin = own.address.clone().filter(|_| own.history.current().run != run);
            return Recognition { history, seen: None, twin };
        }
        // Read before the run is accepted, after which this would be the run's own start.
        let seen = self.sighting(caller.node);
        let known_address = self.peer(caller.node).map(|peer| peer.address().to_owned());
        let is_news = seen.is_none_or(|seen| seen.run != run) || known_address != caller.address;
        let run_there =
            if is_news { self.run_at_known_address(caller.node).await } else { Some(run) };
        let twin = known_address.filter(|_| run_there.is_some_and(|other| other != run));
        if twin.is_none()
            && !is_trial
            && self.accept(caller.node, &caller.history)
            && let Some(address) = caller.address.filter(|_| run_there.is_none())
        {
            self.reroute(caller.node, &address);
        }
        Recognition { history, seen, twin }
    }

    /// The run of `node` that answers where this process reaches that node, if one does.
    async fn run_at_known_address(&self, node: NodeId) -> Option<u64> {
        let answer = self.call_within(node, Introduce, TWIN_WAIT).await.ok()?;
        answer
            .run
            .filter(|_| self.directory().member_with_incarnation(answer.incarnation) == Some(node))
    }

    /// Sends a Raft message to a replica on another node, comparing runs first if need be.
    pub async fn call_replica(
        &self,
        group: Group,
        to: ReplicaId,
        message: Bytes,
        wait: Duration,
    ) -> Result<Bytes, CallError> {
        let node = node_of(to);
        let attempt = async || {
            let from = self.own_node().zip(self.own_progress()).filter(|_| !self.is_retired());
            let from = from.ok_or(Refusal::NotHere)?;
            let to_run = self.sighting(node).ok_or(Refusal::Unrecognized)?.run;
            let call = Raft { group, to, to_run, from, message: message.clone() };
            let reply = self.call_within(node, call, wait).await?;
            // An answer that a later run has overtaken may acknowledge what that run lacks.
            let is_current = self.note_progress(node, reply.progress);
            is_current.then_some(reply.answer).ok_or(CallError::Lost("it has restarted"))
        };
        match attempt().await {
            Err(CallError::Refused(Refusal::Unrecognized)) => {
                Box::pin(self.recognize(node)).await?;
                attempt().await
            }
            ended => ended,
        }
    }

    /// Refuses a Raft message unless its sender and this node have accepted each other's runs.
    pub fn admit(&self, call: &Raft) -> Result<(), Refusal> {
        let is_meant = self.own_progress().is_some_and(|own| own.run == call.to_run);
        (is_meant && self.note_progress(call.from.0, call.from.1))
            .then_some(())
            .ok_or(Refusal::Unrecognized)
    }
}
