//! HTTP as bytes on a socket, for requests and habits that no client library would have.

use std::io;
use std::net::SocketAddr;

use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::http::TOOL;
use crate::wait::PATIENCE;
use crate::{Http, Server};

/// One answer, as it was sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    pub status_line: String,
    pub headers: Vec<String>,
    pub body: String,
}

impl Response {
    pub fn status(&self) -> u16 {
        let status = self.status_line.split(' ').nth(1).and_then(|status| status.parse().ok());
        status.unwrap_or_else(|| panic!("no status in {self:?}"))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

/// The head of a request to the API with this key, for a body of `bytes`.
pub fn post_head(path: &str, key: &str, bytes: usize) -> String {
    format!(
        "POST /api/v1{path} HTTP/1.1\r\nHost: s.example\r\nAuthorization: Bearer {key}\r\nContent-Length: {bytes}\r\n\r\n"
    )
}

/// Sends all of `request` on a new connection, closes the sending side, and only then reads.
pub async fn exchange(server: SocketAddr, request: impl AsRef<[u8]>) -> io::Result<Vec<Response>> {
    exchange_on(TcpStream::connect(server).await?, request).await
}

/// Like [`exchange`], on a connection that is open.
pub async fn exchange_on(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    request: impl AsRef<[u8]>,
) -> io::Result<Vec<Response>> {
    timeout(PATIENCE, stream.write_all(request.as_ref())).await??;
    stream.shutdown().await?;
    read_all(stream).await
}

/// Visits a link with `max_visits` on many connections. The leader of its shard is paused while the
/// requests are sent, so that they gather in the router and go into one command.
pub async fn visit_at_once(
    router: &Http,
    leader: &mut Server,
    code: &str,
    count: usize,
) -> Vec<Response> {
    rlimit::increase_nofile_limit(u64::MAX).expect("this process can raise its own limit");
    let request = format!(
        "GET /{code} HTTP/1.1\r\nHost: s.example\r\nUser-Agent: {TOOL}\r\nConnection: close\r\n\r\n"
    );
    let mut streams = Vec::new();
    for _ in 0..count {
        streams.push(TcpStream::connect(router.addr()).await.expect("the router accepts"));
    }
    // This uses no visit, and puts the link into the router's cache.
    router.request("HEAD", &format!("/{code}")).decided().await.is(200);
    leader.pause();
    for stream in &mut streams {
        stream.write_all(request.as_bytes()).await.expect("a request fits in a socket's buffer");
    }
    router.get("/-/live").await.is(200);
    leader.resume();
    let answers = join_all(streams.into_iter().map(read_all)).await;
    answers.into_iter().flat_map(|answers| answers.expect("an answer")).collect()
}

/// Every answer until the server closes the connection.
pub async fn read_all(mut stream: impl AsyncRead + Unpin) -> io::Result<Vec<Response>> {
    let mut text = String::new();
    timeout(PATIENCE, stream.read_to_string(&mut text)).await??;
    let (mut responses, mut rest) = (Vec::new(), text.as_str());
    while !rest.is_empty() {
        let cut_short = || io::Error::other(format!("this is not a whole answer: {rest:.300}"));
        let (head, after) = rest.split_once("\r\n\r\n").ok_or_else(cut_short)?;
        let mut lines = head.split("\r\n").map(String::from);
        let status_line = lines.next().filter(|line| line.starts_with("HTTP/1."));
        let status_line = status_line.ok_or_else(cut_short)?;
        let response = Response { status_line, headers: lines.collect(), body: String::new() };
        let length = response.header("content-length").and_then(|length| length.parse().ok());
        // The answer to `HEAD` has a length and no body.
        let length = length.filter(|_| !after.is_empty() && !after.starts_with("HTTP/1."));
        let (body, next) = after.split_at_checked(length.unwrap_or(0)).ok_or_else(cut_short)?;
        responses.push(Response { body: body.into(), ..response });
        rest = next;
    }
    Ok(responses)
}

pub fn statuses(responses: &[Response]) -> Vec<u16> {
    responses.iter().map(Response::status).collect()
}
