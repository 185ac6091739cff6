//! A node's background work: heartbeats, checkpoints, purging the log, and the housekeeping
//! commands of the groups that it leads.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use linkraft_wire::command::{MetaOp, Op, Outcome};
use linkraft_wire::directory::{ApiKey, ReplicaId};
use openraft::LogIdOptionExt;
use tokio::time::{Instant, MissedTickBehavior, sleep, timeout};

use crate::folder::disk_bytes;
use crate::node::Node;
use crate::raft::TICK;
use crate::replica::Replica;
use crate::store::Summary;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(30);
/// How many checkpoints back a leader keeps its log for a follower that is up but behind.
const CHECKPOINTS_KEPT: usize = 32;
const FOLLOWER_GRACE: Duration = Duration::from_secs(5);
const CHORE_INTERVAL: Duration = Duration::from_secs(1);
const DISK_SIZE_INTERVAL: Duration = Duration::from_secs(5);
const CLOCK_INTERVAL: Duration = Duration::from_secs(300);
/// Of all shards together. Each row takes about 32 bytes of memory.
const UNFOLDED_CLICK_ROWS: usize = 2 << 20;
/// Of one shard. Each adds a binary search to a read of a link's clicks.
const UNFOLDED_CLICK_BATCHES: usize = 128;
/// Between two steps of a fold, unless clicks are piling up. Shards fold at about the same time, and
/// at full speed that holds requests up for most of a second.
const FOLD_PAUSE: Duration = Duration::from_millis(250);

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
            timeout(CHECKPOINT_INTERVAL, self.store.checkpoint_due()).await.ok();
            self.checkpoint().await?;
            for replica in self.replicas() {
                replica.purge_log().await;
            }
        }
    }

    pub async fn checkpoint(&self) -> io::Result<()> {
        let started = Instant::now();
        self.store.checkpoint_in_turn().await.inspect_err(|error| self.halt.fail(error))?;
        self.metrics.checkpoint_seconds.observe(started.elapsed().as_secs_f64());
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

    pub async fn do_chores(self: Arc<Self>) {
        // The term that each replica leads in, and since when its group's clock has stood still.
        let mut leads: BTreeMap<ReplicaId, (u64, Instant)> = BTreeMap::new();
        loop {
            sleep(CHORE_INTERVAL).await;
            self.exports.drop_abandoned();
            let most_rows =
                UNFOLDED_CLICK_ROWS / usize::from(self.cluster.directory().shards.count());
            let earlier_leads = std::mem::take(&mut leads);
            for replica in self.replicas() {
                replica.incoming.drop_if_abandoned();
                replica.state.drop_old_marks();
                if !replica.raft.is_leader() {
                    continue;
                }
                let term = replica.metrics(|metrics| metrics.current_term);
                let mut since = earlier_leads
                    .get(&replica.id)
                    .filter(|lead| lead.0 == term)
                    .map_or_else(Instant::now, |lead| lead.1);
                let (batches, rows) =
                    replica.state.summary(|summary| (summary.click_batches, summary.click_rows));
                let is_clock_due = since.elapsed() >= CLOCK_INTERVAL;
                let is_fold_due = batches >= UNFOLDED_CLICK_BATCHES
                    || rows >= most_rows
                    || (is_clock_due && batches > 0);
                if (is_clock_due || is_fold_due)
                    && !replica.is_housekeeping.swap(true, Ordering::AcqRel)
                {
                    // Only time that passed within one term is counted, so none is counted twice.
                    let secs = std::mem::replace(&mut since, Instant::now()).elapsed().as_secs();
                    tokio::spawn(replica.clone().keep_house(secs, is_fold_due, most_rows));
                }
                leads.insert(replica.id, (term, since));
            }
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
            sleep(CHORE_INTERVAL).await;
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

    async fn keep_house(self: Arc<Self>, secs: u64, fold_clicks: bool, most_rows: usize) {
        let chores = [
            Some((Op::Tick { secs }, Op::Tick { secs: 0 })),
            fold_clicks.then_some((Op::FoldClicks, Op::FoldClicks)),
        ];
        for (mut op, again) in chores.into_iter().flatten() {
            // A chore that fails is taken up again by the next round, here or on the next leader.
            while self.propose_own(op).await == Ok(Some(Outcome::More)) {
                op = again.clone();
                let has_time = |summary: &Summary| {
                    summary.click_rows < most_rows
                        && summary.click_batches < 2 * UNFOLDED_CLICK_BATCHES
                };
                if matches!(op, Op::FoldClicks) && self.state.summary(has_time) {
                    sleep(FOLD_PAUSE).await;
                }
            }
        }
        self.is_housekeeping.store(false, Ordering::Release);
    }
}
