//! A router that is stopped, held up, or cut off from every node.

use linkraft_core::limits::FRESH_FOR;
use linkraft_tests::links::url;
use linkraft_tests::{ADMIN_KEY, Cluster};
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{lab, single};

/// A node at place 0, and a router at place 1.
async fn node_and_router() -> Cluster {
    let mut cluster = Cluster::start(&lab().await, 1, &[]).await;
    cluster.add_router().start().await;
    cluster
}

#[tokio::test]
async fn a_graceful_stop_finishes_the_request_under_way() {
    let mut server = single().await;
    let body = json!({"url": url("late"), "code": "late"}).to_string();
    let head = format!(
        "POST /api/v1/links HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {ADMIN_KEY}\r\n\
         Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let mut stream = TcpStream::connect(server.listen).await.unwrap();
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut go_on = *b"HTTP/1.1 ??? Continue\r\n\r\n";
    stream.read_exact(&mut go_on).await.unwrap();

    server.signal(Signal::SIGTERM).logs("stopping").await;
    stream.write_all(body.as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    assert!(server.exited().await.success());
    server.start().await;
    server.http.visit("late").await.leads_to(&url("late"));
}

#[tokio::test]
async fn a_router_that_was_held_up_does_not_serve_what_changed_meanwhile() {
    let mut cluster = node_and_router().await;
    let (node, router) = (cluster[0].http.clone(), cluster[1].http.clone());
    node.add_domain(json!({"host": "p.example", "preset": "private"})).await;
    let link = node.named_link("file", json!({"domain": "p.example"})).await;
    router.follow(&link).decided().await.is(302);

    cluster[1].pause();
    node.api("DELETE", "/links/file?domain=p.example").await.is(204);
    // The node's restart loses whatever it was keeping for the router.
    cluster[0].restart().await;
    tokio::time::sleep(FRESH_FOR).await;
    cluster[1].resume();
    router.follow(&link).decided().await.is(410);
}

#[tokio::test]
async fn a_cut_off_router_stops_trusting_keys_and_unlisted_hosts_but_redirects_for_a_while() {
    let mut cluster = node_and_router().await;
    let router = cluster[1].http.clone();
    router.add_domain(json!({"host": "brief.example", "serve_stale_secs": 2})).await;
    let brief = router.named_link("brief", json!({"domain": "brief.example"})).await;
    let known = router.named_link("known", json!({})).await;
    router.assert_redirects(&[brief.clone(), known.clone()]).await;
    cluster[0].kill();

    router.follow(&brief).becomes(503).await;
    router.api("GET", "/links?unknown").becomes(503).await;
    router.api("GET", "/me").await.is(200);
    router.visit("known").host("maybe-added-since.example").await.is(503);
    router.visit("known").await.leads_to(&known.url);
    router.visit("unknown").await.is(503);
    router.api("GET", "/cluster").await.is(200);
    router.get("/-/metrics").key(ADMIN_KEY).await.is(200);

    cluster[0].start().await;
    router.follow(&brief).becomes(302).await;
    router.api("GET", "/links").becomes(200).await;
}
