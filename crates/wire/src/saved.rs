//! What a backup holds: the contents of a cluster, free of its shards, engines and indexes.

use std::collections::BTreeMap;

use linkraft_core::backup::Manifest;
use linkraft_core::code::Code;
use linkraft_core::domain::DomainId;
use linkraft_core::link::Record;
use linkraft_core::shard::{LinkKey, Point};
use serde::{Deserialize, Serialize};

use crate::clicks::Tally;
use crate::command::{Outcome, UrlHash};
use crate::directory::Catalog;

/// One item of a records frame, whose payload is a `Vec` of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Saved {
    Link { key: LinkKey, record: Box<Record>, tally: Option<Box<Tally>> },
    UrlClaim { url: UrlHash, code: Code },
    RetryClaim { key: u128, claim: RetryClaim },
}

impl Saved {
    /// Roughly its encoded size, at most.
    pub fn weight(&self) -> usize {
        match self {
            Self::Link { record, tally, .. } => {
                256 + record.text_bytes() + tally.as_ref().map_or(0, |_| 4096)
            }
            Self::UrlClaim { .. } | Self::RetryClaim { .. } => 256,
        }
    }

    /// Picks the shard that it belongs in.
    pub fn point(&self) -> Point {
        match self {
            Self::Link { key, .. } => key.point(),
            Self::UrlClaim { url, .. } => url.point,
            Self::RetryClaim { claim, .. } => claim.point,
        }
    }
}

/// What an idempotency key did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetryClaim {
    pub fingerprint: u32,
    pub point: Point,
    pub result: ClaimedResult,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClaimedResult {
    /// A create needs to remember only its code.
    Code(Code),
    Outcome(Outcome),
}

/// Each counter domain's next unleased value.
pub type Counters = BTreeMap<DomainId, u64>;

/// The payload of the directory frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedDirectory {
    pub manifest: Manifest,
    pub catalog: Catalog,
    pub counters: Counters,
}
