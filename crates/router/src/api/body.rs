//! Reading request bodies, within limits on size, time and the total held at once.

use std::fmt;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, SemaphorePermit};

use crate::router::Router;
use crate::writes::{QUEUE_WAIT, overloaded};

/// Bodies this small are bounded by the number of connections, so large ones cannot crowd them out.
const UNCOUNTED_BYTES: usize = 8 << 10;

/// A body, which counts against the router's total for as long as this lives.
pub struct Received {
    pub bytes: Bytes,
    _room: Option<OwnedSemaphorePermit>,
}

pub async fn receive(router: &Router, mut body: Body, limit: usize) -> Result<Received, Problem> {
    let too_large =
        || Cause::TooLarge.because(format!("the body of this call is limited to {limit} bytes"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let read = async {
        let (mut parts, mut size, mut room) = (Vec::new(), 0, None::<OwnedSemaphorePermit>);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| {
                Cause::Malformed.because(format!("the body broke off: {error}"))
            })?;
            let Ok(data) = frame.into_data() else { continue };
            size += data.len();
            if size > limit {
                return Err(too_large());
            } else if size > UNCOUNTED_BYTES {
                let more = router
                    .body_room
                    .clone()
                    .try_acquire_many_owned(data.len() as u32)
                    .map_err(|_| overloaded())?;
                match &mut room {
                    Some(room) => room.merge(more),
                    None => room = Some(more),
                }
            }
            // A large part would keep the connection's whole read buffer from being used again.
            if parts.is_empty() && size <= UNCOUNTED_BYTES && body.is_end_stream() {
                return Ok(Received { bytes: data, _room: room });
            }
            parts.extend_from_slice(&data);
        }
        Ok(Received { bytes: parts.into_boxed_slice().into(), _room: room })
    };
    let too_slow = |_| {
        Cause::SlowBody.because(format!("the body did not arrive within {:?}", limits::CLIENT_WAIT))
    };
    tokio::time::timeout(limits::CLIENT_WAIT, read).await.map_err(too_slow)?
}

/// Waits briefly for a large batch's turn. A surplus must be refused before it is parsed, which
/// costs much of what storing it would and starves the heartbeats.
pub async fn take_turn<'a>(
    router: &'a Router,
    batch: &Received,
) -> Result<Option<SemaphorePermit<'a>>, Problem> {
    if batch.bytes.len() <= UNCOUNTED_BYTES {
        return Ok(None);
    }
    let _waiting = router.batch_queue.try_acquire().map_err(|_| overloaded())?;
    match tokio::time::timeout(QUEUE_WAIT, router.batch_turns.acquire()).await {
        Ok(Ok(turn)) => Ok(Some(turn)),
        _ => Err(overloaded()),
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
    /// One more than the limit at most, however many were sent.
    #[serde(borrow, deserialize_with = "first_items")]
    pub links: Vec<&'a RawValue>,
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
