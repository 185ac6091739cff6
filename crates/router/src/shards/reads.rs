//! Gathering reads of single links into look-ups, so that many share one read-index round.
//!
//! A look-up starts only after every read in it was asked for, which keeps each one linearizable.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use linkraft_cluster::Cluster;
use linkraft_core::api::NodeId;
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_rpc::CallError;
use linkraft_rpc::calls::{Found, Held, Lookup, Refusal};
use linkraft_schema::directory::{Directory, Group, node_of};
use linkraft_schema::link::Record;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::{Lanes, overloaded};

const QUEUED_READS: usize = limits::CONNECTIONS;
const LOOKUP_KEYS: usize = 512;
/// A look-up that takes this long may be waiting for the disk, so the next does not wait for it.
const SLOW_LOOKUP: Duration = Duration::from_millis(2);
const LOOKUPS_AT_ONCE: usize = 8;
const REPLICA_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The leader, confirmed by a quorum: the only source that can say that a link does not exist.
    Leader,
    /// The replica in this process, or else any that can be reached.
    Replica,
}

pub struct Read {
    /// A link comes with its clicks, if they were asked for.
    pub held: Held<(Record, u64)>,
    pub shard: ShardId,
    /// How many changes the shard had had when the link was read.
    pub changes: u64,
}

struct Job {
    key: LinkKey,
    with_clicks: bool,
    answer: oneshot::Sender<Result<Read, Problem>>,
}

pub struct Reads {
    cluster: Arc<Cluster>,
    /// Indexed by [`Source`].
    lanes: [Lanes<Job>; 2],
}

impl Reads {
    pub fn start(cluster: &Arc<Cluster>) -> Self {
        let lanes = [Source::Leader, Source::Replica].map(|source| {
            let cluster = cluster.clone();
            Lanes::new(QUEUED_READS, move |shard, queue| {
                let lane = run_lane(cluster.clone(), shard, source, queue);
                cluster.supervisor().spawn("read_lane", lane);
            })
        });
        Self { cluster: cluster.clone(), lanes }
    }

    pub async fn read(
        &self,
        source: Source,
        key: &LinkKey,
        with_clicks: bool,
    ) -> Result<Read, Problem> {
        let read = |directory: Arc<Directory>| {
            self.read_in(directory.shards.shard_of(key.point()), source, key.clone(), with_clicks)
        };
        self.cluster.across_splits(read).await
    }

    /// The count of changes of some replica of the shard that can be reached.
    pub(super) async fn probe(&self, shard: ShardId) -> Result<u64, Problem> {
        let lookup = Lookup { shard, keys: Vec::new(), linearizable: false, with_clicks: false };
        ask_a_replica(&self.cluster, lookup).await.map(|found| found.changes)
    }

    async fn read_in(
        &self,
        shard: ShardId,
        source: Source,
        key: LinkKey,
        with_clicks: bool,
    ) -> Result<Read, Problem> {
        let (answer, answered) = oneshot::channel();
        let lane = self.lanes[source as usize].of(shard);
        lane.try_send(Job { key, with_clicks, answer }).map_err(|_| overloaded())?;
        answered.await.unwrap_or_else(|_| Err(Cause::Unavailable.because("the router is stopping")))
    }
}

async fn run_lane(
    cluster: Arc<Cluster>,
    shard: ShardId,
    source: Source,
    mut queue: mpsc::Receiver<Job>,
) {
    let (mut under_way, mut jobs) = (FuturesUnordered::new(), Vec::new());
    // When the latest look-up began. It is `None` once any has ended since.
    let mut began: Option<Instant> = None;
    loop {
        let (is_due, has_room) = (began.is_none(), under_way.len() < LOOKUPS_AT_ONCE);
        let overdue = async { sleep_until(began.unwrap_or_else(Instant::now) + SLOW_LOOKUP).await };
        tokio::select! {
            biased;
            Some(()) = under_way.next() => began = None,
            taken = queue.recv_many(&mut jobs, LOOKUP_KEYS), if is_due && has_room => {
                if taken == 0 {
                    return;
                }
                // Yielding lets the requests that have already arrived join this look-up.
                tokio::task::yield_now().await;
                jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(LOOKUP_KEYS - taken));
                under_way.push(look_up(&cluster, shard, source, std::mem::take(&mut jobs)));
                began = Some(Instant::now());
            }
            () = overdue, if !is_due => began = None,
        }
    }
}

/// Sending an answer fails only if its client has gone, so that failure is ignored.
async fn look_up(cluster: &Cluster, shard: ShardId, source: Source, mut jobs: Vec<Job>) {
    while !jobs.is_empty() {
        let lookup = Lookup {
            shard,
            keys: jobs.iter().map(|job| job.key.clone()).collect(),
            linearizable: source == Source::Leader,
            with_clicks: jobs.iter().any(|job| job.with_clicks),
        };
        let found = match source {
            Source::Leader => cluster.ask_leader(Group::of(shard), lookup).await,
            Source::Replica => ask_a_replica(cluster, lookup).await,
        };
        match found {
            Err(problem) => {
                // One key that a split has taken away fails the whole look-up. Its read goes on to the
                // new shard, and the others are sent again.
                let has_moved = |job: &Job| cluster.shard_of(job.key.point()) != shard;
                let is_overtaken = jobs.iter().any(has_moved);
                for job in jobs.extract_if(.., |job| !is_overtaken || has_moved(job)) {
                    job.answer.send(Err(problem.clone())).ok();
                }
            }
            // A node cuts a large answer short, and is asked again for the rest.
            Ok(Found { changes, links }) => {
                for (job, held) in jobs.drain(..links.len().clamp(1, jobs.len())).zip(links) {
                    job.answer.send(Ok(Read { held, shard, changes })).ok();
                }
            }
        }
    }
}

/// A node that has yet to apply a split has the child's links in the parent, and the two count their
/// changes alike up to there. So the shard's ancestors are asked last.
async fn ask_a_replica(cluster: &Cluster, lookup: Lookup) -> Result<Found, Problem> {
    let directory = cluster.directory();
    for shard in directory.lineage(lookup.shard) {
        let caught_up = directory
            .placement(Group::of(shard))
            .into_iter()
            .flat_map(|at| at.hosted().filter(|replica| !at.joining.contains(replica)));
        let mut nodes: Vec<NodeId> = caught_up.map(node_of).collect();
        nodes.sort_by_key(|&node| Some(node) != cluster.local_node());
        for node in nodes.into_iter().filter(|&node| cluster.is_reachable(node)) {
            let lookup = Lookup { shard, ..lookup.clone() };
            match cluster.call_within(node, lookup, REPLICA_TIMEOUT).await {
                Ok(found) => return Ok(found),
                Err(CallError::Refused(Refusal::Split(cut))) => _ = cluster.note_cut(cut),
                Err(error) => tracing::debug!("node {node} cannot read shard {shard}: {error}"),
            }
        }
    }
    Err(cluster.no_leader(Group::of(lookup.shard)))
}
