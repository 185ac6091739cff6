//! The moves that scenarios share: choosing victims, and waiting until the traffic has met a fault.

use std::time::Duration;

use futures_util::future::join_all;
use linkraft_core::api::{LinkPatch, NewLink};
use rand::prelude::*;

use crate::faults::round::{REQUESTS_DURING_FAULT, Stage};
use crate::faults::testbed::{Slot, Testbed};
use crate::faults::traffic::{Ask, PATIENCE};

/// Outlasts the second for which a router may show an old value.
pub const PAST_FRESHNESS: Duration = Duration::from_millis(1300);

/// Together they are more than a checkpoint's worth, a sixteenth of the nodes' 8 MiB cache.
const BALLAST_LINKS: usize = 20;
const BALLAST_URL_BYTES: usize = 30_000;
/// About what one [`churn`] writes.
pub const CHURN_BYTES: usize = BALLAST_LINKS * BALLAST_URL_BYTES;

impl Stage<'_> {
    /// The leader of any group.
    pub fn leader(&mut self) -> Slot {
        let groups = self.before.shards.iter().map(|shard| &shard.group).chain([&self.before.meta]);
        let leader = groups.filter_map(|group| group.leader).choose(self.rng);
        self.bed.cluster.place_of(&self.before, leader.expect("a settled cluster has leaders"))
    }

    /// The node that leads the fewest shards.
    pub fn follower(&self) -> Slot {
        let node = self.before.nodes.iter().min_by_key(|node| node.leaders).expect("a node");
        self.bed.cluster.place_of(&self.before, node.id)
    }

    /// The other nodes, in any order.
    pub fn others(&mut self, slot: Slot) -> Vec<Slot> {
        let mut others = self.bed.nodes();
        others.retain(|&other| other != slot);
        others.shuffle(self.rng);
        others
    }

    async fn sent_beyond(&mut self, start: u64) {
        let (traffic, goal) = (self.traffic, start + REQUESTS_DURING_FAULT);
        self.bed.until("traffic flows", async |_| (traffic.sent() >= goal).then_some(())).await;
    }

    /// Lets the fault last for this long, and until enough traffic has met it.
    pub async fn hold_for(&mut self, least: Duration) {
        let start = self.traffic.sent();
        tokio::time::sleep(least).await;
        self.sent_beyond(start).await;
    }

    pub async fn hold(&mut self) {
        self.hold_for(Duration::ZERO).await;
    }

    /// Waits until every shard takes writes.
    pub async fn writes_resume(&mut self) {
        let traffic = self.traffic;
        let write = async |bed: &mut Testbed| {
            traffic.write_to_every_shard(&bed.witness()).await.then_some(())
        };
        self.bed.until("every shard takes writes in spite of the fault", write).await;
    }

    /// Waits for a write on each shard and then for no lag, so that the node has applied every link
    /// that was acknowledged before.
    pub async fn catches_up(&mut self, slot: Slot) {
        self.writes_resume().await;
        let id = self.bed.node_in(&self.before, slot).expect("a member").to_string();
        let caught_up = async |bed: &mut Testbed| {
            let status = bed.settled_view().await?;
            status.shards.iter().all(|shard| shard.group.lag.get(&id) == Some(&0)).then_some(())
        };
        self.bed.until("the node has caught up", caught_up).await;
    }

    /// Waits until the cluster works in spite of the fault, and the traffic has met both.
    pub async fn ride_out(&mut self) {
        let start = self.traffic.sent();
        self.writes_resume().await;
        self.sent_beyond(start).await;
    }

    /// Keeps the disks busy until `is_done`, by rewriting a few large links so the store stays small.
    pub async fn churn_until<T>(
        &mut self,
        what: &str,
        mut is_done: impl AsyncFnMut(&mut Testbed) -> Option<T>,
    ) -> T {
        self.bed
            .until(what, async |bed| {
                let done = is_done(bed).await;
                if done.is_none() {
                    churn(bed).await;
                }
                done
            })
            .await
    }

    /// Churns until these nodes have made `count` more checkpoints each.
    pub async fn checkpoints(&mut self, nodes: &[Slot], count: u32) {
        let made = async |bed: &Testbed, slot| bed.metric(slot, "checkpoint_seconds_count").await;
        let mut goals = Vec::new();
        for &slot in nodes {
            let before = self.bed.until("metrics", async |bed| made(bed, slot).await).await;
            goals.push((slot, before + f64::from(count)));
        }
        for (slot, goal) in goals {
            self.churn_until("checkpoints", async |bed| {
                made(bed, slot).await.filter(|&n| n >= goal)
            })
            .await;
        }
    }
}

/// These links are in the default domain, which the model leaves out, so their answers do not matter.
pub async fn churn(bed: &Testbed) {
    let router = bed.witness();
    let rewrite = async |index: usize| {
        let (code, padding) = (format!("ballast-{index}"), "x".repeat(BALLAST_URL_BYTES));
        let url = format!("https://example.com/{}/{padding}", rand::random::<u64>());
        let patch = LinkPatch { url: Some(url.clone()), ..LinkPatch::default() };
        let edit = Ask::api("PATCH", &format!("/links/{code}")).json(&patch);
        if edit.send(&router, PATIENCE).await.status() == Some(404) {
            let link = NewLink { code: Some(code), ..NewLink::new(url) };
            Ask::api("POST", "/links").json(&link).send(&router, PATIENCE).await;
        }
    };
    join_all((0..BALLAST_LINKS).map(rewrite)).await;
}
