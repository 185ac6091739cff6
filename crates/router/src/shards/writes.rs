//! Gathering writes into commands.
//!
//! Each shard has one command under way. What arrives meanwhile becomes the next one, so batches
//! grow with the load and an idle router adds no delay. A shard stops applying a command once its
//! answer is full, and the operations that it left go first in the next one.

use std::sync::Arc;
use std::time::Duration;

use linkraft_cluster::{Cluster, Session};
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_core::time::Time;
use linkraft_schema::command::{COMMAND_BYTES, Op};
use linkraft_schema::directory::Group;
use linkraft_schema::outcome::Outcome;
use linkraft_schema::rejection::Rejection;
use linkraft_supervisor::memory;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::Instant;

use super::cache::Cache;
use super::refunds::{Grant, Outstanding, Refunds};
use super::{Lanes, overloaded};

/// A cluster can have a single shard, so each lane has room for a write from every connection.
const QUEUED_JOBS: usize = limits::CONNECTIONS;
const QUEUED_BYTES: usize = 96 << 20;
/// However little memory there is, the operations of the largest batch fit.
const LEAST_QUEUED_BYTES: usize = limits::BATCH_BODY_BYTES / 4 * 5;
/// A write that has waited this long in its lane is refused rather than sent.
pub const QUEUE_TIMEOUT: Duration = Duration::from_secs(3);
/// The outcome of an operation for which the answer had no room.
const NO_ROOM: Outcome = Outcome::Refused(Rejection::AnswerTooLarge);

/// Operations, handed back with their outcomes.
pub struct Written {
    pub ops: Vec<Op>,
    /// Each comes with the time of the command that it was in.
    pub outcomes: Vec<(Time, Outcome)>,
    /// It travels with the answer, so that the visit is given back wherever the answer is dropped.
    grant: Option<Grant>,
}

struct Job {
    ops: Vec<Op>,
    /// Those of the operations that have been applied so far.
    outcomes: Vec<(Time, Outcome)>,
    weight: usize,
    queued_at: Instant,
    answer: oneshot::Sender<Result<Written, Problem>>,
}

pub struct Writes {
    cluster: Arc<Cluster>,
    lanes: Lanes<Job>,
    /// It has a permit for each byte that may wait in the lanes.
    queue_bytes: Semaphore,
    /// The visits that have still to be given back.
    pub refunds: Outstanding,
}

impl Writes {
    pub fn start(cluster: &Arc<Cluster>, cache: &Arc<Cache>) -> Self {
        let outstanding = Outstanding::default();
        let start_lane = {
            let (cluster, cache, outstanding) =
                (cluster.clone(), cache.clone(), outstanding.clone());
            move |shard, queue| {
                let refunds = Refunds::start(&cluster, shard, outstanding.clone());
                let lane = run_lane(cluster.clone(), cache.clone(), shard, refunds, queue);
                cluster.supervisor().spawn("write_lane", lane);
            }
        };
        Self {
            cluster: cluster.clone(),
            lanes: Lanes::new(QUEUED_JOBS, start_lane),
            queue_bytes: Semaphore::new(memory::scaled(QUEUED_BYTES).max(LEAST_QUEUED_BYTES)),
            refunds: outstanding,
        }
    }

    /// Applies `ops` in order. They should weigh about [`COMMAND_BYTES`] at most,
    /// and each must have passed [`Cluster::require`]. The caller resends those that a split overtook.
    pub async fn write(&self, shard: ShardId, ops: Vec<Op>) -> Result<Written, Problem> {
        self.cluster
            .check_room(Group::of(shard), &ops)
            .map_err(|why| Cause::DiskFull.because(why))?;
        let weight: usize = ops.iter().map(Op::weight).sum();
        let _permit = self.queue_bytes.try_acquire_many(weight as u32).map_err(|_| overloaded())?;
        let (answer, answered) = oneshot::channel();
        self.lanes
            .of(shard)
            .try_send(Job { ops, outcomes: Vec::new(), weight, queued_at: Instant::now(), answer })
            .map_err(|_| overloaded())?;
        answered
            .await
            .unwrap_or_else(|_| Err(Cause::OutcomeUnknown.because("the router is stopping")))
    }

    /// Applies an operation on one key, in whichever shard has that key by then.
    async fn write_to_owner(&self, mut op: Op) -> Result<Written, Problem> {
        let point = op.first_point();
        loop {
            let mut written = self.write(self.cluster.shard_of(point), vec![op]).await?;
            match written.outcomes[0].1.cut() {
                Some(cut) if self.cluster.knows(cut) => op = written.ops.remove(0),
                _ => return Ok(written),
            }
        }
    }

    /// Applies an operation on one key. If the shard refuses it, that is returned as an error.
    pub async fn write_one(&self, op: Op) -> Result<Outcome, Problem> {
        self.cluster.require(op.needs()).await?;
        self.write_to_owner(op).await?.sole_outcome()
    }

    /// Asks for one of a link's visits. If that used one up, it comes with its [`Grant`].
    pub async fn visit(&self, key: LinkKey) -> Result<(Outcome, Option<Grant>), Problem> {
        let mut written = self.write_to_owner(Op::Visit(key)).await?;
        let grant = written.grant.take();
        Ok((written.sole_outcome()?, grant))
    }
}

impl Written {
    /// The outcome of an operation that was sent alone. If the shard refused it, that is an error.
    pub fn sole_outcome(self) -> Result<Outcome, Problem> {
        self.ops[0].sole_outcome(self.outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }
}

// Sending an answer fails only if the client has gone, so that failure is ignored.
impl Job {
    fn unapplied(&self) -> &[Op] {
        &self.ops[self.outcomes.len()..]
    }

    fn finish(self, grant: Option<Grant>) {
        self.answer.send(Ok(Written { ops: self.ops, outcomes: self.outcomes, grant })).ok();
    }

    fn fail(mut self, problem: Problem) {
        if self.outcomes.is_empty() || problem.is(Cause::OutcomeUnknown) {
            self.answer.send(Err(problem)).ok();
        } else {
            // The problem would say that nothing was applied, which is true only of the rest.
            self.outcomes.resize(self.ops.len(), (Time::now(), NO_ROOM));
            self.finish(None);
        }
    }
}

async fn run_lane(
    cluster: Arc<Cluster>,
    cache: Arc<Cache>,
    shard: ShardId,
    refunds: Refunds,
    mut queue: mpsc::Receiver<Job>,
) {
    let (group, mut session, mut jobs) = (Group::of(shard), Session::default(), Vec::<Job>::new());
    loop {
        // The jobs that the last answer had no room for are under way, so they are never too late.
        jobs.retain(|job| !job.answer.is_closed());
        let mut next = None;
        if jobs.is_empty() {
            let Some(first) = queue.recv().await else { return };
            next = Some(first);
            // Yielding lets the requests that have already arrived join this command.
            tokio::task::yield_now().await;
        }
        let (mut weight, now) = (jobs.iter().map(|job| job.weight).sum::<usize>(), Instant::now());
        while weight < COMMAND_BYTES
            && let Some(job) = next.take().or_else(|| queue.try_recv().ok())
        {
            if now.duration_since(job.queued_at) > QUEUE_TIMEOUT || job.answer.is_closed() {
                let has_leader = cluster.leader(group).is_some();
                job.fail(if has_leader { overloaded() } else { cluster.no_leader(group) });
            } else {
                weight += job.weight;
                jobs.push(job);
            }
        }
        if jobs.is_empty() {
            continue;
        }
        let ops: Vec<&Op> = jobs.iter().flat_map(Job::unapplied).collect();
        let mut prepared = session.prepare(&cluster, &ops);
        let mut applied = match cluster.submit(group, &mut prepared).await {
            Ok(applied) => applied,
            Err(problem) => {
                if problem.is(Cause::OutcomeUnknown) {
                    refunds.after_doubt(&mut session, &ops);
                }
                jobs.drain(..).for_each(|job| job.fail(problem.clone()));
                continue;
            }
        };
        // The first outcome always counts, so every command makes progress.
        let last_applied = applied.outcomes.iter().rposition(|outcome| *outcome != NO_ROOM);
        applied.outcomes.truncate(last_applied.unwrap_or(0) + 1);
        let mut outcomes = applied.outcomes.into_iter().map(|outcome| (prepared.now, outcome));
        let is_finished = |job: &mut Job| {
            job.outcomes.extend(outcomes.by_ref().take(job.unapplied().len()));
            job.unapplied().is_empty()
        };
        for job in jobs.extract_if(.., is_finished) {
            let mut grant = None;
            match (&job.ops[..], &job.outcomes[..]) {
                ([Op::Change { key, .. }], [(_, outcome)]) if outcome.cut().is_none() => {
                    cache.invalidate(shard, key, applied.changes);
                }
                ([Op::Visit(key)], [(_, outcome)]) if outcome.has_used_visit() => {
                    grant = Some(refunds.grant(key.clone()));
                }
                _ => {}
            }
            job.finish(grant);
        }
    }
}
