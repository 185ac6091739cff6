//! Disks that fill up to their reserve, or a little into it, and are then cleared.

use std::time::Duration;

use linkraft_core::api::NodeStatus;
use rand::prelude::*;
use serde_json::json;

use super::crashes::leave_behind;
use super::stage::{CHURN_BYTES, churn};
use crate::faults::round::Stage;
use crate::faults::testbed::{Slot, Testbed, view};
use crate::links::url;
use crate::wait;

/// More than a node still takes once half of its reserve is gone.
const PAST_GRACE_BYTES: usize = 18 << 20;
/// A follower that takes entries has applied some of an acknowledged batch within this time.
const CATCH_UP_TIME: Duration = Duration::from_secs(1);
/// A status may trail the disk by this long.
const STATUS_LAG: Duration = Duration::from_secs(3);

async fn status_of(bed: &Testbed, slot: Slot) -> Option<NodeStatus> {
    let status = view(&bed.witness()).await?;
    let id = bed.node_in(&status, slot)?;
    status.nodes.into_iter().find(|node| node.id == id)
}

pub async fn reserve_bytes(bed: &mut Testbed, slot: Slot) -> u64 {
    let status = bed.until("a status", async |bed| status_of(bed, slot).await).await;
    status.disk_reserve_bytes.expect("the status gives the node's reserve")
}

/// Leaves this many eighths of each node's reserve free. A node can free some dozens of MiB by itself
/// at any time, so the eighths must be well within the level that a scenario is after.
pub async fn fill(bed: &mut Testbed, slots: &[Slot], eighths: u64) {
    for &slot in slots {
        let free = reserve_bytes(bed, slot).await * eighths / 8;
        bed.disk(slot).leave_free(free).expect("the disk fills");
    }
}

async fn until_gauge(bed: &mut Testbed, slot: Slot, name: &str, value: f64) {
    let has_value =
        async |bed: &mut Testbed| bed.metric(slot, name).await.filter(|&it| it == value);
    bed.until(&format!("{name} is {value}"), has_value).await;
}

pub async fn make_room(stage: &mut Stage<'_>, slots: &[Slot]) {
    slots.iter().for_each(|&slot| stage.bed.disk(slot).make_room().expect("the filler is removed"));
    for &slot in slots {
        until_gauge(stage.bed, slot, "disk_full", 0.0).await;
    }
    stage.ride_out().await;
}

/// Every disk warns, and is then taken into its reserve by the cluster's own writes.
pub async fn all_together(stage: &mut Stage<'_>) {
    let (nodes, router, name) = (stage.bed.nodes(), stage.bed.witness(), stage.rng.random::<u32>());
    let [kept, limited, deleted] = ["kept", "limited", "deleted"].map(|it| format!("{it}-{name}"));
    for (code, max_visits) in [(&kept, None), (&limited, Some(5)), (&deleted, None)] {
        let link = json!({"code": code, "url": url(code), "max_visits": max_visits});
        router.create(link).decided().await;
    }

    fill(stage.bed, &nodes, 12).await;
    for &slot in &nodes {
        until_gauge(stage.bed, slot, "disk_low", 1.0).await;
        stage.bed.cluster[slot].logs("disk space is low").await;
    }
    stage.writes_resume().await;

    let mut attempts = 0..;
    let (code, detail) = stage
        .churn_until("a create is refused", async |bed| {
            // The disks are topped up, since a compaction may have freed more than was written.
            for &slot in &nodes {
                let free = reserve_bytes(bed, slot).await + CHURN_BYTES as u64 / 2;
                bed.disk(slot).leave_free(free).expect("the disk fills");
            }
            let code = format!("refused-{name}-{}", attempts.next()?);
            let answer = bed.witness().create(json!({"code": code, "url": url(&code)})).await;
            let is_refused = answer.status == 503 && answer.json()["code"] == "disk_full";
            is_refused.then(|| (code, answer.is_problem(503, "disk_full")))
        })
        .await;
    let named = nodes.iter().filter(|&&slot| {
        let (id, data) = (stage.bed.node_in(&stage.before, slot), &stage.bed.cluster[slot].data);
        detail.contains(&format!(
            "node {}, the disk that holds {}",
            id.expect("a member"),
            data.display()
        ))
    });
    let full: Vec<Slot> = named.copied().collect();
    assert!(full.len() * 2 > nodes.len(), "the refusal does not name the disks: {detail}");
    router.api("GET", &format!("/links/{code}")).decided().await.is(404);

    // Redirects, takedowns and the meta group go on.
    fill(stage.bed, &nodes, 6).await;
    stage.hold().await;
    for code in [&kept, &limited] {
        router.visit(code).decided().await.leads_to(&url(code));
    }
    router.api("DELETE", &format!("/links/{deleted}")).decided().await.is(204);
    let key = json!({"name": format!("key-{name}"), "role": "admin"});
    router
        .api("POST", "/keys")
        .json(key)
        .idempotency_key(&name.to_string())
        .decided()
        .await
        .is(201);

    let bed = &*stage.bed;
    let is_true = async || {
        let (status, disk) = (status_of(bed, full[0]).await?, bed.disk(full[0]));
        let folder = linkraft_storage::files::disk_bytes(&bed.cluster[full[0]].data).ok()?;
        let is_near =
            |shown: Option<u64>, real: u64| shown.is_some_and(|it| it.abs_diff(real) < 1 << 20);
        let is_right = is_near(status.disk_free_bytes, disk.free_bytes().ok()?)
            && is_near(status.disk_bytes, folder);
        (status.disk_full && is_right).then_some(())
    };
    wait::within(STATUS_LAG, is_true).await.expect("the status shows the disk as it is");
    make_room(stage, &nodes).await;
}

/// Takes a little over half of a node's reserve, and so leaves what its own writes would. The rest is
/// for the compactions under way. The node may free some, so this has to be repeated.
async fn exhaust(bed: &mut Testbed, slot: Slot) {
    let free = reserve_bytes(bed, slot).await * 15 / 32;
    bed.disk(slot).leave_free(free).expect("the disk fills");
}

/// One node has lost most of its reserve, while the others have room and go on writing.
pub async fn one_of_three(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    let follows = async |bed: &mut Testbed| {
        exhaust(bed, victim).await;
        status_of(bed, victim).await.filter(|node| node.disk_full && node.leaders == 0)
    };
    stage.bed.until("the full node leads no shard", follows).await;

    for _ in 0..PAST_GRACE_BYTES / CHURN_BYTES {
        churn(stage.bed).await;
    }
    let traffic = stage.traffic;
    let has_stopped_following = async |bed: &mut Testbed| {
        exhaust(bed, victim).await;
        let held = bed.metric(victim, "links").await?;
        traffic.write_to_every_shard(&bed.witness()).await.then_some(())?;
        let has_more = async || bed.metric(victim, "links").await.filter(|&links| links > held);
        wait::within(CATCH_UP_TIME, has_more).await.is_none().then_some(())
    };
    stage.churn_until("the full node stops following", has_stopped_following).await;

    // The other two take writes, and the full one still redirects the newest links.
    stage.ride_out().await;
    stage.traffic.follow_newest_links(&stage.bed.cluster[victim].http).await;
    make_room(stage, &[victim]).await;
}

/// A node comes back to a purged log, with only its reserve left for the snapshots.
pub async fn no_room_for_a_snapshot(stage: &mut Stage<'_>) {
    let (victim, others) = leave_behind(stage).await;
    let free = reserve_bytes(stage.bed, others[0]).await * 5 / 8;
    stage.bed.disk(victim).leave_free(free).expect("the disk fills");
    stage.bed.spawn(victim);
    stage.bed.greet(victim).await;
    stage.bed.cluster[victim].logs("does not fit").await;
    stage.ride_out().await;
    let installed = "installed a snapshot of shard";
    assert!(!stage.bed.cluster[victim].log().contains(installed), "it took a snapshot regardless");
    make_room(stage, &[victim]).await;
    stage.bed.cluster[victim].logs(installed).await;
}
