//! One contested code as a sequential object, and whether its history fits that object.

use std::time::{Duration, Instant};

use linkraft_core::limits::FRESH_FOR;
use porcupine_rs::{CheckResult, Model, Operation};

use super::history::{Call, Contest, Key, Seen, Span, Step, Version, Write};

/// A search that takes longer than this counts as a failure, never as a pass.
const SEARCH_LIMIT: Duration = Duration::from_secs(120);

type State = Option<Version>;

/// The state after a write, or the status that refuses it.
fn apply(state: &State, write: &Write) -> Result<Version, u16> {
    let Some(link) = state else {
        return match write {
            Write::Create { url } => Ok(Version { url: url.clone(), number: 1, deleted: false }),
            _ => Err(404),
        };
    };
    let next = |url: &String, deleted: bool| {
        let changed = (url, deleted) != (&link.url, link.deleted);
        Ok(Version { url: url.clone(), number: link.number + u64::from(changed), deleted })
    };
    match write {
        Write::Create { url } if *url == link.url && !link.deleted => Ok(link.clone()),
        Write::Create { .. } => Err(409),
        Write::Edit { .. } if link.deleted => Err(410),
        Write::Edit { if_version: Some(number), .. } if *number != link.number => Err(412),
        Write::Edit { url, .. } => next(url, false),
        Write::Delete => next(&link.url, true),
        Write::Undelete => next(&link.url, false),
    }
}

fn shows(state: &State, seen: &Seen) -> bool {
    match (seen, state) {
        (Seen::Nothing, _) | (Seen::Missing, None) => true,
        (Seen::Gone, Some(link)) => link.deleted,
        (Seen::Redirect(url), Some(link)) => !link.deleted && link.url == *url,
        (Seen::Link(version), Some(link)) => version == link,
        _ => false,
    }
}

#[derive(Clone)]
struct Register;

impl Model for Register {
    type State = State;
    type Op = Step;
    type Metadata = ();

    fn init() -> State {
        None
    }

    fn step(state: &State, step: &Step) -> (bool, State) {
        match step {
            Step::Read(seen) => (shows(state, seen), state.clone()),
            Step::Refused(write, status) => (apply(state, write) == Err(*status), state.clone()),
            Step::Unknown(write) => (true, apply(state, write).ok().or_else(|| state.clone())),
            Step::Applied(write, answer) => match apply(state, write) {
                Ok(next) => (answer.as_ref().is_none_or(|answer| *answer == next), Some(next)),
                Err(_) => (false, state.clone()),
            },
        }
    }
}

fn search<'a>(began: Instant, calls: impl Iterator<Item = &'a Call>) -> Result<(), &'static str> {
    let micros = |at: Instant| at.saturating_duration_since(began).as_micros() as i64;
    let operation = |call: &Call| Operation::<Register> {
        client_id: None,
        call_time: micros(call.span.start),
        return_time: match call.step {
            // Placed after everything else, it is a write that never happened.
            Step::Unknown(_) => i64::MAX,
            _ => micros(call.span.end) + 1,
        },
        op: call.step.clone(),
        metadata: None,
    };
    let operations: Vec<_> = calls.map(operation).collect();
    match porcupine_rs::check_operations_timeout(&operations, SEARCH_LIMIT) {
        CheckResult::Ok => Ok(()),
        CheckResult::Illegal => Err("fits no order of the calls"),
        CheckResult::Unknown => Err("could not be checked in time"),
    }
}

/// The stretch of a round in which its calls fall.
#[derive(Clone, Copy)]
pub struct Timeline {
    pub began: Instant,
    /// From here on, every router is known to have been in contact with every leader.
    pub connected: Option<Instant>,
}

impl Timeline {
    /// The earliest moment whose state a redirect may show.
    fn oldest(&self, key: &Key, start: Instant, seen: &Seen) -> Instant {
        let allowance = match seen {
            Seen::Missing => Duration::ZERO,
            _ if self.connected.is_some_and(|since| start >= since + FRESH_FOR) => FRESH_FOR,
            _ => FRESH_FOR + key.domain.serve_stale,
        };
        start.checked_sub(allowance).unwrap_or(self.began)
    }
}

/// Checks that the API calls are linearizable, and that each redirect would be too, had it begun as
/// much earlier as it may be stale. Redirects promise nothing about one another, so each is tried alone.
pub fn check(key: &Key, contest: &Contest, timeline: Timeline) -> Result<(), String> {
    let began = timeline.began;
    let describe = |Span { start, end }: Span| {
        format!("{:.4}..{:.4}", (start - began).as_secs_f64(), (end - began).as_secs_f64())
    };
    let with_calls = |verdict: String| {
        let mut calls: Vec<&Call> = contest.calls.iter().collect();
        calls.sort_by_key(|call| call.span.start);
        let lines =
            calls.iter().map(|call| format!("\n    {} {:?}", describe(call.span), call.step));
        verdict + &lines.collect::<String>()
    };
    search(began, contest.calls.iter())
        .map_err(|verdict| with_calls(format!("not linearizable: {key} {verdict}")))?;

    for (span, seen) in contest.redirects.iter().filter(|(_, seen)| *seen != Seen::Nothing) {
        let start = timeline.oldest(key, span.start, seen);
        let redirect = Call { span: Span { start, ..*span }, step: Step::Read(seen.clone()) };
        search(began, contest.calls.iter().chain([&redirect])).map_err(|verdict| {
            let kind = if *seen == Seen::Missing { "false 404" } else { "wrong redirect" };
            with_calls(format!(
                "{kind}: {key} at {} gave {seen:?}, which {verdict}",
                describe(*span)
            ))
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::faults::model::history::{Domain, HASH, PRIVATE};

    fn version(url: &str, number: u64) -> Version {
        Version { url: url.into(), number, deleted: false }
    }

    fn create(url: &str) -> Write {
        Write::Create { url: url.into() }
    }

    fn edit(url: &str) -> Write {
        Write::Edit { url: url.into(), if_version: None }
    }

    /// Each call or redirect takes 10 ms from the given millisecond. Contact returns at 10 s.
    fn fits(domain: &'static Domain, calls: &[(u64, Step)], redirects: &[(u64, Seen)]) -> bool {
        let began = Instant::now();
        let at = |millis| began + Duration::from_millis(millis);
        let span = |start: &u64| Span { start: at(*start), end: at(start + 10) };
        let contest = Contest {
            calls: calls
                .iter()
                .map(|(t, step)| Call { span: span(t), step: step.clone() })
                .collect(),
            redirects: redirects.iter().map(|(t, seen)| (span(t), seen.clone())).collect(),
        };
        let timeline = Timeline { began, connected: Some(at(10_000)) };
        check(&Key { domain, code: "c".into() }, &contest, timeline).is_ok()
    }

    #[test]
    fn a_race_for_a_code_has_one_winner() {
        let won = |url| Step::Applied(create(url), Some(version(url, 1)));
        assert!(fits(&HASH, &[(0, won("a")), (1, Step::Refused(create("b"), 409))], &[]));
        assert!(!fits(&HASH, &[(0, won("a")), (1, won("b"))], &[]));
        assert!(!fits(&HASH, &[(0, won("a")), (20, Step::Refused(create("a"), 409))], &[]));
    }

    #[test]
    fn an_unknown_write_happens_once_or_never() {
        let reads = |first: Version, second: Version| {
            let calls = [
                (0, Step::Applied(create("a"), None)),
                (20, Step::Unknown(edit("b"))),
                (40, Step::Read(Seen::Link(first))),
                (60, Step::Read(Seen::Link(second))),
            ];
            fits(&HASH, &calls, &[])
        };
        assert!(reads(version("a", 1), version("a", 1)));
        assert!(reads(version("a", 1), version("b", 2)));
        assert!(!reads(version("b", 2), version("a", 1)));
        assert!(!reads(version("b", 2), version("b", 3)));
    }

    #[test]
    fn a_redirect_is_only_as_stale_as_its_domain_allows() {
        let calls = [(0, Step::Applied(create("a"), None)), (100, Step::Applied(edit("b"), None))];
        let old_at = |domain, at| fits(domain, &calls, &[(at, Seen::Redirect("a".into()))]);
        assert!(old_at(&PRIVATE, 1000) && !old_at(&PRIVATE, 1200));
        assert!(old_at(&HASH, 10_900) && !old_at(&HASH, 11_100));
        assert!(!fits(&HASH, &calls, &[(50, Seen::Missing)]));
        assert!(!fits(&HASH, &calls, &[(50, Seen::Redirect("b".into()))]));
    }
}
