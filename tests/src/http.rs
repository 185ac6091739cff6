//! An HTTP client that keeps connections alive and does nothing clever: no redirects are followed,
//! no request is repeated, and no header is added but `Host` and the body's length.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use linkraft_core::api::PREFIX;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::lab::ADMIN_KEY;
use crate::wait::{self, PATIENCE};

/// A `User-Agent` that is neither a browser's nor a bot's, and so is never asked to confirm.
pub const TOOL: &str = "curl/8.5.0";

/// Connections to one address. Clones share them.
#[derive(Clone)]
pub struct Http {
    addr: SocketAddr,
    pool: Client<HttpConnector, Full<Bytes>>,
}

impl Http {
    pub fn new(addr: SocketAddr) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Self { addr, pool: Client::builder(TokioExecutor::new()).build(connector) }
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// A request without a key.
    pub fn request(&self, method: &str, path: &str) -> Call {
        Call {
            http: self.clone(),
            method: method.parse().expect("an HTTP method"),
            path: path.into(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            timeout: PATIENCE,
        }
    }

    pub fn get(&self, path: &str) -> Call {
        self.request("GET", path)
    }

    /// A tool's request for a code, which is sent as it is spelled.
    pub fn visit(&self, code: &str) -> Call {
        self.get(&format!("/{code}")).header("user-agent", TOOL)
    }

    /// A request for a path under `/api/v1`, with the admin key.
    pub fn api(&self, method: &str, path: &str) -> Call {
        self.request(method, &format!("{PREFIX}{path}")).key(ADMIN_KEY)
    }
}

/// A request that has not been sent. Await it, or call [`try_send`](Self::try_send).
#[derive(Clone)]
#[must_use]
pub struct Call {
    http: Http,
    method: Method,
    path: String,
    headers: HeaderMap,
    body: Bytes,
    timeout: Duration,
}

impl Call {
    /// Sets a header, in place of any earlier value.
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        let name: HeaderName = name.parse().expect("a header's name");
        self.headers.insert(name, HeaderValue::from_bytes(value.as_bytes()).expect("a header"));
        self
    }

    pub fn key(self, key: &str) -> Self {
        self.header("authorization", &format!("Bearer {key}"))
    }

    pub fn host(self, host: &str) -> Self {
        self.header("host", host)
    }

    pub fn idempotency_key(self, key: &str) -> Self {
        self.header("idempotency-key", key)
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn json(self, body: impl Serialize) -> Self {
        let body = serde_json::to_vec(&body).expect("the body is JSON");
        self.header("content-type", "application/json").body(body)
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends the request again while the answer is 503 or 504, as a caller must across a failover.
    pub async fn decided(self) -> Answer {
        let mut answer = self.clone().await;
        wait::within(PATIENCE, async || {
            if !matches!(answer.status, 503 | 504) {
                return Some(());
            }
            answer = self.clone().await;
            None
        })
        .await;
        answer
    }

    /// Sends the request until the answer has this status.
    pub async fn becomes(self, status: u16) -> Answer {
        let probe = async || Some(self.clone().await).filter(|answer| answer.status == status);
        match wait::within(PATIENCE, probe).await {
            Some(answer) => answer,
            None => self.await.is(status),
        }
    }

    /// Sends the request once. An error is a fault of the connection, or the time-out.
    pub async fn try_send(self) -> anyhow::Result<Answer> {
        let url = format!("http://{}{}", self.http.addr, self.path);
        let asked = format!("{} {url:.300}", self.method);
        let mut request =
            Request::builder().method(self.method).uri(url).body(Full::new(self.body))?;
        *request.headers_mut() = self.headers;
        let exchange = async {
            let (head, body) = self.http.pool.request(request).await?.into_parts();
            anyhow::Ok((head, body.collect().await?.to_bytes()))
        };
        let done = tokio::time::timeout(self.timeout, exchange).await;
        let (head, body) = done.unwrap_or_else(|late| Err(late.into())).context(asked.clone())?;
        Ok(Answer { asked, status: head.status.as_u16(), headers: head.headers, body })
    }
}

impl IntoFuture for Call {
    type Output = Answer;
    type IntoFuture = futures_util::future::BoxFuture<'static, Answer>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.try_send().await.unwrap_or_else(|e| panic!("no answer: {e:#}")) })
    }
}

#[derive(Clone)]
pub struct Answer {
    asked: String,
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().expect("the header is ASCII"))
    }

    pub fn location(&self) -> Option<&str> {
        self.header("location")
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn parse<T: DeserializeOwned>(&self) -> T {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("{error}: {self:?}"),
        }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.parse()
    }

    /// Asserts the status.
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert!(self.status == status, "expected {status}: {self:?}");
        self
    }

    /// Asserts a 302 to `url`.
    #[track_caller]
    pub fn leads_to(self, url: &str) -> Self {
        assert!(self.location() == Some(url), "expected a redirect to {url}: {self:?}");
        self.is(302)
    }

    /// Asserts a problem document with this status and `code`, and returns its `detail`.
    #[track_caller]
    pub fn is_problem(self, status: u16, code: &str) -> String {
        let this = self.is(status);
        let problem = this.json();
        assert!(problem["code"] == code && problem["status"] == status, "not {code}: {this:?}");
        assert_eq!(this.header("content-type"), Some("application/problem+json"));
        problem["detail"].as_str().expect("a problem has a detail").into()
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} gave {} {:?} {:.2000}", self.asked, self.status, self.headers, self.text())
    }
}
