//! Following a destination through the cluster's own links, as a visitor's browser would.
//!
//! The links are read and not locked, so two requests that are decided at the same moment can still
//! close a loop between them.

use std::sync::LazyLock;

use foldhash::HashMap;
use linkraft_core::code::{self, Code};
use linkraft_core::domain::Domain;
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::LinkKey;
use linkraft_core::spelling::{Candidate, Candidates};
use linkraft_rpc::calls::Held;
use url::Url;

use crate::directory::DomainIndex;
use crate::shards::{Shards, first_link};

/// The custom codes of a batch and the spellings that they claim. Each has the position of its first
/// request, and that request's URL.
pub type Pending = HashMap<LinkKey, (usize, String)>;

/// The stored links, together with those that a batch makes before `position`.
#[derive(Clone, Copy)]
pub struct Links<'a> {
    pub index: &'a DomainIndex,
    pub shards: &'a Shards,
    pub pending: &'a Pending,
    pub position: usize,
}

/// Where a destination leads within the cluster.
#[derive(Default)]
pub struct Chain {
    /// Every code that a visitor's way would look up, whether it has a link or not.
    pub tried: Vec<LinkKey>,
    /// Every URL on the way, the destination first.
    urls: Vec<Url>,
    is_too_long: bool,
}

impl Chain {
    /// Refuses the destination for a link that is found under any of `own`.
    pub fn check<'a>(&self, own: impl IntoIterator<Item = &'a LinkKey>) -> Result<(), Problem> {
        self.verdict(own.into_iter().any(|key| self.tried.contains(key)), "link")
    }

    /// Refuses the destination as the `root_url` of `domain`.
    pub fn check_for_root(&self, domain: &Domain) -> Result<(), Problem> {
        let leads_back = self.urls.iter().any(|url| domain.has_root_at(url));
        self.verdict(leads_back, "domain's root").map_err(|problem| problem.at("root_url"))
    }

    fn verdict(&self, leads_back: bool, own: &str) -> Result<(), Problem> {
        let detail = if leads_back {
            format!("the URL leads back to this {own}, so a visitor would go round in a loop")
        } else if self.is_too_long {
            let most = limits::CHAINED_LINKS;
            format!(
                "the URL leads into a loop, or through more than {most} short links; give the page's own URL"
            )
        } else {
            return Ok(());
        };
        Err(Cause::InvalidUrl.because(detail).at("url"))
    }
}

impl<'a> Links<'a> {
    /// The stored links alone.
    pub fn stored(index: &'a DomainIndex, shards: &'a Shards) -> Self {
        static NONE: LazyLock<Pending> = LazyLock::new(Pending::default);
        Self { index, shards, pending: &NONE, position: 0 }
    }

    /// The code and the URL of the first candidate that has a link. `tried` gets all up to that one.
    async fn find(
        self,
        domain: &Domain,
        candidates: Candidates,
        tried: &mut Vec<LinkKey>,
    ) -> Result<Option<(Code, String)>, Problem> {
        let read = |candidate: Candidate| {
            let key = LinkKey { domain: domain.id, code: candidate.code.clone() };
            let pending = self.pending.get(&key).filter(|(position, _)| *position < self.position);
            tried.push(key);
            async move {
                let held = self.shards.read_candidate(domain, candidate).await?;
                Ok(match (held, pending) {
                    (Held::Nothing, Some((_, url))) => Held::Link(url.clone()),
                    (held, _) => held.map(|(record, _)| record.url),
                })
            }
        };
        first_link(candidates, read).await
    }

    /// A link that is deleted, disabled or expired is followed too, since it can be brought back.
    pub async fn follow(self, url: &str) -> Result<Chain, Problem> {
        let (mut chain, mut url) = (Chain::default(), url.to_owned());
        for _ in 0..=limits::CHAINED_LINKS {
            // A purged link has no URL.
            let Ok(parsed) = Url::parse(&url) else { return Ok(chain) };
            let next = self.next_after(&parsed, &mut chain.tried).await?;
            chain.urls.push(parsed);
            let Some(next) = next else { return Ok(chain) };
            url = next;
        }
        Ok(Chain { is_too_long: true, ..chain })
    }

    /// Where the cluster would send a visitor to `url`, if it answers for that.
    async fn next_after(
        self,
        url: &Url,
        tried: &mut Vec<LinkKey>,
    ) -> Result<Option<String>, Problem> {
        let listed = url.host_str().and_then(|host| self.index.by_host(host));
        let Some(domain) = listed.map(|id| self.index.domain(id)) else { return Ok(None) };
        if domain.has_root_at(url) {
            return Ok(domain.root_url.clone());
        }
        let Some(typed) = domain.path_within(url).and_then(code::normalize) else {
            return Ok(None);
        };
        let candidates = Candidates::for_visitor(typed, domain.ignore_case);
        Ok(self.find(domain, candidates, tried).await?.map(|(_, next)| next))
    }
}
