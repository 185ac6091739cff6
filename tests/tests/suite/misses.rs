//! The limit on guessing codes.

use futures_util::future::join_all;
use linkraft_client::Link;
use linkraft_tests::links::{shorten_all, url, urls};
use linkraft_tests::{Call, Server};
use serde_json::json;

use crate::lab;

/// Small, so that the budget does not grow back while a test runs.
const LIMIT: usize = 2;

/// A server whose default domain allows `LIMIT` misses a minute, and a link in it.
async fn guarded(flags: &[(&str, &str)]) -> (Server, Link) {
    let server = Server::single(&lab().await, flags).await;
    server.http.api("PATCH", "/domains/default").json(json!({"miss_limit": LIMIT})).await.is(200);
    let link = server.http.new_link(json!({"url": url("secret")})).await;
    (server, link)
}

async fn use_up(guess: Call) {
    for _ in 0..LIMIT {
        guess.clone().await.is(404);
    }
    guess.await.is(429);
}

#[tokio::test]
async fn a_guesser_gets_429_for_existing_codes_too_but_only_in_that_domain() {
    let (server, link) = guarded(&[]).await;
    let http = &server.http;
    http.add_domain(json!({"host": "open.example"})).await;
    for path in ["/", "/robots.txt", "/favicon.ico", "/apple-touch-icon.png", "/.well-known/x"] {
        assert!(matches!(http.get(path).await.status, 200 | 204 | 404), "{path}");
    }
    for _ in 0..5 {
        http.follow(&link).await.is(302);
    }

    use_up(http.visit("guess")).await;
    let refused = http.follow(&link).await.is(429);
    assert!(matches!(refused.header("retry-after").unwrap().parse(), Ok(1..=60)));
    http.request("HEAD", &format!("/{}", link.code)).await.is(429);
    http.api("GET", &format!("/links/{}", link.code)).await.is(200);
    for _ in 0..100 {
        http.visit("guess").host("open.example").await.is(404);
    }
}

#[tokio::test]
async fn a_burst_neither_overruns_the_budget_nor_fails_on_valid_links() {
    let (server, _) = guarded(&[]).await;
    let http = &server.http;
    let links = shorten_all(&server.client(), urls("album", 50)).await;
    let visits = join_all(links.iter().map(|link| http.follow(link).into_future())).await;
    for (answer, link) in visits.into_iter().zip(&links) {
        answer.leads_to(&link.url);
    }

    let guesses = join_all((0..50).map(|n| http.visit(&format!("guess{n}")).into_future())).await;
    let with_status = |status| guesses.iter().filter(|answer| answer.status == status).count();
    assert_eq!((with_status(404), with_status(429)), (LIMIT, 50 - LIMIT));
}

#[tokio::test]
async fn behind_a_trusted_proxy_each_client_has_its_own_budget() {
    let (server, link) = guarded(&[("trusted-proxy", "127.0.0.0/8,10.0.0.0/8")]).await;
    let from = |chain: &str, code: &str| server.http.visit(code).header("x-forwarded-for", chain);
    use_up(from("192.0.2.1", "guess")).await;
    use_up(from("2001:db8:0:1::1", "guess")).await;

    for (chain, status) in [
        ("192.0.2.2", 302),
        ("192.0.2.1, 10.1.1.1", 429),
        ("192.0.2.2, 192.0.2.1", 429),
        ("192.0.2.1, 192.0.2.2", 302),
        ("::ffff:192.0.2.1", 429),
        ("2001:db8:0:1:ffff::2", 429),
        ("2001:db8:0:2::1", 302),
    ] {
        assert_eq!(from(chain, &link.code).await.status, status, "{chain}");
    }
}

#[tokio::test]
async fn an_untrusted_proxy_is_not_believed_and_the_operator_is_told() {
    let (server, link) = guarded(&[]).await;
    use_up(server.http.visit("guess").header("x-forwarded-for", "192.0.2.1")).await;
    for n in 2..20 {
        server.http.follow(&link).header("x-forwarded-for", &format!("192.0.2.{n}")).await.is(429);
    }
    server.logs("--trusted-proxy").await;
}

#[tokio::test]
async fn the_private_preset_limits_misses_by_default() {
    let server = Server::single(&lab().await, &[("preset", "private")]).await;
    for _ in 0..60 {
        server.http.visit("guess").await.is(404);
    }
    server.http.visit("guess").becomes(429).await;
}
