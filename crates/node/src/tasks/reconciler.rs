//! The loop that makes the cluster what it should be.
//!
//! Every node brings the groups that it leads into line with their placement. The one that leads meta also asks `placement` for the
//! next step and takes it. Neither keeps any state, so both survive a change of leader.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use linkraft_cluster::health::Health;
use linkraft_cluster::placement::{self, Step};
use linkraft_core::problem::Problem;
use linkraft_rpc::calls::HandOver;
use linkraft_schema::command::{MetaOp, Op};
use linkraft_schema::directory::{Directory, Group, Placement};
use linkraft_supervisor::{Fatal, Result};
use tokio::time::{Instant, sleep, timeout};

use crate::control::Node;
use crate::raft::Replica;

const BUSY_INTERVAL: Duration = Duration::from_millis(50);
const IDLE_INTERVAL: Duration = Duration::from_millis(500);
const SPLITTING_INTERVAL: Duration = Duration::from_millis(100);
/// A hand-over has to finish before the next reports mean anything.
const AFTER_HAND_OVER: Duration = Duration::from_millis(150);
/// How long founders leave a group to its first voter, so that leaders start out evenly spread.
const FIRST_VOTER_WAIT: Duration = Duration::from_secs(3);
const RECONFIGURE_WAIT: Duration = Duration::from_secs(30);

/// How long the planner rests when it has found nothing to do.
fn planning_interval(directory: &Directory) -> Duration {
    let is_splitting = directory.split.is_some();
    directory.shards.stretched(if is_splitting { SPLITTING_INTERVAL } else { IDLE_INTERVAL })
}

impl Node {
    pub async fn maintain_memberships(self: Arc<Self>) {
        let (started, mut updates) = (Instant::now(), self.cluster.subscribe());
        loop {
            let directory = updates.borrow_and_update().clone();
            let mut is_busy = false;
            for replica in self.replicas() {
                let Some(placement) = directory.placement(replica.group) else { continue };
                if let Err(fatal) = replica.metrics(|metrics| metrics.running_state.clone())
                    && self.replica(replica.group).is_ok_and(|running| running.id == replica.id)
                {
                    self.supervisor()
                        .fail(Fatal::bug(format!("{} has stopped: {fatal}", replica.group)));
                }
                self.metrics.elections.inc_by(replica.new_elections());
                is_busy |= !placement.is_settled() | self.found(&replica, placement, started).await;
                if replica.is_misplaced(placement)
                    && !replica.is_reconfiguring.swap(true, Ordering::AcqRel)
                {
                    let cluster = self.cluster.clone();
                    self.supervisor().spawn("reconfigure", async move {
                        let ended = timeout(RECONFIGURE_WAIT, replica.reconfigure(&cluster)).await;
                        tracing::debug!(?ended, "took steps to move {}", replica.group);
                        replica.is_reconfiguring.store(false, Ordering::Release);
                    });
                }
            }
            timeout(if is_busy { BUSY_INTERVAL } else { IDLE_INTERVAL }, updates.changed())
                .await
                .ok();
        }
    }

    /// Takes a new group through its first election, and meta through its first command. Says
    /// whether either is still to come.
    async fn found(&self, replica: &Replica, placement: &Placement, started: Instant) -> bool {
        let is_blank =
            placement.epoch == 0 && replica.metrics(|metrics| metrics.last_log_index.is_none());
        if is_blank
            && (placement.voters.first() == Some(&replica.id)
                || started.elapsed() > FIRST_VOTER_WAIT)
            && let Err(error) = replica.initialize(placement).await
        {
            tracing::warn!("cannot start {}: {error}", replica.group);
        }
        let is_unfounded = replica.group == Group::META
            && replica.state.summary(|summary| summary.directory.is_none());
        if is_unfounded && replica.raft.is_leader() {
            // Meta takes only the first of these, and no copy can be newer until it has.
            let op = Box::new(MetaOp::Found((*self.cluster.directory()).clone()));
            let ended =
                replica.propose_own(self.cluster.version(), Op::Meta { op, retry: None }).await;
            tracing::debug!(?ended, "proposed the founding directory");
        }
        is_blank || is_unfounded
    }

    pub async fn reconcile(self: Arc<Self>) {
        let mut updates = self.cluster.subscribe();
        loop {
            updates.mark_unchanged();
            let leads_meta = self.replica(Group::META).is_ok_and(|meta| meta.raft.is_leader());
            let stepped = if leads_meta { self.take_next_steps().await } else { Ok(false) };
            if stepped.inspect_err(|problem| tracing::debug!("a placement step failed: {problem}"))
                != Ok(true)
            {
                timeout(planning_interval(&self.cluster.directory()), updates.changed()).await.ok();
            }
        }
    }

    /// Says whether there were any.
    async fn take_next_steps(&self) -> Result<bool, Problem> {
        let (reports, directory) = (self.cluster.reports().await, self.cluster.directory());
        let health = Health { directory: &directory, reports: &reports };
        if let Some(step) = health.next_split_step() {
            match self.take_split_step(&directory, step).await {
                Ok(()) => return Ok(true),
                // One shard that cannot be reached must not keep the others from moving.
                Err(problem) => tracing::debug!("a step of a split failed: {problem}"),
            }
        }
        let steps = placement::next_steps(&health);
        for &step in &steps {
            let op = match step {
                Step::Forget(node) => MetaOp::Forget(node),
                Step::Move { group, add, remove } => MetaOp::Move {
                    group,
                    epoch: directory.placement(group).map_or(0, |placement| placement.epoch),
                    add,
                    remove,
                },
                Step::HandOver { group, from, to } => {
                    let ended =
                        self.cluster.call_within(from, HandOver { group, to }, IDLE_INTERVAL).await;
                    tracing::debug!(?ended, "asked node {from} to hand {group} to node {to}");
                    continue;
                }
            };
            self.cluster.write_meta(op, None).await?;
            tracing::info!("{step}");
            self.cluster.refresh().await?;
        }
        if steps.iter().any(|step| matches!(step, Step::HandOver { .. })) {
            sleep(AFTER_HAND_OVER).await;
        }
        Ok(!steps.is_empty())
    }
}
