//! Settling the race between a domain's first link and a change that needs it to have none.
//!
//! The change *raises* a fence in every shard, and then asks the meta group for the domain's next
//! generation. A create that meets a fence *passes* it by asking for that generation too, with the
//! settings as they are. The meta group grants only the first of the two. So no link is stored under
//! settings that were given up, and a change that stops half-way holds nothing up.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use linkraft_cluster::Cluster;
use linkraft_core::domain::Domain;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::ShardRange;
use linkraft_schema::command::{MetaOp, Op};
use linkraft_schema::directory::{Directory, Group};
use linkraft_schema::rejection::Rejection;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Totals;

/// For this long, the other creates of a batch share a failure to reach the meta group.
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);

pub struct Fences {
    cluster: Arc<Cluster>,
    /// The lock is held while a fence is being passed.
    last_failure: Mutex<Option<(Instant, Problem)>>,
}

/// A fence is no change that the caller can see, so it is told that nothing was applied.
fn unavailable(problem: Problem) -> Problem {
    match problem.is(Cause::OutcomeUnknown) {
        true => Cause::Unavailable.because("a leader was lost while the domain was changing"),
        false => problem,
    }
}

impl Fences {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, last_failure: Mutex::default() }
    }

    /// Gives the generation that follows `domain`'s, once no link can be made in that one any more.
    /// `None` means that the domain has had a link.
    pub async fn raise(&self, domain: &Domain) -> Result<Option<u32>, Problem> {
        // Asking first keeps a mistaken request from disturbing a domain that is in use.
        if Totals::fetch(&self.cluster).await?.links(domain.id) > 0 {
            return Ok(None);
        }
        let generation = domain.generation.saturating_add(1);
        let fence = |range: ShardRange| {
            let op = Op::FenceDomain { domain: domain.id, generation, range };
            self.cluster.write_one(Group::of(range.shard), op)
        };
        let fence_all =
            |directory: Arc<Directory>| try_join_all(directory.shards.ranges().map(fence));
        match self.cluster.across_splits(fence_all).await {
            Ok(_) => Ok(Some(generation)),
            Err(problem) if problem == Rejection::DomainHasLinks.into() => Ok(None),
            Err(problem) => Err(unavailable(problem)),
        }
    }

    /// The generation in which a create that was made for `domain` can pass a shard's `fence`. It is
    /// an error if the domain has been changed or removed.
    pub async fn pass(&self, domain: &Domain, fence: u32) -> Result<u32, Problem> {
        let changed = || Problem::from(Rejection::DomainFenced { generation: fence });
        let current = || {
            let directory = self.cluster.directory();
            directory.catalog.domains.get(domain.id as usize).cloned().ok_or_else(changed)
        };
        let mut last_failure = self.last_failure.lock().await;
        if current()?.generation < fence {
            last_failure.take_if(|(at, _)| at.elapsed() > FAILURE_LIFETIME);
            if last_failure.is_none() {
                let op = MetaOp::PassFence { domain: domain.id, generation: fence };
                let passed = async {
                    self.cluster.write_meta(op, None).await?;
                    self.cluster.refresh().await
                };
                *last_failure = passed.await.err().map(|why| (Instant::now(), unavailable(why)));
            }
            if let Some((_, problem)) = &*last_failure {
                return Err(problem.clone());
            }
        }
        let current = current()?;
        let generation = current.generation;
        if current.removed {
            Err(Rejection::DomainRemoved.into())
        } else if (Domain { generation: domain.generation, ..current }) == *domain {
            Ok(generation)
        } else {
            Err(changed())
        }
    }
}
