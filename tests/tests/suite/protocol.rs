//! What HTTP/1.1 asks of a server: the `Host` header, early answers and half-closed connections.

use linkraft_core::limits;
use linkraft_tests::links::url;
use linkraft_tests::raw::{self, exchange, post_head, statuses};
use linkraft_tests::{ADMIN_KEY, Cluster, wait};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{lab, one_shard_and_a_router, single};

/// Sent first, it moves a connection off the fast path.
pub const TO_HYPER: &str = "GET /-/live HTTP/1.1\r\nHost: s.example\r\n\r\n";

#[tokio::test]
async fn a_request_needs_exactly_one_valid_host() {
    let server = single().await;
    let link = server.http.named_link("a", json!({})).await;
    server.http.assert_redirects(&[link]).await;
    for (version, hosts, is_good) in [
        ("1.1", "Host: s.example:80\r\n", true),
        ("1.1", "Host: [::1]\r\n", true),
        ("1.1", "Host:\r\n", true),
        ("1.0", "", true),
        ("1.1", "", false),
        ("1.1", "Host: s.example\r\nHost: s.example\r\n", false),
        ("1.0", "Host: s.example\r\nhost: t.example\r\n", false),
        ("1.1", "Host: s.example, t.example\r\n", false),
        ("1.1", "Host: me@s.example\r\n", false),
    ] {
        for (path, good) in [("/a", 302), ("/unknown", 404), ("/api/v1/me", 401)] {
            for opening in ["", TO_HYPER] {
                let request = format!("{opening}GET {path} HTTP/{version}\r\n{hosts}\r\n");
                let status = statuses(&exchange(server.listen, &request).await.unwrap()).pop();
                assert_eq!(status, Some(if is_good { good } else { 400 }), "{request}");
            }
        }
    }
}

#[tokio::test]
async fn a_client_that_sends_a_large_body_before_it_reads_gets_its_refusal() {
    const BYTES: usize = 8 << 20;
    let mut cluster = Cluster::plan(&lab().await, 1);
    cluster[0].flag("role", "node").flag("public-url", "https://s.example");
    cluster.list_peers().add_router();
    cluster.start_all().await;
    let (node, router) = (cluster[0].listen, cluster[1].listen);
    for (server, head, status) in [
        (router, post_head("/links/batch", "not-a-key", BYTES), 401),
        (router, post_head("/links", ADMIN_KEY, BYTES), 413),
        (node, post_head("/links/batch", ADMIN_KEY, BYTES), 503),
        (router, "GET /a HTTP/1.1\r\nX-Endless: ".into(), 431),
    ] {
        let answers = exchange(server, head + &"x".repeat(BYTES)).await.unwrap();
        assert_eq!(statuses(&answers), [status]);
        assert_eq!(answers[0].header("connection"), Some("close"), "{answers:?}");
    }

    // A body that was read leaves the connection open, whatever the answer.
    let request = post_head("/links/batch", ADMIN_KEY, BYTES) + &"x".repeat(BYTES) + TO_HYPER;
    assert_eq!(statuses(&exchange(router, request).await.unwrap()), [400, 200]);
}

#[tokio::test]
async fn a_refused_body_is_not_read_for_ever() {
    let server = single().await;
    let open = async || {
        let mut stream = TcpStream::connect(server.listen).await.unwrap();
        stream.write_all(post_head("/links", "not-a-key", 1 << 40).as_bytes()).await.unwrap();
        assert_eq!(statuses(&raw::read_all(&mut stream).await.unwrap()), [401]);
        stream
    };
    let (mut flood, piece, mut sent) = (open().await, vec![b'x'; 1 << 20], 0);
    while flood.write_all(&piece).await.is_ok() {
        sent += piece.len();
        assert!(sent < 2 * limits::DISCARDED_BYTES, "the server took {sent} bytes");
    }
    assert!(sent >= limits::BATCH_BODY_BYTES, "the server took only {sent} bytes");

    let mut trickle = open().await;
    wait::until("the server hangs up", async || trickle.write_all(b"x").await.is_err()).await;
}

#[tokio::test]
async fn a_client_that_has_finished_sending_gets_its_answers() {
    let server = single().await;
    let body = json!({"url": url("a"), "code": "a"}).to_string();
    let create = post_head("/links", ADMIN_KEY, body.len()) + &body;
    let visit = |code: &str| format!("GET /{code} HTTP/1.1\r\nHost: s.example\r\n\r\n");
    for (request, expected) in [
        (create.clone(), &[201][..]),
        (visit("a"), &[302]),
        (visit("unknown"), &[404]),
        ("GET /a HTTP/1.0\r\n\r\n".into(), &[302]),
        ([visit("unknown"), create.clone(), visit("a"), create].concat(), &[404, 200, 302, 200]),
    ] {
        assert_eq!(statuses(&exchange(server.listen, &request).await.unwrap()), expected);
    }
}

#[tokio::test]
async fn a_waiting_write_is_dropped_only_if_its_client_has_gone() {
    let mut cluster = one_shard_and_a_router().await;
    let router = cluster[1].http.clone();
    router.named_link("first", json!({})).await;

    // The router shows that it has seen a FIN, and is at work on the request, by sending a byte.
    let half_closed = async |code: &str| {
        let body = json!({"url": url(code), "code": code}).to_string();
        let request = post_head("/links", ADMIN_KEY, body.len()) + &body;
        let mut stream = TcpStream::connect(router.addr()).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.shutdown().await.unwrap();
        assert_eq!(stream.peek(&mut [0]).await.unwrap(), 1, "the router hung up");
        stream
    };
    cluster[0].pause();
    // This one occupies the shard's lane, so that the others wait in the router.
    let under_way = half_closed("under-way").await;
    router.get("/-/live").await.is(200);
    let (stays, leaves) = (half_closed("stays").await, half_closed("leaves").await);
    drop(leaves);
    // A router waits longer than this for the node, and notices a reset sooner.
    tokio::time::sleep(limits::LEADER_WAIT / 4).await;
    cluster[0].resume();

    for mut stream in [under_way, stays] {
        let mut status = [0; 12];
        stream.read_exact(&mut status).await.unwrap();
        assert_eq!(str::from_utf8(&status), Ok("HTTP/1.1 201"));
    }
    router.api("GET", "/links/leaves").await.is(404);
}
