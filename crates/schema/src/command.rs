//! What goes into a group's log.
//!
//! The proposer fixes everything that is not deterministic (codes, time, request id), so every
//! replica reaches the same outcome. Enums are stored by the place of their variant, so a new
//! variant goes last.

use std::ops::RangeInclusive;

use bytes::Bytes;
use linkraft_core::api::{KeyId, NodeId};
use linkraft_core::code::Code;
use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::shard::{self, LinkKey, Point, ShardId, ShardRange, span};
use linkraft_core::time::Time;
use linkraft_core::{limits, spelling};
use serde::{Deserialize, Serialize};

use crate::backup::{Saved, SavedDirectory};
use crate::clicks::ClickBatch;
use crate::codec::{self, Versioned};
use crate::directory::{ApiKey, Directory, Group, Member};
use crate::layout::Layout;
use crate::link::{Actor, Edit, Record};
use crate::split::Split;
use crate::version::ClusterVersion;
use crate::{layout, v1, versioned};

/// About how many bytes of operations a proposer gathers into one command.
pub const COMMAND_BYTES: usize = 512 << 10;
/// The largest command that a leader accepts. It holds a backup's largest frame, and leaves room in
/// a message between nodes for the entries that travel with it.
pub const LARGEST_COMMAND_BYTES: usize = limits::BACKUP_FRAME_BYTES + (1 << 20);

/// One log entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub header: CommandHeader,
    pub ops: Vec<Op>,
}

versioned!(Command, "a command", version 2, from v1::Command);

#[derive(Clone, Copy, Debug)]
pub struct CommandHeader {
    /// The cluster version that the proposer knew, which covers every operation. It is read first,
    /// so an older release stops at it rather than at an operation that it cannot decode.
    pub cluster_version: ClusterVersion,
    /// `None` for what a leader proposes by itself, which is never sent twice.
    pub request: Option<RequestId>,
    pub now: Time,
}

layout!(CommandHeader { cluster_version, now } optional { 0: request });

impl CommandHeader {
    /// The stored form of the [`Command`] with these operations, made without copying them.
    pub fn encode_with(&self, ops: &[&Op]) -> Bytes {
        codec::to_bytes(&(Command::VERSION, self, ops))
    }
}

/// A session has one command under way at a time, so a group need only remember each session's
/// last answer to give a resend the first result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestId {
    pub session: u64,
    pub number: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    Create(Create),
    Change {
        key: LinkKey,
        change: Change,
        by: Actor,
        retry: Option<Retry>,
    },
    /// Use one of a link's `max_visits`.
    Visit(LinkKey),
    /// Hand out the link at this create's key, if it is one that the create would be deduped to.
    Share(Create),
    Clicks(ClickBatch),
    /// Fold some stored click batches into the links' tallies.
    FoldClicks,
    /// Store what a backup holds, where it is not stored yet.
    Restore(Vec<Saved>),
    Meta {
        op: Box<MetaOp>,
        retry: Option<Retry>,
    },
    /// Advance the group's clock by time that its leader measured, and remove what has expired.
    Tick {
        secs: u64,
    },
    /// Have each replica hold a view of this point in the log, to be hashed.
    Mark(u64),
    /// Undo a [`Self::Visit`] that was granted, but that no visitor received.
    ReturnVisit(LinkKey),
    /// Refuse from now on the domain's creates of any earlier generation, unless it has a link here.
    FenceDomain {
        domain: DomainId,
        generation: u32,
        /// The shard's points, as the proposer knows them.
        range: ShardRange,
    },
    /// Store the claim, unless a link or another claim has that spelling.
    ClaimSpelling(Spelling),
    /// Change nothing, and answer as this idempotency key was first answered, if it was.
    Recall(Retry),
    /// Note that this idempotency key was answered with a link that another shard had already. The
    /// answer is [`Outcome::Taken`](crate::outcome::Outcome::Taken) if the key has been used since.
    Remember {
        retry: Retry,
        code: Code,
    },
    /// Give the upper half of the shard to a new group, unless that plan has been decided. It is the
    /// only operation of its command.
    Split(Split),
    /// Make the plan with this id void, unless it has been carried out.
    CancelSplit(u64),
    #[cfg(feature = "next-format")]
    Annotate {
        key: LinkKey,
        note: String,
    },
}

#[derive(Clone, Debug)]
pub struct Create {
    pub key: LinkKey,
    pub naming: Naming,
    pub record: Record,
    /// Whether `record.created_at` was given. Otherwise the link gets the command's time.
    pub dated: bool,
    pub clicks: u64,
    pub dedupe: Option<Dedupe>,
    pub retry: Option<Retry>,
    /// That of the domain which the router checked the request against.
    pub generation: u32,
    /// The link was made elsewhere. Its code may be another spelling of an existing one, and
    /// importing it again does not make it shared.
    pub imported: bool,
    /// No new link may get the key's code, though one that has it can still be the answer.
    pub avoids_code: bool,
    /// The router would refuse the request if it were new. So nothing is stored, and the answer is
    /// [`Outcome::Taken`](crate::outcome::Outcome::Taken) unless its link exists.
    pub only_if_done: bool,
}

layout!(Create { key, naming, record } optional {
    0: dated,
    1: clicks,
    2: dedupe,
    3: retry,
    4: imported since 2,
    5: avoids_code since 2,
    6: only_if_done since 2,
    7: generation since 2,
});

/// A link's claim on the canonical spelling of its code; see [`linkraft_core::spelling`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spelling {
    /// The canonical spelling, which picks the shard.
    pub key: LinkKey,
    /// The link's own code.
    pub holder: Code,
}

impl Spelling {
    /// The claim that a link with this code needs, if it needs one.
    pub fn of(code: &str, domain: &Domain) -> Option<Self> {
        let canonical = spelling::claimed_by(code, domain.ignore_case)?;
        Some(Self { key: LinkKey { domain: domain.id, code: canonical }, holder: code.into() })
    }
}

/// Where a create's code came from, which decides what happens if it is taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Naming {
    /// The request's own: the same content is the same link, and other content a conflict.
    Custom,
    /// The URL's hash. If it names something else, the URL claims `spare`.
    Hashed { spare: Option<Code> },
    /// Generated: the router will bring another.
    Drawn,
}

/// Names a URL's claim on a code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UrlHash {
    /// Picks the shard that decides.
    pub point: Point,
    pub digest: u128,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dedupe {
    pub url: UrlHash,
    /// Set where only a link with the same labels will do. It is the digest of a second claim, for
    /// the URL together with those labels.
    pub labelled: Option<u128>,
    /// Claimed codes in other shards whose links turned out not to match.
    pub ruled_out: Vec<Code>,
    /// The claim is for the URL together with a key of the caller's, so its link need not be plain.
    pub keyed: bool,
}

layout!(Dedupe { url } optional { 0: labelled since 2, 1: ruled_out, 2: keyed since 2 });

/// An idempotency key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    /// A hash of the API key's name and the idempotency key.
    pub key: u128,
    /// See [`crate::fingerprint`].
    pub fingerprint: u32,
    /// The point by which the request was routed, so that a restore can route the claim.
    pub point: Point,
}

/// Where a change has an `if_version`, the link or its tombstone must be at one of those versions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Edit(Edit),
    Delete { purge: bool, if_version: Option<Vec<u64>> },
    Undelete { if_version: Option<Vec<u64>> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MetaOp {
    Found(Directory),
    /// Add a member, unless one has this incarnation.
    Join(Member),
    /// Update the address, zone and supported version of the member with this incarnation.
    Announce(Member),
    Leave(NodeId),
    /// Drop a leaving member that holds nothing.
    Forget(NodeId),
    Move {
        group: Group,
        epoch: u64,
        add: Option<NodeId>,
        remove: Option<NodeId>,
    },
    /// The group's voters are those of this epoch's placement.
    Settle {
        group: Group,
        epoch: u64,
    },
    /// Add a domain, which gets the next id.
    AddDomain(#[serde(with = "layout")] Domain),
    ReplaceDomain {
        #[serde(with = "layout")]
        old: Domain,
        #[serde(with = "layout")]
        new: Domain,
        base_url_chosen: Option<Chooser>,
    },
    AddKey(ApiKey),
    RevokeKey(KeyId),
    LeaseRange {
        domain: DomainId,
        count: u64,
    },
    /// Grant or renew a Snowflake machine id.
    LeaseMachine {
        holder: u64,
    },
    Fence {
        backup: String,
    },
    Unfence,
    /// Replace the catalog and counters with a backup's, keeping the restoring key.
    Load {
        saved: SavedDirectory,
        keep: ApiKey,
    },
    FinishRestore {
        backup: String,
    },
    /// Raise the cluster version to this, if every member supports it. It is a bare number because a
    /// member that does not must still be able to decode the command and reject it.
    RaiseVersion(u8),
    /// Remove a domain, if it is still like this, and revoke the keys that are tied to it. Every
    /// shard must have fenced it.
    RemoveDomain(#[serde(with = "layout")] Domain),
    /// Raise a domain's generation to that of a shard's fence. The change that the fence was for
    /// then fails, unless it has been made.
    PassFence {
        domain: DomainId,
        generation: u32,
    },
    RecordHosts {
        domain: DomainId,
        hosts: Vec<String>,
    },
    /// The links that release 0.1.0 stored in this shard have claimed their spellings.
    SpellingsClaimed(ShardId),
    AskForSplit(ShardId),
    /// Plan a split, if there are still `count` shards.
    PlanSplit {
        shard: ShardId,
        count: u16,
    },
    /// The parent's log has carried out, or else cancelled, the plan with this id.
    EndSplit {
        id: u64,
        is_done: bool,
    },
}

/// What chose the default domain's `base_url`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Chooser {
    /// Release 0.1.0 did not say.
    Unknown,
    Flag,
    Edit,
}

impl Create {
    pub fn new(key: LinkKey, naming: Naming, record: Record) -> Self {
        Self {
            key,
            naming,
            record,
            dated: false,
            clicks: 0,
            dedupe: None,
            retry: None,
            generation: 0,
            imported: false,
            avoids_code: false,
            only_if_done: false,
        }
    }

    /// See [`Op::needs`].
    pub fn needs(&self) -> ClusterVersion {
        let dedupe = self.dedupe.as_ref().map(Layout::needs).unwrap_or_default();
        Layout::needs(self).max(self.record.needs()).max(self.record.rules.needs()).max(dedupe)
    }
}

impl MetaOp {
    fn needs(&self) -> ClusterVersion {
        match self {
            Self::Found(directory) => directory.cluster_version,
            Self::Load { saved, keep } => saved.cluster_version.max(keep.needs()),
            Self::Join(member) | Self::Announce(member) => member.needs(),
            Self::AddDomain(domain) | Self::ReplaceDomain { new: domain, .. } => domain.needs(),
            Self::AddKey(key) => key.needs(),
            Self::Leave(_)
            | Self::Forget(_)
            | Self::Move { .. }
            | Self::Settle { .. }
            | Self::RevokeKey(_)
            | Self::LeaseRange { .. }
            | Self::LeaseMachine { .. }
            | Self::Fence { .. }
            | Self::Unfence
            | Self::FinishRestore { .. } => ClusterVersion::FIRST,
            Self::RaiseVersion(_)
            | Self::RemoveDomain(_)
            | Self::PassFence { .. }
            | Self::SpellingsClaimed(_)
            | Self::AskForSplit(_)
            | Self::PlanSplit { .. }
            | Self::EndSplit { .. }
            | Self::RecordHosts { .. } => const { ClusterVersion::known(2) },
        }
    }
}

impl Op {
    /// The cluster version from which this may be proposed. Every variant is listed, so that a new
    /// one cannot be left without a version.
    pub fn needs(&self) -> ClusterVersion {
        match self {
            Self::Create(create) | Self::Share(create) => create.needs(),
            Self::Change { change: Change::Edit(edit), .. } => edit.needs(),
            Self::Restore(saved) => saved.iter().map(Saved::needs).max().unwrap_or_default(),
            Self::Meta { op, .. } => op.needs(),
            Self::Change {
                change:
                    Change::Delete { if_version: Some(_), .. }
                    | Change::Undelete { if_version: Some(_) },
                ..
            } => const { ClusterVersion::known(2) },
            Self::Change { change: Change::Delete { .. } | Change::Undelete { .. }, .. }
            | Self::Visit(_)
            | Self::Clicks(_)
            | Self::FoldClicks
            | Self::Tick { .. }
            | Self::Mark(_) => ClusterVersion::FIRST,
            Self::ReturnVisit(_)
            | Self::FenceDomain { .. }
            | Self::ClaimSpelling(_)
            | Self::Remember { .. }
            | Self::Split(_)
            | Self::CancelSplit(_)
            | Self::Recall(_) => const { ClusterVersion::known(2) },
            #[cfg(feature = "next-format")]
            Self::Annotate { .. } => const { ClusterVersion::known(3) },
        }
    }

    /// From the lowest to the highest point that its shard must own. Every variant is listed, so that a
    /// new one cannot go unchecked.
    pub fn points(&self) -> Option<RangeInclusive<Point>> {
        match self {
            Self::Create(Create { key, naming, dedupe, retry, .. }) => {
                let spare =
                    if let Naming::Hashed { spare } = naming { spare.as_ref() } else { None };
                // A create that may store nothing needs no code.
                let codes = spare.into_iter().chain([&key.code]).filter(|code| !code.is_empty());
                let claims = dedupe.iter().map(|it| it.url.point).chain(retry.map(|it| it.point));
                span(codes.map(|code| shard::point(key.domain, code)).chain(claims))
            }
            Self::Change { key, .. }
            | Self::Visit(key)
            | Self::ReturnVisit(key)
            | Self::Share(Create { key, .. })
            | Self::ClaimSpelling(Spelling { key, .. }) => span([key.point()]),
            #[cfg(feature = "next-format")]
            Self::Annotate { key, .. } => span([key.point()]),
            Self::Recall(retry) | Self::Remember { retry, .. } => span([retry.point]),
            Self::Clicks(batch) => span(batch.rows_from(0).map(|row| row.point)),
            Self::Restore(saved) => span(saved.iter().map(Saved::point)),
            Self::FenceDomain { range, .. } => Some(range.points()),
            Self::FoldClicks
            | Self::Meta { .. }
            | Self::Tick { .. }
            | Self::Mark(_)
            | Self::Split(_)
            | Self::CancelSplit(_) => None,
        }
    }

    /// The point by which it is routed.
    pub fn first_point(&self) -> Point {
        self.points().map_or(0, |points| *points.start())
    }

    /// Roughly its encoded size.
    pub fn weight(&self) -> usize {
        match self {
            Self::Create(Create { key, record, .. }) => 96 + key.code.len() + record.text_bytes(),
            Self::ClaimSpelling(Spelling { key, holder }) => 32 + key.code.len() + holder.len(),
            other => 1024 + codec::encoded_len(other),
        }
    }
}
