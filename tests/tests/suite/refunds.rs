//! A visit that reaches no visitor is not used up.

use linkraft_core::limits;
use linkraft_tests::links::url;
use linkraft_tests::{Cluster, wait};
use serde_json::json;

use crate::one_shard_and_a_router;

/// The router has the link `a` in its cache, with two visits left, and its node hangs.
async fn hung_before_a_visit() -> Cluster {
    let mut cluster = one_shard_and_a_router().await;
    cluster[1].http.named_link("a", json!({"max_visits": 3})).await;
    cluster[1].http.visit("a").await.is(302);
    cluster[0].pause();
    cluster
}

async fn assert_two_visits_are_left(cluster: &mut Cluster) {
    cluster[0].resume();
    let http = &cluster[1].http;
    // This goes through the lane after the lost visit, which the node has therefore seen.
    http.create(json!({"url": url("later")})).decided().await;
    let is_back = async || http.api("GET", "/links/a").decided().await.json()["visits"] == 1;
    wait::until("the visit is given back", is_back).await;
    for _ in 0..2 {
        http.visit("a").becomes(302).await;
    }
    http.visit("a").await.is(410);
}

#[tokio::test]
async fn a_visitor_who_leaves_before_the_answer_uses_no_visit() {
    let mut cluster = hung_before_a_visit().await;
    let visit = cluster[1].http.visit("a").timeout(limits::FRESH_FOR / 4);
    assert!(visit.try_send().await.is_err());
    cluster[1].http.get("/-/live").await.is(200);
    assert_two_visits_are_left(&mut cluster).await;
}

#[tokio::test]
async fn a_visit_whose_answer_is_lost_is_given_back() {
    let mut cluster = hung_before_a_visit().await;
    cluster[1].http.visit("a").await.is(503);
    assert_two_visits_are_left(&mut cluster).await;
}
