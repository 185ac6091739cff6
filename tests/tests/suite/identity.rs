//! Folders that are put back or copied, and nodes that move, beyond what the fault harness tries.

use linkraft_client::ClusterStatus;
use linkraft_tests::links::{shorten_all, url, urls};
use linkraft_tests::{Cluster, Server};
use serde_json::json;

use crate::lab;

const ONE_SHARD: [(&str, &str); 1] = [("shards", "1")];

/// With one settings file for all hosts, only `--peers` can tell a node where it is.
#[tokio::test]
async fn nodes_that_listen_on_a_wildcard_find_their_new_addresses_among_the_peers() {
    let mut cluster = Cluster::start(&lab().await, 3, &[]).await;
    let links = shorten_all(&cluster.client(), urls("kept", 50)).await;
    cluster.kill_all();
    let mut addresses: Vec<_> = cluster.servers.iter().map(|server| server.peer_listen).collect();
    addresses.rotate_left(1);
    for (server, address) in cluster.servers.iter_mut().zip(&addresses) {
        server.peer_listen = address.map(|address| ([0, 0, 0, 0], address.port()).into());
    }
    cluster.start_all().await;
    let moved = |status: &ClusterStatus| {
        let listed = status.nodes.iter().map(|node| node.peer.clone());
        status.settled
            && listed.eq(addresses.iter().map(|address| address.map(|at| at.to_string())))
    };
    cluster.until("each node is listed where it now is", moved).await;
    cluster[0].http.assert_redirects(&links).await;
}

#[tokio::test]
async fn a_peer_remembers_across_its_own_restart_how_far_a_node_had_got() {
    let mut cluster = Cluster::start(&lab().await, 3, &ONE_SHARD).await;
    let earlier = cluster.lab().path("earlier");
    cluster[1].kill().copy_data_to(&earlier);
    cluster.start_all().await;
    cluster.client().shorten(url("later")).await.unwrap();
    cluster[0].stop().await;
    cluster.kill_all();
    cluster[0].spawn();
    cluster.until("node 1 is up again", |status| status.nodes[0].up).await;
    let message = cluster[1].put_back(&earlier).refuses_to_start().await;
    assert!(message.contains("old copy of node 2's folder: node 1 has seen"), "{message}");
}

#[tokio::test]
async fn a_router_tells_a_lone_node_that_its_folder_was_put_back() {
    let mut cluster = Cluster::start(&lab().await, 1, &ONE_SHARD).await;
    let earlier = cluster.lab().path("earlier");
    cluster[0].kill().copy_data_to(&earlier);
    cluster.add_router();
    cluster.start_all().await;
    cluster[1].http.new_link(json!({"url": url("later")})).await;
    let message = cluster[0].put_back(&earlier).refuses_to_start().await;
    assert!(message.contains("old copy of node 1's folder"), "{message}");
}

#[tokio::test]
async fn a_copy_of_a_lone_node_is_refused_by_the_original() {
    let lab = lab().await;
    let mut cluster = Cluster::start(&lab, 1, &ONE_SHARD).await;
    let mut copy = Server::new(&lab);
    cluster[0].kill().copy_data_to(&copy.data);
    cluster.start_all().await;
    let message = copy.listen_for_peers().refuses_to_start().await;
    assert!(message.contains("copy of the folder of node 1, which is running"), "{message}");
    cluster[0].http.new_link(json!({"url": url("unharmed")})).await;
}

/// The one rollback that cannot be refused in time: only node 1 knows, and it is down.
#[tokio::test]
async fn histories_that_a_hidden_rollback_has_split_are_never_settled() {
    let mut cluster = Cluster::start(&lab().await, 3, &ONE_SHARD).await;
    let earlier = cluster.lab().path("earlier");
    cluster[2].kill();
    cluster[1].kill().copy_data_to(&earlier);
    cluster[1].start().await;
    let create = async |server: &Server, page: &str| {
        server.http.create(json!({"url": url(page), "code": "printed"})).decided().await;
    };
    create(&cluster[0], "first").await;
    cluster[0].http.visit("printed").await.leads_to(&url("first"));
    // A replica records that an entry is committed along with a later write.
    cluster[0].http.new_link(json!({"url": url("later")})).await;
    cluster[0].kill();
    cluster[1].put_back(&earlier).spawn();
    cluster[2].start().await;
    create(&cluster[2], "second").await;
    cluster[2].http.new_link(json!({"url": url("later")})).await;
    cluster[2].http.visit("printed").await.leads_to(&url("second"));

    // Without what it saw of node 2, only the histories themselves can show node 1 the conflict.
    std::fs::remove_file(cluster[0].data.join("peers")).ok();
    let message = cluster[0].refuses_to_start().await;
    assert!(
        message.contains("conflicts with that of node") && message.contains("salvage"),
        "{message}"
    );
    assert!(!cluster.until("node 1 is down", |status| !status.nodes[0].up).await.settled);
    assert!(cluster[0].refuses_to_start().await.contains("conflicts with that of node"));

    let (backup, data) = (cluster.lab().path("saved"), cluster[0].data.clone());
    cluster.lab().cli(["salvage"]).arg(&backup).arg("--data").arg(data).run().await.exits(0);
    let rescued = Server::single(cluster.lab(), &[]).await;
    rescued.cli(["restore"]).arg(backup).run().await.exits(0);
    rescued.http.visit("printed").await.leads_to(&url("first"));
}
