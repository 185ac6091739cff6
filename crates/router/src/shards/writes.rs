//! Gathering writes into commands.
//!
//! Each shard has one command under way. What arrives meanwhile becomes the next one, so batches
//! grow with the load and an idle router adds no delay.

use std::sync::Arc;
use std::time::Duration;

use linkraft_cluster::{Cluster, Session};
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::ShardId;
use linkraft_core::time::Time;
use linkraft_schema::command::{COMMAND_BYTES, Op};
use linkraft_schema::directory::Group;
use linkraft_schema::outcome::Outcome;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::Instant;

use super::cache::Cache;
use super::overloaded;

const QUEUED_JOBS: usize = 4096;
const QUEUED_BYTES: usize = 96 << 20;
/// A write that has waited this long in its lane is refused rather than sent.
pub const QUEUE_TIMEOUT: Duration = Duration::from_secs(3);

/// Operations, handed back with the time of their command and their outcomes.
pub struct Written {
    pub now: Time,
    pub ops: Vec<Op>,
    pub outcomes: Vec<Outcome>,
}

struct Job {
    ops: Vec<Op>,
    weight: usize,
    queued_at: Instant,
    answer: oneshot::Sender<Result<Written, Problem>>,
}

pub struct Writes {
    cluster: Arc<Cluster>,
    lanes: Vec<mpsc::Sender<Job>>,
    /// It has a permit for each byte that may wait in the lanes.
    queue_bytes: Semaphore,
}

impl Writes {
    pub fn start(cluster: &Arc<Cluster>, cache: &Arc<Cache>) -> Self {
        let start_lane = |shard| {
            let (jobs, queue) = mpsc::channel(QUEUED_JOBS);
            let lane = run_lane(cluster.clone(), cache.clone(), shard, queue);
            cluster.supervisor().spawn("write_lane", lane);
            jobs
        };
        Self {
            cluster: cluster.clone(),
            lanes: (0..cluster.directory().shards.count()).map(start_lane).collect(),
            queue_bytes: Semaphore::new(QUEUED_BYTES),
        }
    }

    /// Applies `ops` in one command, in order. They should weigh about [`COMMAND_BYTES`] at most,
    /// and each must have passed [`Cluster::require`].
    pub async fn write(&self, shard: ShardId, ops: Vec<Op>) -> Result<Written, Problem> {
        let weight: usize = ops.iter().map(Op::weight).sum();
        let _permit = self.queue_bytes.try_acquire_many(weight as u32).map_err(|_| overloaded())?;
        let (answer, answered) = oneshot::channel();
        self.lanes[usize::from(shard)]
            .try_send(Job { ops, weight, queued_at: Instant::now(), answer })
            .map_err(|_| overloaded())?;
        answered
            .await
            .unwrap_or_else(|_| Err(Cause::OutcomeUnknown.because("the router is stopping")))
    }

    /// Applies one operation. If the shard refuses it, that is returned as an error.
    pub async fn write_one(&self, shard: ShardId, op: Op) -> Result<Outcome, Problem> {
        self.cluster.require(op.needs()).await?;
        let Written { ops, outcomes, .. } = self.write(shard, vec![op]).await?;
        ops[0].sole_outcome(outcomes)
    }
}

impl Job {
    fn finish(self, result: Result<(Time, Vec<Outcome>), Problem>) {
        // Sending fails only if the client has gone, so that failure is ignored.
        self.answer
            .send(result.map(|(now, outcomes)| Written { now, ops: self.ops, outcomes }))
            .ok();
    }
}

async fn run_lane(
    cluster: Arc<Cluster>,
    cache: Arc<Cache>,
    shard: ShardId,
    mut queue: mpsc::Receiver<Job>,
) {
    let (mut session, mut jobs) = (Session::default(), Vec::new());
    while let Some(first) = queue.recv().await {
        // Yielding lets the requests that have already arrived join this command.
        tokio::task::yield_now().await;
        let (mut next, mut weight, now) = (Some(first), 0, Instant::now());
        while let Some(job) = next {
            if now.duration_since(job.queued_at) > QUEUE_TIMEOUT || job.answer.is_closed() {
                let has_leader = cluster.leader(Group::of(shard)).is_some();
                job.finish(Err(if has_leader {
                    overloaded()
                } else {
                    cluster.no_leader(Group::of(shard))
                }));
            } else {
                weight += job.weight;
                jobs.push(job);
            }
            next = if weight < COMMAND_BYTES { queue.try_recv().ok() } else { None };
        }
        if jobs.is_empty() {
            continue;
        }
        let mut prepared =
            session.prepare(&cluster, &jobs.iter().flat_map(|job| &job.ops).collect::<Vec<_>>());
        match cluster.submit(Group::of(shard), &mut prepared).await {
            Err(problem) => jobs.drain(..).for_each(|job| job.finish(Err(problem.clone()))),
            Ok(applied) => {
                let mut outcomes = applied.outcomes.into_iter();
                for job in jobs.drain(..) {
                    if let [Op::Change { key, .. }] = &job.ops[..] {
                        cache.invalidate(shard, key, applied.changes);
                    }
                    let own = outcomes.by_ref().take(job.ops.len()).collect();
                    job.finish(Ok((prepared.now, own)));
                }
            }
        }
    }
}
