//! A bare HTTP/1.1 connection. A full client would cost as much CPU as the server under test.

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Endpoint;

pub struct Connection {
    stream: TcpStream,
    received: Vec<u8>,
}

pub struct Answer<'a> {
    pub status: u16,
    pub location: &'a [u8],
    pub body: &'a [u8],
}

/// Opens `count` sockets, to each of the endpoint's servers in turn.
pub async fn sockets(endpoint: &Endpoint, count: usize) -> Result<Vec<TcpStream>> {
    ensure!(!endpoint.url.is_empty(), "give --url or LINKRAFT_URL");
    let mut sockets = Vec::new();
    for url in endpoint.url.iter().cycle().take(count) {
        let address = url.strip_prefix("http://").context("--url must start with http://")?;
        let socket =
            TcpStream::connect(address).await.with_context(|| format!("reaching {url}"))?;
        socket.set_nodelay(true)?;
        sockets.push(socket);
    }
    Ok(sockets)
}

impl Connection {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream, received: Vec::with_capacity(4096) }
    }

    pub async fn exchange(&mut self, request: &str) -> Result<Answer<'_>> {
        self.stream.write_all(request.as_bytes()).await?;
        self.received.clear();
        let (status, location, body) = loop {
            self.receive().await?;
            let mut headers = [httparse::EMPTY_HEADER; 24];
            let mut head = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(end) = head.parse(&self.received)? else { continue };
            let header = |name: &str| {
                let found = head.headers.iter().find(|one| one.name.eq_ignore_ascii_case(name));
                found.map(|header| header.value)
            };
            let length = header("content-length").context("an answer has no Content-Length")?;
            let length: usize = str::from_utf8(length)?.parse()?;
            let location = header("location").map_or(0..0, |value| {
                let start = value.as_ptr().addr() - self.received.as_ptr().addr();
                start..start + value.len()
            });
            break (head.code.context("an answer has no status")?, location, end..end + length);
        };
        while self.received.len() < body.end {
            self.received.reserve(body.end - self.received.len());
            self.receive().await?;
        }
        Ok(Answer { status, location: &self.received[location], body: &self.received[body] })
    }

    async fn receive(&mut self) -> Result<()> {
        let count = self.stream.read_buf(&mut self.received).await?;
        ensure!(count > 0, "the server closed a connection");
        Ok(())
    }
}
