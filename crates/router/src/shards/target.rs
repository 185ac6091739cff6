//! What a redirect needs to know of a link.

use std::sync::Arc;

use linkraft_core::time::Time;
use linkraft_schema::link::{Ended, Liveness, Record, Rules};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// The error is for a link that is deleted, disabled or used up.
    pub url: Result<Arc<str>, Ended>,
    /// `None` for the default rules.
    pub rules: Option<Arc<Rules>>,
}

impl Target {
    /// Whether the link redirects. The time is asked for only if the link has rules.
    pub fn liveness(&self, now: impl FnOnce() -> Time) -> Liveness {
        match (&self.url, &self.rules) {
            (Err(ended), _) => Liveness::Gone(*ended),
            (Ok(_), None) => Liveness::Live,
            (Ok(_), Some(rules)) => rules.liveness_at(now()),
        }
    }
}

impl From<&Record> for Target {
    fn from(record: &Record) -> Self {
        let url = record.ended().map_or_else(|| Ok(record.url.as_str().into()), Err);
        Self { url, rules: (record.rules != Rules::default()).then(|| Arc::new(record.rules)) }
    }
}
