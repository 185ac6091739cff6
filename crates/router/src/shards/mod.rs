//! Reading, writing and caching the links that the shards hold.
//!
//! Requests for one shard queue in a *lane*: a task that sends whatever has queued up as one call,
//! and has few calls under way at a time. A request that a split overtakes goes on to its new shard.
//! Nothing here knows who is asking, or checks a permission.

mod cache;
mod changes;
mod fences;
mod inherited;
mod lanes;
mod listing;
mod reach;
mod reads;
mod refunds;
mod spellings;
mod target;
mod totals;
mod writes;

use std::sync::Arc;

pub use cache::{Cache, Freshness};
use fences::Fences;
pub use lanes::Lanes;
use linkraft_cluster::Cluster;
use linkraft_core::problem::{Cause, Problem};
pub use listing::{decode_cursor, encode_cursor, list_page};
pub use reach::Reach;
pub use reads::{Reads, Source};
pub use spellings::{first_link, may_lack_claim};
pub use target::Target;
pub use totals::Totals;
pub use writes::{QUEUE_TIMEOUT, Writes};

pub struct Shards {
    pub cluster: Arc<Cluster>,
    pub cache: Arc<Cache>,
    pub fences: Fences,
    pub reads: Reads,
    pub writes: Writes,
}

impl Shards {
    pub fn start(cluster: &Arc<Cluster>, cache_bytes: usize) -> Self {
        let contact = |shard| cluster.inherited_contact(shard);
        let cache = Arc::new(Cache::new(&cluster.directory().shards, contact, cache_bytes));
        let (reads, writes) = (Reads::start(cluster), Writes::start(cluster, &cache));
        Self {
            cluster: cluster.clone(),
            cache,
            fences: Fences::new(cluster.clone()),
            reads,
            writes,
        }
    }
}

/// The refusal of a request that finds a queue full.
pub fn overloaded() -> Problem {
    Cause::Overloaded
        .because("more requests are waiting than this router can hold; try again shortly")
}
