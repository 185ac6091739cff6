//! Commands, and the backups that some of them carry, at version 1.

use linkraft_core::api::{KeyId, NodeId};
use linkraft_core::code::Code;
use linkraft_core::domain::DomainId;
use linkraft_core::shard::LinkKey;
use linkraft_core::time::Time;
use serde::Deserialize;

use super::directory::{ApiKey, Catalog, Directory, Domain, Member};
use super::link::{Edit, Record, Tally};
use super::outcome::RetryClaim;
use super::{migrate_all, migrate_boxed};
use crate::clicks::ClickBatch;
use crate::command::{self, CommandHeader, Naming, RequestId, Retry, UrlHash};
use crate::directory::Group;
use crate::link::{self, Actor};
use crate::state::Counters;
use crate::version::ClusterVersion;
use crate::{backup, versioned};

#[derive(Deserialize)]
pub struct Command {
    request: Option<RequestId>,
    now: Time,
    ops: Vec<Op>,
}

versioned!(Command, "a command", version 1);

impl From<Command> for command::Command {
    fn from(Command { request, now, ops }: Command) -> Self {
        let header = CommandHeader { cluster_version: ClusterVersion::FIRST, request, now };
        Self { header, ops: migrate_all(ops) }
    }
}

#[derive(Deserialize)]
enum Op {
    Create {
        key: LinkKey,
        naming: Naming,
        record: Record,
        dated: bool,
        clicks: u64,
        dedupe: Option<Dedupe>,
        retry: Option<Retry>,
    },
    Change {
        key: LinkKey,
        change: Change,
        by: Actor,
        retry: Option<Retry>,
    },
    Visit(LinkKey),
    Share {
        key: LinkKey,
        url: String,
    },
    Clicks(ClickBatch),
    FoldClicks,
    Restore(Vec<Saved>),
    Meta {
        op: Box<MetaOp>,
        retry: Option<Retry>,
    },
    Tick {
        secs: u64,
    },
    Mark(u64),
}

#[derive(Deserialize)]
struct Dedupe {
    url: UrlHash,
    replacing: Option<Code>,
}

impl From<Dedupe> for command::Dedupe {
    fn from(Dedupe { url, replacing }: Dedupe) -> Self {
        Self { url, labelled: None, ruled_out: replacing.into_iter().collect(), keyed: false }
    }
}

fn create(key: LinkKey, record: link::Record) -> command::Create {
    command::Create::new(key, Naming::Drawn, record)
}

impl From<Op> for command::Op {
    fn from(old: Op) -> Self {
        match old {
            Op::Create { key, naming, record, dated, clicks, dedupe, retry } => {
                let (plain, dedupe) = (create(key, record.into()), dedupe.map(Into::into));
                Self::Create(command::Create { naming, dated, clicks, dedupe, retry, ..plain })
            }
            Op::Change { key, change, by, retry } => {
                Self::Change { key, change: change.into(), by, retry }
            }
            Op::Visit(key) => Self::Visit(key),
            Op::Share { key, url } => {
                Self::Share(create(key, link::Record { url, ..Default::default() }))
            }
            Op::Clicks(batch) => Self::Clicks(batch),
            Op::FoldClicks => Self::FoldClicks,
            Op::Restore(saved) => Self::Restore(migrate_all(saved)),
            Op::Meta { op, retry } => Self::Meta { op: migrate_boxed(*op), retry },
            Op::Tick { secs } => Self::Tick { secs },
            Op::Mark(mark) => Self::Mark(mark),
        }
    }
}

#[derive(Deserialize)]
enum Change {
    Edit(Edit),
    Delete { purge: bool },
    Undelete,
}

impl From<Change> for command::Change {
    fn from(old: Change) -> Self {
        match old {
            Change::Edit(edit) => Self::Edit(edit.into()),
            Change::Delete { purge } => Self::Delete { purge, if_version: None },
            Change::Undelete => Self::Undelete { if_version: None },
        }
    }
}

#[derive(Deserialize)]
enum MetaOp {
    Found(Directory),
    Join(Member),
    Announce(Member),
    Leave(NodeId),
    Forget(NodeId),
    Move { group: Group, epoch: u64, add: Option<NodeId>, remove: Option<NodeId> },
    Settle { group: Group, epoch: u64 },
    AddDomain(Domain),
    ReplaceDomain { old: Domain, new: Domain, base_url_chosen: bool },
    AddKey(ApiKey),
    RevokeKey(KeyId),
    LeaseRange { domain: DomainId, count: u64 },
    LeaseMachine { holder: u64 },
    Fence { backup: String },
    Unfence,
    Load { saved: SavedDirectory, keep: ApiKey },
    FinishRestore { backup: String },
}

impl From<MetaOp> for command::MetaOp {
    fn from(old: MetaOp) -> Self {
        match old {
            MetaOp::Found(directory) => Self::Found(directory.into()),
            MetaOp::Join(member) => Self::Join(member.into()),
            MetaOp::Announce(member) => Self::Announce(member.into()),
            MetaOp::Leave(node) => Self::Leave(node),
            MetaOp::Forget(node) => Self::Forget(node),
            MetaOp::Move { group, epoch, add, remove } => Self::Move { group, epoch, add, remove },
            MetaOp::Settle { group, epoch } => Self::Settle { group, epoch },
            MetaOp::AddDomain(domain) => Self::AddDomain(domain.into()),
            MetaOp::ReplaceDomain { old, new, base_url_chosen } => {
                let base_url_chosen = base_url_chosen.then_some(command::Chooser::Unknown);
                Self::ReplaceDomain { old: old.into(), new: new.into(), base_url_chosen }
            }
            MetaOp::AddKey(key) => Self::AddKey(key.into()),
            MetaOp::RevokeKey(id) => Self::RevokeKey(id),
            MetaOp::LeaseRange { domain, count } => Self::LeaseRange { domain, count },
            MetaOp::LeaseMachine { holder } => Self::LeaseMachine { holder },
            MetaOp::Fence { backup } => Self::Fence { backup },
            MetaOp::Unfence => Self::Unfence,
            MetaOp::Load { saved, keep } => Self::Load { saved: saved.into(), keep: keep.into() },
            MetaOp::FinishRestore { backup } => Self::FinishRestore { backup },
        }
    }
}

#[derive(Deserialize)]
pub struct Records(Vec<Saved>);

versioned!(Records, "a backup's records", version 1);

impl From<Records> for backup::Records {
    fn from(old: Records) -> Self {
        Self(migrate_all(old.0))
    }
}

#[derive(Deserialize)]
enum Saved {
    Link { key: LinkKey, record: Box<Record>, tally: Option<Tally> },
    UrlClaim { url: UrlHash, code: Code },
    RetryClaim { key: u128, claim: RetryClaim },
}

impl From<Saved> for backup::Saved {
    fn from(old: Saved) -> Self {
        match old {
            Saved::Link { key, record, tally } => {
                Self::Link { key, record: migrate_boxed(*record), tally: tally.map(migrate_boxed) }
            }
            Saved::UrlClaim { url, code } => Self::UrlClaim { url, code },
            Saved::RetryClaim { key, claim } => Self::RetryClaim { key, claim: claim.into() },
        }
    }
}

#[derive(Deserialize)]
pub struct SavedDirectory {
    backup: String,
    taken_at: Time,
    _links: u64,
    catalog: Catalog,
    counters: Counters,
}

versioned!(SavedDirectory, "a backup's directory", version 1);

impl From<SavedDirectory> for backup::SavedDirectory {
    fn from(SavedDirectory { backup, taken_at, catalog, counters, .. }: SavedDirectory) -> Self {
        let cluster_version = ClusterVersion::FIRST;
        Self { cluster_version, backup, taken_at, catalog: catalog.into(), counters }
    }
}
