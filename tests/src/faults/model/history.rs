//! What the traffic asked and what it was told.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use linkraft_core::domain::DomainId;
use linkraft_core::preset::Preset;

/// One of the domains that the traffic uses.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Domain {
    pub host: &'static str,
    pub preset: Preset,
    pub serve_stale: Duration,
}

const HOUR: Duration = Duration::from_secs(3600);

pub const HASH: Domain = Domain { host: "hash.test", preset: Preset::Hash, serve_stale: HOUR };
/// [`HASH`] is the first domain that is added after the default one.
pub const HASH_ID: DomainId = 1;
pub const PRIVATE: Domain =
    Domain { host: "private.test", preset: Preset::Private, serve_stale: Duration::ZERO };
pub const SNOWFLAKE: Domain =
    Domain { host: "snowflake.test", preset: Preset::Snowflake, serve_stale: HOUR };
/// Its stale limit is so short that a fault outlasts it.
pub const PRINT: Domain =
    Domain { host: "print.test", preset: Preset::Print, serve_stale: Duration::from_secs(1) };
pub const COUNTER: Domain =
    Domain { host: "counter.test", preset: Preset::Counter, serve_stale: HOUR };
pub const DOMAINS: [&Domain; 5] = [&HASH, &COUNTER, &PRIVATE, &PRINT, &SNOWFLAKE];
/// Heavy writes go here, and no others.
pub const BULK: Domain = Domain { host: "bulk.test", preset: Preset::Hash, serve_stale: HOUR };

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub domain: &'static Domain,
    pub code: String,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.domain.host, self.code)
    }
}

/// From before a request was sent until after its answer came.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub start: Instant,
    pub end: Instant,
}

impl Span {
    pub fn since(start: Instant) -> Self {
        Self { start, end: Instant::now() }
    }
}

/// A link's state, as far as the traffic changes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub url: String,
    pub number: u64,
    pub deleted: bool,
}

/// What a redirect or an API read showed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen {
    Redirect(String),
    Link(Version),
    /// 404.
    Missing,
    /// 410.
    Gone,
    /// 503, or no answer.
    Nothing,
}

impl Seen {
    pub fn definite(self) -> Option<Self> {
        (self != Self::Nothing).then_some(self)
    }
}

/// An acknowledged link that nothing edits afterwards.
#[derive(Debug, PartialEq, Eq)]
pub struct Made {
    pub key: Key,
    pub url: String,
    pub max_visits: Option<u64>,
    /// When it was first asked for.
    pub round: usize,
}

/// The end of one request for a link, with all its retries. No two intended links share a URL.
/// One that was not applied leaves no record, so its URL must be nowhere in the store.
#[derive(Debug)]
pub enum Create {
    Acknowledged(Arc<Made>),
    Unknown(String),
}

/// A look at a link that had been acknowledged before the look began.
#[derive(Debug)]
pub struct Look {
    pub link: Arc<Made>,
    pub router: Option<SocketAddr>,
    /// Otherwise it is an API read.
    pub is_redirect: bool,
    pub span: Span,
    pub seen: Seen,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Create { url: String },
    Edit { url: String, if_version: Option<u64> },
    Delete,
    Undelete,
}

/// One thing that is known to have happened to a contested code.
#[derive(Clone, Debug)]
pub enum Step {
    /// With the link that it left, where the answer tells.
    Applied(Write, Option<Version>),
    /// With the HTTP status.
    Refused(Write, u16),
    /// It may take effect at any time after it was sent, or never.
    Unknown(Write),
    Read(Seen),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub span: Span,
    pub step: Step,
}

/// A code that many callers create, edit, delete and follow at once.
#[derive(Debug, Default)]
pub struct Contest {
    pub calls: Vec<Call>,
    pub redirects: Vec<(Span, Seen)>,
}

/// One round's record.
#[derive(Debug, Default)]
pub struct History {
    pub creates: Vec<Create>,
    pub looks: Vec<Look>,
    pub contests: BTreeMap<Key, Contest>,
    /// Answers that the API never gives to such a request.
    pub surprises: Vec<String>,
}

impl History {
    pub fn links(&self) -> Vec<Arc<Made>> {
        let link = |create: &Create| match create {
            Create::Acknowledged(link) => Some(link.clone()),
            Create::Unknown(_) => None,
        };
        self.creates.iter().filter_map(link).collect()
    }

    /// What can be judged of a round that was cut short, whose calls under way are not recorded.
    pub fn without_contests(mut self) -> Self {
        self.contests.clear();
        self.looks.retain(|look| look.link.max_visits.is_none());
        self
    }
}
