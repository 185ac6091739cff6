//! Checkpointing the store, purging the log behind it, and deleting tables that are no longer needed.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use linkraft_supervisor::Result;
use tokio::time::{Instant, sleep, timeout};

use crate::control::Node;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(24);
/// Each checkpoint's interval and size are scaled by a draw from this. Replicas get the same writes,
/// and would otherwise all be slow at the same moment.
const CHECKPOINT_SPREAD: Range<f64> = 0.75..1.25;
/// The logs that are kept for followers take at most one byte for this many that are free beyond the reserve.
const FREE_BYTES_A_LOG_BYTE: u64 = 3;
/// A store that has had no commit for this long is at rest.
const REST: Duration = Duration::from_secs(3);

impl Node {
    pub async fn keep_checkpointing(self: Arc<Self>) -> Result<()> {
        loop {
            let (share, idle_since) = (rand::random_range(CHECKPOINT_SPREAD), Instant::now());
            timeout(CHECKPOINT_INTERVAL.mul_f64(share), self.store.checkpoint_due(share))
                .await
                .ok();
            self.checkpoint(idle_since.elapsed() / 2).await?;
            self.purge_logs().await;
        }
    }

    /// The groups that keep their log for a follower share the disk's budget evenly.
    async fn purge_logs(&self) {
        let (replicas, disk) = (self.replicas(), self.disk.usage().disk);
        let free = disk.map_or(u64::MAX, |disk| disk.free_bytes.saturating_sub(disk.reserve_bytes));
        let keepers = replicas.iter().filter(|replica| replica.keeps_log_for_follower()).count();
        for replica in replicas {
            replica.purge_log(free / FREE_BYTES_A_LOG_BYTE / keepers.max(1) as u64).await;
        }
    }

    /// Deletes the tables of replicas that have moved away or been replaced by a snapshot.
    pub async fn keep_sweeping(self: Arc<Self>) -> Result<()> {
        loop {
            self.store.discards_due().await;
            let mut has_more = true;
            while has_more {
                let (store, started) = (self.store.clone(), Instant::now());
                has_more = self.supervisor().on_disk(move || store.sweep()).await?;
                // Checkpoints and requests get at least half of the time.
                sleep(started.elapsed()).await;
            }
        }
    }

    /// Frees what sweeping leaves in shared files. A busy store does that by itself as it compacts,
    /// and its writes must not wait for more.
    pub async fn keep_reclaiming(self: Arc<Self>) -> Result<()> {
        let mut commits = 0;
        loop {
            sleep(REST).await;
            let store = self.store.clone();
            let reclaim_at_rest = move || {
                if store.commit_count() == commits {
                    store.reclaim()?;
                }
                Ok(store.commit_count())
            };
            commits = self.supervisor().on_disk(reclaim_at_rest).await?;
        }
    }
}
