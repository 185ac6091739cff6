//! What applying a command answers. Groups remember answers for retries, so these are stored too.

use std::ops::Range;

use linkraft_core::code::Code;
use linkraft_core::domain::Domain;
use serde::{Deserialize, Serialize};

use crate::directory::ApiKey;
use crate::domain::boxed as boxed_domain;
use crate::link::Record;
use crate::rejection::Rejection;
use crate::split::Cut;
use crate::{v1, versioned};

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
    /// The visit is counted. The link is as it was before, without its title and tags.
    Visited(Box<Stored>),
    Refused(Rejection),
    /// The operation did one step of its work, and should be proposed again.
    More,
    Domain(#[serde(with = "boxed_domain")] Box<Domain>),
    Key(Box<ApiKey>),
    /// Empty once the code space is used up.
    Range(Range<u64>),
    Machine(u16),
    /// The idempotency key has not been used.
    Unclaimed,
    /// The link that an earlier attempt with the same idempotency key made.
    Replayed(Box<Stored>),
    /// The code is another spelling of this one, which has a link.
    SpelledAs(Code),
    /// The idempotency key was answered with the link of this code, which is in another shard.
    FoundElsewhere(Code),
    /// Whether the split was carried out, now or earlier. If not, it never will be.
    Divided(bool),
}

impl Outcome {
    /// The split that has taken the operation's key from the shard, if that is why it was refused.
    pub fn cut(&self) -> Option<Cut> {
        if let Self::Refused(Rejection::Split(cut)) = self { Some(*cut) } else { None }
    }

    /// Whether the link that it names has to be fetched from another shard.
    pub fn is_elsewhere(&self) -> bool {
        matches!(self, Self::ClaimedElsewhere(_) | Self::MadeElsewhere(_) | Self::FoundElsewhere(_))
    }

    /// Whether it used one of a link's `max_visits`.
    pub fn has_used_visit(&self) -> bool {
        matches!(self, Self::Visited(link) if link.record.rules.max_visits.is_some())
    }
}

impl From<Rejection> for Outcome {
    fn from(rejection: Rejection) -> Self {
        Self::Refused(rejection)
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

versioned!(Applied, "a command's answer", version 2, from v1::Applied);
