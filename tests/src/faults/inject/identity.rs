//! An operator's mistakes with folders and addresses.

use std::path::PathBuf;

use rand::prelude::*;

use super::stage::PAST_FRESHNESS;
use crate::Server;
use crate::faults::round::Stage;
use crate::faults::testbed::{NODES, ROUTER, Slot, Testbed};
use crate::port::Port;

pub fn copy_of(stage: &mut Stage<'_>, slot: Slot) -> PathBuf {
    let path = stage.bed.lab().path(&stage.bed.lab().fresh_name("copy"));
    stage.bed.cluster[slot].copy_data_to(&path);
    path
}

async fn is_refused(stage: &mut Stage<'_>, slot: Slot) {
    stage.bed.spawn(slot);
    stage.bed.doom(slot);
    let status = stage.bed.until("the old copy stops", async |bed| bed.exit_status(slot)).await;
    let log = stage.bed.cluster[slot].log();
    assert!(status.code() == Some(1) && log.contains("an old copy"), "{status}: {log}");
}

/// Writes reach two nodes only. One of them is put back to before those writes, and the other then
/// dies, so a vote from the old copy would elect the node that lacks them.
pub async fn rollback(stage: &mut Stage<'_>) {
    let keeper = stage.leader();
    let [victim, laggard] = stage.others(keeper)[..] else { panic!("a cluster has three nodes") };
    stage.bed.kill(laggard);
    stage.bed.kill(victim);
    let earlier = copy_of(stage, victim);
    stage.bed.spawn(victim);
    stage.ride_out().await;
    stage.bed.kill(victim);
    let newest = copy_of(stage, victim);
    stage.bed.cluster[victim].put_back(&earlier);
    // The laggard cannot tell, and must not come to prefer the old copy to the newest folder.
    if stage.rng.random() {
        stage.bed.spawn(laggard);
    }
    is_refused(stage, victim).await;

    // Now nothing that is up can tell.
    stage.bed.kill(keeper);
    stage.bed.kill(ROUTER);
    if !stage.bed.cluster[laggard].is_running() {
        stage.bed.spawn(laggard);
    }
    is_refused(stage, victim).await;
    stage.hold_for(PAST_FRESHNESS).await;

    // Either repair must do.
    if stage.rng.random() {
        stage.bed.cluster[victim].put_back(&newest);
    } else {
        stage.bed.wipe(victim);
        std::fs::remove_dir_all(newest).expect("the copy is removed");
    }
}

pub async fn copied_folder(stage: &mut Stage<'_>) {
    let original = stage.leader();
    let mut copy = Server::new(stage.bed.lab());
    copy.listen_for_peers().flags = stage.bed.cluster[original].flags.clone();
    stage.bed.cluster[original].pause();
    copy.data = copy_of(stage, original);
    stage.bed.cluster[original].resume();
    stage.bed.settled().await;

    let message = copy.refuses_to_start().await;
    let id = stage.bed.node_in(&stage.before, original).expect("a member");
    assert!(
        message.contains(&format!("copy of the folder of node {id}, which is running")),
        "{message}"
    );
    copy.wipe();
    stage.ride_out().await;
    let after = stage.bed.settled().await;
    assert_eq!(stage.bed.node_in(&after, original), Some(id));
}

/// Kills these processes, lets `change` move them, and waits until the cluster knows where they are.
async fn restart_moved(stage: &mut Stage<'_>, slots: &[Slot], change: impl FnOnce(&mut Testbed)) {
    slots.iter().for_each(|&slot| stage.bed.kill(slot));
    change(stage.bed);
    stage.bed.heal().await;
    stage.ride_out().await;
    let before = stage.before.clone();
    let is_listed = async |bed: &mut Testbed| {
        let status = bed.settled_view().await?;
        let ids = NODES.map(|slot| bed.node_in(&status, slot));
        ids.iter().all(|id| before.nodes.iter().any(|node| Some(node.id) == *id)).then_some(())
    };
    stage.bed.until("the same members are listed at their new addresses", is_listed).await;
}

pub async fn new_addresses(stage: &mut Stage<'_>) {
    let (ports, slots) = (NODES.map(|_| Port::reserve()), stage.bed.regulars());
    let usual = NODES.map(|slot| {
        let server = &stage.bed.cluster[slot];
        (server.peer_listen, server.advertise.clone())
    });
    for addresses in [ports.each_ref().map(|port| (Some(port.addr()), None)), usual] {
        let change = |bed: &mut Testbed| {
            for (slot, address) in NODES.into_iter().zip(addresses) {
                let server = &mut bed.cluster[slot];
                (server.peer_listen, server.advertise) = address;
            }
            let peers = NODES.map(|slot| bed.cluster[slot].peer().expect("a peer port")).join(",");
            NODES.into_iter().for_each(|slot| _ = bed.cluster[slot].flag("peers", &peers));
            bed.cluster[ROUTER].flag("join", peers);
        };
        restart_moved(stage, &slots, change).await;
    }
}

/// The third node is down at first, so the two have nobody who could tell them where the other is.
pub async fn swapped_addresses(stage: &mut Stage<'_>) {
    let staying = stage.leader();
    let [one, other] = stage.others(staying)[..] else { panic!("a cluster has three nodes") };
    let swap = |bed: &mut Testbed| {
        let [one, other] = bed.cluster.servers.get_disjoint_mut([one, other]).expect("two slots");
        std::mem::swap(&mut one.peer_listen, &mut other.peer_listen);
        std::mem::swap(&mut one.advertise, &mut other.advertise);
    };
    NODES.into_iter().for_each(|slot| stage.bed.kill(slot));
    swap(stage.bed);
    [one, other].into_iter().for_each(|slot| stage.bed.spawn(slot));
    for slot in [one, other] {
        stage.bed.greet(slot).await;
    }
    stage.ride_out().await;
    stage.bed.recover().await;
    restart_moved(stage, &[one, other], swap).await;
}
