//! Checkpointing the store, purging the log behind it, and deleting tables that are no longer needed.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use linkraft_supervisor::Result;
use openraft::LogIdOptionExt;
use tokio::time::{Instant, sleep, timeout};

use crate::control::Node;
use crate::raft::Replica;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(24);
/// Each checkpoint's interval and size are scaled by a draw from this. Replicas get the same writes,
/// and would otherwise all be slow at the same moment.
const CHECKPOINT_SPREAD: Range<f64> = 0.75..1.25;
/// How many checkpoints back a leader keeps its log for a follower that is up but behind.
const CHECKPOINTS_KEPT: usize = 32;
const FOLLOWER_GRACE: Duration = Duration::from_secs(5);

impl Node {
    pub async fn keep_checkpointing(self: Arc<Self>) -> Result<()> {
        loop {
            let (share, idle_since) = (rand::random_range(CHECKPOINT_SPREAD), Instant::now());
            timeout(CHECKPOINT_INTERVAL.mul_f64(share), self.store.checkpoint_due(share))
                .await
                .ok();
            self.checkpoint(idle_since.elapsed() / 2).await?;
            for replica in self.replicas() {
                replica.purge_log().await;
            }
        }
    }

    pub async fn checkpoint(&self, slack: Duration) -> Result<()> {
        let started = Instant::now();
        self.store
            .checkpoint_in_turn(slack)
            .await
            .inspect_err(|error| self.supervisor().fail(error.clone()))?;
        self.metrics.checkpoint_seconds.observe(started.elapsed().as_secs_f64());
        tracing::debug!("a checkpoint took {:?}", started.elapsed());
        Ok(())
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
}

impl Replica {
    /// Purges the log up to the checkpoint before the last, so that a follower that was away
    /// briefly needs no snapshot. A leader also keeps what its live followers lack, which lets one
    /// that is receiving a snapshot go on from the log afterwards.
    async fn purge_log(&self) {
        let needed = self.followers(FOLLOWER_GRACE).into_values().min().unwrap_or(u64::MAX);
        let end = {
            let mut checkpoints = self.checkpoints.lock();
            let previous = checkpoints.back().copied().unwrap_or_default();
            let oldest =
                if checkpoints.len() >= CHECKPOINTS_KEPT { checkpoints.pop_front() } else { None };
            checkpoints.push_back(self.state.summary(|summary| summary.durable.next_index()));
            needed.min(previous).max(oldest.unwrap_or_default())
        };
        // openraft purges only what a snapshot covers; this round's serves the next round.
        let trigger = self.raft.trigger();
        let purged = match end.checked_sub(1) {
            Some(last) => trigger.purge_log(last).await,
            None => Ok(()),
        };
        if let Err(stopped) = purged.and(trigger.snapshot().await) {
            tracing::debug!("cannot purge the log of {}: {stopped}", self.group);
        }
    }
}
