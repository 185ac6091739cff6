//! Why a state machine refuses an operation.
//!
//! Every replica reaches the same rejection, and stores it for retries. So it is an enum and never
//! text: the wording can then differ between releases without making replicas differ. It holds only
//! what the proposer cannot know, and the proposer turns it into a message.

use linkraft_core::code::in_api_path;
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use serde::{Deserialize, Serialize};

use crate::command::{Create, MetaOp, Op};
use crate::outcome::Outcome;
use crate::split::Cut;

/// Stored by the place of the variant, so a new one goes last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rejection {
    NoSuchLink,
    CodeTaken,
    CodeDeleted,
    CodePurged,
    LinkDeleted,
    LinkPurged,
    StaleVersion {
        current: u64,
    },
    SharedLink,
    BadRedirectStatus,
    BadMaxVisits,
    ExpiresBeforeStart,
    DisabledByAdmin,
    DeletedByAdmin,
    KeyReused,
    /// The answer was full, so this operation and all after it were left for another command.
    AnswerTooLarge,
    NotFounded,
    NoMachineId,
    OnlyNode,
    TooManyNodes,
    PlacementChanged,
    MoveImpossible,
    TooManyDomains,
    DomainChanged,
    HostTaken(Box<HostTaken>),
    TooManyKeys,
    NoSuchKey,
    LastAdminKey,
    OtherRestore,
    NoRestore,
    /// A node does not support the cluster's version, or the one that it is to be raised to.
    VersionUnsupported,
    DomainsTooLarge,
    DomainHasLinks,
    /// The shard takes the domain's creates only from this generation on.
    DomainFenced {
        generation: u32,
    },
    DomainRemoved,
    TooManyImportedHosts,
    /// The host is among another domain's `imported_hosts`.
    HostImported(Box<HostTaken>),
    /// The operation needs a point on the other side of this cut.
    Split(Cut),
    NoSuchShard,
    TooManyShards,
    ShardTooNarrow,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostTaken {
    pub host: String,
    /// The name of the domain that has it.
    pub owner: String,
    /// Whether it was asked for as an alias, rather than as the domain's own host.
    pub is_alias: bool,
}

impl Rejection {
    /// The API's error. `subject` is the code, node, key or group that was asked about.
    pub fn about(&self, subject: &str) -> Problem {
        let conflict = |detail: String| Cause::Conflict.because(detail);
        match self {
            Self::Split(_) => Cause::Unavailable.because("the shard has just been split; try again"),
            Self::NoSuchShard => Cause::NotFound
                .because("there is no such shard; `linkraft cluster status` shows their ids"),
            Self::TooManyShards => conflict(format!("a cluster has at most {} shards", limits::SHARDS)),
            Self::ShardTooNarrow => conflict(format!(
                "the halves of this shard would each have less than one code in {}; split a wider one",
                limits::NARROWEST_SHARD
            )),
            Self::NoSuchLink => {
                Cause::NotFound.because(format!("this domain has no link with the code {subject:?}"))
            }
            Self::CodeTaken => Cause::CodeTaken
                .because(format!("the code {subject:?} already names another link; choose another code, or edit that link"))
                .at("code"),
            Self::CodeDeleted => Cause::CodeDeleted
                .because(format!(
                    "the code {subject:?} belongs to a deleted link, and a code is never used again; bring that link back with POST /api/v1/links/{}/undelete",
                    in_api_path(subject)
                ))
                .at("code"),
            Self::CodePurged => Cause::CodeDeleted
                .because(format!("the code {subject:?} belonged to a purged link, and a code is never used again"))
                .at("code"),
            Self::LinkDeleted => Cause::Deleted.because("the link was deleted; undelete brings it back"),
            Self::LinkPurged => Cause::Deleted.because("the link was purged, which is final"),
            Self::StaleVersion { current } => Cause::StaleVersion.because(format!(
                "the link is at version {current}, not the one that was asked for; read it again and redo the change"
            )),
            Self::SharedLink => Cause::SharedLink
                .because("this link was handed to more than one request, so someone else may have printed it; make a new link, or change it anyway with force")
                .at("url"),
            Self::BadRedirectStatus => {
                Problem::invalid("redirect_status", "redirect_status is 301, 302, 307 or 308")
            }
            Self::BadMaxVisits => Problem::invalid(
                "max_visits",
                format!("max_visits is 1 to {}; leave it out for no limit", limits::COUNT),
            ),
            Self::ExpiresBeforeStart => {
                Problem::invalid("expires_at", "expires_at must be later than starts_at")
            }
            Self::DisabledByAdmin => Cause::Forbidden
                .because("an admin disabled this link, so only an admin can enable it")
                .at("disabled"),
            Self::DeletedByAdmin => {
                Cause::Forbidden.because("an admin deleted this link, so only an admin can undelete it")
            }
            Self::KeyReused => Cause::KeyReused.because(
                "this idempotency key was used for a different request; send a new key with each new request",
            ),
            Self::AnswerTooLarge => Cause::Overloaded
                .because("the links asked for together are too large for one answer; try again"),
            Self::NotFounded => Cause::Unavailable.because("the cluster is still being founded"),
            Self::NoMachineId => Cause::Unavailable
                .because("all 1,024 Snowflake machine ids were leased within the last hour"),
            Self::OnlyNode => {
                conflict(format!("node {subject} is the only node that is staying; join another first"))
            }
            Self::TooManyNodes => conflict(format!("a cluster has at most {} nodes", limits::NODES)),
            Self::PlacementChanged => conflict(format!("the placement of {subject} has changed meanwhile")),
            Self::MoveImpossible => conflict(format!("that move of {subject} is no longer possible")),
            Self::TooManyDomains => conflict(format!("a cluster has at most {} domains", limits::DOMAINS)),
            Self::DomainsTooLarge => conflict(format!(
                "the hosts, aliases and schemes of all domains are limited to {} MiB together",
                limits::DOMAINS_BYTES >> 20
            )),
            Self::DomainChanged => conflict("the domain was changed meanwhile; try again".into()),
            Self::HostTaken(taken) => {
                conflict(format!("{} already belongs to the domain {}", taken.host, taken.owner))
                    .at(if taken.is_alias { "aliases" } else { "host" })
            }
            Self::HostImported(taken) => conflict(format!(
                "{0} leads to the links that were imported from it into the domain {1}; if none of them is in use, free it with: linkraft domain release {0}",
                taken.host, taken.owner
            ))
            .at(if taken.is_alias { "aliases" } else { "host" }),
            Self::TooManyImportedHosts => conflict(format!(
                "a domain has at most {} imported hosts",
                limits::DOMAIN_IMPORTED_HOSTS
            ))
            .at("hosts"),
            Self::DomainHasLinks => conflict(
                "this domain has had a link, and a short URL is never given up, so it stays".into(),
            ),
            Self::DomainFenced { .. } => {
                Cause::Unavailable.because("the domain's settings have just changed; try again")
            }
            Self::DomainRemoved => {
                Cause::UnknownDomain.because("the domain has just been removed").at("domain")
            }
            Self::TooManyKeys => {
                conflict(format!("a cluster has at most {} keys; revoke some", limits::API_KEYS))
            }
            Self::NoSuchKey => Cause::NotFound.because(format!("there is no key {subject}")),
            Self::LastAdminKey => {
                conflict("this is the last admin key; add another before revoking it".into())
            }
            Self::OtherRestore => conflict(
                "another backup is half restored here; finish that restore, or start from empty data folders".into(),
            ),
            Self::NoRestore => conflict("no restore of this backup is under way; begin it again".into()),
            Self::VersionUnsupported => Cause::NotUpgraded
                .because("a node runs a release that is too old for the cluster's version; upgrade it"),
        }
    }
}

/// For the rejections of a link's own methods, such as `Rules::checked`, which name no subject.
impl From<Rejection> for Problem {
    fn from(rejection: Rejection) -> Self {
        rejection.about("")
    }
}

impl Op {
    /// The API's error for a rejection of this operation.
    pub fn explain(&self, rejection: &Rejection) -> Problem {
        let subject = match self {
            Self::Create(Create { key, .. }) | Self::Change { key, .. } | Self::Visit(key) => {
                key.code.to_string()
            }
            Self::Meta { op, .. } => match **op {
                MetaOp::Leave(node) => node.to_string(),
                MetaOp::RevokeKey(id) => id.to_string(),
                MetaOp::Move { group, .. } | MetaOp::Settle { group, .. } => group.to_string(),
                _ => String::new(),
            },
            _ => String::new(),
        };
        rejection.about(&subject)
    }

    /// The outcome of this operation, where it was sent alone. A rejection is an error.
    pub fn sole_outcome(&self, mut outcomes: Vec<Outcome>) -> Result<Outcome, Problem> {
        match outcomes.pop().unwrap_or(Outcome::Done) {
            Outcome::Refused(rejection) => Err(self.explain(&rejection)),
            outcome => Ok(outcome),
        }
    }
}
