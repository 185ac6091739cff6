//! Making a write take effect once, however often it is sent with the same idempotency key.

use std::borrow::Cow;

use linkraft_core::limits;
use linkraft_core::problem::Problem;
use linkraft_core::shard::Point;
use linkraft_schema::command::Retry;
use linkraft_schema::fingerprint::Form;

use super::Principal;

/// An idempotency key that has been checked.
pub struct IdempotencyKey<'a>(Cow<'a, str>);

impl<'a> IdempotencyKey<'a> {
    /// An empty key, as an unset shell variable gives, is refused, because unrelated requests
    /// would share it.
    pub fn parse(key: &'a str) -> Result<Self, Problem> {
        if !(1..=limits::IDEMPOTENCY_KEY_BYTES).contains(&key.len()) {
            return Err(Problem::invalid(
                "idempotency_key",
                format!("an idempotency key has 1 to {} bytes", limits::IDEMPOTENCY_KEY_BYTES),
            ));
        }
        Ok(Self(key.into()))
    }

    /// The key of one item in a batch that has this key.
    pub(super) fn for_item(&self, position: usize) -> IdempotencyKey<'static> {
        IdempotencyKey(format!("{}/{position}", self.0).into())
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

impl Principal {
    /// What a group stores in order to recognise a retry, if the request has an idempotency key.
    /// `form` is what a retry must repeat. `point` is where the request is decided; without one,
    /// the hash of the idempotency key is used.
    pub(super) fn retry(
        &self,
        idempotency_key: Option<&IdempotencyKey<'_>>,
        point: Option<Point>,
        form: impl FnOnce() -> Form,
    ) -> Option<Retry> {
        let [key, own_point] =
            self.index.keyed_hash(b'i', self.key.name.as_bytes(), idempotency_key?.as_str());
        let fingerprint = form().fingerprint((own_point >> 64) as u64);
        Some(Retry { key, fingerprint, point: point.unwrap_or(own_point as Point) })
    }
}
