//! Every request that a node answers, with its reply.
//!
//! Neighbouring releases exchange these during an upgrade, so they grow by the rules of
//! `linkraft_schema`: a new call goes last, a new field is an optional one of a `layout!`, and
//! neither is sent before the cluster version says that every peer knows it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use linkraft_core::api::{KeyId, NodeId};
use linkraft_core::code::Code;
use linkraft_core::domain::DomainId;
use linkraft_core::shard::{LinkKey, ShardId, ShardRange};
use linkraft_core::time::Time;
use linkraft_schema::backup::Chunk;
use linkraft_schema::clicks::Tally;
use linkraft_schema::directory::{Directory, Group, ReplicaId};
use linkraft_schema::link::Record;
use linkraft_schema::outcome::Stored;
use linkraft_schema::runs::{Progress, RunHistory};
use linkraft_schema::split::Cut;
use linkraft_schema::state::Counters;
use linkraft_schema::{layout, versioned};
use serde::{Deserialize, Serialize};

use crate::disk::DiskReport;

/// How old the quorum acknowledgement behind a [`Lead`] can be when the [`Watch`] arrives. It is
/// longer than the heartbeat interval, so watching costs no round of its own.
pub const PROOF_AGE: Duration = Duration::from_millis(200);

/// A request with its own type of reply.
pub trait Call: Into<Request> {
    type Reply;

    fn take_reply(reply: Reply) -> Option<Self::Reply>;
}

macro_rules! calls {
    ($($call:ident -> $reply:ty,)*) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum Request { $($call($call),)* }

        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum Reply { $($call($reply),)* }

        $(
            impl From<$call> for Request {
                fn from(call: $call) -> Self {
                    Self::$call(call)
                }
            }

            impl Call for $call {
                type Reply = $reply;

                fn take_reply(reply: Reply) -> Option<$reply> {
                    if let Reply::$call(reply) = reply { Some(reply) } else { None }
                }
            }
        )*
    };
}

calls! {
    Introduce -> Introduction,
    Watch -> Watched,
    Recognize -> Recognition,
    Raft -> RaftReply,
    Propose -> Bytes,
    Lookup -> Found,
    ReadTally -> Option<Box<(Tally, Record)>>,
    List -> Listed,
    Census -> BTreeMap<DomainId, u64>,
    ReadMeta -> MetaState,
    AwaitRouters -> bool,
    Report -> NodeReport,
    HandOver -> (),
    OpenExport -> u64,
    Export -> Option<Chunk>,
    Digest -> (u64, [u8; 32]),
}

/// Why a node gave no reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("it does not lead the group")]
    NotLeader,
    /// Says nothing about whether a link exists.
    #[error("it does not hold the group")]
    NotHere,
    #[error("it is too busy")]
    Busy,
    #[error("it lost its leadership before the write was decided")]
    Undecided,
    /// It is not the node, or not in the cluster, that the caller meant.
    #[error("{0}")]
    Stranger(String),
    #[error("{0}")]
    Failed(String),
    /// One of the two nodes has restarted since they last compared runs with [`Recognize`].
    #[error("it has not recognized this run of this node")]
    Unrecognized,
    /// The words say whose disks, and how full they are.
    #[error("{0}")]
    DiskFull(String),
    /// The call needs a point on the other side of this cut.
    #[error("the shard has just been split")]
    Split(Cut),
}

impl Refusal {
    pub fn failed(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

pub type Response = Result<Reply, Refusal>;

/// Asks any process, member or not, who it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Introduce;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Introduction {
    pub incarnation: u64,
    /// The highest cluster version that its release supports.
    pub supports: u8,
    /// `None` while its data folder is empty.
    pub directory: Option<Arc<Directory>>,
    /// `None` until its log is open.
    pub run: Option<u64>,
}

/// Has two processes check that neither runs from an old copy of its data folder. Nodes exchange no
/// Raft message before each has so accepted the other's current run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recognize {
    /// `None` for a process that has no log.
    pub caller: Option<Run>,
    /// The caller is still starting, and only asks for objections. Its run must not be accepted yet:
    /// if another peer refuses it, the node's true folder must still be able to start.
    pub is_trial: bool,
    /// The furthest that the caller has seen the callee get.
    pub seen: Option<Progress>,
}

/// A node's account of its current run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub node: NodeId,
    pub address: Option<String>,
    pub history: RunHistory,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recognition {
    /// `None` while the callee is still starting.
    pub history: Option<RunHistory>,
    /// The furthest that the callee has seen the caller get.
    pub seen: Option<Progress>,
    /// Where another copy of the caller's folder is running, if one is.
    pub twin: Option<String>,
}

/// Asks a node what it leads and what has changed there. Repeated, this is the change stream.
#[derive(Clone, Debug)]
pub struct Watch {
    /// Names one run of the caller's process.
    pub router: u64,
    /// The highest cluster version that the caller's release supports.
    pub supports: u8,
    pub directory_revision: u64,
    /// A copy can have a split that another of the same revision lacks.
    pub shards: u16,
    /// How many of each shard's changes the caller has seen. Empty where it caches no links.
    pub seen: Vec<u64>,
}

layout!(Watch { router, supports, directory_revision, shards, seen });

#[derive(Clone, Debug)]
pub struct Watched {
    pub progress: Progress,
    pub leads: Vec<Lead>,
    /// The node's copy, if it is newer than the caller's.
    pub directory: Option<Arc<Directory>>,
    /// Left out while the disk has room.
    pub full_disk: Option<DiskReport>,
}

layout!(Watched { progress, leads } optional { 0: directory, 1: full_disk });

/// A group whose quorum acknowledged this node as leader within [`PROOF_AGE`].
#[derive(Clone, Debug)]
pub struct Lead {
    pub group: Group,
    pub term: u64,
    /// How many times a link of the shard has changed. Creates do not count.
    pub changes: u64,
    /// The links changed since the caller's count; `None` where they are no longer all known.
    pub changed: Option<Vec<LinkKey>>,
    /// The split at which the shard's points end. All this says nothing of the points beyond.
    pub cut: Option<Cut>,
}

layout!(Lead { group, term, changes } optional { 0: changed, 1: cut });

/// A message between two replicas, which only nodes can read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Raft {
    pub group: Group,
    pub to: ReplicaId,
    /// The run of the receiver that the sender has recognized.
    pub to_run: u64,
    pub from: (NodeId, Progress),
    pub message: Bytes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RaftReply {
    /// As of after the message took effect, so it covers whatever the answer acknowledges.
    pub progress: Progress,
    pub answer: Bytes,
}

/// Asks a leader to replicate an encoded `Command`. The reply is an encoded `Applied`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Propose {
    pub group: Group,
    pub command: Bytes,
}

#[derive(Clone, Debug)]
pub struct Lookup {
    pub shard: ShardId,
    pub keys: Vec<LinkKey>,
    /// Read on the leader after a read-index round. Otherwise any replica answers with what it has.
    pub linearizable: bool,
    pub with_clicks: bool,
}

layout!(Lookup { shard, keys } optional { 0: linearizable, 1: with_clicks });

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    /// The replica's change count at the time of reading.
    pub changes: u64,
    /// Each link comes with its clicks. The reply stops early once it is large.
    pub links: Vec<Held<(Record, u64)>>,
}

/// What a shard holds under a code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Held<T> {
    Nothing,
    Link(T),
    /// The claim of the link with this code, which is another spelling.
    Claim(Code),
}

impl<T> Held<T> {
    pub fn link(self) -> Option<T> {
        if let Self::Link(link) = self { Some(link) } else { None }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Held<U> {
        match self {
            Self::Nothing => Held::Nothing,
            Self::Link(link) => Held::Link(change(link)),
            Self::Claim(holder) => Held::Claim(holder),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadTally {
    pub shard: ShardId,
    pub key: LinkKey,
}

/// A place in the order of lists, which ascends from the newest link.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub created_at: Reverse<Time>,
    pub domain: DomainId,
    pub creator: KeyId,
    /// Links that were made together are indexed together, under the first one's code.
    pub run: Code,
    pub place_in_run: u16,
}

// Clients keep a position as a list's cursor, across upgrades too.
versioned!(Position, "a cursor", version 1);

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub domain: Option<DomainId>,
    pub tag: Option<String>,
    pub creator: Option<KeyId>,
    /// In the form of [`linkraft_core::labels::folded`].
    pub text: Option<String>,
    pub with_deleted: bool,
}

layout!(Filter {  } optional { 0: domain, 1: tag, 2: creator, 3: text, 4: with_deleted });

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct List {
    pub range: ShardRange,
    pub filter: Filter,
    pub after: Option<Position>,
    /// Stop after finding this many links.
    pub wanted: usize,
    /// Stop after looking at this many.
    pub budget: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub links: Vec<(Position, Stored)>,
    pub examined: usize,
    /// The last place looked at, or `None` where the shard has no more.
    pub reached: Option<Position>,
}

/// Counts a shard's links and tombstones by domain.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Census {
    pub range: ShardRange,
}

/// A linearizable read of the meta group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadMeta {
    /// As in [`Watch`]: the answer confirms the caller's copy too.
    pub router: u64,
    pub directory_revision: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MetaState {
    /// Left out unless it is newer than the caller's.
    pub directory: Option<Arc<Directory>>,
    pub counters: Counters,
}

/// Returns once each router that holds a lease from this node has this revision of the directory, or
/// its lease has expired. The reply says whether all leases granted by earlier meta leaders have too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AwaitRouters {
    pub revision: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report;

#[derive(Clone, Debug)]
pub struct NodeReport {
    pub release: String,
    pub engine: String,
    /// The size of the data folder.
    pub disk_bytes: u64,
    /// The part of that which the replicas' tables take.
    pub store_bytes: u64,
    /// `None` on a file system that does not tell its size.
    pub disk: Option<DiskReport>,
    /// It is shutting down, and should be given nothing to lead.
    pub stopping: bool,
    pub replicas: BTreeMap<Group, ReplicaReport>,
    /// Those of all its replicas together.
    pub links: u64,
    /// The size past which a shard that it leads is split.
    pub split_bytes: u64,
}

layout!(NodeReport { release, engine, disk_bytes, replicas, links, split_bytes } optional {
    0: stopping,
    1: store_bytes,
    2: disk,
});

impl NodeReport {
    /// About how much space a group takes on this node, going by its share of the links.
    pub fn bytes_of(&self, group: Group) -> u64 {
        let links = self.replicas.get(&group).map_or(0, |replica| replica.links);
        (self.store_bytes as f64 * links as f64 / self.links.max(1) as f64) as u64
    }

    /// Whether this much can be added to the node without touching its disk's reserve.
    pub fn has_room_for(&self, bytes: u64) -> bool {
        self.disk.as_ref().is_none_or(|disk| disk.has_room_for(bytes))
    }
}

#[derive(Clone, Debug, Default)]
pub struct ReplicaReport {
    pub id: ReplicaId,
    pub term: u64,
    /// How many log entries it has applied.
    pub applied: u64,
    pub links: u64,
    /// Where it leads with a quorum: the nodes whose replicas keep up with it, itself included.
    pub in_step: Option<Vec<NodeId>>,
    /// About how much its links take, with their statistics.
    pub bytes: u64,
    /// The split that it is copying its halves for, and the percentage copied.
    pub copied: Option<(u64, u8)>,
}

layout!(ReplicaReport { id, term, applied, links, bytes } optional { 0: in_step, 1: copied });

/// Asks a group's leader to pass the lead to another node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HandOver {
    pub group: Group,
    pub to: NodeId,
}

/// Opens a fixed, linearizable view of a shard for [`Export`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenExport {
    pub range: ShardRange,
}

/// Reads the next part of a view. The reply is `None` after the last.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Export {
    pub view: u64,
}

/// Asks a replica for the log index of an `Op::Mark` and the hash of its contents there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Digest {
    pub group: Group,
    pub mark: u64,
}
