//! A stand-in for a router, on loopback, that answers as each test scripts it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use linkraft_client::{Batch, Cause, Client, NewLink};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;

/// A request that arrived.
#[derive(Clone)]
pub struct Seen {
    /// The method, path and query.
    pub call: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub enum Reply {
    Body(u16, Bytes),
    /// Close the connection without an answer.
    Break,
    /// Answer once the gate opens.
    After(Arc<Semaphore>, Box<Reply>),
}

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Seen {
    pub fn links(&self) -> Vec<NewLink> {
        serde_json::from_slice::<Batch>(&self.body).unwrap().links
    }

    /// The answer to a batch, given the cause of each item's failure, if it is to fail.
    pub fn results(&self, failure: impl Fn(&NewLink) -> Option<Cause>) -> Reply {
        let result = |new: &NewLink| match failure(new).map(|cause| cause.because("scripted")) {
            Some(problem) => json!({"status": problem.status, "error": problem}),
            None => {
                json!({"status": if new.url == "old" { 200 } else { 201 }, "link": link(&new.url)})
            }
        };
        Reply::ok(json!({"results": self.links().iter().map(result).collect::<Value>()}))
    }
}

pub fn link(url: &str) -> Value {
    let time = "2026-01-01T00:00:00Z";
    json!({
        "code": "c", "domain": "default", "short_url": "https://s.example/c", "url": url,
        "created_at": time, "created_by": "k1", "updated_at": time, "version": 1, "clicks": 0,
    })
}

impl Reply {
    pub fn ok(body: Value) -> Self {
        Self::Body(200, body.to_string().into())
    }

    pub fn problem(cause: Cause) -> Self {
        let problem = cause.because("scripted");
        Self::Body(problem.status, json!(problem).to_string().into())
    }

    async fn give(mut self) -> io::Result<Response<Full<Bytes>>> {
        while let Self::After(gate, reply) = self {
            gate.acquire().await.unwrap_err();
            self = *reply;
        }
        let Self::Body(status, body) = self else { return Err(io::ErrorKind::Other.into()) };
        Ok(Response::builder().status(status).body(body.into()).unwrap())
    }
}

/// Holds replies back until it is closed.
pub fn gate() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(0))
}

impl Mock {
    /// `script` gets each request with the number of those before it. Probes are not among them.
    pub async fn start(script: impl Fn(usize, &Seen) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mock = Self { url, seen: Arc::default() };
        let (all, script) = (mock.seen.clone(), Arc::new(script));
        let service = service_fn(move |request: Request<Incoming>| {
            let (all, script) = (all.clone(), script.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
                if head.uri == "/-/ready" {
                    return Reply::ok(Value::Null).give().await;
                }
                let seen = Seen {
                    call: format!("{} {}", head.method, head.uri),
                    headers: head.headers,
                    body,
                };
                let number = {
                    let mut all = all.lock();
                    all.push(seen.clone());
                    all.len() - 1
                };
                script(number, &seen).give().await
            }
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(
                    http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()),
                );
            }
        });
        mock
    }

    pub async fn healthy() -> Self {
        Self::start(|_, seen| {
            if seen.body.is_empty() { Reply::ok(link("u")) } else { seen.results(|_| None) }
        })
        .await
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    pub async fn has_seen(&self, count: usize) {
        while self.seen.lock().len() < count {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    pub fn client(&self) -> Client {
        Client::new([&self.url], "key").unwrap()
    }

    /// For tests that use up the deadline.
    pub fn hasty_client(&self) -> Client {
        Client::builder([&self.url], "key").deadline(Duration::from_secs(4)).build().unwrap()
    }
}

/// A port that refuses connections for as long as the socket is kept, and its URL.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}
