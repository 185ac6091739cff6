//! What goes into a group's log, and what applying it answers.
//!
//! The proposer fixes everything that is not deterministic (codes, time, request id), so every
//! replica reaches the same outcome.

use std::ops::Range;

use linkraft_core::api::{KeyId, NodeId};
use linkraft_core::code::Code;
use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::link::{Actor, Edit, Record};
use linkraft_core::problem::Problem;
use linkraft_core::shard::{LinkKey, Point};
use linkraft_core::time::Time;
use serde::{Deserialize, Serialize};

use crate::clicks::ClickBatch;
use crate::directory::{ApiKey, Directory, Group, Member};
use crate::saved::{Saved, SavedDirectory};

/// About how many bytes of operations a proposer gathers into one command.
pub const COMMAND_BYTES: usize = 512 << 10;

/// One log entry. `Ops` is a `Vec<Op>` when read, and may be a slice when written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command<Ops = Vec<Op>> {
    /// `None` for housekeeping, which is never sent twice.
    pub request: Option<RequestId>,
    pub now: Time,
    pub ops: Ops,
}

/// A session has one command under way at a time, so a group need only remember each session's
/// last answer to give a resend the first result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestId {
    pub session: u64,
    pub number: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    Create(Create),
    Change {
        key: LinkKey,
        change: Change,
        by: Actor,
        retry: Option<Retry>,
    },
    /// Use one of a link's `max_visits`.
    Visit(LinkKey),
    /// Hand out the link again if it is still a plain link to `url`.
    Share {
        key: LinkKey,
        url: String,
    },
    Clicks(ClickBatch),
    /// Fold some stored click batches into the links' tallies.
    FoldClicks,
    /// Store what a backup holds, where it is not stored yet.
    Restore(Vec<Saved>),
    Meta {
        op: Box<MetaOp>,
        retry: Option<Retry>,
    },
    /// Advance the group's clock by time that its leader measured, and remove what has expired.
    Tick {
        secs: u64,
    },
    /// Have each replica hold a view of this point in the log, to be hashed.
    Mark(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Create {
    pub key: LinkKey,
    pub naming: Naming,
    pub record: Record,
    /// Whether `record.created_at` was given. Otherwise the link gets the command's time.
    pub dated: bool,
    pub clicks: u64,
    pub dedupe: Option<Dedupe>,
    pub retry: Option<Retry>,
}

/// Where a create's code came from, which decides what happens if it is taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Naming {
    /// The request's own: the same content is the same link, and other content a conflict.
    Custom,
    /// The URL's hash. If it names something else, the URL claims `spare`.
    Hashed { spare: Option<Code> },
    /// Generated: the router will bring another.
    Drawn,
}

/// Names a URL's claim on a code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UrlHash {
    /// Picks the shard that decides.
    pub point: Point,
    pub digest: u128,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dedupe {
    pub url: UrlHash,
    /// A claimed code in another shard that no longer matches.
    pub replacing: Option<Code>,
}

/// An idempotency key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    /// A hash of the API key's name and the idempotency key.
    pub key: u128,
    /// A hash of the request.
    pub fingerprint: u32,
    /// The point by which the request was routed, so that a restore can route the claim.
    pub point: Point,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Edit(Edit),
    Delete { purge: bool },
    Undelete,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MetaOp {
    Found(Directory),
    /// Add a member, unless one has this life.
    Join(Member),
    /// Update the address and zone of the member with this life.
    Announce(Member),
    Leave(NodeId),
    /// Drop a leaving member that holds nothing.
    Forget(NodeId),
    Move {
        group: Group,
        epoch: u64,
        add: Option<NodeId>,
        remove: Option<NodeId>,
    },
    /// The group's voters are those of this epoch's placement.
    Settle {
        group: Group,
        epoch: u64,
    },
    /// Add a domain, which gets the next id.
    AddDomain(Domain),
    ReplaceDomain {
        old: Domain,
        new: Domain,
        base_url_chosen: bool,
    },
    AddKey(ApiKey),
    RevokeKey(KeyId),
    LeaseRange {
        domain: DomainId,
        count: u64,
    },
    /// Grant or renew a Snowflake machine id.
    LeaseMachine {
        holder: u64,
    },
    Fence {
        backup: String,
    },
    Unfence,
    /// Replace the catalog and counters with a backup's, keeping the restoring key.
    Load {
        saved: SavedDirectory,
        keep: ApiKey,
    },
    FinishRestore {
        backup: String,
    },
}

/// A link with its code and click total.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    pub code: Code,
    pub record: Record,
    pub clicks: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    /// The link is stored as asked, under the create's own code.
    Created,
    /// The link is stored as asked, under the spare code.
    CreatedSpare,
    /// The link that was there already, or the link after a change.
    Link(Box<Stored>),
    /// The code names something else; bring another.
    Taken,
    /// The URL's claim names a code of another shard.
    ClaimedElsewhere(Code),
    /// The idempotency key made the link with this code, which is in another shard.
    MadeElsewhere(Code),
    /// The visit is counted; the link is as it was before.
    Visited(Box<Stored>),
    Refused(Box<Problem>),
    /// There is more of the same housekeeping to do.
    More,
    Domain(Box<Domain>),
    Key(Box<ApiKey>),
    /// Empty once the code space is used up.
    Range(Range<u64>),
    Machine(u16),
}

impl From<Problem> for Outcome {
    fn from(problem: Problem) -> Self {
        Self::Refused(Box::new(problem))
    }
}

/// A command's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    /// One for each operation; none where the session has since moved on.
    pub outcomes: Vec<Outcome>,
    /// The shard's change count afterwards.
    pub changes: u64,
}

impl Op {
    /// Roughly its encoded size.
    pub fn weight(&self) -> usize {
        match self {
            Self::Create(Create { key, record, .. }) => 96 + key.code.len() + record.text_bytes(),
            Self::Change { change: Change::Edit(edit), .. } => {
                1024 + crate::codec::encode(edit).len()
            }
            Self::Restore(saved) => saved.iter().map(Saved::weight).sum(),
            _ => 1024,
        }
    }
}
