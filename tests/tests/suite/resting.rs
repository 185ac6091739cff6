//! Groups that are so idle that they have stopped their heartbeats.

use futures_util::future::join_all;
use linkraft_client::Link;
use linkraft_tests::faults::metric;
use linkraft_tests::links::{shorten_all, url, urls};
use linkraft_tests::{Cluster, wait};
use serde_json::json;

use crate::lab;

const SHARDS: usize = 4;

/// A metric's sum over the nodes at these places.
async fn total(cluster: &Cluster, places: &[usize], name: &str) -> f64 {
    let mut sum = 0.0;
    for &place in places {
        sum += metric(&cluster[place].http, name).await.unwrap();
    }
    sum
}

/// Waits until the nodes at these places lead every group, meta included, and all of them rest.
async fn all_rest(cluster: &Cluster, places: &[usize]) {
    let resting = async || total(cluster, places, "raft_resting").await == (SHARDS + 1) as f64;
    wait::until("every group rests", resting).await;
}

async fn start() -> Cluster {
    Cluster::start(&lab().await, 3, &[("shards", &SHARDS.to_string())]).await
}

/// Also gives the place of a leader whose router has cached the links, which may never be served stale.
async fn resting_with_cached_links() -> (Cluster, usize, Vec<Link>) {
    let cluster = start().await;
    cluster[0].http.add_domain(json!({"host": "strict.example", "serve_stale_secs": 0})).await;
    let links = shorten_all(&cluster.client().in_domain("strict.example"), urls("old", 24)).await;
    all_rest(&cluster, &[0, 1, 2]).await;
    let leader = cluster.leader_of(0).await;
    cluster[leader].http.assert_redirects(&links).await;
    (cluster, leader, links)
}

fn others(place: usize) -> [usize; 2] {
    [(place + 1) % 3, (place + 2) % 3]
}

#[tokio::test]
async fn resting_groups_are_read_and_written_and_rest_again() {
    let cluster = start().await;
    for round in ["first", "second"] {
        all_rest(&cluster, &[0, 1, 2]).await;
        cluster[0].http.visit("never-made").decided().await.is(404);
        let links = shorten_all(&cluster.client(), urls(round, 40)).await;
        cluster[1].http.assert_redirects(&links).await;
    }
    cluster.settled().await;
}

#[tokio::test]
async fn a_resting_leader_that_is_killed_is_replaced_and_catches_up_later() {
    let mut cluster = start().await;
    all_rest(&cluster, &[0, 1, 2]).await;
    let victim = cluster.leader_of(0).await;
    cluster[victim].kill();
    let links = shorten_all(&cluster[others(victim)[0]].client(), urls("meanwhile", 40)).await;

    all_rest(&cluster, &others(victim)).await;
    cluster[victim].start().await;
    let has_all = async || total(&cluster, &[victim], "links").await == links.len() as f64;
    wait::until("the returned node has every link", has_all).await;
    cluster.settled().await;
    all_rest(&cluster, &[0, 1, 2]).await;
}

#[tokio::test]
async fn a_resting_leader_that_was_replaced_unawares_vouches_for_no_old_link() {
    let (mut cluster, victim, links) = resting_with_cached_links().await;
    cluster[victim].pause();
    for link in &links {
        let target = format!("{}?domain=strict.example", link.code);
        let edit = cluster[others(victim)[0]].http.edit(&target, json!({"url": url("moved")}));
        edit.decided().await.is(200);
    }
    // Groups rest only after a second without writes, which is as long as a redirect may lag.
    all_rest(&cluster, &others(victim)).await;
    cluster[victim].resume();
    for link in &links {
        cluster[victim].http.follow(link).decided().await.leads_to(&url("moved"));
    }
}

#[tokio::test]
async fn a_resting_leader_without_followers_stops_vouching() {
    let (mut cluster, survivor, links) = resting_with_cached_links().await;
    others(survivor).into_iter().for_each(|place| cluster[place].pause());
    let refusals = links.iter().map(|link| cluster[survivor].http.follow(link).becomes(503));
    join_all(refusals).await;
}
