//! What an older server can do in a cluster before its version rises, and cannot after.

use linkraft_client::{Link, NewLink};
use linkraft_tests::fixtures::{Files, assert_spares_the_folder};
use linkraft_tests::links::{shorten_all, url, urls};
use linkraft_tests::{Cluster, Lab, Server, wait};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::lab;
use crate::next_format::{
    Build, CURRENT_VERSION, NEXT_VERSION, assert_notes_are_refused, assert_verifies,
    create_with_note, note_of, restart_as, set_note, until_version_rises, versions,
};

/// Has a router store one of everything that a group keeps, refusals and clicks included.
async fn write_through(server: &Server, topic: &str) -> Vec<Link> {
    let http = &server.http;
    http.add_domain(json!({"host": format!("{topic}.example"), "preset": "counter"})).await;
    http.add_key(json!({"name": topic, "role": "write"})).await;
    let client = server.client();
    let mut links = shorten_all(&client, urls(topic, 40)).await;
    links.extend(shorten_all(&client.in_domain(&format!("{topic}.example")), urls(topic, 9)).await);
    http.named_link(topic, json!({"tags": [topic], "max_visits": 5})).await;
    http.visit(topic).await.leads_to(&url(topic));
    http.edit(topic, json!({"title": topic})).idempotency_key(topic).await.is(200);
    http.edit("missing", json!({})).idempotency_key(&format!("{topic}!")).await.is(404);
    http.assert_redirects(&links).await;
    links
}

/// Three nodes of today's format that hold the link `plain`.
async fn current_cluster(lab: &Lab, flags: &[(&str, &str)]) -> Cluster {
    let cluster = Cluster::start(lab, 3, flags).await;
    cluster[0].http.named_link("plain", json!({})).await;
    cluster
}

/// Nodes that were founded with today's format and have risen to the next.
async fn risen_cluster(lab: &Lab, nodes: usize) -> Cluster {
    let mut cluster = Cluster::start(lab, nodes, &[]).await;
    for place in 0..nodes {
        restart_as(&mut cluster, place, Build::Next).await;
    }
    until_version_rises(&cluster).await;
    cluster
}

#[track_caller]
fn assert_blames_the_version(message: &str) {
    let last = message.lines().last().unwrap();
    let is_named = |version: u64| last.contains(&format!(" {version}"));
    assert!(
        last.contains("version") && is_named(CURRENT_VERSION) && is_named(NEXT_VERSION),
        "{message}"
    );
    assert_spares_the_folder(message);
}

#[tokio::test]
async fn nodes_are_rolled_back_before_the_version_rises() {
    let mut cluster = current_cluster(&lab().await, &[]).await;
    let mut links = Vec::new();
    for (place, topic) in [(0, "first"), (1, "second")] {
        restart_as(&mut cluster, place, Build::Next).await;
        links.extend(write_through(&cluster[place], topic).await);
    }
    // One leaves its writes in its log, and the other in a checkpoint.
    cluster[1].kill().binary = Build::Current.binary();
    cluster.start_all().await;
    restart_as(&mut cluster, 0, Build::Current).await;
    assert_verifies(&cluster).await;
    cluster[1].http.assert_redirects(&links).await;
    let retry = cluster[0].http.edit("first", json!({"title": "first"})).idempotency_key("first");
    assert_eq!(retry.await.is(200).json()["version"], 2);

    // Each node has now run the next format at some time, and that must not count.
    restart_as(&mut cluster, 2, Build::Next).await;
    write_through(&cluster[2], "third").await;
    assert_notes_are_refused(&cluster[2].http, &[1, 2]).await;
    assert_verifies(&cluster).await;
}

#[tokio::test]
async fn a_node_that_is_down_holds_the_version_back() {
    let mut cluster = current_cluster(&lab().await, &[]).await;
    restart_as(&mut cluster, 0, Build::Next).await;
    restart_as(&mut cluster, 1, Build::Next).await;
    cluster[2].stop().await;
    // Adding a domain waits until the cluster has stopped counting on the stopped node's router.
    let links = write_through(&cluster[0], "meanwhile").await;
    assert_notes_are_refused(&cluster[0].http, &[3]).await;
    cluster.start_all().await;
    cluster[2].http.assert_redirects(&links).await;
    assert_verifies(&cluster).await;
}

#[tokio::test]
async fn an_old_node_that_is_wiped_catches_up_from_newer_ones() {
    let mut cluster = current_cluster(&lab().await, &[("cache-mb", "8"), ("shards", "2")]).await;
    restart_as(&mut cluster, 0, Build::Next).await;
    restart_as(&mut cluster, 1, Build::Next).await;
    let mut links = write_through(&cluster[0], "mixed").await;
    let mut member = 3;
    wait::until("the new member needs a snapshot", async || {
        // Each batch of long URLs is more than is allowed between two checkpoints.
        for _ in 0..6 {
            let long = |n| NewLink::new(url(format!("{n}/{}", "x".repeat(8000))));
            let batch = (links.len()..).take(100).map(long);
            links.extend(shorten_all(&cluster[0].client(), batch).await);
        }
        cluster[2].wipe().start().await;
        member += 1;
        cluster
            .until("the wiped node is replaced", |status| {
                status.settled && status.nodes.iter().map(|node| node.id).eq([1, 2, member])
            })
            .await;
        cluster[2].log().contains("installed a snapshot")
    })
    .await;
    links.extend(write_through(&cluster[1], "later").await);
    assert_verifies(&cluster).await;
    assert_notes_are_refused(&cluster[0].http, &[member]).await;
    cluster[2].restart().await;
    cluster[2].http.assert_redirects(&links).await;

    restart_as(&mut cluster, 2, Build::Next).await;
    until_version_rises(&cluster).await;
    set_note(&cluster[2].http, "plain", "at last").await.is(200);
    assert_verifies(&cluster).await;
}

#[tokio::test]
async fn after_the_rise_an_old_server_refuses_the_folder_and_leaves_it_alone() {
    let mut cluster = risen_cluster(&lab().await, 3).await;
    create_with_note(&cluster[0].http, "noted", "kept").await.is(201);
    for (place, signal) in [(0, Signal::SIGKILL), (1, Signal::SIGTERM)] {
        cluster.settled().await;
        let node = &mut cluster[place];
        node.signal(signal).exited().await;
        let before = Files::under(&node.data);
        node.binary = Build::Current.binary();
        assert_blames_the_version(&node.refuses_to_start().await);
        Files::under(&node.data).assert_same_as(&before);

        node.binary = Build::Next.binary();
        cluster.start_all().await;
        assert_eq!(note_of(&cluster[place].http, "noted").await, "kept");
    }
    assert_verifies(&cluster).await;
}

#[tokio::test]
async fn after_the_rise_an_old_process_cannot_join() {
    let mut cluster = risen_cluster(&lab().await, 1).await;
    assert_blames_the_version(&cluster.add_router().refuses_to_start().await);
    assert_blames_the_version(&cluster.add_node().refuses_to_start().await);
    assert_eq!(versions(&cluster[0].http).await, (NEXT_VERSION, vec![NEXT_VERSION]));

    for place in [1, 2] {
        cluster[place].binary = Build::Next.binary();
    }
    assert_eq!(cluster.start_all().await.nodes.len(), 2);
    create_with_note(&cluster[1].http, "noted", "joined").await.is(201);
    assert_verifies(&cluster).await;
}

#[tokio::test]
async fn a_backup_with_notes_is_refused_by_an_old_cluster_before_anything_is_written() {
    let lab = lab().await;
    let source = risen_cluster(&lab, 1).await;
    let links = write_through(&source[0], "saved").await;
    create_with_note(&source[0].http, "noted", "saved").await.is(201);
    source.cli(["backup", "notes.backup"]).run().await.exits(0);

    let mut target = Cluster::start(&lab, 1, &[]).await;
    let refusal = target.cli(["restore", "notes.backup"]).run().await.exits(1).stderr;
    assert!(refusal.contains("version") && !refusal.contains("damaged"), "{refusal}");
    let (client, status) = (target.client(), target.settled().await);
    assert!(!status.restoring && status.shards.iter().all(|shard| shard.links == 0), "{status:?}");
    assert_eq!((client.domains().await.unwrap().len(), client.keys().await.unwrap().len()), (1, 1));

    restart_as(&mut target, 0, Build::Next).await;
    until_version_rises(&target).await;
    target.cli(["restore", "notes.backup"]).run().await.exits(0);
    assert_eq!(note_of(&target[0].http, "noted").await, "saved");
    target[0].http.assert_redirects(&links).await;
}
