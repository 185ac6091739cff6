//! A node's background work: heartbeats, checkpoints and purging the log.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use linkraft_wire::command::MetaOp;
use linkraft_wire::directory::ApiKey;
use openraft::LogIdOptionExt;
use tokio::time::{Instant, MissedTickBehavior, sleep, timeout};

use crate::folder::disk_bytes;
use crate::node::Node;
use crate::raft::TICK;
use crate::replica::Replica;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(24);
/// Each checkpoint's interval and size are scaled by a draw from this. Replicas get the same writes,
/// and would otherwise all be slow at the same moment.
const CHECKPOINT_SPREAD: Range<f64> = 0.75..1.25;
/// How many checkpoints back a leader keeps its log for a follower that is up but behind.
const CHECKPOINTS_KEPT: usize = 32;
const FOLLOWER_GRACE: Duration = Duration::from_secs(5);
const RECOVERED_KEY_POLL: Duration = Duration::from_secs(1);
const DISK_SIZE_INTERVAL: Duration = Duration::from_secs(5);

impl Node {
    pub async fn send_heartbeats(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            for replica in self.replicas().iter().filter(|replica| replica.raft.is_leader()) {
                // A group that has stopped is noticed by `tend_groups`.
                replica.raft.trigger().tick().await.ok();
            }
        }
    }

    pub async fn keep_checkpointing(self: Arc<Self>) -> io::Result<()> {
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

    pub async fn checkpoint(&self, leisure: Duration) -> io::Result<()> {
        let started = Instant::now();
        self.store.checkpoint_in_turn(leisure).await.inspect_err(|error| self.halt.fail(error))?;
        self.metrics.checkpoint_seconds.observe(started.elapsed().as_secs_f64());
        tracing::debug!("a checkpoint took {:?}", started.elapsed());
        Ok(())
    }

    /// Deletes the tables of replicas that have moved away or been replaced by a snapshot.
    pub async fn keep_sweeping(self: Arc<Self>) -> io::Result<()> {
        loop {
            self.store.discards_due().await;
            let mut has_more = true;
            while has_more {
                let (store, started) = (self.store.clone(), Instant::now());
                has_more = self.halt.on_disk(move || store.sweep()).await?;
                // Checkpoints and requests get at least half of the time.
                sleep(started.elapsed()).await;
            }
        }
    }

    pub async fn keep_measuring_disk(self: Arc<Self>) -> io::Result<()> {
        loop {
            let folder = self.folder.clone();
            self.disk_bytes.store(
                self.halt.on_disk(move || disk_bytes(folder.path())).await?,
                Ordering::Relaxed,
            );
            sleep(DISK_SIZE_INTERVAL).await;
        }
    }

    /// Makes valid the admin key that `linkraft key recover` left in the data folder.
    pub async fn watch_for_recovered_key(self: Arc<Self>) -> io::Result<()> {
        loop {
            let folder = self.folder.clone();
            if let Some(hash) = self.halt.on_disk(move || folder.recovered_key()).await? {
                match self
                    .cluster
                    .write_meta(MetaOp::AddKey(ApiKey::admin("recovered", hash)), None)
                    .await
                {
                    Ok(_) => {
                        tracing::warn!(
                            "added the admin key that `linkraft key recover` made; revoke the lost one"
                        );
                        let folder = self.folder.clone();
                        self.halt.on_disk(move || folder.forget_recovered_key(hash)).await?;
                    }
                    Err(problem) => {
                        tracing::warn!("cannot add the recovered admin key yet: {problem}")
                    }
                }
            }
            sleep(RECOVERED_KEY_POLL).await;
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
