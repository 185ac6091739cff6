//! Growing, shrinking and restarting a cluster while it serves.

use std::collections::HashSet;

use linkraft_client::{Cause, ClusterStatus, NodeId, NodeStatus};
use linkraft_tests::links::{shorten_all, url, urls};
use linkraft_tests::{CLUSTER_SECRET, Cluster, Http, Traffic, wait};
use serde_json::json;

use crate::{MANY_SHARDS, lab};

fn ids(status: &ClusterStatus) -> Vec<NodeId> {
    status.nodes.iter().map(|node| node.id).collect()
}

/// Waits for a settled cluster of this size, with replicas and leaders within one of even.
async fn balanced(cluster: &Cluster, nodes: usize) -> ClusterStatus {
    let is_balanced = |status: &ClusterStatus| {
        let is_even = |count: fn(&NodeStatus) -> u32| {
            let counts = status.nodes.iter().map(count);
            counts.clone().max() <= counts.min().map(|least| least + 1)
        };
        status.settled
            && status.nodes.len() == nodes
            && status.shards.iter().all(|shard| shard.group.replicas.len() == nodes.min(3))
            && is_even(|node| node.replicas)
            && is_even(|node| node.leaders)
    };
    cluster.until(&format!("{nodes} nodes share the work evenly"), is_balanced).await
}

/// Does `work` while a visitor keeps following the newest link through a router that stays up.
/// Unlike the client library, the visitor never tries again.
async fn while_visiting<T>(http: Http, traffic: &Traffic, work: impl Future<Output = T>) -> T {
    let visiting = async {
        loop {
            if let Some(link) = traffic.made().last() {
                http.follow(link).await.leads_to(&link.url);
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        done = work => done,
        never = visiting => never,
    }
}

#[tokio::test]
async fn a_single_node_grows_to_three_then_five_and_shrinks_to_three_with_no_failed_call() {
    let mut cluster = Cluster::plan(&lab().await, 1);
    // It begins as `linkraft serve` alone does, with no peer port.
    cluster[0].peer_listen = None;
    cluster[0].set_flags(MANY_SHARDS).start().await;
    let mut links = shorten_all(&cluster.client(), urls("early", 500)).await;
    cluster[0].stop().await;
    cluster[0].listen_for_peers().start().await;
    cluster.add_router().start().await;
    let traffic = Traffic::start(&cluster.client());

    while_visiting(cluster[1].http.clone(), &traffic, async {
        for nodes in [3, 5] {
            cluster.add_node().spawn();
            cluster.add_node().spawn();
            balanced(&cluster, nodes).await;
        }
        // With the founder gone, the router knows no address from its `--join`.
        for (id, left) in [(1, 4), (3, 3)] {
            let place = cluster.place_of(&cluster.settled().await, id);
            cluster.client().remove_node(id).await.unwrap();
            assert!(cluster[place].exited().await.success());
            balanced(&cluster, left).await;
        }
    })
    .await;

    links.extend(traffic.finish().await);
    assert_eq!(ids(&cluster.settled().await), [2, 4, 5]);
    cluster[1].restart().await;
    cluster[1].http.assert_redirects(&links).await;
    assert!(cluster.client().verify().await.unwrap().ok);
    assert!(cluster[0].refuses_to_start().await.contains("removed"));
}

#[tokio::test]
async fn a_rolling_restart_rotates_the_secret_with_no_failed_call() {
    const NEW_SECRET: &str = "the-next-cluster-secret-0123456789abcdef";
    let mut cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let mut traffic = Traffic::start(&cluster.client());
    for keeps_old in [true, false] {
        for place in 0..3 {
            traffic.goes_on().await;
            cluster.until("it is safe to stop", |status| status.nodes[place].safe_to_stop).await;
            let server = &mut cluster[place];
            server.stop().await;
            server.set_env("LINKRAFT_CLUSTER_SECRET", NEW_SECRET);
            if keeps_old {
                server.set_env("LINKRAFT_CLUSTER_SECRET_OLD", CLUSTER_SECRET);
            } else {
                server.env.remove("LINKRAFT_CLUSTER_SECRET_OLD");
            }
            traffic.goes_on().await;
            cluster.start_all().await;
        }
    }
    let links = traffic.finish().await;
    balanced(&cluster, 3).await;
    cluster[0].http.assert_redirects(&links).await;
    cluster.add_router().spawn().logs("secret").await;
}

#[tokio::test]
async fn nodes_store_and_routers_serve() {
    let mut cluster = Cluster::start(&lab().await, 1, &[("role", "node")]).await;
    for _ in 0..2 {
        cluster.add_router().start().await;
    }
    let link = cluster[1].http.new_link(json!({"url": url("page")})).await;
    cluster[2].http.follow(&link).await.leads_to(&link.url);
    assert_eq!(ids(&cluster.settled().await), [1]);

    let node = &cluster[0].http;
    assert_eq!(node.follow(&link).await.location(), None);
    assert!(node.create(json!({"url": url("other")})).await.status >= 400);
    assert!(cluster[0].client().metrics().await.unwrap().contains("linkraft_raft_leading"));

    cluster[2].wipe().start().await;
    cluster[0].restart().await;
    cluster[2].http.assert_redirects(&[link]).await;
}

#[tokio::test]
async fn a_shards_replicas_lie_in_different_zones() {
    let mut cluster = Cluster::plan(&lab().await, 4);
    for (server, zone) in cluster.servers.iter_mut().zip(["a", "a", "b", "c"]) {
        server.set_flags(MANY_SHARDS).flag("zone", zone);
    }
    cluster.list_peers().start_all().await;
    cluster.add_node().flag("zone", "b").start().await;
    let is_done = |status: &ClusterStatus| {
        status.settled && status.nodes.iter().filter(|node| node.replicas > 0).count() == 5
    };
    let status = cluster.until("every node holds shards", is_done).await;
    for group in status.shards.iter().map(|shard| &shard.group).chain([&status.meta]) {
        let holders = status.nodes.iter().filter(|node| group.replicas.contains(&node.id));
        let zones: HashSet<_> = holders.map(|node| node.zone.as_deref().unwrap()).collect();
        assert_eq!(zones.len(), 3, "{group:?}");
    }
}

#[tokio::test]
async fn a_cluster_is_not_settled_while_a_member_without_replicas_is_down() {
    let mut cluster = Cluster::plan(&lab().await, 3);
    for (server, zone) in cluster.servers.iter_mut().zip(["a", "b", "c"]) {
        server.flag("shards", 2).flag("zone", zone);
    }
    cluster.list_peers().start_all().await;
    // Zone a has one replica of each shard, which leaves none for its third node.
    for nodes in [4, 5] {
        cluster.add_node().flag("zone", "a").start().await;
        cluster
            .until("it has joined", |status| status.settled && status.nodes.len() == nodes)
            .await;
    }
    assert_eq!(cluster.settled().await.nodes[4].replicas, 0);
    cluster[4].kill();
    let status = cluster.until("the new node is down", |status| !status.nodes[4].up).await;
    assert!(!status.settled);
}

#[tokio::test]
async fn a_wiped_node_comes_back_as_a_new_member() {
    let mut cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let links = shorten_all(&cluster.client(), urls("kept", 300)).await;
    let id = cluster.settled().await.id;
    // As with a config file that all hosts share, only --peers can tell it its own address.
    cluster[0].peer_listen.as_mut().unwrap().set_ip([0, 0, 0, 0].into());
    cluster[0].advertise = None;
    cluster[0].wipe().start().await;
    cluster[0].http.assert_redirects(&links).await;
    let replaced = |status: &ClusterStatus| status.settled && ids(status) == [2, 3, 4];
    assert_eq!(cluster.until("node 4 replaces node 1", replaced).await.id, id);
    assert!(cluster.client().verify().await.unwrap().ok);

    cluster[1].kill();
    cluster.client().shorten(url("with the new member's vote")).await.unwrap();
}

#[tokio::test]
async fn a_dead_node_is_replaced_but_no_removal_may_cost_the_quorum() {
    let mut cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let client = cluster.client();
    let links = shorten_all(&client, urls("kept", 300)).await;
    cluster[2].kill();
    let status = cluster.until("node 3 is seen to be down", |status| !status.nodes[2].up).await;
    assert!(!status.settled && !status.nodes[0].safe_to_stop && !status.nodes[1].safe_to_stop);
    assert!(client.remove_node(1).await.unwrap_err().is(Cause::Conflict));
    assert!(client.remove_node(99).await.unwrap_err().is(Cause::NotFound));

    cluster.add_node().start().await;
    client.remove_node(3).await.unwrap();
    assert_eq!(ids(&balanced(&cluster, 3).await), [1, 2, 4]);
    cluster[3].http.assert_redirects(&links).await;

    // The machine that was thought dead comes back, and learns that it is out.
    cluster[2].spawn().exited().await;
    assert!(cluster[2].log().contains("removed"));
    assert_eq!(ids(&cluster.settled().await), [1, 2, 4]);
}

#[tokio::test]
async fn a_removal_waits_out_an_election() {
    let mut cluster = Cluster::start(&lab().await, 3, MANY_SHARDS).await;
    let status = balanced(&cluster, 3).await;
    // The call would wait for meta's leader in any case.
    let victim = ids(&status).into_iter().rfind(|&id| Some(id) != status.meta.leader).unwrap();
    let (place, client) = (cluster.place_of(&status, victim), cluster[0].client());
    cluster[place].kill();
    client.remove_node(victim).await.unwrap();
    assert!(!ids(&balanced(&cluster, 2).await).contains(&victim));
}

#[tokio::test]
async fn the_only_node_cannot_be_removed() {
    let server = crate::single().await;
    server.http.api("DELETE", "/cluster/nodes/1").await.is_problem(409, "conflict");
    wait::until("it is settled", async || server.client().cluster().await.unwrap().settled).await;
}
