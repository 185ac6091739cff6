//! Deciding what a visit to a link gets. Nothing here does I/O or changes any state.
//!
//! The time and the visitor's kind of agent are passed as functions, because a plain link needs
//! neither, and the cached redirect should not pay for them.

use hyper::StatusCode;
use linkraft_core::destination::with_query;
use linkraft_core::time::Time;
use linkraft_schema::clicks::Agent;
use linkraft_schema::link::{DEFAULT_REDIRECT_STATUS, Liveness};

use super::visit::{Redirect, Visit};
use crate::shards::Target;

/// How long a browser may remember a permanent redirect, and so miss an edit.
const PERMANENT_MAX_AGE_SECS: i64 = 90;

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Redirect(Redirect),
    /// The link has `max_visits`, so its shard must grant one of them before the redirect.
    SpendVisit,
    /// The link has `max_visits`, and a bot or a `HEAD` request must not use one up.
    Withhold,
    NotStarted,
    Gone,
}

pub fn decide(
    target: Target,
    visit: &Visit<'_>,
    now: impl Fn() -> Time,
    agent: impl FnOnce() -> Agent,
) -> Decision {
    let is_limited = target.rules.as_ref().is_some_and(|rules| rules.max_visits.is_some());
    match target.liveness(&now) {
        Liveness::Gone => Decision::Gone,
        Liveness::NotStarted => Decision::NotStarted,
        Liveness::Live if !is_limited => {
            redirect(target, visit.query, now).map_or(Decision::Gone, Decision::Redirect)
        }
        Liveness::Live if visit.is_head || agent() == Agent::Bot => Decision::Withhold,
        Liveness::Live => Decision::SpendVisit,
    }
}

/// The redirect for a visit that is allowed. It is `None` if the link leads nowhere.
pub fn redirect(
    target: Target,
    query: Option<&str>,
    now: impl FnOnce() -> Time,
) -> Option<Redirect> {
    let (url, rules) = (target.url?, target.rules.as_deref().copied().unwrap_or_default());
    let status = rules.redirect_status.unwrap_or(DEFAULT_REDIRECT_STATUS);
    let max_age_secs = (matches!(status, 301 | 308) && rules.max_visits.is_none()).then(|| {
        let secs_left =
            rules.expires_at.map_or(i64::MAX, |expires| (expires.millis() - now().millis()) / 1000);
        secs_left.clamp(0, PERMANENT_MAX_AGE_SECS)
    });
    let forwarded = query.filter(|query| rules.forward_query && !query.is_empty());
    let location = forwarded.map(|query| with_query(&url, query).into()).unwrap_or(url);
    Some(Redirect { status: StatusCode::from_u16(status).ok()?, location, max_age_secs })
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::sync::Arc;

    use linkraft_schema::link::Rules;

    use super::*;

    const URL: &str = "https://example.com/page";
    const VISIT: Visit<'static> = Visit {
        is_head: false,
        host: "s.example",
        path: "abc",
        query: None,
        user_agent: b"",
        referrer: b"",
        wants_html: false,
        peer: std::net::IpAddr::V4(Ipv4Addr::LOCALHOST),
        forwarded_for: None,
    };

    /// A time so many seconds after that of the visit.
    fn at(secs: i64) -> Time {
        Time::from_millis(1_800_000_000_000 + secs * 1000)
    }

    fn link(change: impl FnOnce(&mut Rules)) -> Target {
        let mut rules = Rules::default();
        change(&mut rules);
        Target { url: Some(URL.into()), rules: Some(Arc::new(rules)) }
    }

    fn to(status: u16, location: &str, max_age_secs: Option<i64>) -> Decision {
        let status = StatusCode::from_u16(status).unwrap();
        Decision::Redirect(Redirect { status, location: location.into(), max_age_secs })
    }

    #[test]
    fn a_plain_link_redirects_without_the_time_or_the_agent() {
        let target = Target { url: Some(URL.into()), rules: None };
        let decision = decide(target, &VISIT, || panic!("time"), || panic!("agent"));
        assert_eq!(decision, to(302, URL, None));
    }

    #[test]
    fn the_rules_and_the_time_decide_the_status_and_how_long_it_is_cached() {
        let expiring = |status, secs| {
            link(|rules| (rules.redirect_status, rules.expires_at) = (status, Some(at(secs))))
        };
        for (target, expected) in [
            (Target { url: None, rules: None }, Decision::Gone),
            (link(|rules| rules.starts_at = Some(at(1))), Decision::NotStarted),
            (link(|rules| rules.starts_at = Some(at(0))), to(302, URL, None)),
            (expiring(None, 1), to(302, URL, None)),
            (expiring(None, 0), Decision::Gone),
            (link(|rules| rules.redirect_status = Some(307)), to(307, URL, None)),
            (link(|rules| rules.redirect_status = Some(301)), to(301, URL, Some(90))),
            (expiring(Some(308), 30), to(308, URL, Some(30))),
            (expiring(Some(308), 3000), to(308, URL, Some(90))),
        ] {
            let decision = decide(target.clone(), &VISIT, || at(0), || Agent::Desktop);
            assert_eq!(decision, expected, "{target:?}");
        }
    }

    #[test]
    fn a_query_is_forwarded_only_where_the_link_asks_for_it() {
        for (forward_query, query, location) in [
            (false, Some("a=1"), URL),
            (true, None, URL),
            (true, Some(""), URL),
            (true, Some("a=1"), "https://example.com/page?a=1"),
        ] {
            let target = link(|rules| rules.forward_query = forward_query);
            let decision = decide(target, &Visit { query, ..VISIT }, || at(0), || Agent::Desktop);
            assert_eq!(decision, to(302, location, None), "{forward_query} {query:?}");
        }
    }

    #[test]
    fn only_a_person_who_follows_a_live_link_spends_one_of_its_visits() {
        for (max_visits, expires_in_secs, is_head, agent, expected) in [
            (Some(3), 9, false, Agent::Mobile, Decision::SpendVisit),
            (Some(3), 9, false, Agent::Other, Decision::SpendVisit),
            (Some(3), 9, false, Agent::Bot, Decision::Withhold),
            (Some(3), 9, true, Agent::Mobile, Decision::Withhold),
            (Some(3), 0, false, Agent::Mobile, Decision::Gone),
            (Some(3), 0, true, Agent::Bot, Decision::Gone),
            (None, 9, true, Agent::Bot, to(302, URL, None)),
        ] {
            let expires_at = Some(at(expires_in_secs));
            let target =
                link(|rules| (rules.max_visits, rules.expires_at) = (max_visits, expires_at));
            let decision = decide(target, &Visit { is_head, ..VISIT }, || at(0), || agent);
            assert_eq!(decision, expected, "{max_visits:?} {expires_in_secs} {is_head} {agent:?}");
        }
    }

    #[test]
    fn a_granted_visit_is_never_cached() {
        let target = link(|rules| (rules.max_visits, rules.redirect_status) = (Some(3), Some(301)));
        let granted = redirect(target, None, || at(0)).map(Decision::Redirect);
        assert_eq!(granted, Some(to(301, URL, None)));
    }
}
