//! Kills while replicas move to a new node, and again while they move back.

use std::time::Duration;

use linkraft_core::api::{ClusterStatus, GroupStatus};
use rand::prelude::*;

use crate::faults::audit;
use crate::faults::round::Stage;
use crate::faults::testbed::{Harm, NODES, SPARE, Testbed, view};

/// Slows each step of a move enough for a kill to land inside it.
const DELAY: Harm = Harm::Delay(Duration::from_millis(15));

fn moving(status: &ClusterStatus) -> Option<GroupStatus> {
    let mut groups = status.shards.iter().map(|shard| &shard.group).chain([&status.meta]);
    groups.find(|group| !group.joining.is_empty() || !group.leaving.is_empty()).cloned()
}

/// Kills the source, the target or the coordinator of a move that is under way.
async fn kill_during_a_move(stage: &mut Stage<'_>, is_over: impl Fn(&ClusterStatus) -> bool) {
    let seen = async |bed: &mut Testbed| {
        view(&bed.witness()).await.filter(|status| moving(status).is_some() || is_over(status))
    };
    let status = stage.bed.until("a replica moves", seen).await;
    let Some(group) = moving(&status) else {
        return stage.figures.push("the moves were over before one could be interrupted".into());
    };
    tokio::time::sleep(Duration::from_millis(stage.rng.random_range(0..150))).await;
    let parties = group.joining.iter().chain(&group.leaving).chain(&status.meta.leader);
    let party = *parties.choose(stage.rng).expect("a move has an end");
    let victim = stage.bed.cluster.place_of(&status, party);
    stage.bed.kill(victim);
    stage.bed.network.heal();
    // With a joint membership left behind, this one node's absence would stop a shard.
    stage.ride_out().await;
    stage.bed.spawn(victim);
}

pub async fn there_and_back(stage: &mut Stage<'_>) {
    let slow_down =
        |bed: &Testbed| NODES.map(|node| bed.network.harm_both_ways(node, SPARE, DELAY));
    slow_down(stage.bed);
    stage.bed.spawn(SPARE);
    // A cluster is also settled before the new node has asked to join.
    let has_grown = |status: &ClusterStatus| {
        status.settled && status.nodes.iter().filter(|node| node.replicas > 0).count() > NODES.len()
    };
    kill_during_a_move(stage, has_grown).await;
    let grown = stage.bed.recover().await;
    let spare = stage.bed.node_in(&grown, SPARE).expect("the new node is a member");
    assert!(grown.nodes.iter().all(|node| node.replicas > 0), "nothing moved: {grown:?}");

    slow_down(stage.bed);
    stage.bed.doom(SPARE);
    stage.bed.cluster[0].client().remove_node(spare).await.expect("the node is removed");
    kill_during_a_move(stage, |status| status.nodes.len() == NODES.len()).await;
    stage.bed.doom(SPARE);
    stage.bed.network.heal();
    let status = stage.bed.until("the removed node ends", async |bed| bed.exit_status(SPARE)).await;
    // One that was started again after its removal refuses to run.
    assert!(matches!(status.code(), Some(0 | 1)), "the removed node ended with {status}");
    stage.bed.wipe(SPARE);
    stage.bed.recover().await;
    stage.hold().await;
    let differing = audit::verify(stage.bed).await;
    assert!(differing.is_empty(), "{differing:?}");
}
