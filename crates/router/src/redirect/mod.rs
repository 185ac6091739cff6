//! Answering visitors.
//!
//! [`Router::answer_from_cache`] is the path that nearly every visit takes: no wait, no hop.
//! [`Router::answer_visit`] handles every case, that one included.

mod clicks;
mod misses;
mod pages;
mod resolve;
mod visitor;

use std::net::IpAddr;
use std::sync::Arc;

pub use clicks::Clicks;
use hyper::StatusCode;
use linkraft_cluster::unexpected;
use linkraft_core::code::{self, Code};
use linkraft_core::destination::with_query;
use linkraft_core::domain::{DEFAULT_ID, Domain};
use linkraft_core::problem::Problem;
use linkraft_core::shard::LinkKey;
use linkraft_core::time::Time;
use linkraft_schema::clicks::Agent;
use linkraft_schema::command::Op;
use linkraft_schema::link::{DEFAULT_REDIRECT_STATUS, Liveness};
use linkraft_schema::outcome::Outcome;
pub use misses::Misses;
pub use pages::{fixed_page, text, wants_html};
use tokio::time::Instant;

use crate::cache::{Standing, Target};
use crate::router::{Router, restoring};
use crate::sites::Sites;

/// How long a browser may remember a permanent redirect, and so miss an edit.
const PERMANENT_MAX_AGE_SECS: i64 = 90;

/// What a redirect needs of a request.
#[derive(Clone, Copy, Debug)]
pub struct Visit<'a> {
    pub is_head: bool,
    pub host: &'a str,
    /// Without its leading `/`.
    pub path: &'a str,
    pub query: Option<&'a str>,
    pub user_agent: &'a [u8],
    pub referrer: &'a [u8],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redirect {
    pub status: StatusCode,
    pub location: Arc<str>,
    /// `None` forbids caching.
    pub max_age_secs: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Redirect(Redirect),
    /// The link has `max_visits`, and this is not a visit.
    Withheld,
    NotFound,
    Gone,
    OverBudget {
        retry_after_secs: u32,
    },
    Unavailable,
}

impl Target {
    fn life(&self) -> Liveness {
        match (&self.url, &self.rules) {
            (None, _) => Liveness::Gone,
            (Some(_), None) => Liveness::Live,
            (Some(_), Some(rules)) => rules.liveness_at(Time::now()),
        }
    }

    fn is_limited(&self) -> bool {
        self.rules.as_ref().is_some_and(|rules| rules.max_visits.is_some())
    }

    /// The redirect of a link that is live.
    fn redirect(self, query: Option<&str>) -> Option<Redirect> {
        let (url, rules) = (self.url?, self.rules.as_deref().copied().unwrap_or_default());
        let status = rules.redirect_status.unwrap_or(DEFAULT_REDIRECT_STATUS);
        let max_age_secs = (matches!(status, 301 | 308) && rules.max_visits.is_none()).then(|| {
            let secs_left = rules
                .expires_at
                .map_or(i64::MAX, |expires| (expires.millis() - Time::now().millis()) / 1000);
            secs_left.clamp(0, PERMANENT_MAX_AGE_SECS)
        });
        let forwarded = query.filter(|query| rules.forward_query && !query.is_empty());
        let location = forwarded.map(|query| with_query(&url, query).into()).unwrap_or(url);
        Some(Redirect { status: StatusCode::from_u16(status).ok()?, location, max_age_secs })
    }
}

impl Router {
    /// The redirect, if the link is cached and live and nothing else has to be considered.
    pub(crate) fn answer_from_cache(
        &self,
        visit: &Visit<'_>,
        peer: IpAddr,
        forwarded_for: Option<&[u8]>,
        now: Instant,
    ) -> Option<Redirect> {
        let sites = self.sites.load();
        let domain = sites.domain(
            sites.listing(visit.host).or_else(|| self.is_confirmed(now).then_some(DEFAULT_ID))?,
        );
        let key = LinkKey { domain: domain.id, code: code::normalize(visit.path)? };
        let shard = sites.shard_of(key.point());
        if self.cache.standing(shard, 0, now) != Standing::Fresh
            || !self.serves_links
            || sites.directory.is_restoring()
        {
            return None;
        }
        let target = self
            .cache
            .get(shard, &key)
            .filter(|target| target.life() == Liveness::Live && !target.is_limited())?;
        if domain.miss_limit > 0 && !self.misses.budget(domain, peer, forwarded_for).has_room() {
            return None;
        }
        self.metrics.count_cache_read(true);
        self.clicks.count(key, visit);
        target.redirect(visit.query)
    }

    pub(crate) async fn answer_visit(
        &self,
        visit: &Visit<'_>,
        peer: IpAddr,
        forwarded_for: Option<&[u8]>,
    ) -> Answer {
        let answer = async {
            // A host that is not listed may have been added meanwhile.
            if self.sites.load().listing(visit.host).is_none() && !self.is_confirmed(Instant::now())
            {
                self.refresh().await?;
            }
            let sites = self.sites.load_full();
            if sites.directory.is_restoring() {
                return Err(restoring());
            }
            let domain = sites.domain(sites.listing(visit.host).unwrap_or(DEFAULT_ID));
            if domain.miss_limit == 0 {
                return self.follow(&sites, domain, visit).await;
            }
            let turn = match self.misses.budget(domain, peer, forwarded_for).wait_for_turn().await {
                Ok(turn) => turn,
                Err(refusal) => return Ok(refusal),
            };
            let answer = self.follow(&sites, domain, visit).await;
            turn.end(answer == Ok(Answer::NotFound));
            answer
        };
        answer.await.unwrap_or_else(|problem: Problem| {
            tracing::debug!("cannot answer a visit: {problem}");
            Answer::Unavailable
        })
    }

    async fn follow(
        &self,
        sites: &Sites,
        domain: &Domain,
        visit: &Visit<'_>,
    ) -> Result<Answer, Problem> {
        let Some(exact) = code::normalize(visit.path) else { return Ok(Answer::NotFound) };
        let fallbacks = code::fallbacks(&exact, domain.ignore_case);
        // A spelling that can be nobody's code needs no look-up to be a confirmed miss.
        let could_exist = |spelling: &Code| code::custom(spelling, false).is_ok();
        for code in [exact].into_iter().chain(fallbacks).filter(could_exist) {
            let key = LinkKey { domain: domain.id, code };
            if let Some(target) = self.resolve(sites, domain, &key).await? {
                return self.admit(sites, key, target, visit).await;
            }
        }
        Ok(Answer::NotFound)
    }

    async fn admit(
        &self,
        sites: &Sites,
        key: LinkKey,
        mut target: Target,
        visit: &Visit<'_>,
    ) -> Result<Answer, Problem> {
        match target.life() {
            Liveness::Gone => return Ok(Answer::Gone),
            Liveness::NotStarted => return Ok(Answer::NotFound),
            Liveness::Live => {}
        }
        if target.is_limited() {
            if visit.is_head || self.clicks.agent_of(visit) == Agent::Bot {
                self.clicks.count(key, visit);
                return Ok(Answer::Withheld);
            }
            match self.writes.write_one(sites.shard_of(key.point()), Op::Visit(key.clone())).await?
            {
                Outcome::Visited(link) => target = Target::from(&link.record),
                Outcome::Link(link) if Target::from(&link.record).life() == Liveness::Gone => {
                    return Ok(Answer::Gone);
                }
                Outcome::Link(_) => return Ok(Answer::NotFound),
                _ => return Err(unexpected()),
            }
        }
        self.clicks.count(key, visit);
        Ok(target.redirect(visit.query).map_or(Answer::Gone, Answer::Redirect))
    }
}
