//! Whether a router without a quorum can still redirect any link, which decides if it is ready.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use linkraft_core::limits;
use linkraft_core::shard::ShardId;
use tokio::time::{Instant, sleep};

use super::{Freshness, Shards};
use crate::directory::DirectoryCopy;

/// A process whose peers are up finds them within this time, and should be ready only then.
const QUORUM_WAIT: Duration = limits::LEADER_WAIT.saturating_add(Duration::from_secs(1));
const PROBE_INTERVAL: Duration = Duration::from_millis(500);

pub struct Reach {
    directory: Arc<DirectoryCopy>,
    shards: Arc<Shards>,
    /// Until the first quorum: whether a replica that may be served from was lately found.
    has_replica: AtomicBool,
}

impl Reach {
    pub fn new(directory: Arc<DirectoryCopy>, shards: Arc<Shards>) -> Self {
        Self { directory, shards, has_replica: AtomicBool::new(false) }
    }

    /// The shards from which some domain may still be served.
    fn unexpired(&self) -> impl Iterator<Item = ShardId> {
        let (directory, now) = (self.directory.load().directory.clone(), Instant::now());
        let limits = directory.catalog.domains.iter().map(|domain| domain.serve_stale_secs);
        let longest = limits.max().unwrap_or_default();
        (0..directory.shards.count()).filter(move |&shard| {
            self.shards.cache.freshness(shard, longest, now) != Freshness::Expired
        })
    }

    /// A restarted router has nothing cached, so it needs a replica that is not far behind its contact.
    pub async fn probe_until_quorum(self: Arc<Self>) {
        sleep(QUORUM_WAIT).await;
        while !self.directory.was_ever_confirmed() {
            let mut has_replica = false;
            for shard in self.unexpired().collect::<Vec<_>>() {
                let read = self.shards.reads.probe(shard).await;
                if read.is_ok_and(|changes| self.shards.cache.accepts(shard, changes)) {
                    has_replica = true;
                    break;
                }
            }
            self.has_replica.store(has_replica, Ordering::Relaxed);
            sleep(PROBE_INTERVAL).await;
        }
    }

    /// The error says why the router can redirect nothing.
    pub fn check(&self) -> Result<(), &'static str> {
        if !self.directory.was_ever_confirmed() && !self.has_replica.load(Ordering::Relaxed) {
            Err("waiting for a quorum")
        } else if self.directory.is_confirmed(Instant::now()) || self.unexpired().next().is_some() {
            Ok(())
        } else {
            Err("without a quorum for longer than any domain's serve_stale_secs")
        }
    }
}
