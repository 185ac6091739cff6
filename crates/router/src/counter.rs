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
use linkraft_core::shard::{self, ShardId, ShardMap};
use linkraft_schema::command::MetaOp;
use linkraft_schema::outcome::Outcome;
use parking_lot::Mutex;
use tokio::time::Instant;

/// Small, so that restarts do not use up a small code space.
const SMALLEST_LEASE: u64 = 32;
const LARGEST_LEASE: u64 = 1 << 20;
/// A lease grows while it lasts less than this, and shrinks when it lasts many times as long.
const LEASE_LIFETIME: Duration = Duration::from_secs(2);
/// Codes that wait for a request in their shard, in all shards together.
const WAITING_CODES: usize = 32_768;

pub fn code_of(domain: &Domain, value: u64) -> Code {
    let number = if domain.scatter { scatter(value.into(), domain.space()) } else { value.into() };
    domain.alphabet.encode(number, domain.drawn_length)
}

#[derive(Default)]
pub struct Counter {
    stock: Mutex<Stock>,
    /// Held while leasing. It has the time of the last lease.
    leasing: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Stock {
    ranges: VecDeque<Range<u64>>,
    /// By shard: codes that were passed over in search of one for another shard.
    waiting: Vec<VecDeque<Code>>,
    lease_size: u64,
    /// Values to pass over, because many in a row were found taken.
    to_skip: u64,
    is_prefetching: bool,
    /// The size of the code space when meta had no more of it to lease.
    used_up: Option<u128>,
}

impl Stock {
    fn left(&self) -> u64 {
        self.ranges.iter().map(|range| range.end - range.start).sum()
    }

    fn is_low(&self) -> bool {
        self.left() <= self.lease_size / 2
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

    fn keep(&mut self, shards: &ShardMap, shard: ShardId, code: Code) {
        self.waiting.resize_with(shards.count().into(), VecDeque::new);
        let queue = &mut self.waiting[usize::from(shard)];
        if queue.len() < WAITING_CODES / usize::from(shards.count()) {
            queue.push_back(code);
        }
    }

    fn take(
        &mut self,
        domain: &Domain,
        shards: &ShardMap,
        wanted: Option<ShardId>,
    ) -> Option<Code> {
        let waiting = match wanted {
            Some(shard) => self.waiting.get_mut(usize::from(shard)).and_then(VecDeque::pop_front),
            None => self.waiting.iter_mut().find_map(VecDeque::pop_front),
        };
        waiting.or_else(|| {
            loop {
                let code = code_of(domain, self.next_value()?);
                let shard = shards.shard_of(shard::point(domain.id, &code));
                if wanted.is_none_or(|wanted| wanted == shard) {
                    return Some(code);
                }
                self.keep(shards, shard, code);
            }
        })
    }
}

impl Counter {
    /// The next code, in the `wanted` shard if there is one. `None` once the space is used up.
    pub async fn next(
        self: &Arc<Self>,
        cluster: &Arc<Cluster>,
        domain: &Domain,
        shards: &ShardMap,
        wanted: Option<ShardId>,
    ) -> Result<Option<Code>, Problem> {
        let (id, space) = (domain.id, domain.space());
        loop {
            {
                let mut stock = self.stock.lock();
                let (code, is_used_up) =
                    (stock.take(domain, shards, wanted), stock.used_up == Some(space));
                if code.is_some()
                    && !is_used_up
                    && stock.is_low()
                    && !std::mem::replace(&mut stock.is_prefetching, true)
                {
                    let (counter, cluster) = (self.clone(), cluster.clone());
                    cluster.supervisor().clone().spawn("prefetch_counter", async move {
                        // If this fails, the request that runs out leases for itself and reports why.
                        let leased = counter.lease(&cluster, id, space).await;
                        tracing::debug!(?leased, "leased a counter range ahead of need");
                        counter.stock.lock().is_prefetching = false;
                    });
                }
                if code.is_some() || is_used_up {
                    return Ok(code);
                }
            }
            Box::pin(self.lease(cluster, id, space)).await?;
        }
    }

    async fn lease(&self, cluster: &Cluster, domain: DomainId, space: u128) -> Result<(), Problem> {
        let mut leased_at = self.leasing.lock().await;
        let count = {
            let mut stock = self.stock.lock();
            if !stock.is_low() || stock.used_up == Some(space) {
                return Ok(());
            }
            let size = match leased_at.map(|at| at.elapsed()) {
                Some(lasted) if lasted < LEASE_LIFETIME => stock.lease_size * 2,
                Some(lasted) if lasted < 30 * LEASE_LIFETIME => stock.lease_size,
                _ => stock.lease_size / 4,
            };
            // A crash wastes at most a lease or two, so none is more than a sliver of the space.
            let largest = u64::try_from(space / 4096)
                .unwrap_or(u64::MAX)
                .clamp(SMALLEST_LEASE, LARGEST_LEASE);
            stock.lease_size = size.clamp(SMALLEST_LEASE, largest);
            stock.lease_size + stock.to_skip
        };
        let range = match cluster
            .write_meta(MetaOp::LeaseRange { domain, count }, None)
            .await
            .map_err(crate::issuer::no_code)?
        {
            Outcome::Range(range) => range,
            _ => return Err(unexpected()),
        };
        *leased_at = Some(Instant::now());
        let mut stock = self.stock.lock();
        stock.used_up = range.is_empty().then_some(space);
        stock.ranges.push_back(range);
        Ok(())
    }

    /// Takes back a code that was certainly not stored.
    pub fn give_back(&self, shards: &ShardMap, shard: ShardId, code: Code) {
        self.stock.lock().keep(shards, shard, code);
    }

    pub fn skip(&self, count: u64) {
        let mut stock = self.stock.lock();
        stock.to_skip = stock.to_skip.max(count);
        stock.waiting.clear();
    }
}
