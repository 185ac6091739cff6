//! Remembered answers at version 1, which held a refusal as the text of its API error.

use std::ops::Range;

use linkraft_core::code::Code;
use linkraft_core::shard::Point;
use serde::Deserialize;

use super::directory::{ApiKey, Domain};
use super::link::Record;
use super::{migrate_all, migrate_boxed};
use crate::rejection::{HostTaken, Rejection};
use crate::{outcome, state, versioned};

#[derive(Deserialize)]
pub struct Applied {
    outcomes: Vec<Outcome>,
    changes: u64,
}

versioned!(Applied, "a command's answer", version 1);

impl From<Applied> for outcome::Applied {
    fn from(Applied { outcomes, changes }: Applied) -> Self {
        Self { outcomes: migrate_all(outcomes), changes }
    }
}

#[derive(Deserialize)]
pub struct RetryClaim {
    fingerprint: u32,
    point: Point,
    result: ClaimedResult,
}

versioned!(RetryClaim, "an idempotency key's claim", version 1);

#[derive(Deserialize)]
enum ClaimedResult {
    Code(Code),
    Outcome(Outcome),
}

impl From<RetryClaim> for state::RetryClaim {
    fn from(RetryClaim { fingerprint, point, result }: RetryClaim) -> Self {
        let result = match result {
            ClaimedResult::Code(code) => state::ClaimedResult::Code(code),
            ClaimedResult::Outcome(outcome) => state::ClaimedResult::Outcome(outcome.into()),
        };
        Self { fingerprint, point, result }
    }
}

#[derive(Deserialize)]
struct Stored {
    code: Code,
    record: Record,
    clicks: u64,
}

impl From<Stored> for outcome::Stored {
    fn from(Stored { code, record, clicks }: Stored) -> Self {
        Self { code, record: record.into(), clicks }
    }
}

#[derive(Deserialize)]
enum Outcome {
    Done,
    Created,
    CreatedSpare,
    Link(Box<Stored>),
    Taken,
    ClaimedElsewhere(Code),
    MadeElsewhere(Code),
    Visited(Box<Stored>),
    Refused(Refusal),
    More,
    Domain(Box<Domain>),
    Key(Box<ApiKey>),
    Range(Range<u64>),
    Machine(u16),
}

impl From<Outcome> for outcome::Outcome {
    fn from(old: Outcome) -> Self {
        match old {
            Outcome::Done => Self::Done,
            Outcome::Created => Self::Created,
            Outcome::CreatedSpare => Self::CreatedSpare,
            Outcome::Link(link) => Self::Link(migrate_boxed(*link)),
            Outcome::Taken => Self::Taken,
            Outcome::ClaimedElsewhere(code) => Self::ClaimedElsewhere(code),
            Outcome::MadeElsewhere(code) => Self::MadeElsewhere(code),
            Outcome::Visited(link) => Self::Visited(migrate_boxed(*link)),
            Outcome::Refused(Refusal(rejection)) => Self::Refused(rejection),
            Outcome::More => Self::More,
            Outcome::Domain(domain) => Self::Domain(migrate_boxed(*domain)),
            Outcome::Key(key) => Self::Key(migrate_boxed(*key)),
            Outcome::Range(range) => Self::Range(range),
            Outcome::Machine(machine) => Self::Machine(machine),
        }
    }
}

#[derive(Deserialize)]
struct Problem {
    _status: u16,
    code: String,
    _title: String,
    detail: String,
    field: Option<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "Problem")]
struct Refusal(Rejection);

impl TryFrom<Problem> for Refusal {
    type Error = String;

    fn try_from(problem: Problem) -> Result<Self, String> {
        let unknown = || format!("release 0.1.0 never stored this {} error", problem.code);
        rejection_of(&problem).map(Self).ok_or_else(unknown)
    }
}

/// Covers every error that the state machine of 0.1.0 could give. A message is known by a part of it
/// that no user wrote.
fn rejection_of(Problem { code, detail, field, .. }: &Problem) -> Option<Rejection> {
    let (starts, ends) = (|text| detail.starts_with(text), |text| detail.ends_with(text));
    Some(match (code.as_str(), field.as_deref()) {
        ("not_found", _) if starts("there is no key ") => Rejection::NoSuchKey,
        ("not_found", _) => Rejection::NoSuchLink,
        ("code_taken", _) => Rejection::CodeTaken,
        ("code_deleted", _) if ends("/undelete") => Rejection::CodeDeleted,
        ("code_deleted", _) => Rejection::CodePurged,
        ("deleted", _) if starts("the link was purged") => Rejection::LinkPurged,
        ("deleted", _) => Rejection::LinkDeleted,
        ("stale_version", _) => {
            let (current, _) = detail.strip_prefix("the link is at version ")?.split_once(',')?;
            Rejection::StaleVersion { current: current.parse().ok()? }
        }
        ("shared_link", _) => Rejection::SharedLink,
        ("invalid_value", Some("redirect_status")) => Rejection::BadRedirectStatus,
        ("invalid_value", Some("max_visits")) => Rejection::BadMaxVisits,
        ("invalid_value", Some("expires_at")) => Rejection::ExpiresBeforeStart,
        ("forbidden", Some("disabled")) => Rejection::DisabledByAdmin,
        ("forbidden", None) => Rejection::DeletedByAdmin,
        ("idempotency_key_reused", _) => Rejection::KeyReused,
        ("overloaded", _) => Rejection::AnswerTooLarge,
        ("unavailable", _) if ends("being founded") => Rejection::NotFounded,
        ("unavailable", _) => Rejection::NoMachineId,
        ("conflict", Some(field)) => {
            let (host, owner) = detail.split_once(" already belongs to the domain ")?;
            let (host, owner, is_alias) = (host.into(), owner.into(), field == "aliases");
            Rejection::HostTaken(Box::new(HostTaken { host, owner, is_alias }))
        }
        ("conflict", _) if ends("join another first") => Rejection::OnlyNode,
        ("conflict", _) if ends(" nodes") => Rejection::TooManyNodes,
        ("conflict", _) if ends("placed anew meanwhile") => Rejection::PlacementChanged,
        ("conflict", _) if starts("that move of ") => Rejection::MoveImpossible,
        ("conflict", _) if ends(" domains") => Rejection::TooManyDomains,
        ("conflict", _) if starts("the domain was changed") => Rejection::DomainChanged,
        ("conflict", _) if ends(" keys; revoke some") => Rejection::TooManyKeys,
        ("conflict", _) if starts("this is the last admin key") => Rejection::LastAdminKey,
        ("conflict", _) if starts("another backup") => Rejection::OtherRestore,
        ("conflict", _) if starts("no restore of") => Rejection::NoRestore,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The refusals that no request can provoke in a small fixture, as 0.1.0 worded them.
    #[test]
    fn rare_refusals_are_known_by_their_text() {
        for (code, detail, expected) in [
            (
                "overloaded",
                "the links asked for together are too large for one answer; try again",
                Rejection::AnswerTooLarge,
            ),
            ("unavailable", "the cluster is still being founded", Rejection::NotFounded),
            (
                "unavailable",
                "all 1,024 Snowflake machine ids were leased within the last hour",
                Rejection::NoMachineId,
            ),
            (
                "conflict",
                "node 3 is the only node that is staying; join another first",
                Rejection::OnlyNode,
            ),
            ("conflict", "a cluster has at most 256 nodes", Rejection::TooManyNodes),
            ("conflict", "shard 2 has been placed anew meanwhile", Rejection::PlacementChanged),
            ("conflict", "that move of meta is no longer possible", Rejection::MoveImpossible),
            ("conflict", "a cluster has at most 10000 domains", Rejection::TooManyDomains),
            ("conflict", "the domain was changed meanwhile; try again", Rejection::DomainChanged),
            ("conflict", "a cluster has at most 10000 keys; revoke some", Rejection::TooManyKeys),
            ("not_found", "there is no key k0", Rejection::NoSuchKey),
            (
                "conflict",
                "another backup is half restored here; finish that restore, or start from empty data folders",
                Rejection::OtherRestore,
            ),
            (
                "conflict",
                "no restore of this backup is under way; begin it again",
                Rejection::NoRestore,
            ),
        ] {
            let (code, detail) = (code.into(), detail.into());
            let problem = Problem { _status: 0, code, _title: String::new(), detail, field: None };
            assert_eq!(rejection_of(&problem), Some(expected));
        }
    }
}
