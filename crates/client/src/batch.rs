//! Sending creates together, and again those of them that met a passing fault.

use std::time::Duration;

use hyper::Method;
use linkraft_core::api::{BatchResult, BatchResults, Link, NewLink};
use tokio::time::Instant;

use crate::client::Shared;
use crate::error::{Error, Result};
use crate::request::{self, Request};
use crate::retry::Attempts;

/// Both are well under the server's limits: several batches of this size in flight keep every
/// stage busy, where one large one would pass through them in turn.
const LINKS: usize = 2000;
const BYTES: usize = 1 << 20;

/// The outcome of a create.
#[derive(Clone, Debug, PartialEq)]
pub struct Created {
    pub link: Link,
    /// False where the link existed before this call. A link that the call made, in an attempt whose
    /// answer was lost, is new.
    pub is_new: bool,
}

/// Creates that travel together. `T` says where each one's result goes.
pub(crate) struct Batch<T> {
    items: Vec<Item<T>>,
    bytes: usize,
}

struct Item<T> {
    /// With its idempotency key, so that it is the same request in whichever batch it travels.
    json: Vec<u8>,
    failure: Option<Box<Error>>,
    to: T,
}

/// A create as it is sent. It gets an idempotency key unless it has one.
pub(crate) fn keyed(mut link: NewLink) -> Vec<u8> {
    link.idempotency_key.get_or_insert_with(request::fresh_key);
    request::to_json(&link)
}

impl<T> Batch<T> {
    pub fn new() -> Self {
        Self { items: Vec::new(), bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// An empty batch takes anything, so that an outsized create is refused alone.
    pub fn has_room_for(&self, json: &[u8]) -> bool {
        self.items.is_empty() || (self.items.len() < LINKS && self.bytes + json.len() <= BYTES)
    }

    pub fn push(&mut self, json: Vec<u8>, to: T) {
        self.bytes += json.len() + 1;
        self.items.push(Item { json, failure: None, to });
    }

    pub fn retain(&mut self, wanted: impl Fn(&T) -> bool) {
        self.items.retain(|item| wanted(&item.to));
    }

    fn request(&self) -> Request {
        let mut body = Vec::with_capacity(self.bytes + 16);
        body.extend_from_slice(br#"{"links":["#);
        for item in &self.items {
            body.extend_from_slice(&item.json);
            body.push(b',');
        }
        body.pop();
        body.extend_from_slice(b"]}");
        // A key in the header would name items by their place, which changes between attempts.
        let body = Some((request::JSON, body.into()));
        Request { body, idempotency_key: None, ..Request::write(Method::POST, "/links/batch") }
    }

    /// Sends the batch, and delivers each item's result as soon as it is final. `wanted` says
    /// whether anyone still waits for an item.
    pub async fn send(
        mut self,
        shared: &Shared,
        began: Instant,
        wanted: impl Fn(&T) -> bool,
        mut deliver: impl FnMut(T, Result<Created>),
    ) {
        let mut attempts = Attempts::new(shared, began, Duration::ZERO);
        loop {
            self.retain(&wanted);
            if self.items.is_empty() {
                return;
            }
            let answer = attempts.send(&self.request()).await;
            let items = std::mem::replace(&mut self, Self::new()).items;
            let mut settle = |item: Item<T>, result: Result<Created>| match result {
                Ok(created) => deliver(item.to, Ok(created)),
                Err(error) if error.is_transient() => {
                    let failure = Some(error.after(item.failure.as_deref()).into());
                    self.items.push(Item { failure, ..item });
                }
                Err(error) => deliver(item.to, Err(error.after(item.failure.as_deref()))),
            };
            match answer.and_then(|body| results_of(&body, items.len())) {
                Ok(results) => {
                    for (item, one) in items.into_iter().zip(results) {
                        let result = read(one, item.failure.is_some());
                        settle(item, result);
                    }
                }
                Err(error) => items.into_iter().for_each(|item| settle(item, Err(error.clone()))),
            }
            if self.items.is_empty() || !attempts.pause().await {
                break;
            }
        }
        for item in self.items {
            deliver(item.to, Err(*item.failure.expect("only items that failed are kept")));
        }
    }
}

fn results_of(body: &[u8], count: usize) -> Result<Vec<BatchResult>> {
    let BatchResults { results } = request::from_json(body)?;
    if results.len() != count {
        return Err(Error::unknown(format!("{count} links got {} results", results.len())));
    }
    Ok(results)
}

fn read(result: BatchResult, was_resent: bool) -> Result<Created> {
    match result {
        BatchResult { error: Some(problem), .. } => Err(Error::answered(problem)),
        BatchResult { link: Some(link), status, replayed, .. } => {
            Ok(Created { link, is_new: status == 201 || (replayed && was_resent) })
        }
        _ => Err(Error::unknown("a result has neither a link nor an error")),
    }
}
