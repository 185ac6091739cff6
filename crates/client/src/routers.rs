//! The routers: pooled connections to them, and which of them are worth asking.
//!
//! A router that fails is passed over until it says that it is ready again, so that a dead one
//! costs the calls that met its death and no later ones.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, IF_MATCH};
use hyper::{Response, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use linkraft_core::api::IDEMPOTENCY_KEY_HEADER;
use linkraft_core::limits;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::error::{ConfigError, Error, Result};
use crate::request::{self, Request};

/// Shorter than a probe's delay and wait together, so that a failure to connect is seen as one.
const CONNECT_WAIT: Duration = Duration::from_millis(2500);
/// How often a silent or failed router is asked whether it is there.
const PROBE_EVERY: Duration = Duration::from_secs(1);
const PROBE_WAIT: Duration = Duration::from_secs(2);
/// Room for a full page of the largest links.
const ANSWER_BYTES: usize = 256 << 20;

type Pool = legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

pub(crate) struct Routers {
    all: Vec<Arc<Router>>,
    turn: AtomicUsize,
}

pub(crate) struct Router {
    pub url: String,
    probe_uri: Uri,
    pool: Pool,
    authorization: HeaderValue,
    failed: AtomicBool,
    has_answered: AtomicBool,
    /// When the last probe ended, and whether it was answered. Locked for as long as one runs.
    probed: Arc<Mutex<Option<(Instant, bool)>>>,
}

impl Routers {
    pub fn new(
        urls: Vec<String>,
        key: &str,
        tls: rustls::ClientConfig,
    ) -> Result<Self, ConfigError> {
        let header = HeaderValue::from_str(&format!("Bearer {key}")).ok();
        let mut authorization = header.filter(|_| !key.is_empty()).ok_or(ConfigError::Key)?;
        authorization.set_sensitive(true);

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_WAIT));
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        let pool: Pool = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            // A write that races the server's closing of an idle connection has an unknown outcome.
            .pool_idle_timeout(limits::CLIENT_WAIT / 2)
            .build(connector.enable_http1().wrap_connector(tcp));

        let router = |url: String| {
            let probe_uri = format!("{url}/-/ready").parse();
            Ok(Arc::new(Router {
                probe_uri: probe_uri.map_err(|_| ConfigError::Url(url.clone()))?,
                url,
                pool: pool.clone(),
                authorization: authorization.clone(),
                failed: AtomicBool::new(false),
                has_answered: AtomicBool::new(false),
                probed: Arc::default(),
            }))
        };
        let all = urls.into_iter().map(router).collect::<Result<_, _>>()?;
        Ok(Self { all, turn: AtomicUsize::new(rand::random::<u16>().into()) })
    }

    pub fn urls(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(|router| router.url.as_str())
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn any_has_answered(&self) -> bool {
        self.all.iter().any(|router| router.has_answered.load(Relaxed))
    }

    /// The router for a call's next attempt, and its place, given the place of the previous one.
    pub fn pick(&self, previous: Option<usize>) -> (usize, &Router) {
        let count = self.all.len();
        let first = previous.map_or_else(|| self.turn.fetch_add(1, Relaxed), |place| place + 1);
        let places = (0..count).map(|step| (first % count + step) % count);
        let mut working = places.filter(|&place| count == 1 || self.all[place].is_working());
        let place = working.next().unwrap_or(first % count);
        (place, &self.all[place])
    }
}

impl Router {
    /// Sends a request, and gives the body of a successful answer unread.
    pub async fn open(&self, request: &Request) -> Result<Incoming> {
        let mut head = hyper::Request::builder()
            .method(&request.method)
            .uri(format!("{}{}", self.url, request.target))
            .header(AUTHORIZATION, &self.authorization);
        if let Some(key) = &request.idempotency_key {
            head = head.header(IDEMPOTENCY_KEY_HEADER, key);
        }
        if let Some(version) = request.if_version {
            head = head.header(IF_MATCH, format!("\"{version}\""));
        }
        let built = match &request.body {
            Some((kind, body)) => head.header(CONTENT_TYPE, *kind).body(body.clone().into()),
            None => head.body(Full::default()),
        };
        let built = built.map_err(|error| {
            Error::Refused(crate::Cause::Malformed.because(format!("cannot be sent: {error}")))
        })?;
        let response = self.pool.request(built).await.map_err(|error| match error.source() {
            Some(cause) if error.is_connect() => {
                self.set_failed();
                Error::not_applied(format!("cannot connect to {}: {}", self.url, root_of(cause)))
            }
            _ => self.broken(&error),
        })?;
        self.has_answered.store(true, Relaxed);
        let (status, body) = (response.status(), response.into_body());
        if status.is_success() {
            self.failed.store(false, Relaxed);
            return Ok(body);
        }
        self.failed.store(status.is_server_error(), Relaxed);
        Err(request::failure(&self.url, status, &self.read(body).await?))
    }

    pub async fn read(&self, body: Incoming) -> Result<Bytes> {
        let whole = Limited::new(body, ANSWER_BYTES).collect().await;
        Ok(whole.map_err(|error| self.broken(&*error))?.to_bytes())
    }

    pub fn broken(&self, error: &dyn std::error::Error) -> Error {
        self.set_failed();
        Error::unknown(format!("the connection to {} broke: {}", self.url, root_of(error)))
    }

    pub fn silent(&self, waited: Duration) -> Error {
        self.set_failed();
        Error::unknown(format!("{} gave no answer in {waited:.1?}", self.url))
    }

    fn set_failed(&self) {
        self.failed.store(true, Relaxed);
    }

    /// Ends when the router stops answering probes. That tells a hung router from a slow call.
    pub async fn hangs(&self) {
        loop {
            sleep(PROBE_EVERY).await;
            if !self.probe(&mut *self.probed.lock().await).await {
                return;
            }
        }
    }

    /// Whether it has not failed. One that has is probed in the background.
    fn is_working(self: &Arc<Self>) -> bool {
        let failed = self.failed.load(Relaxed);
        if failed && let Ok(mut last) = self.probed.clone().try_lock_owned() {
            let router = self.clone();
            tokio::spawn(async move { router.probe(&mut last).await });
        }
        !failed
    }

    /// Whether the router answers at all. Calls that wait together share one probe.
    async fn probe(&self, last: &mut Option<(Instant, bool)>) -> bool {
        if let Some((_, answered)) = last.filter(|(at, _)| at.elapsed() < PROBE_EVERY) {
            return answered;
        }
        let answer = timeout(PROBE_WAIT, self.pool.get(self.probe_uri.clone())).await;
        let is_ready = |response: &Response<_>| response.status().is_success();
        self.failed.store(!matches!(&answer, Ok(Ok(response)) if is_ready(response)), Relaxed);
        // A router that refuses connections may be finishing its requests before it stops.
        *last = Some((Instant::now(), answer.is_ok()));
        answer.is_ok()
    }
}

/// The innermost cause, which is the one that a person can act on.
fn root_of(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_of)
}
