//! One snapshot is enough for a follower, however much is written while it is on its way.
//!
//! The receiver is paused in the middle of its copy, which so outlasts any number of checkpoints.

use linkraft_client::NewLink;
use linkraft_core::limits::FOLLOWER_GRACE;
use linkraft_tests::faults::metric;
use linkraft_tests::links::{shorten_all, url};
use linkraft_tests::{Cluster, wait};

use crate::lab;

const RECEIVER: usize = 2;
const URL_BYTES: usize = 30_000;
/// With the smallest cache, this many links are more than a checkpoint's worth.
const BATCH_LINKS: usize = 25;
/// Snapshots are sent at a limited rate, so this many take at least a second.
const STORED_LINKS: usize = 1600;
/// The log is purged to the checkpoint before the last, and the first may have begun too early.
const CHECKPOINTS_TO_PURGE: f64 = 4.0;
const BEGUN: &str = "sending a snapshot of shard 0";
const INSTALLED: &str = "installed a snapshot of shard 0";

struct Copying {
    cluster: Cluster,
    links: usize,
}

impl Copying {
    async fn write(&mut self) {
        let long = |n| NewLink::new(url(format!("{n}/{}", "x".repeat(URL_BYTES))));
        let batch = (self.links..).take(BATCH_LINKS).map(long);
        self.links += shorten_all(&self.cluster[0].client(), batch).await.len();
    }

    /// Writes until both other nodes have purged whatever of their logs they are willing to.
    async fn write_until_purged(&mut self) {
        let others = [0, 1].map(|place| self.cluster[place].http.clone());
        let made = async |place: usize| {
            metric(&others[place], "checkpoint_seconds_count").await.expect("a node has metrics")
        };
        let before = [made(0).await, made(1).await];
        for place in [0, 1] {
            wait::until("checkpoints are made", async || {
                self.write().await;
                made(place).await >= before[place] + CHECKPOINTS_TO_PURGE
            })
            .await;
        }
    }

    /// Gives a cluster whose receiver is paused several checkpoints into its copy, and the sender.
    async fn start() -> (Self, usize) {
        let flags = [("shards", "1"), ("cache-mb", "8")];
        let cluster = Cluster::start(&lab().await, 3, &flags).await;
        let mut copying = Self { cluster, links: 0 };
        copying.cluster[RECEIVER].stop().await;
        let forgotten = tokio::time::sleep(FOLLOWER_GRACE);
        while copying.links < STORED_LINKS {
            copying.write().await;
        }
        forgotten.await;
        copying.write_until_purged().await;

        let cluster = &mut copying.cluster;
        cluster[RECEIVER].spawn();
        let has_begun = |&place: &usize| cluster[place].log().contains(BEGUN);
        let sender =
            wait::value("a copy begins", async || [0, 1].into_iter().find(has_begun)).await;
        cluster[RECEIVER].pause();
        assert!(!cluster[RECEIVER].log().contains(INSTALLED), "the copy ended before the pause");
        copying.write_until_purged().await;
        (copying, sender)
    }

    async fn assert_one_snapshot_is_enough(mut self) {
        self.cluster[RECEIVER].logs(INSTALLED).await;
        self.write().await;
        self.cluster.settled().await;
        let begun = self.cluster.servers.iter().map(|server| server.log().matches(BEGUN).count());
        assert_eq!(begun.sum::<usize>(), 1, "the copy was begun again");
        assert!(self.cluster.client().verify().await.unwrap().ok);
    }
}

#[tokio::test]
async fn the_log_is_kept_for_a_follower_that_is_receiving_a_snapshot() {
    let (mut copying, _) = Copying::start().await;
    copying.cluster[RECEIVER].resume();
    copying.assert_one_snapshot_is_enough().await;
}

#[tokio::test]
async fn a_new_leader_takes_over_a_snapshot_that_is_on_its_way() {
    let (mut copying, sender) = Copying::start().await;
    let (cluster, successor) = (&mut copying.cluster, 1 - sender);
    cluster[sender].pause();
    cluster[RECEIVER].resume();
    let serves_receiver = async || cluster[successor].log().contains("snapshot of shard 0");
    wait::until("the new leader turns to the receiver", serves_receiver).await;
    cluster[sender].resume();
    copying.assert_one_snapshot_is_enough().await;
}
