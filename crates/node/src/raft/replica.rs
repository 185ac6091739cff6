//! One running replica of one group.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use linkraft_core::api::NodeId;
use linkraft_core::shard::Point;
use linkraft_core::time::Time;
use linkraft_rpc::calls::{Lead, PROOF_AGE, Refusal, ReplicaReport};
use linkraft_schema::codec;
use linkraft_schema::command::{CommandHeader, Op};
use linkraft_schema::directory::{Group, ReplicaId, node_of};
use linkraft_schema::outcome::{Applied, Outcome};
use linkraft_schema::version::ClusterVersion;
use linkraft_supervisor::Fatal;
use openraft::async_runtime::watch::WatchReceiver;
use openraft::raft::StreamAppendError;
use openraft::{Instant, LinearizerOption, LogIdOptionExt, RaftMetrics, ReadPolicy};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::network::AppendReply;
use super::progress::CONTACT;
use super::rest::Rest;
use super::retention::Retention;
use super::snapshot::Incoming;
use super::{GroupLog, Message, Network, Raft};
use crate::raft_types::Types;
use crate::state_machine::{Machine, State};

/// Each router has one or two under way.
const PROPOSALS: usize = 512;
const PROPOSAL_WAIT: Duration = Duration::from_secs(10);
const READ_WAIT: Duration = Duration::from_secs(5);
/// One group that is slow to prove itself must not hold up the node's answer about the others.
const PROOF_WAIT: Duration = Duration::from_millis(250);

pub struct Replica {
    pub id: ReplicaId,
    pub group: Group,
    pub raft: Raft,
    pub log: GroupLog,
    pub state: Arc<State>,
    pub incoming: Incoming,
    pub network: Network,
    pub(super) retention: Mutex<Retention>,
    pub(super) rest: Mutex<Rest>,
    /// The term up to which elections have been counted.
    counted_term: AtomicU64,
    pub is_reconfiguring: AtomicBool,
    pub is_maintaining: AtomicBool,
    pub is_campaigning: AtomicBool,
    proposals: Semaphore,
}

impl Replica {
    pub fn new(id: ReplicaId, raft: Raft, network: Network) -> Self {
        Self {
            id,
            group: network.group,
            raft,
            log: network.log.clone(),
            state: network.state.clone(),
            incoming: Incoming::default(),
            network,
            retention: Mutex::default(),
            rest: Mutex::default(),
            counted_term: AtomicU64::new(0),
            is_reconfiguring: AtomicBool::new(false),
            is_maintaining: AtomicBool::new(false),
            is_campaigning: AtomicBool::new(false),
            proposals: Semaphore::new(PROPOSALS),
        }
    }

    pub fn metrics<T>(&self, read: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    /// How many terms have begun since the last call. Those before this replica started are not its own.
    pub fn new_elections(&self) -> u64 {
        let term = self.metrics(|metrics| metrics.current_term);
        match self.counted_term.swap(term, Ordering::Relaxed) {
            0 => 0,
            counted => term.saturating_sub(counted),
        }
    }

    /// Runs disk work. If it fails the process is stopping, and callers look elsewhere.
    pub async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Fatal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.network.cluster.supervisor().on_disk(work).await.map_err(|_| Refusal::NotHere)
    }

    /// Reads what this replica has applied so far.
    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Machine) -> Result<T, Fatal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let state = self.state.clone();
        self.on_disk(move || state.read(read)).await?.ok_or(Refusal::NotHere)
    }

    /// Like [`Self::read`], for a caller that takes the shard to own these points.
    pub async fn read_within<T: Send + 'static>(
        &self,
        points: Option<RangeInclusive<Point>>,
        read: impl FnOnce(&Machine) -> Result<T, Fatal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let checked = self.read(move |machine| match machine.check_owns(|| points) {
            Ok(()) => read(machine).map(Ok),
            Err(cut) => Ok(Err(Refusal::Split(cut))),
        });
        checked.await?
    }

    /// Returns once a quorum has confirmed this leader and it has applied every acknowledged write.
    pub async fn read_index(&self) -> Result<(), Refusal> {
        match tokio::time::timeout(READ_WAIT, self.raft.ensure_linearizable(ReadPolicy::ReadIndex))
            .await
        {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(_)) => Err(Refusal::NotLeader),
            Err(_) => Err(Refusal::Busy),
        }
    }

    /// What to tell a watcher that has seen `seen` changes, if this replica can prove that it leads.
    pub async fn lead(&self, seen: Option<u64>) -> Option<Lead> {
        if !self.raft.is_leader() {
            return None;
        }
        let term = match self.term_at_rest(PROOF_AGE) {
            Some(term) => term,
            None => Box::pin(tokio::time::timeout(PROOF_WAIT, self.prove_lead())).await.ok()??,
        };
        self.state.summary(|summary| {
            let is_founded = self.group != Group::META || summary.directory.is_some();
            let changed = seen.and_then(|seen| summary.changed_since(seen));
            is_founded.then_some(Lead {
                group: self.group,
                term,
                changes: summary.changes,
                changed,
                cut: summary.cut,
            })
        })
    }

    /// This leader's term, once a quorum has acknowledged it within [`PROOF_AGE`].
    async fn prove_lead(&self) -> Option<u64> {
        let recently = LinearizerOption::new(Some(PROOF_AGE), true);
        let proof = self.raft.get_read_linearizer(recently).await.ok()?;
        // A leader acknowledges a write only after applying it. So once it has applied its own first
        // entry, it has applied every acknowledged write, however far applying lags.
        let first_entry = *proof.noop_log_id();
        // A split is the exception: the child can take writes before this replica has applied it.
        let is_splitting = self.network.cluster.directory().is_splitting(self.group);
        if is_splitting || self.state.summary(|summary| summary.header.applied) < Some(first_entry)
        {
            proof.await_ready(&self.raft).await.ok()?;
        }
        Some(first_entry.leader_id.term)
    }

    pub async fn propose(&self, command: Bytes) -> Result<Bytes, Refusal> {
        let _place = self.proposals.try_acquire().map_err(|_| Refusal::Busy)?;
        self.let_followers_gain(command.len()).await;
        self.wake().await;
        let applied = self.network.proposer.propose(&self.raft, command);
        tokio::time::timeout(PROPOSAL_WAIT, applied).await.unwrap_or(Err(Refusal::Undecided))
    }

    /// Proposes an operation of the node's own, once.
    pub async fn propose_own(
        &self,
        cluster_version: ClusterVersion,
        op: Op,
    ) -> Result<Option<Outcome>, Refusal> {
        let header = CommandHeader { cluster_version, request: None, now: Time::now() };
        let answer = self.propose(header.encode_with(&[&op])).await?;
        Ok(codec::decode::<Applied>(&answer).map_err(Refusal::failed)?.outcomes.pop())
    }

    /// Answers another replica.
    pub async fn receive(&self, message: Message) -> Result<Bytes, Refusal> {
        fn reply<T: serde::Serialize, E>(result: Result<T, E>) -> Result<Bytes, Refusal> {
            result.map(|value| codec::to_bytes(&value)).map_err(|_| Refusal::NotHere)
        }
        match message {
            Message::Append(request, _, needed) => {
                self.network.needed.hear(needed);
                self.make_room_for(&request.entries).await;
                let answer = self.raft.append_entries(request).await;
                self.rest.lock().note_append();
                reply(answer.map(|answer| AppendReply {
                    answer: answer.map_err(StreamAppendError::from),
                    applied: self.applied(),
                }))
            }
            Message::PreVote(request) | Message::Vote(request)
                if request.leadership_transfer_from.is_none() && self.is_led_at_rest() =>
            {
                Err(Refusal::failed("the group has a leader"))
            }
            Message::PreVote(request) => reply(self.raft.pre_vote(request).await),
            Message::Vote(request) => reply(self.raft.vote(request).await),
            Message::TransferLeader(request) => {
                reply(self.raft.handle_transfer_leader(request).await)
            }
            Message::SnapshotPart(part) => Box::pin(self.incoming.take_part(self, part))
                .await
                .map(|fits| codec::to_bytes(&fits)),
            Message::SnapshotEnding(ending) => Box::pin(self.incoming.take_ending(self, ending))
                .await
                .map(|done| codec::to_bytes(&done)),
            Message::SnapshotInquiry => Ok(codec::to_bytes(&self.incoming.arrival().await)),
            Message::Pulse(_) => Err(Refusal::failed("a pulse is for the whole node")),
        }
    }

    /// Where this replica leads: how many entries each other replica has, of those that have
    /// answered within `contact`.
    pub fn followers(&self, contact: Duration) -> BTreeMap<ReplicaId, u64> {
        let (rest, now) = (self.rest.lock(), tokio::time::Instant::now());
        self.metrics(|metrics| {
            let is_up = |id| {
                let answered = metrics.heartbeat.as_ref().and_then(|answers| *answers.get(id)?);
                answered.is_some_and(|at| at.elapsed() < contact)
                    || rest.has_confirmed(*id, contact, now)
            };
            let others =
                metrics.replication.iter().flatten().filter(|&(id, _)| *id != self.id && is_up(id));
            others.map(|(&id, matched)| (id, matched.next_index())).collect()
        })
    }

    pub async fn hand_over(&self, to: NodeId) -> Result<(), Refusal> {
        let successor =
            self.voters_keeping_up().into_iter().find(|&id| node_of(id) == to && id != self.id);
        let successor = successor
            .ok_or_else(|| Refusal::failed(format!("node {to} is not a voter that keeps up")))?;
        self.wake().await;
        self.raft.trigger().transfer_leader(successor).await.map_err(|_| Refusal::NotHere)
    }

    pub(super) fn is_sole_voter(&self) -> bool {
        self.raft.voter_ids().eq([self.id])
    }

    pub fn report(&self) -> ReplicaReport {
        let (links, bytes) = self.state.summary(|summary| (summary.links, summary.bytes()));
        let term = self.metrics(|metrics| metrics.current_term);
        let has_quorum = self.term_at_rest(CONTACT).is_some()
            || self.since_quorum().is_some_and(|silence| silence < CONTACT);
        let leads = self.raft.is_leader() && (has_quorum || self.is_sole_voter());
        let in_step = leads.then(|| self.voters_keeping_up().into_iter().map(node_of).collect());
        let (applied, copied) = (self.applied(), self.state.copied());
        ReplicaReport { id: self.id, term, applied, links, in_step, bytes, copied }
    }
}
