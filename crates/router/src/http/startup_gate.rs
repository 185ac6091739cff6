//! Answering from the moment that the port is open. A process can wait long for its peers, and a
//! supervisor that got no answer from `/-/live` would kill it meanwhile.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use hyper::{Request, Response, StatusCode};
use linkraft_core::limits;
use linkraft_core::problem::Cause;
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout};

use super::dispatch::Dispatcher;
use super::response::{problem, text};

const STARTING: &str = "this process is starting, or waiting for its peers; its log says which";

/// Where requests arrive. Until a router opens it, it answers the health probes itself and holds
/// other requests for a short while.
#[derive(Default)]
pub struct StartupGate(SetOnce<Arc<Dispatcher>>);

impl StartupGate {
    /// Sends every request from now on to `dispatcher`. Only the first call counts.
    pub(crate) fn open(&self, dispatcher: Arc<Dispatcher>) {
        self.0.set(dispatcher).ok();
    }

    pub(super) fn dispatcher(&self) -> Option<&Dispatcher> {
        self.0.get().map(Arc::as_ref)
    }

    pub(super) async fn answer(
        &self,
        request: Request<Body>,
        peer: IpAddr,
        started: Instant,
    ) -> Response<Body> {
        let dispatcher = match (self.0.get(), request.uri().path()) {
            (Some(dispatcher), _) => dispatcher,
            (None, "/-/live") => return text(StatusCode::OK, "live"),
            (None, "/-/ready") => return text(StatusCode::SERVICE_UNAVAILABLE, STARTING),
            (None, _) => match Box::pin(timeout(limits::LEADER_WAIT, self.0.wait())).await {
                Ok(dispatcher) => dispatcher,
                Err(_) => return problem(&Cause::Unavailable.because(STARTING)),
            },
        };
        dispatcher.answer(request, peer, started).await
    }
}
