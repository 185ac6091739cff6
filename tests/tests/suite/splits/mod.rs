//! Splitting shards: asking for it, what brings it about, and what it shows.

mod contents;
mod replicas;

use linkraft_client::{Cause, ClusterStatus, Link, NewLink};
use linkraft_core::limits;
use linkraft_tests::faults::metric;
use linkraft_tests::links::{shorten_all, url, urls};
use linkraft_tests::shards::{self, POINTS, split};
use linkraft_tests::{Cluster, Server, Traffic, wait};
use serde_json::json;

use crate::{lab, single};

const ONE_SHARD: &[(&str, &str)] = &[("shards", "1")];

fn parents(status: &ClusterStatus) -> Vec<Option<u16>> {
    status.shards.iter().map(|shard| shard.parent).collect()
}

async fn settled(server: &Server) -> ClusterStatus {
    let client = server.client();
    wait::value("it is settled", async || client.cluster().await.ok().filter(|it| it.settled)).await
}

/// Links of 8 kB that do not compress, so that few of them bring a checkpoint.
fn large_links(count: usize) -> impl Iterator<Item = NewLink> {
    let padding = || (0..250).map(|_| format!("{:032x}", rand::random::<u128>()));
    (0..count).map(move |_| NewLink::new(url(padding().collect::<String>())))
}

/// Asserts that each shard has its share of the codes, and counts just those of `links` that lie in it.
async fn assert_placed(server: &Server, links: &[Link]) {
    let status = settled(server).await;
    let mut counts = vec![0; status.shards.len()];
    links.iter().for_each(|link| counts[shards::shard_of(&status, 0, &link.code)] += 1);
    for (shard, range) in status.shards.iter().zip(shards::ranges(&status)) {
        let share = (range.end - range.start) as f64 / POINTS as f64;
        assert!((shard.share - share).abs() < 1e-9, "{shard:?} should have {share}");
    }
    assert_eq!(status.shards.iter().map(|shard| shard.links).collect::<Vec<_>>(), counts);
}

#[tokio::test]
async fn queued_splits_give_each_new_shard_the_upper_half_of_its_parent() {
    let mut server = Server::single(&lab().await, &[("shards", "3")]).await;
    let links = shorten_all(&server.client(), urls("page", 600)).await;
    split(&server.client(), [2, 0]).await;
    let status = split(&server.client(), [3]).await;
    assert_eq!(parents(&status), [None, None, None, Some(2), Some(0), Some(3)]);
    assert_placed(&server, &links).await;
    assert!(settled(&server).await.shards.iter().all(|it| it.bytes > 0 && it.split.is_none()));
    for (name, value) in [("shards", 6.0), ("shards_splitting", 0.0), ("links", links.len() as f64)]
    {
        wait::until(name, async || metric(&server.http, name).await == Some(value)).await;
    }
    assert_eq!(
        server.client().metrics().await.unwrap().matches("linkraft_shard_bytes{").count(),
        6
    );

    server.restart().await;
    assert_placed(&server, &links).await;
    server.http.assert_redirects(&links).await;
}

#[tokio::test]
async fn an_unknown_shard_is_refused_and_a_retry_splits_once() {
    let server = single().await;
    let ask = |id: &str| server.http.api("POST", &format!("/cluster/shards/{id}/split"));
    for id in ["2", "65536", "-1", "meta"] {
        ask(id).await.is_problem(404, "not_found");
    }
    assert!(server.client().split_shard(2).await.unwrap_err().is(Cause::NotFound));
    for _ in 0..2 {
        assert_eq!(ask("1").idempotency_key("once").await.is(202).text(), "");
        assert_eq!(parents(&settled(&server).await), [None, None, Some(1)]);
    }
    ask("0").idempotency_key("once").await.is(422);
}

#[tokio::test]
async fn a_shard_that_is_too_narrow_is_refused() {
    let server = Server::single(&lab().await, ONE_SHARD).await;
    let links = shorten_all(&server.client(), urls("page", 50)).await;
    let ask = server.http.api("POST", "/cluster/shards/0/split");
    let mut splits = 0;
    while ask.clone().await.status == 202 {
        splits += 1;
        assert_eq!(settled(&server).await.shards.len(), splits + 1);
    }
    ask.await.is_problem(409, "conflict");
    assert_eq!(1 << splits, limits::NARROWEST_SHARD);
    server.cli(["cluster", "split", "0"]).run().await.exits(1).says("cannot split shard 0");
    assert_placed(&server, &links).await;
}

#[tokio::test]
async fn the_command_follows_a_split_and_the_status_shows_the_halves() {
    let server = Server::single(&lab().await, ONE_SHARD).await;
    let run = async |words: &str| server.cli(words.split(' ')).run().await;
    let said = run("cluster split 0").await.exits(0).stdout;
    assert_eq!(said, "Shard 0 is split. Shard 1 has half of its codes.\n");
    let done = run("cluster split 0 --json").await.exits(0).json();
    assert_eq!(done, json!({"id": 0, "split": true, "new_shard": 2}));
    let begun = run("cluster split 2 --no-wait --json").await.exits(0).json();
    assert_eq!(begun, json!({"id": 2, "split": false, "new_shard": null}));

    let status = run("cluster status --wait").await.exits(0).stdout;
    let shares: Vec<&str> = status.split_whitespace().filter(|word| word.ends_with('%')).collect();
    assert_eq!(shares, ["25%", "50%", "12.5%", "12.5%"], "{status}");
    run("cluster split 9").await.exits(1).says("no such shard");
}

#[tokio::test]
async fn shards_split_until_each_is_below_the_size_limit() {
    let server = Server::single(&lab().await, &[("shards", "1"), ("split-mb", "1")]).await;
    let client = server.client();
    let mut links = shorten_all(&client, large_links(40)).await;
    assert_eq!(settled(&server).await.shards.len(), 1);
    links.extend(shorten_all(&client, large_links(340)).await);
    let is_done = |status: &ClusterStatus| {
        let sizes = || status.shards.iter().map(|shard| shard.bytes);
        status.settled && sizes().sum::<u64>() > 2 << 20 && sizes().all(|bytes| bytes <= 1 << 20)
    };
    let status = wait::value("small shards", async || client.cluster().await.ok().filter(is_done));
    // 3 MB need four shards, and chance can take a quarter over the limit.
    let count = status.await.shards.len();
    assert!((4..=6).contains(&count), "{count} shards");
    assert_placed(&server, &links).await;
    server.http.assert_redirects(&links).await;
}

#[tokio::test]
async fn a_node_that_would_hold_nothing_brings_a_split() {
    let mut cluster = Cluster::start(&lab().await, 3, ONE_SHARD).await;
    let mut links = shorten_all(&cluster.client(), urls("page", 200)).await;
    assert_eq!(cluster.settled().await.shards.len(), 1);
    let traffic = Traffic::start(&cluster.client());
    cluster.add_node().start().await;
    let is_spread = |status: &ClusterStatus| {
        status.settled && status.nodes.iter().filter(|node| node.replicas > 0).count() == 4
    };
    assert_eq!(
        parents(&cluster.until("every node holds a shard", is_spread).await),
        [None, Some(0)]
    );
    links.extend(traffic.finish().await);
    cluster[3].http.assert_redirects(&links).await;
    assert!(cluster.client().verify().await.unwrap().ok);
}
