//! Splits under traffic: alone, beside another fault, and with a crash at each of their stages.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rand::prelude::*;
use tokio::task::JoinSet;

use super::crashes::{arm, assert_aborted};
use super::disks::cut_power;
use super::filling_disks::{fill, make_room, reserve_bytes};
use crate::Server;
use crate::faults::model::Seen;
use crate::faults::round::Stage;
use crate::faults::testbed::{SLICES, Slot, Testbed, view};
use crate::faults::traffic::{Ask, Outcome, PATIENCE, Traffic};
use crate::shards::{self, POINTS, is_splitting};

/// The crash points of a split, in the order in which it passes them.
const STAGES: [&str; 5] =
    ["split-copy", "split-applied", "split-started", "split-checkpoint", "split-finish"];
/// Only the meta group's leader passes this one.
const LAST_STAGE: &str = STAGES[STAGES.len() - 1];
const ASK_EVERY: Duration = Duration::from_millis(100);
/// Shorter than the time for which routers send a new shard's keys to its parent.
const WRITE_EVERY: Duration = Duration::from_millis(10);
/// A split beside a fault is asked for between these times, counted from the fault's start.
const EARLIEST_MILLIS: i64 = -400;
const LATEST_MILLIS: i64 = 400;

/// A split that a round has asked for.
pub struct Split {
    parent: u16,
    /// How many shards there were before. It is also the new shard's id.
    shards: usize,
    asking: JoinSet<()>,
}

/// Sends the request to one router after another until it is taken. Its idempotency key must keep
/// that from splitting the shard twice.
async fn keep_asking(traffic: Arc<Traffic>, ask: Ask) {
    loop {
        if let Some(router) = traffic.any_router()
            && let Outcome::Definite(answer) = ask.send(&router, PATIENCE).await
        {
            answer.is(202);
            return;
        }
        tokio::time::sleep(ASK_EVERY).await;
    }
}

/// Any shard that has more than one slice.
fn wide_shard(stage: &mut Stage<'_>) -> u16 {
    let ranges = (0..).zip(shards::ranges(&stage.before));
    let wide = ranges.filter(|(_, range)| range.end - range.start > POINTS / SLICES);
    wide.choose(stage.rng).expect("a shard is wide enough to split").0
}

impl Split {
    /// Asks for the split in the background, after `delay`.
    fn ask(stage: &mut Stage<'_>, delay: Duration) -> Self {
        let parent = wide_shard(stage);
        let ask = Ask::api("POST", &format!("/cluster/shards/{parent}/split"));
        let asked =
            keep_asking(stage.traffic.clone(), ask.with_idempotency_key(stage.rng.random()));
        let mut asking = JoinSet::new();
        asking.spawn(async move {
            tokio::time::sleep(delay).await;
            asked.await;
        });
        Self { parent, shards: stage.before.shards.len(), asking }
    }

    /// Asks for a split at about the time of the fault that the caller does next.
    pub async fn beside_a_fault(stage: &mut Stage<'_>) -> Self {
        let millis = stage.rng.random_range(EARLIEST_MILLIS..LATEST_MILLIS);
        let [lead, delay] =
            [-millis, millis].map(|n| Duration::from_millis(n.max(0).unsigned_abs()));
        let split = Self::ask(stage, delay);
        tokio::time::sleep(lead).await;
        split
    }

    async fn is_done(&self, bed: &Testbed) -> bool {
        let status = view(&bed.witness()).await;
        status.is_some_and(|status| status.shards.len() > self.shards && !is_splitting(&status))
    }

    /// Waits for a settled cluster, which must have just this one new shard. A split may have been
    /// cancelled only where `disks_filled`.
    pub async fn finish(mut self, bed: &mut Testbed, disks_filled: bool) {
        let taken = async |_: &mut Testbed| self.asking.try_join_next();
        if let Err(error) = bed.until("the split is asked for", taken).await {
            std::panic::resume_unwind(error.into_panic());
        }
        let ended =
            async |bed: &mut Testbed| bed.settled_view().await.filter(|it| !is_splitting(it));
        let status = bed.until("the split ends, and the cluster settles", ended).await;
        let parents: Vec<_> = status.shards[self.shards..].iter().map(|new| new.parent).collect();
        let is_right = parents == [Some(self.parent)] || (disks_filled && parents.is_empty());
        assert!(is_right, "a split of shard {} made shards of {parents:?}", self.parent);
    }
}

/// Both halves of the shard are written to all the time, so that some writes meet the switch.
pub async fn under_writes(stage: &mut Stage<'_>) {
    maybe_checkpoint(stage).await;
    let (split, traffic) = (Split::ask(stage, Duration::ZERO), stage.traffic);
    let halves = shards::halves(&shards::ranges(&stage.before)[usize::from(split.parent)]);
    let routers: Vec<_> =
        stage.bed.regulars().into_iter().map(|slot| stage.bed.cluster[slot].http.clone()).collect();
    let is_over = Cell::new(false);
    // A write is never dropped half-way, since the record would then lack a link that may exist.
    let write = async {
        while !is_over.get() {
            join_all(routers.iter().map(|router| traffic.write_to(router, &halves))).await;
            tokio::time::sleep(WRITE_EVERY).await;
        }
    };
    tokio::join!(write, async {
        split.finish(stage.bed, false).await;
        is_over.set(true);
    });
    stage.hold().await;
}

/// Without a checkpoint, a young shard has all of its links in memory and none to copy.
async fn maybe_checkpoint(stage: &mut Stage<'_>) {
    if stage.rng.random() {
        stage.checkpoints(&stage.bed.nodes(), 1).await;
    }
}

/// Restarts these nodes so that they abort at `point`.
async fn arm_all(stage: &mut Stage<'_>, armed: &[Slot], point: &str) {
    maybe_checkpoint(stage).await;
    armed.iter().for_each(|&slot| arm(stage.bed, slot, point, 1));
    stage.bed.settled().await;
}

/// The one of these nodes that has aborted, if any has.
fn aborted(bed: &mut Testbed, armed: &[Slot]) -> Option<Slot> {
    armed.iter().copied().find(|&slot| bed.exit_status(slot).map(assert_aborted).is_some())
}

/// Ends nodes at the same moment, with or without what they have not synced.
fn stop(bed: &mut Testbed, slots: &[Slot], cuts_power: bool) {
    if cuts_power {
        return cut_power(bed, slots);
    }
    slots.iter().for_each(|&slot| bed.cluster[slot].pause());
    slots.iter().for_each(|&slot| bed.kill(slot));
}

async fn stop_one(stage: &mut Stage<'_>, cuts_power: bool) {
    let point = STAGES[stage.case % STAGES.len()];
    // Any node can come to lead the meta group, so each that does aborts in turn.
    let mut armed = if point == LAST_STAGE { stage.bed.nodes() } else { vec![stage.leader()] };
    stage.figures.push(format!("at {point}"));
    arm_all(stage, &armed, point).await;
    let split = Split::ask(stage, Duration::ZERO);
    let what = format!("a node reaches {point}");
    let mut victim = Some(stage.bed.until(&what, async |bed| aborted(bed, &armed)).await);
    while let Some(slot) = victim {
        stop(stage.bed, &[slot], cuts_power);
        armed.retain(|&other| other != slot);
        // A node that stays down leaves the others to end the split.
        if point == LAST_STAGE || stage.rng.random() {
            stage.bed.spawn(slot);
        }
        let next = async |bed: &mut Testbed| match aborted(bed, &armed) {
            None => split.is_done(bed).await.then_some(None),
            another => Some(another),
        };
        victim = stage.bed.until("the split ends", next).await;
    }
    stage.ride_out().await;
    // These would abort in a later split.
    armed.iter().for_each(|&slot| stage.bed.kill(slot));
    stage.bed.heal().await;
    split.finish(stage.bed, false).await;
}

/// Restores what is salvaged from a single node's folder into another node, and follows every link there.
async fn salvage(stage: &Stage<'_>, slot: Slot) {
    let (lab, traffic) = (stage.bed.lab(), stage.traffic);
    let (file, links) = (lab.fresh_name("salvaged"), traffic.newest_links(usize::MAX));
    lab.cli(["salvage", &file, "--data"]).arg(&stage.bed.cluster[slot].data).run().await.exits(0);
    let other = Server::single(lab, &[]).await;
    other.cli(["restore", &file]).run().await.exits(0);
    for link in links {
        let seen = traffic.follow(Some(other.http.clone()), link.clone()).await;
        assert!(seen != Seen::Nothing, "{} got no answer after the salvage", link.key);
    }
}

async fn stop_all(stage: &mut Stage<'_>, cuts_power: bool) {
    let (point, mut nodes) = (STAGES[stage.case % STAGES.len()], stage.bed.nodes());
    stage.figures.push(format!("at {point}"));
    arm_all(stage, &nodes, point).await;
    let split = Split::ask(stage, Duration::ZERO);
    stage.bed.until(&format!("a node reaches {point}"), async |bed| aborted(bed, &nodes)).await;
    stop(stage.bed, &nodes, cuts_power);
    if let [only] = nodes[..] {
        salvage(stage, only).await;
    }
    // Any majority must hold every acknowledged write, and be enough to end the split.
    nodes.shuffle(stage.rng);
    stage.bed.start_a_majority(&nodes).await;
    stage.bed.until("the split ends", async |bed| split.is_done(bed).await.then_some(())).await;
    stage.ride_out().await;
    stage.bed.heal().await;
    split.finish(stage.bed, false).await;
}

pub async fn crash_one(stage: &mut Stage<'_>) {
    stop_one(stage, false).await;
}

pub async fn crash_all(stage: &mut Stage<'_>) {
    stop_all(stage, false).await;
}

pub async fn cut_one(stage: &mut Stage<'_>) {
    stop_one(stage, true).await;
}

pub async fn cut_all(stage: &mut Stage<'_>) {
    stop_all(stage, true).await;
}

/// The split says what it waits for, and goes on by itself once there is room.
pub async fn without_room(stage: &mut Stage<'_>) {
    let nodes = stage.bed.nodes();
    fill(stage.bed, &nodes, 6).await;
    let all_full = async |bed: &mut Testbed| {
        view(&bed.witness()).await.filter(|status| status.nodes.iter().all(|node| node.disk_full))
    };
    stage.bed.until("every disk is full", all_full).await;
    let split = Split::ask(stage, Duration::ZERO);
    let waits = async |bed: &mut Testbed| {
        let split = view(&bed.witness()).await?.shards.swap_remove(split.parent.into()).split?;
        split.waiting_for.filter(|cause| cause.contains("free space"))
    };
    stage.bed.until("the split waits for room", waits).await;
    stage.hold().await;
    assert!(!split.is_done(stage.bed).await, "a shard was split on full disks");
    make_room(stage, &nodes).await;
    split.finish(stage.bed, false).await;
}

/// A crash holds the split up in mid-copy, and the disks fill meanwhile. The command that watches it
/// must say that it was cancelled, and what was copied must not harm the next split.
pub async fn cancelled(stage: &mut Stage<'_>) {
    let (nodes, parent) = (stage.bed.nodes(), wide_shard(stage).to_string());
    arm_all(stage, &nodes, STAGES[0]).await;
    let free = reserve_bytes(stage.bed, nodes[0]).await * 5 / 8;
    let command = || stage.bed.cluster.cli(["cluster", "split", &parent]);
    let (first, second) = (command(), command());
    let fill_in_mid_copy = async {
        stage.bed.until("a node copies", async |bed| aborted(bed, &nodes)).await;
        stop(stage.bed, &nodes, false);
        for &slot in &nodes {
            stage.bed.disk(slot).leave_free(free).expect("the disk fills");
        }
        stage.bed.heal().await;
    };
    tokio::join!(first.run(), fill_in_mid_copy).0.exits(1).says("was cancelled");
    make_room(stage, &nodes).await;
    assert_eq!(stage.bed.settled().await.shards.len(), stage.before.shards.len());
    second.run().await.exits(0);
    assert_eq!(stage.bed.settled().await.shards.len(), stage.before.shards.len() + 1);
}
