//! The records that a state machine keeps besides links, tallies and the directory.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use linkraft_core::code::Code;
use linkraft_core::domain::DomainId;
use linkraft_core::shard::Point;
use serde::{Deserialize, Serialize};

use crate::outcome::Outcome;
use crate::split::Cut;
use crate::version::ClusterVersion;
use crate::{layout, v1, versioned};

/// A group's running totals and positions.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// The highest version among the commands applied. A change to what an existing operation does
    /// must depend on this, so that every replica makes the change at the same log index.
    pub cluster_version: ClusterVersion,
    /// Seconds that the group's leaders have seen pass, on their monotonic clocks.
    pub clock_secs: u64,
    /// How many times a stored link has changed in a way that routers must hear of.
    pub changes: u64,
    /// Links and tombstones.
    pub links: BTreeMap<DomainId, u64>,
    /// The key from which removing expired records goes on.
    pub swept_to: Vec<u8>,
    pub last_click_batch: u64,
    pub fold: Option<Fold>,
    /// A running hash of the commands applied, from cluster version 2 on.
    pub checksum: u64,
    /// The lowest generation whose creates are taken, for each domain that has been fenced.
    pub fences: BTreeMap<DomainId, u32>,
    /// The domains that have a claimed spelling here. The others are spared looking for one.
    pub spelled_domains: BTreeSet<DomainId>,
    /// The split at which the shard's points begin, if it was split from another. A founding shard
    /// does not know its first range, since no router has ever believed in a wider one.
    pub origin: Option<Cut>,
    /// The split at which the shard's points end, if they end at one.
    pub cut: Option<Cut>,
    /// The id of the last plan that was carried out or cancelled here. Earlier ones are void.
    pub last_split: u64,
}

layout!(Totals { cluster_version, clock_secs, changes, links, swept_to, last_click_batch } optional {
    0: fold,
    1: checksum,
    2: fences since 2,
    3: spelled_domains,
    4: origin since 2,
    5: cut since 2,
    6: last_split since 2,
});
versioned!(Totals, "a group's totals", version 2, from v1::Totals);

/// How far a fold of clicks has got: in the batches up to `last_batch`, the rows below `next_point`
/// are in the tallies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fold {
    pub last_batch: u64,
    pub next_point: Point,
}

/// The code that a URL is deduped to, where that is not the URL's hash code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UrlClaim(pub Code);

versioned!(UrlClaim, "a URL's claim", version 1);

/// The code of the link that has claimed a spelling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpellingClaim(pub Code);

versioned!(SpellingClaim, "a spelling's claim", version 1);

/// What an idempotency key did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetryClaim {
    pub fingerprint: u32,
    pub point: Point,
    pub result: ClaimedResult,
}

versioned!(RetryClaim, "an idempotency key's claim", version 2, from v1::RetryClaim);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClaimedResult {
    /// A create needs to remember only the code of the link that it made.
    Code(Code),
    Outcome(Outcome),
    /// The code of the link that a create found there already.
    Found(Code),
}

/// What a session's last command was answered.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastAnswer {
    pub number: u64,
    /// A stored `Applied`, with its own version.
    pub answer: Bytes,
}

versioned!(LastAnswer, "a session's last answer", version 1);

/// The codes of an entry in a list index, after the one in the entry's key. A code that a split has
/// taken away is left empty, so that the others keep their places.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IndexRun(pub Vec<Code>);

versioned!(IndexRun, "an index entry", version 1);

/// Each counter domain's next unleased value.
pub type Counters = BTreeMap<DomainId, u64>;

versioned!(Counters, "the counters", version 1);

/// Who holds each Snowflake machine id.
pub type MachineLeases = BTreeMap<u16, MachineLease>;

versioned!(MachineLeases, "the machine id leases", version 1);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MachineLease {
    pub holder: u64,
    /// When the holder last asked, by the group's clock.
    pub renewed_secs: u64,
}
