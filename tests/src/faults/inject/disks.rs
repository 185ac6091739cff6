//! Power cuts, full disks and failing fsyncs.

use std::fmt::Debug;
use std::process::ExitStatus;
use std::time::Duration;

use rand::prelude::*;

use super::identity::copy_of;
use super::stage::churn;
use crate::faults::round::Stage;
use crate::faults::testbed::{Slot, Testbed};

/// Half of the cuts strike during a checkpoint or soon after, when the log has just been purged.
async fn cut(stage: &mut Stage<'_>, victims: &[Slot]) {
    if stage.rng.random() {
        let count = stage.rng.random_range(1..=2);
        stage.checkpoints(&victims[..1], count).await;
        let moment = Duration::from_millis(stage.rng.random_range(0..60));
        tokio::time::timeout(moment, async {
            loop {
                churn(stage.bed).await
            }
        })
        .await
        .ok();
    }
    cut_power(stage.bed, victims);
}

pub fn cut_power(bed: &mut Testbed, victims: &[Slot]) {
    // Without power a process does nothing more, so it must not see its disk fail.
    victims.iter().for_each(|&slot| bed.cluster[slot].pause());
    victims.iter().for_each(|&slot| bed.disk(slot).cut_power().expect("a power cut"));
    for &slot in victims {
        bed.kill(slot);
        bed.disk(slot).remount().expect("the disk mounts again");
    }
}

pub async fn cut_one(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    cut(stage, &[victim]).await;
    stage.ride_out().await;
}

/// `cp` and `mv` sync nothing, so the node has to.
pub async fn cut_after_copy(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    stage.bed.kill(victim);
    let copy = copy_of(stage, victim);
    stage.bed.cluster[victim].put_back(&copy);
    stage.bed.recover().await;
    cut(stage, &[victim]).await;
    carry_on(stage).await;
}

pub async fn cut_all(stage: &mut Stage<'_>) {
    let mut nodes = stage.bed.nodes();
    nodes.shuffle(stage.rng);
    cut(stage, &nodes).await;
    // Any majority must hold every acknowledged write, so the rest stay down until it has been read.
    stage.bed.start_a_majority(&nodes).await;
    stage.ride_out().await;
}

/// An operator who is told that the data is damaged throws it away, so a disk error must not say so.
pub fn assert_blames_the_disk(status: ExitStatus, log: &str, fault: impl Debug) {
    let message = log.lines().last().unwrap_or_default();
    assert_eq!(status.code(), Some(1), "{fault:?} ended its node with {status}: {message}");
    assert!(message.contains("cannot use the disk"), "{fault:?} was reported as: {message}");
    for word in ["panicked", "damaged", "wipe", "folder away", "restore a backup"] {
        assert!(!log.contains(word), "after {fault:?} the node said {word:?}: {message}");
    }
}

async fn stops_with_a_message(stage: &mut Stage<'_>, victim: Slot) {
    let status = stage.churn_until("the node stops", async |bed| bed.exit_status(victim)).await;
    assert_blames_the_disk(status, &stage.bed.cluster[victim].log(), "a failed disk");
}

async fn carry_on(stage: &mut Stage<'_>) {
    if stage.bed.nodes().len() == 1 {
        stage.bed.recover().await;
    }
    stage.ride_out().await;
}

pub async fn fill(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    stage.bed.doom(victim);
    stage.bed.disk(victim).fill().expect("the disk fills up");
    stops_with_a_message(stage, victim).await;
    stage.bed.disk(victim).make_room().expect("the filler is removed");
    carry_on(stage).await;
}

/// The pages whose writeback failed count as clean, so a retried fsync would succeed without them.
pub async fn fail_fsync(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    stage.bed.doom(victim);
    stage.bed.cluster[victim].pause();
    stage.bed.disk(victim).fail_writeback().expect("writeback fails");
    stage.bed.cluster[victim].resume();
    stops_with_a_message(stage, victim).await;
    let disk = stage.bed.disk(victim);
    disk.mend_writeback().and_then(|()| disk.remount()).expect("the disk is mended");
    carry_on(stage).await;
}
