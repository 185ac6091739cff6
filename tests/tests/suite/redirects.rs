//! What a visitor gets.

use std::time::Duration;

use linkraft_client::Time;
use linkraft_tests::links::url;
use linkraft_tests::{Answer, wait};
use serde_json::json;

use crate::single;

fn max_age(answer: &Answer) -> Option<u64> {
    let (_, rest) = answer.header("cache-control")?.split_once("max-age=")?;
    rest.split(',').next()?.parse().ok()
}

#[tokio::test]
async fn only_permanent_redirects_may_be_cached_and_only_briefly() {
    let server = single().await;
    let http = &server.http;
    for (status, is_permanent) in [(301, true), (302, false), (307, false), (308, true)] {
        let link = http.named_link(&status.to_string(), json!({"redirect_status": status})).await;
        for method in ["GET", "HEAD"] {
            let answer = http.request(method, &format!("/{status}")).await.is(status);
            assert_eq!(answer.location(), Some(&*link.url));
            if is_permanent {
                assert!(matches!(max_age(&answer), Some(1..=90)), "{answer:?}");
            } else {
                assert_eq!(answer.header("cache-control"), Some("no-store"));
            }
        }
    }

    let soon = Time::now().plus(Duration::from_secs(45));
    http.named_link("brief", json!({"redirect_status": 301, "expires_at": soon})).await;
    assert!(matches!(max_age(&http.visit("brief").await.is(301)), Some(..=45)));
    http.named_link("counted", json!({"redirect_status": 301, "max_visits": 9})).await;
    assert_eq!(http.visit("counted").await.is(301).header("cache-control"), Some("no-store"));
}

#[tokio::test]
async fn the_exact_code_wins_over_one_without_its_punctuation() {
    let server = single().await;
    let http = &server.http;
    http.named_link("v1", json!({})).await;
    for pasted in ["v1/", "v1.", "v1).", "v1%E2%80%9D"] {
        http.visit(pasted).await.leads_to(&url("v1"));
    }
    http.visit("v1x").await.is(404);

    http.named_link("v1.", json!({})).await;
    http.visit("v1.").await.leads_to(&url("v1."));
    http.api("DELETE", "/links/v1.").await.is(204);
    http.visit("v1.").becomes(410).await;
}

#[tokio::test]
async fn a_miss_is_not_remembered() {
    let server = single().await;
    let miss = server.http.visit("later").await.is(404);
    assert_eq!(miss.header("cache-control"), Some("no-store"));
    server.http.named_link("later", json!({})).await;
    server.http.visit("later").await.leads_to(&url("later"));
}

#[tokio::test]
async fn a_query_is_forwarded_byte_for_byte_and_only_where_asked() {
    let server = single().await;
    let http = &server.http;
    let page = url("p?own=1#top");
    http.new_link(json!({"url": page, "code": "plain"})).await;
    http.new_link(json!({"url": page, "code": "forward", "forward_query": true})).await;
    let query = "a=%2f+b&flag&t=%0D%0A&own=2";
    http.visit(&format!("plain?{query}")).await.leads_to(&page);
    http.visit(&format!("forward?{query}")).await.leads_to(&url(format!("p?own=1&{query}#top")));
    http.visit("forward").await.leads_to(&page);
    http.visit("forward?").await.leads_to(&page);
}

#[tokio::test]
async fn a_cached_link_starts_and_expires_on_time() {
    let server = single().await;
    let [start, end] = [2, 4].map(|secs| Time::now().plus(Duration::from_secs(secs)));
    let link = server.http.named_link("sale", json!({"starts_at": start, "expires_at": end})).await;
    // The server read its clock, which is ours too, at some time between the two readings here.
    wait::until("the link expires", async || {
        let (before, answer, after) = (Time::now(), server.http.follow(&link).await, Time::now());
        match answer.status {
            404 => assert!(before < start),
            302 => assert!(after >= start && before < end),
            410 => assert!(after >= end),
            _ => panic!("{answer:?}"),
        }
        answer.status == 410
    })
    .await;

    server.http.edit("sale", json!({"expires_at": null})).await.is(200);
    server.http.follow(&link).becomes(302).await;
}

#[tokio::test]
async fn a_browser_gets_an_error_page_that_does_not_echo_markup() {
    let server = single().await;
    let page = server.http.visit("%3Cscript%3Ex").header("accept", "text/html,*/*").await.is(404);
    assert!(page.header("content-type").unwrap().starts_with("text/html"));
    assert!(!page.text().contains("<script>"));
}
