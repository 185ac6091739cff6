//! Snapshots, and aborts at the points where a crash is most likely to leave half of something.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use linkraft_core::limits::FOLLOWER_GRACE;
use nix::sys::signal::Signal;
use rand::prelude::*;

use crate::faults::round::Stage;
use crate::faults::testbed::{Harm, Slot, Testbed};
use crate::{Cluster, Server};

const CRASH_AT: &str = "LINKRAFT_CRASH_AT";
/// Within this time, followers hear from their leader that they need keep no more of the log.
const HEARD_WITHIN: Duration = Duration::from_millis(500);
/// openraft puts a purge off until its attempt to reach a dead follower has failed, which takes less
/// than this. A leader that restarts before then still has the entries.
const PURGE_DELAY: Duration = Duration::from_millis(500);
/// The log is purged to the checkpoint before the last. The first may have begun too early, and the
/// last one's purge may not be on disk yet.
const CHECKPOINTS_TO_PURGE: u32 = 4;

/// Starts a node again, to abort at the `passage`th passage of `point`.
pub fn arm(bed: &mut Testbed, slot: Slot, point: &str, passage: u32) {
    bed.kill(slot);
    bed.spawn_with(slot, &[(CRASH_AT, &format!("{point}:{passage}"))]);
    bed.doom(slot);
}

pub fn assert_aborted(status: ExitStatus) {
    assert_eq!(status.signal(), Some(Signal::SIGABRT as i32), "a crash point ended with {status}");
}

async fn aborts(bed: &mut Testbed, slots: &[Slot]) {
    let any = async |bed: &mut Testbed| slots.iter().find_map(|&slot| bed.exit_status(slot));
    assert_aborted(bed.until("a node reaches its crash point", any).await);
}

/// Keeps a node down until the others have purged the entries that it lacks.
pub async fn leave_behind(stage: &mut Stage<'_>) -> (Slot, Vec<Slot>) {
    let victim = stage.leader();
    let others = stage.others(victim);
    stage.bed.kill(victim);
    stage.hold_for(FOLLOWER_GRACE + HEARD_WITHIN).await;
    stage.writes_resume().await;
    stage.checkpoints(&others, CHECKPOINTS_TO_PURGE).await;
    stage.hold_for(PURGE_DELAY).await;
    (victim, others)
}

async fn catch_up_by_snapshot(stage: &mut Stage<'_>, victim: Slot) {
    stage.bed.recover().await;
    let log = stage.bed.cluster[victim].log();
    assert!(log.contains("installed a snapshot"), "the node caught up without a snapshot");
}

pub async fn far_behind(stage: &mut Stage<'_>) {
    let (victim, _) = leave_behind(stage).await;
    catch_up_by_snapshot(stage, victim).await;
}

pub async fn garbled_snapshot(stage: &mut Stage<'_>) {
    let (victim, others) = leave_behind(stage).await;
    others.iter().for_each(|&other| stage.bed.network.harm(other, victim, Harm::Garble));
    stage.bed.spawn(victim);
    stage.bed.greet(victim).await;
    stage.hold().await;
    catch_up_by_snapshot(stage, victim).await;
}

pub async fn in_apply(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    arm(stage.bed, victim, "apply", stage.rng.random_range(1..60));
    aborts(stage.bed, &[victim]).await;
    stage.bed.spawn(victim);
    stage.ride_out().await;
}

pub async fn in_checkpoint(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    arm(stage.bed, victim, "checkpoint", stage.rng.random_range(1..=3));
    assert_aborted(stage.churn_until("a checkpoint", async |bed| bed.exit_status(victim)).await);
    stage.bed.spawn(victim);
    stage.ride_out().await;
}

pub async fn in_snapshot_send(stage: &mut Stage<'_>) {
    let (victim, senders) = leave_behind(stage).await;
    senders.iter().for_each(|&slot| arm(stage.bed, slot, "snapshot-send", 1));
    stage.bed.spawn(victim);
    aborts(stage.bed, &senders).await;
    senders.iter().for_each(|&slot| stage.bed.kill(slot));
}

pub async fn in_snapshot_install(stage: &mut Stage<'_>) {
    let (victim, _) = leave_behind(stage).await;
    arm(stage.bed, victim, "snapshot-install", stage.rng.random_range(1..=2));
    aborts(stage.bed, &[victim]).await;
}

pub async fn in_first_start(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    stage.bed.wipe(victim);
    arm(stage.bed, victim, "first-start", 1);
    aborts(stage.bed, &[victim]).await;
    stage.bed.spawn(victim);
    stage.ride_out().await;

    // A cluster is founded only once, so that crash needs another.
    let mut young = Cluster::plan(stage.bed.lab(), stage.rng.random_range(1..=2));
    for server in &mut young.servers {
        server.flags = stage.bed.cluster[victim].flags.clone();
    }
    let founder = stage.rng.random_range(..young.list_peers().servers.len());
    young[founder].set_env(CRASH_AT, "first-start");
    young.servers.iter_mut().map(Server::spawn).for_each(drop);
    assert_aborted(young[founder].exited().await);
    young[founder].env.remove(CRASH_AT);
    assert_eq!(young.start_all().await.nodes.len(), young.servers.len());
    young.client().shorten("https://example.com/").await.expect("the young cluster takes a link");
}
