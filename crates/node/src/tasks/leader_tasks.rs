//! The commands that a leader proposes by itself: moving its group's clock on, and folding clicks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use linkraft_cluster::Cluster;
use linkraft_schema::command::Op;
use linkraft_schema::directory::ReplicaId;
use linkraft_schema::outcome::Outcome;
use linkraft_supervisor::memory;
use tokio::time::{Instant, sleep};

use crate::control::Node;
use crate::raft::Replica;

const INTERVAL: Duration = Duration::from_secs(1);
const CLOCK_INTERVAL: Duration = Duration::from_secs(300);
/// How many groups are woken in one round only to move their clocks. The others' turn comes later, and
/// no time is lost by that.
const CLOCKS_A_ROUND: usize = 8;
/// Of all shards together. Each row takes about 32 bytes of memory.
const UNFOLDED_CLICK_ROWS: usize = 2 << 20;
/// Of one shard. Each adds a binary search to a read of a link's clicks.
const UNFOLDED_CLICK_BATCHES: usize = 256;
/// Between the steps of all shards together. They fold at about the same time, and at full speed
/// that holds requests up for most of a second.
const LONGEST_FOLD_PAUSE: Duration = Duration::from_millis(50);

/// How much of a shard's room for unfolded clicks is taken, where 1 is all of it.
#[derive(Clone, Copy)]
struct Backlog(f64);

impl Backlog {
    fn new(batches: usize, rows: usize, shards: u16) -> Self {
        let of_rows = rows as f64 * f64::from(shards) / memory::scaled(UNFOLDED_CLICK_ROWS) as f64;
        Self(of_rows.max(batches as f64 / UNFOLDED_CLICK_BATCHES as f64))
    }

    fn is_due(self) -> bool {
        self.0 >= 0.5
    }

    /// Between two steps of a fold. It shrinks as the room does, so folding settles at the pace
    /// that clicks come in.
    fn pause(self) -> Duration {
        LONGEST_FOLD_PAUSE.mul_f64((2.0 * (1.0 - self.0)).clamp(0.0, 1.0))
    }
}

impl Node {
    pub async fn run_leader_tasks(self: Arc<Self>) {
        // The term that each replica leads in, and since when its group's clock has stood still.
        let mut leads: BTreeMap<ReplicaId, (u64, Instant)> = BTreeMap::new();
        loop {
            sleep(INTERVAL).await;
            let shards = self.cluster.directory().shards.count();
            let earlier_leads = std::mem::take(&mut leads);
            let mut clocks = 0;
            for replica in self.replicas() {
                if !replica.raft.is_leader() {
                    continue;
                }
                let term = replica.metrics(|metrics| metrics.current_term);
                let mut since = earlier_leads
                    .get(&replica.id)
                    .filter(|lead| lead.0 == term)
                    .map_or_else(Instant::now, |lead| lead.1);
                let is_clock_due = since.elapsed() >= CLOCK_INTERVAL;
                clocks += usize::from(is_clock_due);
                if ((is_clock_due && clocks <= CLOCKS_A_ROUND) || replica.backlog(shards).is_due())
                    && !replica.is_maintaining.swap(true, Ordering::AcqRel)
                {
                    // Only time that passed within one term is counted, so none is counted twice.
                    let secs = std::mem::replace(&mut since, Instant::now()).elapsed().as_secs();
                    let maintain = replica.clone().maintain(self.cluster.clone(), secs, shards);
                    self.supervisor().spawn("tick_and_fold", maintain);
                }
                leads.insert(replica.id, (term, since));
            }
        }
    }
}

impl Replica {
    fn backlog(&self, shards: u16) -> Backlog {
        self.state.summary(|now| Backlog::new(now.click_batches, now.click_rows, shards))
    }

    /// A step that fails is taken up again by the next round, here or on the next leader.
    async fn step(&self, cluster: &Cluster, op: Op) -> bool {
        self.propose_own(cluster.version(), op).await == Ok(Some(Outcome::More))
    }

    /// Moves the clock on by `secs`, removes what has expired, and folds the clicks.
    async fn maintain(self: Arc<Self>, cluster: Arc<Cluster>, mut secs: u64, shards: u16) {
        while self.step(&cluster, Op::Tick { secs: std::mem::take(&mut secs) }).await {}
        if self.state.summary(|summary| summary.click_batches > 0) {
            while self.step(&cluster, Op::FoldClicks).await {
                sleep(self.backlog(shards).pause() * shards.into()).await;
            }
        }
        self.is_maintaining.store(false, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fold_begins_slowly_and_is_at_full_speed_once_the_room_is_gone() {
        let by_rows =
            |eighths| Backlog::new(1, memory::scaled(UNFOLDED_CLICK_ROWS) / 16 * eighths / 8, 16);
        let by_batches = |eighths| Backlog::new(UNFOLDED_CLICK_BATCHES * eighths / 8, 1, 16);
        for backlog in [by_rows, by_batches] {
            assert!(!backlog(3).is_due() && backlog(4).is_due());
            let pauses = [1, 4, 6, 8, 80].map(|eighths| backlog(eighths).pause().as_millis());
            assert_eq!(pauses, [50, 50, 25, 0, 0]);
        }
    }
}
