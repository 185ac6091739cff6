//! Requests that must be refused, with a reason and without effect.

use linkraft_client::ListQuery;
use linkraft_tests::links::{list_all, url};
use linkraft_tests::{ADMIN_KEY, Server, wait};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::single;

#[tokio::test]
async fn a_refused_value_names_its_field_and_changes_nothing() {
    let server = single().await;
    let http = &server.http;
    let kept = http.named_link("kept", json!({})).await;
    let cases = [
        ("url", json!("ftp://example.com/a"), "invalid_url"),
        ("url", json!(kept.short_url), "invalid_url"),
        ("title", json!("t".repeat(2049)), "invalid_value"),
        ("tags", json!((0..65).map(|n| n.to_string()).collect::<Vec<_>>()), "invalid_value"),
        ("max_visits", json!(0), "invalid_value"),
        ("redirect_status", json!(303), "invalid_value"),
    ];
    for (field, value, cause) in cases {
        let mut request = json!({"url": url("new"), "code": "kept"});
        request[field] = value.clone();
        for answer in [http.create(request).await, http.edit("kept", json!({field: value})).await] {
            assert_eq!(answer.json()["field"], field, "{answer:?}");
            answer.is_problem(422, cause);
        }
    }
    for code in ["", "a b", "a//b", "..", "api", "-/x", "robots.txt", &"x".repeat(129)] {
        http.create(json!({"url": url("new"), "code": code})).await.is_problem(422, "invalid_code");
    }
    let unknown = http.create(json!({"url": url("new"), "domain": "nowhere.example"})).await;
    assert!(unknown.is_problem(422, "unknown_domain").contains("nowhere.example"));
    let schemeless = http.create(json!({"url": "example.com/a"})).await;
    assert!(schemeless.is_problem(422, "invalid_url").contains("https://example.com/a"));

    let everything = ListQuery { deleted: Some(true), ..ListQuery::default() };
    assert_eq!(list_all(&server.client(), everything).await, [kept]);
}

#[tokio::test]
async fn a_malformed_body_is_refused_and_changes_nothing() {
    let server = single().await;
    let http = &server.http;
    let kept = http.named_link("kept", json!({})).await;
    let deep = "[".repeat(100_000);
    let bodies: [&[u8]; 7] = [
        b"",
        b"{\"url\": ",
        b"url=https://example.com/",
        b"{\"url\": \"https://example.com/\xff\"}",
        b"{\"url\": \"https://example.com/\"} {}",
        b"{\"url\": \"https://example.com/1\", \"url\": \"https://example.com/2\"}",
        deep.as_bytes(),
    ];
    for (method, path) in [("POST", "/links"), ("POST", "/links/batch"), ("PATCH", "/links/kept")] {
        for body in bodies {
            let answer = http.api(method, path).body(body.to_vec()).await;
            assert!(matches!(answer.status, 400 | 422), "{answer:?}");
        }
    }
    for (field, value) in [("titel", json!("x")), ("expires_at", json!("soon")), ("tags", json!(1))]
    {
        let answer = http.create(json!({"url": url("new"), field: value})).await;
        assert!(matches!(answer.status, 400 | 422) && answer.text().contains(field), "{answer:?}");
    }
    assert_eq!(list_all(&server.client(), ListQuery::default()).await, [kept]);
}

#[tokio::test]
async fn unknown_paths_methods_and_parameters_get_problem_documents() {
    let server = single().await;
    let http = &server.http;
    http.named_link("kept", json!({})).await;
    http.api("GET", "/linkz").await.is_problem(404, "not_found");
    let put = http.api("PUT", "/links/kept").await;
    assert!(put.header("allow").unwrap().contains("PATCH"));
    put.is_problem(405, "method_not_allowed");
    http.request("POST", "/kept").await.is(405);

    for (method, path, named) in [
        ("DELETE", "/links/kept?purg=true", "purg"),
        ("DELETE", "/links/kept?domain=nowhere.example", "nowhere.example"),
        ("GET", "/links?limit=0", "limit"),
        ("GET", "/links?limit=1001", "limit"),
        ("GET", "/links?cursor=made-up", "cursor"),
        ("GET", "/links/kept/qr?format=gif", "format"),
    ] {
        let answer = http.api(method, path).await;
        assert!(matches!(answer.status, 400 | 422) && answer.text().contains(named), "{answer:?}");
    }
    http.visit("kept").await.is(302);
}

/// Sends bytes as they are, and returns the status line, or nothing if the server hangs up.
async fn status_line(server: &Server, request: &[u8]) -> String {
    let mut stream = TcpStream::connect(server.listen).await.unwrap();
    let mut line = [0; 12];
    let exchange = async {
        stream.write_all(request).await?;
        stream.read_exact(&mut line).await
    };
    let answered = tokio::time::timeout(wait::PATIENCE / 2, exchange).await.expect("a prompt end");
    answered.map_or(String::new(), |_| String::from_utf8_lossy(&line).into())
}

#[tokio::test]
async fn an_outsized_body_is_refused_before_it_is_sent() {
    let server = single().await;
    for (path, bytes) in [("links", 1 << 20), ("links/batch", 1_u64 << 40)] {
        let head = format!(
            "POST /api/v1/{path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {ADMIN_KEY}\r\n\
             Content-Length: {bytes}\r\n\r\n"
        );
        assert_eq!(status_line(&server, head.as_bytes()).await, "HTTP/1.1 413");
    }
}

#[tokio::test]
async fn broken_requests_and_idle_connections_leave_the_server_serving() {
    let server = single().await;
    let link = server.http.named_link("kept", json!({})).await;
    let mut idle = Vec::new();
    for _ in 0..50 {
        let stream = idle.push_mut(TcpStream::connect(server.listen).await.unwrap());
        stream.write_all(b"GET /kept HTTP/1.1\r\nHost:").await.unwrap();
    }
    assert_eq!(status_line(&server, b"\x16\x03\x01 not HTTP\r\n\r\n").await, "HTTP/1.1 400");
    let long = format!("GET /kept HTTP/1.1\r\nHost: a\r\nCookie: {}\r\n\r\n", "c".repeat(200_000));
    let refused = status_line(&server, long.as_bytes()).await;
    assert!(matches!(&*refused, "HTTP/1.1 431" | ""), "{refused}");
    for code in ["%FF", "%", "%00", "..%2F..", &"x".repeat(5000)] {
        server.http.visit(code).await.is(404);
    }
    assert!(status_line(&server, b"GET /kept HTTP/1.0\r\n\r\n").await.ends_with(" 302"));
    server.http.follow(&link).await.leads_to(&link.url);
}
