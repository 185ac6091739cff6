//! Gathering reads of single links into look-ups, so that many share one read-index round.
//!
//! A look-up starts only after every read in it was asked for, which keeps each one linearizable.

use std::sync::Arc;
use std::time::Duration;

use linkraft_cluster::Cluster;
use linkraft_core::api::NodeId;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_rpc::calls::{Found, Held, Lookup};
use linkraft_schema::directory::{Group, node_of};
use linkraft_schema::link::Record;
use tokio::sync::{mpsc, oneshot};

use super::overloaded;

const QUEUED_READS: usize = 4096;
const LOOKUP_KEYS: usize = 512;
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
    /// How many changes the shard had had when the link was read.
    pub changes: u64,
}

struct Job {
    key: LinkKey,
    with_clicks: bool,
    answer: oneshot::Sender<Result<Read, Problem>>,
}

pub struct Reads {
    /// The lanes are indexed by shard, and then by [`Source`].
    lanes: Vec<[mpsc::Sender<Job>; 2]>,
}

impl Reads {
    pub fn start(cluster: &Arc<Cluster>) -> Self {
        let start_lanes = |shard| {
            [Source::Leader, Source::Replica].map(|source| {
                let (jobs, queue) = mpsc::channel(QUEUED_READS);
                let lane = run_lane(cluster.clone(), shard, source, queue);
                cluster.supervisor().spawn("read_lane", lane);
                jobs
            })
        };
        Self { lanes: (0..cluster.directory().shards.count()).map(start_lanes).collect() }
    }

    pub async fn read(
        &self,
        shard: ShardId,
        source: Source,
        key: LinkKey,
        with_clicks: bool,
    ) -> Result<Read, Problem> {
        let (answer, answered) = oneshot::channel();
        self.lanes[usize::from(shard)][source as usize]
            .try_send(Job { key, with_clicks, answer })
            .map_err(|_| overloaded())?;
        answered.await.unwrap_or_else(|_| Err(Cause::Unavailable.because("the router is stopping")))
    }
}

async fn run_lane(
    cluster: Arc<Cluster>,
    shard: ShardId,
    source: Source,
    mut queue: mpsc::Receiver<Job>,
) {
    let mut jobs: Vec<Job> = Vec::new();
    while !jobs.is_empty() || queue.recv_many(&mut jobs, LOOKUP_KEYS).await > 0 {
        // Yielding lets the requests that have already arrived join this look-up.
        tokio::task::yield_now().await;
        let spare = LOOKUP_KEYS - jobs.len();
        jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(spare));
        let lookup = Lookup {
            shard,
            keys: jobs.iter().map(|job| job.key.clone()).collect(),
            linearizable: source == Source::Leader,
            with_clicks: jobs.iter().any(|job| job.with_clicks),
        };
        let found = match source {
            Source::Leader => cluster.ask_leader(Group::of(shard), lookup).await,
            Source::Replica => ask_a_replica(&cluster, lookup).await,
        };
        // Sending an answer fails only if its client has gone, so that failure is ignored.
        match found {
            Err(problem) => {
                jobs.drain(..).for_each(|job| drop(job.answer.send(Err(problem.clone()))))
            }
            // A node cuts a large answer short. The jobs that it left out stay for the next
            // look-up.
            Ok(Found { changes, links }) => {
                for (job, held) in jobs.drain(..links.len().clamp(1, jobs.len())).zip(links) {
                    job.answer.send(Ok(Read { held, changes })).ok();
                }
            }
        }
    }
}

async fn ask_a_replica(cluster: &Cluster, lookup: Lookup) -> Result<Found, Problem> {
    let (directory, group) = (cluster.directory(), Group::of(lookup.shard));
    let caught_up = directory
        .placement(group)
        .into_iter()
        .flat_map(|at| at.hosted().filter(|replica| !at.joining.contains(replica)));
    let mut nodes: Vec<NodeId> = caught_up.map(node_of).collect();
    nodes.sort_by_key(|&node| Some(node) != cluster.local_node());
    for node in nodes.into_iter().filter(|&node| cluster.is_reachable(node)) {
        match cluster.call_within(node, lookup.clone(), REPLICA_TIMEOUT).await {
            Ok(found) => return Ok(found),
            Err(error) => tracing::debug!("node {node} cannot read {group}: {error}"),
        }
    }
    Err(cluster.no_leader(group))
}
