//! Requests that are refused for what they would lead to, and retries that came before the reason.

use std::time::Duration;

use linkraft_client::{BatchResults, Time};
use linkraft_core::limits;
use linkraft_tests::links::url;
use linkraft_tests::{Server, wait};
use serde_json::{Value, json};

use crate::single;

async fn with_two_domains() -> Server {
    let server = single().await;
    let aliased = json!({"host": "a.example", "preset": "counter", "aliases": ["www.a.example"]});
    server.http.add_domain(aliased).await;
    server.http.add_domain(json!({"host": "b.example", "preset": "print"})).await;
    server
}

fn link(domain: &str, code: &str, to: &str) -> Value {
    json!({"domain": domain, "code": code, "url": to})
}

#[tokio::test]
async fn a_loop_through_the_clusters_own_domains_is_refused() {
    let server = with_two_domains().await;
    let http = &server.http;
    http.new_link(link("a.example", "x", "https://b.example/Y.")).await;
    http.new_link(link("default", "z", "https://a.example/x")).await;
    let root = json!({"root_url": "https://a.example/x"});
    http.api("PATCH", "/domains/a.example").json(root).await.is(200);
    let back = [
        "https://a.example/",
        "https://a.example/x",
        "http://WWW.a.example.//X%20?utm=1#top",
        &format!("{}/z", server.url()),
        "https://b.example/Y/",
    ];
    for to in back {
        let detail = http.create(link("b.example", "y", to)).await.is_problem(422, "invalid_url");
        assert!(detail.contains("loop"), "{detail}");
    }
    http.new_link(link("b.example", "y", &url("page"))).await;
    // A link that is switched off can be switched on again.
    http.edit("x?domain=a.example", json!({"disabled": true})).await.is(200);
    for to in back {
        http.edit("y?domain=b.example", json!({"url": to})).await.is_problem(422, "invalid_url");
    }
    http.visit("y").host("b.example").await.leads_to(&url("page"));

    for (n, harmless) in
        ["https://a.example/x", "https://a.example/none", "https://a.example:8443/n2"]
            .iter()
            .enumerate()
    {
        http.new_link(link("a.example", &format!("n{n}"), harmless)).await;
    }
}

#[tokio::test]
async fn a_loop_within_one_batch_is_refused_at_the_item_that_closes_it() {
    let server = with_two_domains().await;
    let links = [("p", "q"), ("q", "r"), ("r", "p")]
        .map(|(code, next)| link("a.example", code, &format!("https://a.example/{next}")));
    let batch: BatchResults =
        server.http.api("POST", "/links/batch").json(json!({"links": links})).await.is(200).parse();
    assert_eq!(batch.results.iter().map(|it| it.status).collect::<Vec<_>>(), [201, 201, 422]);
}

#[tokio::test]
async fn a_loop_through_a_spelling_that_the_same_batch_claims_is_refused() {
    let server = with_two_domains().await;
    let mut sale = link("b.example", "Sale", "https://b.example/b");
    sale["imported"] = json!(true);
    let links = [sale, link("b.example", "b", "https://b.example/sale")];
    let batch = server.http.api("POST", "/links/batch").json(json!({"links": links})).await.is(200);
    assert_eq!(batch.json()["results"][1]["status"], 422);
}

#[tokio::test]
async fn a_root_url_that_comes_back_through_a_link_is_refused() {
    let server = with_two_domains().await;
    server.http.new_link(link("b.example", "home", "https://a.example/")).await;
    let root = json!({"root_url": "https://b.example/home"});
    let refusal = server.http.api("PATCH", "/domains/a.example").json(root).await.is(422);
    assert_eq!(refusal.json()["field"], "root_url");
}

#[tokio::test]
async fn a_retry_gets_its_first_answer_after_its_domain_has_changed() {
    let server = with_two_domains().await;
    let edit_domain = |patch| server.http.api("PATCH", "/domains/b.example").json(patch);
    edit_domain(json!({"schemes": ["mailto"]})).await.is(200);
    let mail = json!({"domain": "b.example", "url": "mailto:shop@example.com"});
    let calls = [mail, link("b.example", "y", "https://c.example/y")].map(|request| {
        let key = request["url"].to_string();
        server.http.create(request).idempotency_key(&key)
    });
    for call in calls.clone() {
        call.await.is(201);
    }
    edit_domain(json!({"schemes": [], "aliases": ["c.example"]})).await.is(200);
    for call in calls.clone() {
        call.await.is(200);
    }
    calls[0].clone().idempotency_key("new").await.is_problem(422, "invalid_url");
}

#[tokio::test]
async fn a_generated_code_does_not_close_a_loop() {
    let server = with_two_domains().await;
    let http = &server.http;
    http.add_domain(
        json!({"host": "t.example", "preset": "counter", "alphabet": "bd", "length": 1}),
    )
    .await;
    http.new_link(link("a.example", "x", "https://t.example/b")).await;
    let made = http.new_link(json!({"domain": "t.example", "url": "https://a.example/x"})).await;
    assert_eq!(made.code, "d");
}

#[tokio::test]
async fn a_chain_is_no_longer_than_a_browser_follows() {
    let server = with_two_domains().await;
    server.http.new_link(link("a.example", "0", &url("page"))).await;
    for n in 1..=limits::CHAINED_LINKS + 1 {
        let next = link("a.example", &n.to_string(), &format!("https://a.example/{}", n - 1));
        server.http.create(next).await.is(if n <= limits::CHAINED_LINKS { 201 } else { 422 });
    }
}

#[tokio::test]
async fn an_expiry_in_the_past_is_refused_outside_imports() {
    let server = single().await;
    let (http, past) = (&server.http, "2020-01-01T00:00:00Z");
    http.named_link("a", json!({})).await;
    for refused in [
        http.create(json!({"url": url("b"), "expires_at": past})),
        http.create(json!({"url": url("b"), "expires_at": past})).idempotency_key("k"),
        http.create(json!({"url": url("b"), "expires_at": past, "code": "b"})),
        http.edit("a", json!({"expires_at": past})),
        http.edit("a", json!({"expires_at": past})).idempotency_key("k"),
    ] {
        let problem = refused.await.is(422).json();
        assert_eq!(
            (&problem["code"], &problem["field"]),
            (&json!("invalid_value"), &json!("expires_at"))
        );
    }
    assert_eq!(server.client().list(&Default::default()).await.unwrap().links.len(), 1);
    http.visit("a").await.leads_to(&url("a"));

    http.named_link("old", json!({"expires_at": past, "imported": true})).await;
    http.edit("old", json!({"expires_at": past, "title": "Sent back whole"})).await.is(200);
}

#[tokio::test]
async fn a_retry_gets_its_first_answer_though_a_new_request_would_be_refused() {
    let server = with_two_domains().await;
    let http = &server.http;
    http.named_link("edited", json!({})).await;
    let soon = Time::now().plus(Duration::from_secs(5));
    let calls = [
        http.create(json!({"url": url("a"), "expires_at": soon})).idempotency_key("drawn"),
        http.create(json!({"url": url("a"), "expires_at": soon, "code": "named"})),
        http.edit("edited", json!({"expires_at": soon})).idempotency_key("expiry"),
        http.create(link("a.example", "x", "https://b.example/y")).idempotency_key("chain"),
    ];
    let mut firsts = Vec::new();
    for call in calls.clone() {
        firsts.push(call.await.json());
    }
    http.edit("edited", json!({"expires_at": null})).await.is(200);
    http.edit("x?domain=a.example", json!({"url": url("x")})).await.is(200);
    http.new_link(link("b.example", "y", "https://a.example/x")).await;
    wait::until("the expiry has passed", async || Time::now() > soon).await;

    for (call, first) in calls.into_iter().zip(firsts) {
        assert_eq!(call.await.is(200).json()["short_url"], first["short_url"]);
    }
    http.visit("edited").await.leads_to(&url("edited"));
}

#[tokio::test]
async fn only_an_admin_creates_a_purged_tombstone() {
    let server = single().await;
    let http = &server.http;
    let (_, writer) = http.add_key(json!({"name": "app", "role": "write"})).await;
    let purged =
        json!({"url": "", "code": "a", "deleted_at": "2020-01-01T00:00:00Z", "purged": true});
    let refusal = http.create(purged.clone()).key(&writer).await.is(403).json();
    assert_eq!(refusal["field"], "purged");
    http.visit("a").await.is(404);
    http.create(purged).await.is(201);
    http.visit("a").await.is(410);
}
