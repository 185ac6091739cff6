//! Copying large shards to an empty node while heavy writes go on.
//!
//! Each scenario has a cluster of its own, because it needs its own settings and a store of a known size.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use linkraft_core::api::{ClusterStatus, NewLink, NodeId};

use crate::faults::round::Stage;
use crate::faults::testbed::{metric, view};
use crate::faults::traffic::{Bulk, BulkFlow};
use crate::links::{shorten_all, url};
use crate::{Cluster, Server, wait};

/// A call that takes this long has met a stall. An election takes under a second.
const STALL: Duration = Duration::from_secs(3);
/// On top of the usual patience, a copy is given this long for each link.
pub const COPY_TIME_A_LINK: Duration = Duration::from_micros(500);
/// How much is written before a change begins, and after it has ended.
const STEADY_LINKS: usize = 8000;
/// After this many, the start of the log is purged, so that a new replica needs a snapshot.
const CHECKPOINTS_TO_PURGE: u32 = 3;
/// Longer than a leader's lease, and shorter than the silence that ends a connection.
const HICCUP: Duration = Duration::from_millis(1200);
/// The place of the node that is wiped.
const WIPED: usize = 2;
/// Links that bring checkpoints sooner.
const BALLAST_LINKS: usize = 50;
const BALLAST_URL_BYTES: usize = 30_000;

struct Setup {
    flags: &'static [(&'static str, &'static str)],
    links: usize,
    url_bytes: usize,
}

/// One shard that is many times the cache, so that a copy lasts for many checkpoints.
const SMALL_CACHE: Setup =
    Setup { flags: &[("shards", "1"), ("cache-mb", "8")], links: 250_000, url_bytes: 500 };
const DEFAULTS: Setup = Setup { flags: &[], links: 5_000_000, url_bytes: 100 };

/// A loaded cluster, whose first node takes steady writes.
struct Busy {
    cluster: Cluster,
    bulk: Arc<Bulk>,
    flow: BulkFlow,
    links: usize,
}

impl Busy {
    async fn start(stage: &mut Stage<'_>, nodes: usize, setup: &Setup) -> Self {
        let engine = stage.bed.cluster[0].flags["engine"].clone();
        let flags = [setup.flags, &[("engine", &engine)]].concat();
        let cluster = Cluster::start(stage.bed.lab(), nodes, &flags).await;
        let (links, router) = (stage.links.unwrap_or(setup.links), cluster[0].http.clone());
        let router = move || Some(router.clone());
        let bulk = Bulk::load(&cluster[0].client(), router, links, setup.url_bytes).await;
        stage.figures.push(format!("loading: {}", bulk.figures()));
        let busy = Self { flow: bulk.start(), cluster, bulk, links };
        busy.write_steadily().await;
        for server in &busy.cluster.servers {
            for count in 1..=CHECKPOINTS_TO_PURGE {
                let made = async || metric(&server.http, "checkpoint_seconds_count").await;
                wait::until("a checkpoint", async || made().await >= Some(count.into())).await;
            }
        }
        stage.figures.push(format!("before: {}", busy.bulk.take_figures()));
        busy
    }

    async fn write_steadily(&self) {
        let goal = self.bulk.figures().acknowledged + STEADY_LINKS;
        wait::until("batches are taken", async || self.bulk.figures().acknowledged >= goal).await;
    }

    /// How many snapshots have been begun, of each group to each node.
    fn snapshots(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for server in &self.cluster.servers {
            for line in server.whole_log().lines() {
                if let Some((_, copy)) = line.split_once("sending a snapshot of ") {
                    *counts.entry(copy.into()).or_default() += 1;
                }
            }
        }
        counts
    }

    /// Waits until `holds` is true of the cluster, and panics as soon as a copy is begun again.
    async fn until(&self, what: &str, holds: impl Fn(&ClusterStatus) -> bool) -> ClusterStatus {
        let limit = wait::PATIENCE + COPY_TIME_A_LINK * self.links as u32;
        let mut last = None;
        let status = wait::within(limit, async || {
            let snapshots = self.snapshots();
            assert!(snapshots.values().all(|&n| n == 1), "a copy was begun again: {snapshots:?}");
            last = view(&self.cluster[0].http).await;
            last.clone().filter(&holds)
        });
        let (status, figures) = (status.await, self.bulk.figures());
        let shards = last.map(|status| status.shards);
        status.unwrap_or_else(|| panic!("gave up waiting for: {what}\n{figures}\n{shards:?}"))
    }

    /// Pauses the wiped node in mid-copy until the others have had time to purge their logs. With default
    /// settings, only a far larger shard than a test can load takes that long by itself.
    async fn hold_up_a_copy(&mut self, id: NodeId) {
        let is_to_it =
            |copy: &&String| copy.starts_with("shard") && copy.ends_with(&format!(" {id}"));
        let begun = |busy: &Self| busy.snapshots().keys().filter(is_to_it).count();
        wait::until("a copy begins", async || begun(self) > 0).await;
        self.cluster[WIPED].pause();
        let installed = self.cluster[WIPED].log().matches("installed a snapshot of shard").count();
        assert!(installed < begun(self), "the copy ended before it was held up");

        let (client, others) = (self.cluster[0].client(), &self.cluster.servers[..WIPED]);
        let made = async |server: &Server| metric(&server.http, "checkpoint_seconds_count").await;
        let long = |_| {
            NewLink::new(url(format!(
                "{}/{}",
                rand::random::<u64>(),
                "x".repeat(BALLAST_URL_BYTES)
            )))
        };
        for (server, before) in others.iter().zip(join_all(others.iter().map(made)).await) {
            let goal = before.expect("a node has metrics") + f64::from(CHECKPOINTS_TO_PURGE);
            wait::until("checkpoints", async || {
                shorten_all(&client, (0..BALLAST_LINKS).map(long)).await;
                made(server).await >= Some(goal)
            })
            .await;
        }
        self.cluster[WIPED].resume();
    }

    /// Notes how the writes have fared since the last such note, which must be well.
    fn assert_unharmed(&self, stage: &mut Stage<'_>, during: &str) {
        let figures = self.bulk.take_figures();
        stage.figures.push(format!("{during}: {figures}"));
        let is_unharmed = figures.failed_calls == 0 && figures.slowest_call < STALL;
        assert!(is_unharmed, "writes failed or stalled: {:#?}", stage.figures);
    }

    /// Ends the writes, and reads everything back.
    async fn finish(self, stage: &mut Stage<'_>) {
        let snapshots = self.snapshots();
        let Self { mut cluster, bulk, flow, .. } = self;
        flow.finish().await;
        let shards = cluster.start_all().await.shards.len();
        for shard in (0..shards).map(|shard| format!("shard {shard} ")) {
            let was_copied = snapshots.keys().any(|copy| copy.starts_with(&shard));
            assert!(was_copied, "{shard}was caught up from the log alone: {snapshots:?}");
        }
        let findings = bulk.check_all(&cluster[0].client()).await;
        assert!(findings.is_empty(), "{findings:#?}");
        let verification = cluster[0].client().verify().await.expect("the replicas are compared");
        assert!(verification.ok, "replicas differ: {verification:?}");
        stage.figures.push(format!(
            "snapshots, for {shards} shards and meta: {snapshots:?}; \
             all {} links read back, and the replicas agree",
            bulk.acknowledged()
        ));
    }
}

/// Whether the wiped node has returned under this id, and node 2 is safe to stop.
fn is_replaced(status: &ClusterStatus, id: NodeId) -> bool {
    let node = |id| status.nodes.iter().find(|node| node.id == id);
    node(id).is_some() && node(2).is_some_and(|node| node.safe_to_stop)
}

/// A node is wiped twice. The first time is measured, and the second is held up in mid-copy. The second
/// node is then stopped the moment that this is said to be safe, so the wiped one is needed.
async fn wipe_and_catch_up(stage: &mut Stage<'_>, setup: &Setup) {
    let mut busy = Busy::start(stage, 3, setup).await;
    let began = Instant::now();
    busy.cluster[WIPED].wipe().spawn();
    // The founders are nodes 1 to 3, so the wiped one returns as node 4, and then as node 5.
    busy.until("the wiped node has caught up", |status| is_replaced(status, 4)).await;
    busy.assert_unharmed(stage, &format!("catching up, for {:.1?}", began.elapsed()));

    busy.until("the cluster is settled", |status| status.settled).await;
    busy.cluster[WIPED].wipe().spawn();
    busy.hold_up_a_copy(5).await;
    busy.until("the wiped node has caught up again", |status| is_replaced(status, 5)).await;
    busy.assert_unharmed(stage, "catching up through several checkpoints");
    busy.cluster[1].stop().await;
    busy.write_steadily().await;
    busy.assert_unharmed(stage, "stopping a node that was safe to stop");
    busy.finish(stage).await;
}

pub async fn with_a_small_cache(stage: &mut Stage<'_>) {
    wipe_and_catch_up(stage, &SMALL_CACHE).await;
}

pub async fn with_defaults(stage: &mut Stage<'_>) {
    wipe_and_catch_up(stage, &DEFAULTS).await;
}

/// The leader hears from nobody for a moment, in the middle of a copy. Should that cost it the lead,
/// its successor has to make a copy of its own.
pub async fn interrupt_a_copy(stage: &mut Stage<'_>) {
    const BEGUN: &str = "sending a snapshot of shard 0";
    const INSTALLED: &str = "installed a snapshot of shard 0";
    let mut busy = Busy::start(stage, 3, &Setup { links: 60_000, ..SMALL_CACHE }).await;
    let cluster = &mut busy.cluster;
    cluster[WIPED].wipe().spawn();
    let has_begun = |&place: &usize| cluster[place].log().contains(BEGUN);
    let sender = wait::value("a copy begins", async || [0, 1].into_iter().find(has_begun)).await;
    let others = [1 - sender, WIPED];
    others.iter().for_each(|&place| cluster[place].pause());
    assert!(!cluster[WIPED].log().contains(INSTALLED), "the copy ended before it was interrupted");
    tokio::time::sleep(HICCUP).await;
    others.iter().for_each(|&place| cluster[place].resume());
    cluster[WIPED].logs(INSTALLED).await;
    assert_eq!(cluster[sender].log().matches(BEGUN).count(), 1, "the copy was begun again");
    busy.finish(stage).await;
}

pub async fn grow(stage: &mut Stage<'_>) {
    let mut busy = Busy::start(stage, 1, &SMALL_CACHE).await;
    let (began, flags) = (Instant::now(), busy.cluster[0].flags.clone());
    for _ in 0..2 {
        let joiner = busy.cluster.add_node();
        joiner.flag("cache-mb", &flags["cache-mb"]).flag("engine", &flags["engine"]).spawn();
    }
    busy.until("three nodes are settled", |status| status.settled && status.nodes.len() == 3).await;
    let took = began.elapsed();
    busy.write_steadily().await;
    busy.assert_unharmed(stage, &format!("growing, for {took:.1?}"));
    busy.finish(stage).await;
}
