//! Answering visitors.
//!
//! A visit is given a domain (`admission`) and held to its client's budget of unknown codes
//! (`miss_limiter`). Then its link is found (`resolve`), one pure function decides what it gets
//! (`decision`), and its click is counted (`clicks`).
//!
//! [`Redirector::answer_from_cache`] is the path that nearly every visit takes, and it never waits.
//! [`Redirector::answer`] handles every case, including that one.

mod admission;
mod base_url;
mod clicks;
mod decision;
mod miss_limiter;
mod resolve;
mod visit;
mod visitor;

use std::sync::Arc;

pub use clicks::Clicks;
use decision::Decision;
use hyper::header::HeaderValue;
use ipnet::IpNet;
use linkraft_cluster::{Cluster, unexpected};
use linkraft_core::code;
use linkraft_core::domain::Domain;
use linkraft_core::problem::Problem;
use linkraft_core::shard::LinkKey;
use linkraft_core::spelling::{Candidate, Candidates};
use linkraft_core::time::Time;
use linkraft_schema::clicks::Agent;
use linkraft_schema::outcome::Outcome;
use miss_limiter::MissLimiter;
use resolve::Resolver;
use tokio::time::Instant;
pub use visit::{Answer, Method, Redirect, Visit};

use crate::directory::{DirectoryCopy, DomainIndex};
use crate::metrics::Metrics;
use crate::shards::{Freshness, Shards, Target, first_link, may_lack_claim};

pub struct Redirector {
    directory: Arc<DirectoryCopy>,
    miss_limiter: MissLimiter,
    resolver: Resolver,
    shards: Arc<Shards>,
    clicks: Arc<Clicks>,
    metrics: Arc<Metrics>,
}

impl Redirector {
    pub fn new(
        cluster: Arc<Cluster>,
        directory: Arc<DirectoryCopy>,
        shards: Arc<Shards>,
        clicks: Arc<Clicks>,
        metrics: Arc<Metrics>,
        trusted_proxies: Vec<IpNet>,
    ) -> Self {
        let miss_limiter = MissLimiter::new(trusted_proxies);
        let resolver = Resolver { cluster, shards: shards.clone(), metrics: metrics.clone() };
        Self { directory, miss_limiter, resolver, shards, clicks, metrics }
    }

    /// The redirect, if the link is cached and nothing has to be waited for. Otherwise nothing has
    /// been counted, and the visit must go to [`Self::answer`].
    pub fn answer_from_cache(&self, visit: &Visit<'_>, now: Instant) -> Option<Redirect> {
        let index = self.directory.load();
        let domain = admission::domain(&index, visit, || self.directory.is_confirmed(now)).ok()?;
        let key = LinkKey { domain: domain.id, code: code::normalize(domain.code_in(visit.path))? };
        let (cache, shard) = (&self.shards.cache, index.shard_of(key.point()));
        if cache.freshness(shard, 0, now) != Freshness::Fresh {
            return None;
        }
        let Decision::Answer(Answer::Redirect(redirect)) =
            self.decide(cache.get(shard, &key)?, visit)
        else {
            return None;
        };
        if self.miss_limiter.budget(domain, visit).is_some_and(|budget| !budget.is_available()) {
            return None;
        }
        self.metrics.count_cache_read(true);
        self.clicks.count(key, visit);
        Some(redirect)
    }

    pub async fn answer(&self, visit: &Visit<'_>) -> Answer {
        self.try_answer(visit).await.unwrap_or_else(|problem| {
            tracing::debug!("cannot answer a visit: {problem}");
            Answer::Unavailable
        })
    }

    async fn try_answer(&self, visit: &Visit<'_>) -> Result<Answer, Problem> {
        let had_lapsed = !self.directory.is_confirmed(Instant::now());
        let Some((index, domain)) = admission::domain_after_refresh(&self.directory, visit).await?
        else {
            return Ok(Answer::NotFound);
        };
        let domain = index.domain(domain);
        let reservation = match self.miss_limiter.budget(domain, visit) {
            None => None,
            Some(budget) => match budget.reserve().await {
                Ok(reservation) => Some(reservation),
                Err(refusal) => return Ok(refusal),
            },
        };
        let answer = self.look_up_within_base(&index, domain, visit).await;
        if let Some(reservation) = reservation {
            reservation.settle(answer == Ok(Answer::NotFound));
        }
        if had_lapsed {
            let is_miss = answer == Ok(Answer::NotFound);
            self.directory.check_still_reaches(visit.host, domain.id, is_miss).await?;
        }
        answer
    }

    /// Tries the code as it was typed, and then the spellings that the visitor may have meant.
    /// `None` means that none of them has a link.
    async fn look_up(
        &self,
        index: &DomainIndex,
        domain: &Domain,
        visit: &Visit<'_>,
    ) -> Result<Option<Answer>, Problem> {
        let Some(typed) = code::normalize(visit.path) else { return Ok(None) };
        let read = |candidate: Candidate| async move {
            if candidate.only_if_custom {
                // The cache does not keep where a link's code came from.
                let held = Box::pin(self.shards.read_candidate(domain, candidate)).await?;
                return Ok(held.map(|(record, _)| Target::from(&record)));
            }
            let key = LinkKey { domain: domain.id, code: candidate.code };
            self.resolver.resolve(index, domain, &key).await
        };
        let find = || first_link(Candidates::for_visitor(typed.clone(), domain.ignore_case), read);
        let mut found = find().await?;
        if found.is_none() && may_lack_claim(index, domain, &typed) {
            Box::pin(self.shards.await_old_claims()).await?;
            found = Box::pin(find()).await?;
        }
        let Some((code, target)) = found else { return Ok(None) };
        let key = LinkKey { domain: domain.id, code };
        let answer = match self.decide(target, visit) {
            Decision::Answer(answer) => answer,
            Decision::SpendVisit => self.spend_visit(&key, visit).await?,
        };
        let is_counted = match answer {
            Answer::Redirect(_) => true,
            // A person's click is counted when they press the button.
            Answer::Confirm | Answer::Withheld => self.clicks.agent_of(visit) == Agent::Bot,
            _ => false,
        };
        if is_counted {
            self.clicks.count(key, visit);
        }
        Ok(Some(answer))
    }

    fn decide(&self, target: Target, visit: &Visit<'_>) -> Decision {
        decision::decide(target, visit, Time::now, || self.clicks.agent_of(visit))
    }

    async fn spend_visit(&self, key: &LinkKey, visit: &Visit<'_>) -> Result<Answer, Problem> {
        match self.shards.writes.visit(key.clone()).await? {
            // The shard has granted the visit, so its link is not judged a second time.
            (Outcome::Visited(link), grant) => {
                let answer = decision::redirect(Target::from(&link.record), visit, Time::now);
                let Answer::Redirect(redirect) = &answer else { return Err(unexpected()) };
                HeaderValue::from_str(&redirect.location).map_err(|_| unexpected())?;
                if let Some(grant) = grant {
                    grant.deliver();
                }
                Ok(answer)
            }
            // A link that is live by now had not started when its shard was asked.
            (Outcome::Link(link), _) => {
                let liveness = Target::from(&link.record).liveness(Time::now);
                Ok(decision::unless_live(liveness).unwrap_or(Answer::NotFound))
            }
            _ => Err(unexpected()),
        }
    }
}
