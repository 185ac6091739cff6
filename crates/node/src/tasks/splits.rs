//! Copying this node's replica of a shard that is about to split, and taking a split's steps.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use linkraft_cluster::splitting::Step;
use linkraft_cluster::unexpected;
use linkraft_core::problem::Problem;
use linkraft_schema::command::{MetaOp, Op};
use linkraft_schema::directory::{Directory, Group};
use linkraft_schema::outcome::Outcome;
use linkraft_schema::split::Split;
use linkraft_supervisor::Result;
use tokio::time::{Instant, sleep, timeout};

use crate::control::Node;
use crate::fault_injection::crash_point;

/// While a replica waits for the others, checkpoints at this interval keep little in memory to divide.
const WAITING_INTERVAL: Duration = Duration::from_secs(2);

impl Node {
    pub async fn prepare_splits(self: Arc<Self>) -> Result<()> {
        let mut updates = self.cluster.subscribe();
        loop {
            let split = updates.borrow_and_update().split.clone();
            if let Some(split) = split {
                self.prepare(&split).await?;
            }
            timeout(WAITING_INTERVAL, updates.changed()).await.ok();
        }
    }

    async fn prepare(&self, split: &Split) -> Result<()> {
        let Ok(replica) = self.replica(Group::of(split.parent)) else { return Ok(()) };
        loop {
            if self.store.is_disk_full.load(Ordering::Relaxed) {
                replica.state.postpone_halves();
                return Ok(());
            }
            let (state, cut, started) = (replica.state.clone(), split.cut, Instant::now());
            if !self.supervisor().on_disk(move || state.copy_step(cut)).await? {
                break;
            }
            // Checkpoints and requests get at least half of the time.
            sleep(started.elapsed()).await;
        }
        if replica.state.copied().is_some() {
            self.checkpoint(Duration::ZERO).await?;
            replica.state.note_halves_ready();
        }
        Ok(())
    }

    /// Only the node that leads meta calls this.
    pub(super) async fn take_split_step(
        &self,
        directory: &Directory,
        step: Step<'_>,
    ) -> Result<(), Problem> {
        let (split, is_done) = match step {
            Step::Plan(shard) => {
                let count = directory.shards.count();
                self.cluster.write_meta(MetaOp::PlanSplit { shard, count }, None).await?;
                tracing::info!("splitting shard {shard}");
                return self.cluster.refresh().await.map(drop);
            }
            Step::Divide(split) => (split, self.decide(split, Op::Split(split.clone())).await?),
            Step::Cancel(split, node) => {
                tracing::warn!(
                    "the disk of node {node} is too full to split shard {}",
                    split.parent
                );
                (split, self.decide(split, Op::CancelSplit(split.cut.id)).await?)
            }
            Step::Record(split) => (split, true),
        };
        crash_point("split-finish");
        self.cluster.write_meta(MetaOp::EndSplit { id: split.cut.id, is_done }, None).await?;
        match is_done {
            true => tracing::info!("split shard {} off shard {}", split.child, split.parent),
            false => tracing::info!("cancelled the split of shard {}", split.parent),
        }
        self.cluster.refresh().await.map(drop)
    }

    /// Has the parent's log decide, and says whether the split has been carried out.
    async fn decide(&self, split: &Split, op: Op) -> Result<bool, Problem> {
        match self.cluster.write_one(Group::of(split.parent), op).await? {
            Outcome::Divided(is_done) => Ok(is_done),
            _ => Err(unexpected()),
        }
    }
}
