//! A panic in Raft or in applying ends the process as a bug, and costs no data.

use std::path::Path;

use linkraft_tests::fixtures::assert_spares_the_folder;
use linkraft_tests::links::{shorten_all, url, urls};
use linkraft_tests::{Cluster, wait};
use serde_json::json;

use crate::lab;

const PANIC_AT: &str = "LINKRAFT_PANIC_AT";
/// Enough passages for the node to start and acknowledge some writes first.
const PASSAGES: usize = 150;

fn assert_is_reported_as_a_bug(message: &str) {
    assert!(message.lines().last().unwrap().contains("bug"), "{message}");
    assert_spares_the_folder(message);
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    for build_path in ["/root/", "/home/", ".cargo", "/rustc/", workspace.to_str().unwrap()] {
        assert!(!message.contains(build_path), "{build_path:?} in: {message}");
    }
}

async fn assert_survives_a_panic(point: &str, nodes: usize) {
    // Only a leader replicates, and with so many shards every node leads some.
    let mut cluster = Cluster::start(&lab().await, nodes, &[("shards", "8")]).await;
    let mut links = shorten_all(&cluster.client(), urls("before", 50)).await;
    let victim = &mut cluster[0];
    victim.stop().await;
    victim.set_env(PANIC_AT, format!("{point}:{PASSAGES}")).set_env("RUST_BACKTRACE", 0).spawn();
    let status = wait::value("the node ends", async || {
        for _ in 0..10 {
            let create = victim.http.create(json!({"url": url(rand::random::<u64>())}));
            let made = create.try_send().await.ok().filter(|answer| answer.status == 201);
            links.extend(made.map(|answer| answer.parse()));
        }
        victim.exit_status()
    })
    .await;
    assert_eq!(status.code(), Some(1), "{status}");
    assert_is_reported_as_a_bug(&victim.log());

    victim.env.remove(PANIC_AT);
    assert_eq!(cluster.start_all().await.nodes[0].id, 1);
    cluster[0].http.assert_redirects(&links).await;
    assert!(cluster.client().verify().await.unwrap().ok);
}

#[tokio::test]
async fn a_panic_in_applying_on_a_single_node() {
    assert_survives_a_panic("apply", 1).await;
}

#[tokio::test]
async fn a_panic_in_applying_in_a_cluster() {
    assert_survives_a_panic("apply", 3).await;
}

#[tokio::test]
async fn a_panic_in_rafts_core_on_a_single_node() {
    assert_survives_a_panic("raft-append", 1).await;
}

#[tokio::test]
async fn a_panic_in_rafts_core_in_a_cluster() {
    assert_survives_a_panic("raft-append", 3).await;
}

#[tokio::test]
async fn a_panic_in_replicating() {
    assert_survives_a_panic("raft-replicate", 3).await;
}
