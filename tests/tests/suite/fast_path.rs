//! The fast path for redirects, held against hyper on generated requests.
//!
//! Two servers hold the same links and get the same bytes. On the second, each connection has first
//! been moved to hyper. Set `LINKRAFT_TEST_SEED` to try other requests.

use std::net::SocketAddr;

use linkraft_tests::raw::{self, Response};
use linkraft_tests::{Lab, Server};
use rand::prelude::*;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::lab;
use crate::protocol::TO_HYPER;

const CONNECTIONS: usize = 2000;

fn links() -> Value {
    json!({
        "plain": {},
        "a/b": {},
        "query": {"forward_query": true},
        "moved": {"redirect_status": 301},
        "kept": {"redirect_status": 308, "forward_query": true},
        "limited": {"max_visits": 1_000_000},
        "spent": {"max_visits": 1, "visits": 1},
        "off": {"disabled": true},
        "later": {"starts_at": "2999-01-01T00:00:00Z"},
    })
}

const ODD_PATHS: &[&str] = &[
    "/unknown",
    "/%70lain",
    "/plain/",
    "/plain.",
    "/PLAIN",
    "//plain",
    "/a%2Fb",
    "/%",
    "/%ff",
    "/",
    "/robots.txt",
    "/api",
    "/%61pi/v1/me",
    "/-/live",
    "/./plain",
    "/é",
    "plain",
    "*",
    "http://other.example/plain",
];
const HOSTS: &[&str] =
    &["s.example", "other.example", "OTHER.example.:8080", "[::1]:80", "", "a b", "é.example"];
const HEADERS: &[&str] = &[
    "User-Agent: Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Mobile/15E148 Safari/604.1",
    "user-agent: Slackbot-LinkExpanding 1.0",
    "Referer: https://news.example/a",
    "REFERER:\t https://blog.example \t",
    "Accept: text/html,*/*",
    "Accept: */*",
    "X-Forwarded-For: 192.0.2.1",
    "Connection: Keep-Alive",
    "Cookie: é",
    "X-Empty:",
];
const ODD_HEADERS: &[&str] = &[
    "Connection: close",
    "Connection: keep-alive, close",
    "Connection: upgrade\r\nUpgrade: h2c",
    "Content-Length: 0",
    "Content-Length: x",
    "Transfer-Encoding: gzip",
    "Expect: 100-continue",
    "TE: trailers",
    "Host: other.example",
    "Space : before",
    "Folded: a\r\n b",
    "No colon",
];

struct Generator(StdRng);

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.0).unwrap()
    }

    /// Mostly `usual`, so that most requests are ones that the fast path takes.
    fn mostly<'a>(&mut self, usual: &'a str, odd: &[&'static str]) -> &'a str {
        if self.0.random_ratio(1, 25) { self.pick(odd) } else { usual }
    }

    fn target(&mut self) -> String {
        let code = links().as_object().unwrap().keys().choose(&mut self.0).unwrap().clone();
        let path = if self.0.random_ratio(1, 5) {
            self.pick(ODD_PATHS).into()
        } else {
            format!("/{code}")
        };
        let joint = self.pick(&["", "", "", "?", "?", "?a=%2F&"]);
        let length = if joint.is_empty() && self.0.random_ratio(4, 5) { 0 } else { 2 };
        let noise: String = (0..length).map(|_| self.0.random_range('!'..='~')).collect();
        path + joint + &noise
    }

    fn request(&mut self) -> Vec<u8> {
        let method = self.mostly("GET", &["HEAD", "POST", "get", "\r\nGET", "GET "]);
        let version = self.mostly("HTTP/1.1", &["HTTP/1.0", "HTTP/1.2", "http/1.1"]);
        let mut headers: Vec<String> =
            (0..self.0.random_range(0..4)).map(|_| self.pick(HEADERS).into()).collect();
        let host = if self.0.random() { HOSTS[0] } else { self.pick(HOSTS) };
        headers.push(format!("{}: {host}", self.mostly("Host", &["hOST", "Hosts"])));
        match self.0.random_range(0..40) {
            0..4 => headers.push(self.pick(ODD_HEADERS).into()),
            // These are near the most bytes and the most headers that each path takes.
            4 => headers.push(format!("X-Long: {}", "x".repeat(self.0.random_range(3900..4200)))),
            5 => headers.extend(vec!["X-Many: 1".into(); self.0.random_range(40..110)]),
            _ => {}
        }
        headers.shuffle(&mut self.0);
        let start = format!("{method} {} {version}", self.target());
        let lines = [vec![start], headers, vec![String::new(); 2]].concat();
        let mut bytes = lines.join(self.mostly("\r\n", &["\n"])).into_bytes();
        if self.0.random_ratio(1, 12) {
            *bytes.choose_mut(&mut self.0).unwrap() = self.0.random();
        }
        bytes
    }

    /// A few requests, cut in two. If the connection is still open after the last, the visit that
    /// follows it is answered too.
    fn connection(&mut self) -> [Vec<u8>; 2] {
        let mut bytes: Vec<u8> =
            (0..self.0.random_range(1..4)).flat_map(|_| self.request()).collect();
        bytes.extend(b"GET /plain HTTP/1.1\r\nHost: s.example\r\n\r\n");
        let rest = bytes.split_off(self.0.random_range(0..bytes.len()));
        [bytes, rest]
    }
}

async fn server_with_links(lab: &Lab) -> Server {
    let server = Server::single(lab, &[("shards", "1")]).await;
    server.http.add_domain(json!({"host": "other.example"})).await;
    server
        .http
        .new_link(json!({"domain": "other.example", "code": "plain", "url": "https://o.example/"}))
        .await;
    for (code, fields) in links().as_object().unwrap() {
        server.http.named_link(code, fields.clone()).await;
    }
    server
}

async fn send(server: SocketAddr, opening: &str, [first, rest]: &[Vec<u8>; 2]) -> Vec<Response> {
    let mut stream = TcpStream::connect(server).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream.write_all(&[opening.as_bytes(), first].concat()).await.unwrap();
    tokio::task::yield_now().await;
    raw::exchange_on(stream, rest).await.unwrap()
}

/// Leaves out the time, and the order of the headers.
fn comparable(mut response: Response) -> Response {
    let dates = response.headers.iter_mut().filter(|line| line.starts_with("date: "));
    dates.for_each(|line| *line = format!("date of {} bytes", line.len()));
    response.headers.sort();
    response
}

/// Each link's statistics and used visits. Stopping stores the clicks that are still in memory.
async fn counts(server: &mut Server) -> Vec<Value> {
    server.stop().await;
    server.start().await;
    let read = async |path: &str| server.http.api("GET", path).decided().await.is(200).json();
    let mut counts = vec![read("/links/limited").await["visits"].take()];
    let codes = links().as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let paths = codes.iter().map(|code| format!("/links/{}/stats", code.replace('/', "%2F")));
    for path in paths.chain(["/links/plain/stats?domain=other.example".into()]) {
        let mut stats = read(&path).await;
        // Midnight can pass between the two servers' flushes.
        stats["by_day"].take();
        counts.push(stats);
    }
    counts
}

#[tokio::test]
async fn the_same_bytes_get_the_same_answers_and_clicks_from_both_paths() {
    let seed = std::env::var("LINKRAFT_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (lab, mut generator) = (lab().await, Generator(StdRng::seed_from_u64(seed)));
    let (mut fast, mut slow) = (server_with_links(&lab).await, server_with_links(&lab).await);
    let (mut answered_fast, mut statuses) = (0, std::collections::BTreeSet::new());
    for _ in 0..CONNECTIONS {
        let bytes = generator.connection();
        let (ours, hypers) =
            tokio::join!(send(fast.listen, "", &bytes), send(slow.listen, TO_HYPER, &bytes));
        // Only the fast path sends the date first.
        let is_fast = |answer: &&Response| answer.headers[0].starts_with("date: ");
        answered_fast += ours.iter().filter(is_fast).count();
        assert_eq!(hypers.iter().find(is_fast), None);
        statuses.extend(raw::statuses(&ours));
        assert_eq!(
            ours.into_iter().map(comparable).collect::<Vec<_>>(),
            hypers.into_iter().skip(1).map(comparable).collect::<Vec<_>>(),
            "seed {seed}: {}",
            bytes.concat().escape_ascii()
        );
    }
    assert!(answered_fast > CONNECTIONS / 2, "the fast path gave only {answered_fast} answers");
    assert!(statuses.is_superset(&[200, 301, 302, 308, 400, 404, 405, 410].into()), "{statuses:?}");

    let (ours, hypers) = tokio::join!(counts(&mut fast), counts(&mut slow));
    assert_eq!(ours, hypers);
    assert!(ours.iter().any(|stats| stats["clicks"].as_u64() > Some(100)), "{ours:?}");
}
