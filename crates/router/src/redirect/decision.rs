//! Deciding what a visit to a link gets. Nothing here does I/O or changes any state.
//!
//! The time and the visitor's kind of agent are passed as functions, because a plain link needs
//! neither, and the cached redirect should not pay for them.

use hyper::StatusCode;
use linkraft_core::destination::with_query;
use linkraft_core::time::Time;
use linkraft_schema::clicks::Agent;
use linkraft_schema::link::{DEFAULT_REDIRECT_STATUS, Liveness, Rules};

use super::visit::{Answer, Method, Redirect, Visit};
use crate::shards::Target;

/// How long a browser may remember a permanent redirect, and so miss an edit.
const PERMANENT_MAX_AGE_SECS: i64 = 90;

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Answer(Answer),
    /// The link has `max_visits`, so its shard must grant one of them before the redirect.
    SpendVisit,
}

pub fn decide(
    target: Target,
    visit: &Visit<'_>,
    now: impl Fn() -> Time,
    agent: impl FnOnce() -> Agent,
) -> Decision {
    if let Some(refusal) = unless_live(target.liveness(&now)) {
        return Decision::Answer(refusal);
    }
    let rules = target.rules.as_deref();
    let is_limited = rules.is_some_and(|rules| rules.max_visits.is_some());
    let confirms = rules.is_some_and(Rules::confirms);
    // A mail scanner can look just like a browser, but it presses no buttons.
    let may_be_scanner = || visit.wants_html() || visit.user_agent.is_empty();
    Decision::Answer(match visit.method {
        Method::Post if !confirms => Answer::MethodNotAllowed,
        Method::Post if is_limited => return Decision::SpendVisit,
        Method::Post => redirect(target, visit, now),
        _ if visit.is_prefetch && (confirms || is_limited) => Answer::PrefetchRefused,
        _ if confirms && may_be_scanner() => Answer::Confirm,
        _ if !is_limited => redirect(target, visit, now),
        Method::Get if agent() != Agent::Bot => return Decision::SpendVisit,
        _ if confirms => Answer::Confirm,
        _ => Answer::Withheld,
    })
}

/// The answer for a link that does not redirect now.
pub fn unless_live(liveness: Liveness) -> Option<Answer> {
    match liveness {
        Liveness::Live => None,
        Liveness::NotStarted => Some(Answer::NotFound),
        Liveness::Gone(ended) => Some(Answer::Gone(ended)),
    }
}

/// The answer to a visit that is allowed.
pub fn redirect(target: Target, visit: &Visit<'_>, now: impl FnOnce() -> Time) -> Answer {
    let url = match target.url {
        Ok(url) => url,
        Err(ended) => return Answer::Gone(ended),
    };
    let rules = target.rules.as_deref().copied().unwrap_or_default();
    // With any other status, a browser might send the `POST` on to the destination.
    let status = match visit.method {
        Method::Post => StatusCode::SEE_OTHER.as_u16(),
        Method::Get | Method::Head => rules.redirect_status.unwrap_or(DEFAULT_REDIRECT_STATUS),
    };
    let may_be_kept =
        matches!(status, 301 | 308) && rules.max_visits.is_none() && !rules.confirms();
    let max_age_secs = may_be_kept.then(|| {
        let secs_left =
            rules.expires_at.map_or(i64::MAX, |expires| (expires.millis() - now().millis()) / 1000);
        secs_left.clamp(0, PERMANENT_MAX_AGE_SECS)
    });
    let forwarded = visit.query.filter(|query| rules.forward_query && !query.is_empty());
    let location = forwarded.map(|query| with_query(&url, query).into()).unwrap_or(url);
    StatusCode::from_u16(status).map_or(Answer::Unavailable, |status| {
        Answer::Redirect(Redirect { status, location, max_age_secs })
    })
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::sync::Arc;

    use linkraft_schema::link::Ended;

    use super::*;

    const URL: &str = "https://example.com/page";
    const VISIT: Visit<'static> = Visit {
        method: Method::Get,
        host: "s.example",
        path: "abc",
        query: None,
        user_agent: b"curl/8.5.0",
        referrer: b"",
        accept: b"*/*",
        is_prefetch: false,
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
        Target { url: Ok(URL.into()), rules: Some(Arc::new(rules)) }
    }

    fn to(status: u16, location: &str, max_age_secs: Option<i64>) -> Decision {
        let status = StatusCode::from_u16(status).unwrap();
        let redirect = Redirect { status, location: location.into(), max_age_secs };
        Decision::Answer(Answer::Redirect(redirect))
    }

    fn gone(ended: Ended) -> Decision {
        Decision::Answer(Answer::Gone(ended))
    }

    #[test]
    fn a_plain_link_redirects_without_the_time_or_the_agent() {
        let target = Target { url: Ok(URL.into()), rules: None };
        let decision = decide(target, &VISIT, || panic!("time"), || panic!("agent"));
        assert_eq!(decision, to(302, URL, None));
    }

    #[test]
    fn the_rules_and_the_time_decide_the_status_and_how_long_it_is_cached() {
        let expiring = |status, secs| {
            link(|rules| (rules.redirect_status, rules.expires_at) = (status, Some(at(secs))))
        };
        for (target, expected) in [
            (Target { url: Err(Ended::UsedUp), rules: None }, gone(Ended::UsedUp)),
            (link(|rules| rules.starts_at = Some(at(1))), Decision::Answer(Answer::NotFound)),
            (link(|rules| rules.starts_at = Some(at(0))), to(302, URL, None)),
            (expiring(None, 1), to(302, URL, None)),
            (expiring(None, 0), gone(Ended::Expired)),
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

    /// What a browser, a prefetch, a client with no name, a tool, a bot, a `HEAD` and a `POST` get.
    fn outcomes(max_visits: Option<u64>, confirm: Option<bool>) -> String {
        let browser = Visit { accept: b"application/xml, TEXT/html;q=0.9", ..VISIT };
        let visitors = [
            (browser.clone(), Agent::Mobile),
            (Visit { is_prefetch: true, ..browser.clone() }, Agent::Mobile),
            (Visit { user_agent: b"", ..VISIT }, Agent::Other),
            (VISIT, Agent::Other),
            (VISIT, Agent::Bot),
            (Visit { method: Method::Head, ..VISIT }, Agent::Other),
            (Visit { method: Method::Post, ..browser }, Agent::Mobile),
        ];
        let target = link(|rules| (rules.max_visits, rules.confirm) = (max_visits, confirm));
        let outcome = |(visit, agent)| match decide(target.clone(), &visit, || at(0), || agent) {
            Decision::Answer(Answer::Redirect(redirect)) => redirect.status.as_str().into(),
            Decision::Answer(answer) => format!("{answer:?}"),
            Decision::SpendVisit => "Spend".into(),
        };
        visitors.map(outcome).join(" ")
    }

    #[test]
    fn only_a_press_of_the_button_or_a_tool_spends_a_visit() {
        assert_eq!(
            outcomes(Some(3), None),
            "Confirm PrefetchRefused Confirm Spend Confirm Confirm Spend"
        );
        assert_eq!(
            outcomes(Some(3), Some(false)),
            "Spend PrefetchRefused Spend Spend Withheld Withheld MethodNotAllowed"
        );
        assert_eq!(outcomes(None, Some(true)), "Confirm PrefetchRefused Confirm 302 302 302 303");
        assert_eq!(outcomes(None, None), "302 302 302 302 302 302 MethodNotAllowed");
    }

    #[test]
    fn a_redirect_that_is_counted_or_confirmed_is_never_cached() {
        for (max_visits, confirm) in [(Some(3), Some(false)), (None, Some(true))] {
            let target = link(|rules| {
                *rules = Rules { max_visits, confirm, redirect_status: Some(301), ..*rules }
            });
            assert_eq!(Decision::Answer(redirect(target, &VISIT, || at(0))), to(301, URL, None));
        }
    }
}
