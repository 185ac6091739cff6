//! Following a destination through the cluster's own links, as a visitor's browser would.
//!
//! The links are read and not locked, so two requests that are decided at the same moment can still
//! close a loop between them.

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

/// The custom codes of a batch, each with its first position and its URL there.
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
    is_too_long: bool,
}

impl Chain {
    /// Refuses the destination for a link that is found under any of `own`.
    pub fn check<'a>(&self, own: impl IntoIterator<Item = &'a LinkKey>) -> Result<(), Problem> {
        let detail = if own.into_iter().any(|key| self.tried.contains(key)) {
            "the URL is a short link that leads back to this one, so a visitor would go round in a loop".into()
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

impl Links<'_> {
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
                Ok(
                    match (
                        self.shards.read_candidate(self.index, domain, candidate).await?,
                        pending,
                    ) {
                        (Held::Nothing, Some((_, url))) => Held::Link(url.clone()),
                        (held, _) => held.map(|(record, _)| record.url),
                    },
                )
            }
        };
        first_link(candidates, read).await
    }

    /// A link that is deleted, disabled or expired is followed too, since it can be brought back.
    pub async fn follow(self, url: &str) -> Result<Chain, Problem> {
        let (mut chain, mut url) = (Chain::default(), url.to_owned());
        for _ in 0..=limits::CHAINED_LINKS {
            let Some((domain, parsed)) = self.own_domain(&url) else { return Ok(chain) };
            let next = if domain.is_root(parsed.path().trim_start_matches('/')) {
                domain.root_url.clone()
            } else if let Some(typed) = domain.path_within(&parsed).and_then(code::normalize) {
                let candidates = Candidates::for_visitor(typed, domain.ignore_case);
                self.find(domain, candidates, &mut chain.tried).await?.map(|(_, next)| next)
            } else {
                None
            };
            let Some(next) = next else { return Ok(chain) };
            url = next;
        }
        Ok(Chain { is_too_long: true, ..chain })
    }

    /// The domain that a visit to `url` would reach.
    fn own_domain(&self, url: &str) -> Option<(&Domain, Url)> {
        let url = Url::parse(url).ok()?;
        let domain = self.index.domain(self.index.by_host(url.host_str()?)?);
        domain.answers_for(&url).then_some((domain, url))
    }
}
