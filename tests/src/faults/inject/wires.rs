//! Partitions, lost replies and cancelled requests.

use rand::prelude::*;

use super::stage::PAST_FRESHNESS;
use crate::faults::round::Stage;
use crate::faults::testbed::{Harm, NODES, ROUTER};
use crate::faults::traffic::Temper;

pub async fn isolate_leader(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    for other in stage.others(victim).into_iter().chain([ROUTER]) {
        stage.bed.network.harm_both_ways(victim, other, Harm::Silence);
    }
    stage.writes_resume().await;
    // The write also shows that the cut is real.
    let router = stage.bed.cluster[victim].http.clone();
    let (traffic, hold) = (stage.traffic, stage.hold_for(PAST_FRESHNESS));
    let (wrote, ()) = tokio::join!(traffic.write_to_every_shard(&router), hold);
    assert!(!wrote, "a node that is cut off acknowledged writes");
}

pub async fn isolate_router(stage: &mut Stage<'_>) {
    for node in NODES {
        stage.bed.network.harm_both_ways(ROUTER, node, Harm::Silence);
    }
    // Long enough to pass the short stale limit too.
    stage.hold_for(2 * PAST_FRESHNESS).await;
}

/// The follower that hears nothing must not keep unseating a leader that the third node still hears.
pub async fn cut_link(stage: &mut Stage<'_>) {
    let leader = stage.leader();
    let follower = stage.others(leader)[0];
    stage.bed.network.harm_both_ways(leader, follower, Harm::Silence);
    stage.hold_for(PAST_FRESHNESS).await;
    stage.writes_resume().await;
}

pub async fn cut_direction(stage: &mut Stage<'_>) {
    let leader = stage.leader();
    let harm = *[Harm::Silence, Harm::BlockCalls].choose(stage.rng).expect("two");
    let (outwards, count) = (stage.rng.random(), stage.rng.random_range(1..=2));
    for other in stage.others(leader).into_iter().take(count) {
        let (from, to) = if outwards { (leader, other) } else { (other, leader) };
        stage.bed.network.harm(from, to, harm);
    }
    stage.hold_for(PAST_FRESHNESS).await;
    stage.writes_resume().await;
}

pub async fn lose_replies(stage: &mut Stage<'_>) {
    stage.traffic.set_temper(Temper::Deaf);
    for node in NODES {
        stage.bed.network.harm(ROUTER, node, Harm::LoseReplies);
    }
    stage.hold().await;
    let victim = stage.leader();
    stage.bed.kill(victim);
    stage.ride_out().await;
}

pub async fn cancel_requests(stage: &mut Stage<'_>) {
    stage.traffic.set_temper(Temper::Hasty);
    stage.hold_for(PAST_FRESHNESS).await;
}
