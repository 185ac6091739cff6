//! Small requests that find large links, through a router that is a process of its own.

use linkraft_client::{Link, ListQuery};
use linkraft_tests::links::{self, list_all, url};
use linkraft_tests::raw;
use serde_json::{Value, json};

use crate::one_shard_and_a_router;

#[tokio::test]
async fn every_one_of_many_visitors_to_the_largest_link_is_redirected() {
    const VISITS: usize = 600;
    let mut cluster = one_shard_and_a_router().await;
    let mut link = links::largest();
    (link["code"], link["max_visits"]) = (json!("a"), json!(VISITS));
    let router = cluster[1].http.clone();
    router.new_link(link).await;
    let answers = raw::visit_at_once(&router, &mut cluster[0], "a", VISITS).await;
    assert_eq!(raw::statuses(&answers), [302; VISITS]);
    router.visit("a").await.is(410);
}

#[tokio::test]
async fn a_batch_that_finds_more_than_one_answer_holds_is_applied_whole() {
    let cluster = one_shard_and_a_router().await;
    let http = &cluster[1].http;
    let large = http.new_link(json!({"url": url("large")})).await;
    let labels = json!({"title": links::largest()["title"], "tags": links::largest()["tags"]});
    http.edit(&large.code, labels).await.is(200);

    let items = (0..150).flat_map(|n| [json!({"url": url("large")}), json!({"url": url(n)})]);
    let batch = http.api("POST", "/links/batch").json(json!({"links": items.collect::<Value>()}));
    let results = batch.await.is(200).json()["results"].take();
    let results = results.as_array().unwrap();
    let statuses: Vec<_> =
        results.iter().map(|result| result["status"].as_u64().unwrap()).collect();
    assert_eq!(statuses, [200, 201].repeat(150));
    // The links were made by several commands, and each has the time of its own.
    let stored = list_all(&cluster.client(), ListQuery::default()).await;
    for made in results.iter().skip(1).step_by(2) {
        let made: Link = serde_json::from_value(made["link"].clone()).unwrap();
        assert!(stored.contains(&made), "{made:?}");
    }
}
