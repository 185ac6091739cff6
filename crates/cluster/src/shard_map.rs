//! Keeping the shard map right while shards split.
//!
//! A shard that has split says so in every answer that a caller with the old map could get wrong.
//! The caller has the plan from the directory already, so it completes its own copy and goes on
//! without waiting for the meta group.

use std::sync::Arc;

use linkraft_core::limits;
use linkraft_core::problem::Problem;
use linkraft_core::shard::{Point, ShardId};
use linkraft_schema::directory::Directory;
use linkraft_schema::split::Cut;
use tokio::time::{Instant, timeout};

use crate::Cluster;
use crate::leaders::HURRY_INTERVAL;

impl Cluster {
    pub fn shard_of(&self, point: Point) -> ShardId {
        self.directory.borrow().shards.shard_of(point)
    }

    /// Whether the map has this cut.
    pub fn knows(&self, cut: Cut) -> bool {
        self.directory.borrow().shards.is_cut_at(cut.at)
    }

    /// Takes in that a shard has made this cut, and says whether the map has it now. It has not if
    /// this copy of the directory is older than the plan.
    pub fn note_cut(&self, cut: Cut) -> bool {
        if self.knows(cut) {
            return true;
        }
        let mut directory = self.directory();
        if directory.split.as_ref().is_some_and(|split| split.cut == cut) {
            Arc::make_mut(&mut directory).divide();
            self.learn(directory);
        }
        self.knows(cut)
    }

    /// Like [`Self::note_cut`], but waits a while for a newer directory if it has to.
    pub async fn learn_cut(&self, cut: Cut) {
        let (mut updates, deadline) = (self.subscribe(), Instant::now() + limits::LEADER_WAIT);
        while !self.note_cut(cut) && Instant::now() < deadline {
            self.hurry.notify_waiters();
            timeout(HURRY_INTERVAL, updates.changed()).await.ok();
        }
    }

    /// Does `work`, and does it again if it fails while the map changes. It must be safe to repeat.
    pub async fn across_splits<T, F: Future<Output = Result<T, Problem>>>(
        &self,
        mut work: impl FnMut(Arc<Directory>) -> F,
    ) -> Result<T, Problem> {
        loop {
            let directory = self.directory();
            let count = directory.shards.count();
            match work(directory).await {
                Err(_) if self.directory.borrow().shards.count() > count => {}
                result => return result,
            }
        }
    }
}
