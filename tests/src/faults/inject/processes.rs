//! Kills and pauses.

use super::stage::PAST_FRESHNESS;
use crate::faults::round::Stage;
use crate::faults::testbed::ROUTER;

pub async fn kill_leader(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    stage.bed.kill(victim);
    stage.ride_out().await;
}

pub async fn kill_follower(stage: &mut Stage<'_>) {
    stage.bed.kill(stage.follower());
    stage.ride_out().await;
}

pub async fn kill_router(stage: &mut Stage<'_>) {
    stage.bed.kill(ROUTER);
    stage.hold().await;
}

pub async fn kill_all(stage: &mut Stage<'_>) {
    let all = stage.bed.regulars();
    // Stopped first, so that none outlives the others by a write.
    all.iter().for_each(|&slot| stage.bed.cluster[slot].pause());
    all.iter().for_each(|&slot| stage.bed.kill(slot));
    all.iter().for_each(|&slot| stage.bed.spawn(slot));
    for slot in all {
        stage.bed.greet(slot).await;
    }
    stage.ride_out().await;
}

/// Requests queue up at the paused node, and it answers them with what it believed before.
pub async fn pause_leader(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    stage.bed.cluster[victim].pause();
    stage.writes_resume().await;
    stage.hold_for(PAST_FRESHNESS).await;
    stage.bed.cluster[victim].resume();
    stage.bed.greet(victim).await;
}
