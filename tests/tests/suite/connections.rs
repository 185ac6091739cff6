//! One connection carrying several kinds of request.

use linkraft_tests::ADMIN_KEY;
use linkraft_tests::links::url;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::single;

#[tokio::test]
async fn pipelined_visits_and_calls_are_answered_in_order_and_a_body_is_never_a_request() {
    let server = single().await;
    server.http.new_link(json!({"url": url("a"), "code": "a"})).await;
    let visit = |code: &str, headers: &str| {
        format!("GET /{code} HTTP/1.1\r\nHost: s.example\r\n{headers}\r\n")
    };
    let hidden = visit("missing", "");
    let requests = [
        visit("a", ""),
        visit("missing", ""),
        visit("a", ""),
        visit("a", &format!("Content-Length: {}\r\n", hidden.len())) + &hidden,
        visit("api/v1/links/a", &format!("Authorization: Bearer {ADMIN_KEY}\r\n")),
        visit("a", "Connection: close\r\n"),
    ];
    let mut stream = TcpStream::connect(server.http.addr()).await.unwrap();
    stream.write_all(requests.concat().as_bytes()).await.unwrap();
    let mut answers = String::new();
    stream.read_to_string(&mut answers).await.unwrap();

    let answers: Vec<&str> = answers.split("HTTP/1.1 ").skip(1).collect();
    let statuses: Vec<&str> = answers.iter().map(|answer| &answer[..3]).collect();
    assert_eq!(statuses, ["302", "404", "302", "302", "200", "302"]);
    // The uncached, the cached and hyper's own redirect differ only in the order of their lines.
    let lines = |answer: &str| {
        let mut lines: Vec<String> = answer.lines().map(String::from).collect();
        lines
            .iter_mut()
            .filter(|line| line.starts_with("date: "))
            .for_each(|line| line.truncate(4));
        lines.sort();
        lines
    };
    assert_eq!([lines(answers[0]), lines(answers[2])], [lines(answers[3]), lines(answers[3])]);
}
