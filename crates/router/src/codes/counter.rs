//! One domain's counter codes on one router, from ranges leased ahead of need.
//!
//! A value is handed out at most once: the meta group never leases a range twice, and what a
//! router has not used when it stops is simply never used.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use linkraft_cluster::{Cluster, unexpected};
use linkraft_core::code::Code;
use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::problem::Problem;
use linkraft_core::scatter::scatter;
use linkraft_core::shard::{ShardMap, ShardRange};
use linkraft_schema::command::MetaOp;
use linkraft_schema::outcome::Outcome;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::spares::{Scope, Spares};

/// The first lease is small, so that restarts do not use up a small code space.
const SMALLEST_LEASE: u64 = 32;
const LARGEST_LEASE: u64 = 1 << 20;
/// A lease grows while it lasts less than this, and shrinks when it lasts many times as long.
const LEASE_LIFETIME: Duration = Duration::from_secs(2);
/// The most spare codes that are kept, for all shards together.
const SPARE_CODES: usize = 32_768;

pub fn code_of(domain: &Domain, value: u64) -> Code {
    let number = if domain.scatter { scatter(value.into(), domain.space()) } else { value.into() };
    domain.alphabet.encode(number, domain.drawn_length)
}

#[derive(Default)]
pub struct Counter {
    pool: Mutex<Pool>,
    /// The time of the last lease. The lock is held while a lease is being asked for.
    leasing: tokio::sync::Mutex<Option<Instant>>,
}

/// The values that this router has leased and not used yet.
#[derive(Default)]
struct Pool {
    ranges: VecDeque<Range<u64>>,
    spares: Spares,
    lease_size: u64,
    /// How many values to skip, because many in a row were found taken.
    to_skip: u64,
    is_prefetching: bool,
    /// The size of the code space when meta had no more of it to lease.
    exhausted_space: Option<u128>,
}

impl Pool {
    fn remaining(&self) -> u64 {
        self.ranges.iter().map(|range| range.end - range.start).sum()
    }

    fn is_low(&self) -> bool {
        self.remaining() <= self.lease_size / 2
    }

    fn next_value(&mut self) -> Option<u64> {
        while let Some(range) = self.ranges.front_mut() {
            let skipped = self.to_skip.min(range.end - range.start);
            (range.start, self.to_skip) = (range.start + skipped, self.to_skip - skipped);
            match range.next() {
                Some(value) => return Some(value),
                None => self.ranges.pop_front(),
            };
        }
        None
    }

    fn take(
        &mut self,
        domain: &Domain,
        map: &ShardMap,
        wanted: Option<ShardRange>,
    ) -> Option<Code> {
        let mut spares = std::mem::take(&mut self.spares);
        let scope = Scope { map, domain: domain.id, most: SPARE_CODES };
        let code = spares.take(scope, wanted, || Some(code_of(domain, self.next_value()?)));
        self.spares = spares;
        code
    }
}

impl Counter {
    /// The next code, in the `wanted` shard if there is one. `None` once the space is used up.
    pub async fn next(
        self: &Arc<Self>,
        cluster: &Arc<Cluster>,
        domain: &Domain,
        shards: &ShardMap,
        wanted: Option<ShardRange>,
    ) -> Result<Option<Code>, Problem> {
        let (id, space) = (domain.id, domain.space());
        loop {
            {
                let mut pool = self.pool.lock();
                let (code, is_exhausted) =
                    (pool.take(domain, shards, wanted), pool.exhausted_space == Some(space));
                if code.is_some()
                    && !is_exhausted
                    && pool.is_low()
                    && !std::mem::replace(&mut pool.is_prefetching, true)
                {
                    let (supervisor, counter, cluster) =
                        (cluster.supervisor(), self.clone(), cluster.clone());
                    supervisor.spawn("prefetch_counter", async move {
                        // If this fails, the request that runs out leases for itself and reports
                        // why.
                        let leased = counter.lease(&cluster, id, space).await;
                        tracing::debug!(?leased, "leased a counter range ahead of need");
                        counter.pool.lock().is_prefetching = false;
                    });
                }
                if code.is_some() || is_exhausted {
                    return Ok(code);
                }
            }
            Box::pin(self.lease(cluster, id, space)).await?;
        }
    }

    async fn lease(&self, cluster: &Cluster, domain: DomainId, space: u128) -> Result<(), Problem> {
        let mut leased_at = self.leasing.lock().await;
        let count = {
            let mut pool = self.pool.lock();
            if !pool.is_low() || pool.exhausted_space == Some(space) {
                return Ok(());
            }
            let size = match leased_at.map(|at| at.elapsed()) {
                Some(lasted) if lasted < LEASE_LIFETIME => pool.lease_size * 2,
                Some(lasted) if lasted < 30 * LEASE_LIFETIME => pool.lease_size,
                _ => pool.lease_size / 4,
            };
            // A crash wastes at most a lease or two, so each is kept to a tiny share of the space.
            let largest = u64::try_from(space / 4096)
                .unwrap_or(u64::MAX)
                .clamp(SMALLEST_LEASE, LARGEST_LEASE);
            pool.lease_size = size.clamp(SMALLEST_LEASE, largest);
            pool.lease_size + pool.to_skip
        };
        let range = match cluster
            .write_meta(MetaOp::LeaseRange { domain, count }, None)
            .await
            .map_err(super::lease_failed)?
        {
            Outcome::Range(range) => range,
            _ => return Err(unexpected()),
        };
        *leased_at = Some(Instant::now());
        let mut pool = self.pool.lock();
        pool.exhausted_space = range.is_empty().then_some(space);
        pool.ranges.push_back(range);
        Ok(())
    }

    /// Takes back a code that was certainly not stored.
    pub fn give_back(&self, map: &ShardMap, domain: DomainId, code: Code) {
        self.pool.lock().spares.keep(Scope { map, domain, most: SPARE_CODES }, code);
    }

    pub fn skip(&self, count: u64) {
        let mut pool = self.pool.lock();
        pool.to_skip = pool.to_skip.max(count);
        pool.spares = Spares::default();
    }
}
