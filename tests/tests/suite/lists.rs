//! Listing and searching links.

use linkraft_client::{ListQuery, Page};
use linkraft_tests::links::{codes, list_all, shorten_all, url, urls};
use linkraft_tests::{Http, Server};
use serde_json::json;

use crate::{lab, single};

async fn listed(http: &Http, query: &str) -> Vec<String> {
    let page: Page = http.api("GET", &format!("/links?{query}")).await.is(200).parse();
    page.links.into_iter().map(|link| link.code).collect()
}

#[tokio::test]
async fn pages_hold_each_link_once_newest_first_while_links_are_added() {
    let lab = lab().await;
    for engine in ["sled", "fjall"] {
        let server = Server::single(&lab, &[("engine", engine), ("shards", "8")]).await;
        let client = server.client();
        // The links of a batch may share their time, so some pages end inside a tie.
        let mut made = shorten_all(&client, urls("old", 150)).await;
        made.extend(shorten_all(&client, urls("new", 150)).await);

        let mut query = ListQuery { limit: Some(37), ..ListQuery::default() };
        let mut seen = Vec::new();
        loop {
            let page = client.list(&query).await.unwrap();
            assert!(page.links.len() <= 37);
            seen.extend(page.links);
            shorten_all(&client, urls(&format!("meanwhile-{}", seen.len()), 5)).await;
            let Some(next) = page.next else { break };
            query.cursor = Some(next);
        }
        assert!(seen.is_sorted_by(|a, b| a.created_at >= b.created_at));
        let [mut seen, mut made] = [codes(&seen), codes(&made)];
        seen.sort_unstable();
        made.sort_unstable();
        assert_eq!(seen, made);
        assert_eq!(listed(&server.http, "").await.len(), 50);
    }
}

#[tokio::test]
async fn lists_filter_by_domain_tag_and_key_and_follow_edits() {
    let server = single().await;
    let http = &server.http;
    http.add_domain(json!({"host": "go.example"})).await;
    let (id, key) = http.add_key(json!({"name": "app", "role": "write"})).await;
    http.named_link("a", json!({"tags": ["red"]})).await;
    http.named_link("b", json!({"tags": ["red", "redder"], "domain": "go.example"})).await;
    http.create(json!({"url": url("c"), "code": "c", "tags": ["redder"]})).key(&key).await.is(201);
    http.named_link("old", json!({"created_at": "1969-07-20T20:17:00Z"})).await;

    assert_eq!(listed(http, "").await, ["c", "b", "a", "old"]);
    assert_eq!(listed(http, "domain=default").await, ["c", "a", "old"]);
    assert_eq!(listed(http, "tag=red").await, ["b", "a"]);
    assert_eq!(listed(http, "tag=red&domain=go.example").await, ["b"]);
    assert_eq!(listed(http, &format!("key={id}")).await, ["c"]);
    assert!(listed(http, &format!("key={id}&tag=red")).await.is_empty());

    http.edit("a", json!({"tags": ["redder"]})).await.is(200);
    http.api("DELETE", "/links/c").await.is(204);
    assert_eq!(listed(http, "tag=red").await, ["b"]);
    assert_eq!(listed(http, "tag=redder").await, ["b", "a"]);
    assert_eq!(listed(http, "deleted=true").await, ["c", "b", "a", "old"]);
    http.api("POST", "/links/c/undelete").await.is(200);
    assert_eq!(listed(http, "tag=redder").await, ["c", "b", "a"]);
}

#[tokio::test]
async fn search_finds_text_in_code_url_title_and_tags_in_any_case() {
    let server = single().await;
    let (http, client) = (&server.http, server.client());
    http.new_link(json!({"url": url(1), "code": "Needle-1"})).await;
    http.new_link(json!({"url": url("a-NEEDLE"), "code": "in-url"})).await;
    http.named_link("in-title", json!({"title": "Über needles, 100%"})).await;
    http.named_link("in-tag", json!({"tags": ["x", "needlework"]})).await;
    shorten_all(&client, urls("hay", 500)).await;

    let search = async |text: &str| {
        let query = ListQuery { q: Some(text.into()), limit: Some(3), ..ListQuery::default() };
        list_all(&client, query).await
    };
    assert_eq!(codes(&search("nEEdle").await), ["in-tag", "in-title", "in-url", "Needle-1"]);
    assert_eq!(codes(&search("üBER").await), ["in-title"]);
    assert_eq!(codes(&search("100%").await), ["in-title"]);
    assert_eq!(search("n.*e").await, []);
}
