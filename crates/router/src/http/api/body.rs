//! Reading request bodies, within limits on size, time and the total held at once.

use std::fmt;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use linkraft_core::api::NewLink;
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_supervisor::memory;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::shards::{QUEUE_TIMEOUT, overloaded};

/// Bodies up to this size are not counted, so large bodies cannot crowd them out. The limit on
/// connections bounds their total.
const UNCOUNTED_BYTES: usize = 8 << 10;

/// This many large batches at once are enough to keep every shard's next command full.
const LARGE_BATCHES_AT_ONCE: usize = 16;

/// Each batch that waits holds its body and a connection's buffers, which is 100 KiB or more.
const LARGE_BATCHES_WAITING: usize = 512;

/// Bounds the request bodies that a router holds and works on at one time.
pub struct BodyLimiter {
    bytes: Arc<Semaphore>,
    running_batches: Semaphore,
    waiting_batches: Semaphore,
}

impl Default for BodyLimiter {
    fn default() -> Self {
        let bytes = memory::scaled(limits::BODIES_IN_FLIGHT_BYTES).max(limits::BATCH_BODY_BYTES);
        Self {
            bytes: Arc::new(Semaphore::new(bytes)),
            running_batches: Semaphore::new(memory::scaled(LARGE_BATCHES_AT_ONCE)),
            waiting_batches: Semaphore::new(memory::scaled(LARGE_BATCHES_WAITING)),
        }
    }
}

/// A body, which counts against the router's total for as long as this lives.
pub struct BufferedBody {
    pub bytes: Bytes,
    _permit: Option<OwnedSemaphorePermit>,
}

impl BodyLimiter {
    /// Reads a whole body of at most `limit` bytes.
    pub async fn read(&self, mut body: Body, limit: usize) -> Result<BufferedBody, Problem> {
        let too_large = || {
            Cause::TooLarge.because(format!("the body of this call is limited to {limit} bytes"))
        };
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        let read = async {
            let (mut parts, mut size, mut permit) = (Vec::new(), 0, None::<OwnedSemaphorePermit>);
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|error| {
                    Cause::Malformed.because(format!("the body broke off: {error}"))
                })?;
                let Ok(data) = frame.into_data() else { continue };
                size += data.len();
                if size > limit {
                    return Err(too_large());
                } else if size > UNCOUNTED_BYTES {
                    let more = self
                        .bytes
                        .clone()
                        .try_acquire_many_owned(data.len() as u32)
                        .map_err(|_| overloaded())?;
                    match &mut permit {
                        Some(permit) => permit.merge(more),
                        None => permit = Some(more),
                    }
                }
                // Only a small body is kept without a copy. A large one would keep the
                // connection's whole read buffer from being used again.
                if parts.is_empty() && size <= UNCOUNTED_BYTES && body.is_end_stream() {
                    return Ok(BufferedBody { bytes: data, _permit: permit });
                }
                parts.extend_from_slice(&data);
            }
            Ok(BufferedBody { bytes: parts.into_boxed_slice().into(), _permit: permit })
        };
        let too_slow = |_| {
            Cause::SlowBody
                .because(format!("the body did not arrive within {:?}", limits::CLIENT_WAIT))
        };
        tokio::time::timeout(limits::CLIENT_WAIT, read).await.map_err(too_slow)?
    }

    /// Waits briefly until a large batch may run. Batches beyond the limit are refused before they
    /// are parsed, because parsing costs nearly as much as storing, and would delay heartbeats.
    pub async fn admit_batch(
        &self,
        batch: &BufferedBody,
    ) -> Result<Option<SemaphorePermit<'_>>, Problem> {
        if batch.bytes.len() <= UNCOUNTED_BYTES {
            return Ok(None);
        }
        let _waiting = self.waiting_batches.try_acquire().map_err(|_| overloaded())?;
        match tokio::time::timeout(QUEUE_TIMEOUT, self.running_batches.acquire()).await {
            Ok(Ok(permit)) => Ok(Some(permit)),
            _ => Err(overloaded()),
        }
    }
}

/// Parses a JSON object, and names the field at fault where it cannot.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T, Problem> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    // serde would read an array as the fields in order.
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err(Cause::Malformed
            .because("expected a JSON object, such as {\"url\": \"https://example.com/\"}"));
    }
    serde_json::from_slice(text).map_err(|error| {
        // Tracking the path is slower, so it is done only for a body that has failed.
        let traced = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(text),
        );
        match traced
            .err()
            .map(|traced| traced.path().to_string())
            .filter(|path| error.is_data() && path != ".")
        {
            Some(field) => Cause::Malformed.because(format!("{field}: {error}")).at(field),
            None => Cause::Malformed
                .because(format!("the body is not the JSON that this call takes: {error}")),
        }
    })
}

/// A batch with its items left unparsed, so that a bad one fails alone.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawBatch<'a> {
    /// At most one item beyond the limit is kept, which is enough to refuse the batch.
    #[serde(borrow, deserialize_with = "first_items")]
    links: Vec<&'a RawValue>,
}

impl RawBatch<'_> {
    /// Each item is parsed when it is taken.
    pub fn into_items(self) -> impl ExactSizeIterator<Item = Result<NewLink, Problem>> + Send {
        self.links.into_iter().map(|item| parse(item.get().as_bytes()))
    }
}

fn first_items<'de, D: Deserializer<'de>>(items: D) -> Result<Vec<&'de RawValue>, D::Error> {
    struct FirstItems;

    impl<'de> Visitor<'de> for FirstItems {
        type Value = Vec<&'de RawValue>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array of links")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
            let first = std::iter::from_fn(|| items.next_element().transpose())
                .take(limits::BATCH_LINKS + 1);
            let first = first.collect::<Result<_, _>>();
            while first.as_ref().is_ok_and(|first: &Vec<_>| first.len() > limits::BATCH_LINKS)
                && items.next_element::<IgnoredAny>()?.is_some()
            {}
            first
        }
    }

    items.deserialize_seq(FirstItems)
}
