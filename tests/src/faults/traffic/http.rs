//! Requests that can go to any router, and what a caller may conclude from their answers.

use std::time::Duration;

use bytes::Bytes;
use linkraft_core::api::{IDEMPOTENCY_KEY_HEADER, PREFIX};
use serde::Serialize;

use crate::faults::model::Key;
use crate::http::TOOL;
use crate::{ADMIN_KEY, Answer, Http};

/// Longer than a router waits for a leader and its answer.
pub const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Ask {
    method: &'static str,
    path: String,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
}

#[derive(Debug)]
pub enum Outcome {
    /// Anything but 503 and 504.
    Definite(Answer),
    /// 503, or the request never left.
    NotApplied,
    /// 504, or no answer came.
    Unknown,
}

impl Ask {
    fn new(method: &'static str, path: String) -> Self {
        Self { method, path, headers: Vec::new(), body: Bytes::new() }
    }

    pub fn api(method: &'static str, path: &str) -> Self {
        Self::new(method, format!("{PREFIX}{path}"))
            .header("authorization", format!("Bearer {ADMIN_KEY}"))
    }

    /// A call on one link.
    pub fn link(method: &'static str, key: &Key, suffix: &str) -> Self {
        Self::api(method, &format!("/links/{}{suffix}?domain={}", key.code, key.domain.host))
    }

    pub fn redirect(key: &Key) -> Self {
        let visit = Self::new("GET", format!("/{}", key.code));
        visit.header("host", key.domain.host).header("user-agent", TOOL)
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        Self { body: serde_json::to_vec(body).expect("requests are plain data").into(), ..self }
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn with_idempotency_key(self, key: u64) -> Self {
        self.header(IDEMPOTENCY_KEY_HEADER, key)
    }

    /// Sends it once, and hangs up when `patience` is over.
    pub async fn send(&self, router: &Http, patience: Duration) -> Outcome {
        let call = router.request(self.method, &self.path).body(self.body.clone());
        let call = self.headers.iter().fold(call, |call, (name, value)| call.header(name, value));
        let never_left = |error: &anyhow::Error| {
            error.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect)
        };
        match call.timeout(patience).try_send().await {
            Ok(Answer { status: 503, .. }) => Outcome::NotApplied,
            Err(error) if never_left(&error) => Outcome::NotApplied,
            Ok(Answer { status: 504, .. }) | Err(_) => Outcome::Unknown,
            Ok(answer) => Outcome::Definite(answer),
        }
    }
}

impl Outcome {
    pub fn status(&self) -> Option<u16> {
        if let Self::Definite(answer) = self { Some(answer.status) } else { None }
    }
}
