//! Starting and dropping a node's replicas as the directory says.
//!
//! A shard that was split off starts from the table that its parent's replica here makes for it. So it
//! waits while that replica has yet to apply the split. Where none will, it starts empty, and its
//! leader sends it a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use linkraft_core::shard::ShardId;
use linkraft_schema::directory::{Directory, Group, ReplicaId};
use linkraft_storage::Prefix;
use linkraft_supervisor::{Fatal, Result};
use openraft::ServerState;

use super::Node;
use crate::fault_injection::crash_point;
use crate::raft::Replica;
use crate::state_machine::State;

/// The other replicas of a new shard start a moment later, so its first election is tried this often.
const FIRST_ELECTION_PAUSE: Duration = Duration::from_millis(20);
/// After that many tries it is left to the usual time-outs.
const FIRST_ELECTION_TRIES: usize = 50;

/// A table that no running replica has.
pub enum Unopened {
    /// Found at start-up.
    Stored(Prefix),
    SplitOff(Arc<State>),
}

async fn seek_first_lead(replica: Arc<Replica>) {
    for _ in 0..FIRST_ELECTION_TRIES {
        let (leader, role) = replica.metrics(|metrics| (metrics.current_leader, metrics.state));
        if leader.is_some() {
            return;
        }
        // A group that has stopped is noticed by `maintain_memberships`.
        if role != ServerState::Candidate && replica.raft.trigger().elect(true).await.is_err() {
            return;
        }
        tokio::time::sleep(FIRST_ELECTION_PAUSE).await;
    }
}

impl Node {
    fn wanted(&self, directory: &Directory) -> BTreeMap<Group, ReplicaId> {
        let placed = directory.groups();
        placed.filter_map(|(group, at)| Some((group, at.replica_on(self.id)?))).collect()
    }

    /// Starts the replicas that the saved directory places here, and deletes the data of any others.
    /// Checkpoints must be running, because replaying the log may need them to make room.
    pub async fn host_stored(&self, directory: &Directory) -> Result<()> {
        let log = self.log.clone();
        let mut logged = self.supervisor().on_disk(move || log.replicas()).await?;
        self.host(directory).await?;

        // What is left belongs to replicas that were moved away just before the last stop.
        let wanted: BTreeSet<ReplicaId> = self.wanted(directory).into_values().collect();
        logged.retain(|replica| !wanted.contains(replica));
        for replica in logged {
            self.log.discard(replica).await?;
        }
        Ok(())
    }

    /// Completes the process's copy of the directory with the splits that replicas here have applied.
    pub fn note_own_splits(&self) {
        let parent = self.cluster.directory().split.as_ref().map(|split| Group::of(split.parent));
        let replica = parent.and_then(|group| self.replica(group).ok());
        if let Some(cut) = replica.and_then(|it| it.state.summary(|summary| summary.cut)) {
            self.cluster.note_cut(cut);
        }
    }

    /// Runs the replicas that `directory` places here and no others. The directory must be saved
    /// first: a replica that was dropped must never be started again, empty, under its old id.
    pub async fn host(&self, directory: &Directory) -> Result<()> {
        let wanted = self.wanted(directory);
        for replica in self.replicas() {
            if wanted.get(&replica.group) != Some(&replica.id) {
                self.drop_replica(&replica).await?;
            }
        }
        let tail_bytes = self.tail_bytes / directory.placements.len();
        let missing = wanted.iter().filter(|&(&group, _)| self.replica(group).is_err());
        let needs_parent = |&(group, id): &(&Group, &ReplicaId)| {
            directory.placement(*group).is_some_and(|at| at.parent.is_some())
                && !matches!(self.unopened.lock().get(id), Some(Unopened::Stored(_)))
        };
        let (children, others): (Vec<_>, Vec<_>) = missing.partition(needs_parent);
        try_join_all(others.iter().map(|&(&group, &id)| self.start(group, id, tail_bytes))).await?;

        // In order of id, and so each after its parent.
        let mut has_unsaved = false;
        for (&group, &id) in children {
            has_unsaved |= self.start_child(directory, group, id, tail_bytes).await?;
        }
        if has_unsaved {
            crash_point("split-started");
            // A later directory may take the parent away, which a restart would need until then.
            self.checkpoint(Duration::ZERO).await?;
        }
        self.drop_unopened(directory, &wanted).await
    }

    async fn drop_replica(&self, replica: &Replica) -> Result<()> {
        self.replicas.write().remove(&replica.group);
        replica.raft.shutdown().await.map_err(Fatal::bug)?;
        self.discard(replica.state.clone()).await?;
        self.log.discard(replica.id).await?;
        tracing::info!("{} has moved off this node", replica.group);
        Ok(())
    }

    /// What has been split off the replica stays.
    async fn discard(&self, state: Arc<State>) -> Result<()> {
        let discarded = state.clone();
        let discard = move || {
            discarded.discard();
            Ok(())
        };
        self.supervisor().on_disk(discard).await?;
        self.adopt_children(&state).await
    }

    async fn adopt_children(&self, parent: &State) -> Result<()> {
        for child in parent.take_children() {
            let id = child.summary(|summary| summary.header.replica);
            // A parent that goes through its log again after a crash makes a child that exists.
            let is_running = self.replicas().iter().any(|replica| replica.id == id);
            if is_running || self.unopened.lock().contains_key(&id) {
                Box::pin(self.discard(child)).await?;
            } else {
                self.unopened.lock().insert(id, Unopened::SplitOff(child));
            }
        }
        Ok(())
    }

    /// Says whether the replica has started on a table that is not durable yet.
    async fn start_child(
        &self,
        directory: &Directory,
        group: Group,
        id: ReplicaId,
        tail_bytes: usize,
    ) -> Result<bool> {
        let shard = group.shard().unwrap_or_default();
        let first = directory.shards.range_of(shard).map_or(0, |range| range.first);
        let here = |shard: ShardId| self.replica(Group::of(shard)).ok();
        let ancestors: Vec<_> = directory.lineage(shard).skip(1).map(here).collect();
        // Asked before its children are taken, since it can apply the split at any moment.
        let is_awaited = ancestors.iter().flatten().any(|it| it.state.reaches(first));
        let parent = ancestors.into_iter().next().flatten();
        if let Some(parent) = &parent {
            self.adopt_children(&parent.state).await?;
        }
        if !self.unopened.lock().contains_key(&id) {
            if !is_awaited {
                self.start(group, id, tail_bytes).await?;
            }
            return Ok(false);
        }
        // The child's log must never outlast its table. Either that is durable, or a restart replays
        // the parent's log far enough to make it again.
        match &parent {
            Some(parent) => parent.log.sync_commit_index().await?,
            None => self.checkpoint(Duration::ZERO).await?,
        }
        self.start(group, id, tail_bytes).await?;
        if let Some(child) = here(shard).filter(|_| parent.is_some_and(|it| it.raft.is_leader())) {
            self.supervisor().spawn("first_election", seek_first_lead(child));
        }
        Ok(true)
    }

    /// Deletes the tables of replicas that will never run here.
    async fn drop_unopened(
        &self,
        directory: &Directory,
        wanted: &BTreeMap<Group, ReplicaId>,
    ) -> Result<()> {
        for replica in self.replicas() {
            self.adopt_children(&replica.state).await?;
        }
        let is_needed =
            |id: ReplicaId| directory.may_add(id) || wanted.values().any(|&it| it == id);
        let useless: Vec<_> =
            self.unopened.lock().extract_if(.., |&id, _| !is_needed(id)).collect();
        for (_, table) in useless {
            match table {
                Unopened::Stored(prefix) => self.store.discard(prefix),
                Unopened::SplitOff(state) => self.discard(state).await?,
            }
        }
        Ok(())
    }
}
