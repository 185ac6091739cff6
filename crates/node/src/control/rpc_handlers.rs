//! How a node answers each call of the peer protocol.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use linkraft_core::shard::{LinkKey, ShardId, span};
use linkraft_rpc::calls::{
    Census, Digest, Found, Held, Lead, List, Listed, Lookup, MetaState, NodeReport, OpenExport,
    Propose, Raft, RaftReply, ReadMeta, ReadTally, Refusal, Reply, Request, Response, Watch,
    Watched,
};
use linkraft_rpc::disk::DiskLevel;
use linkraft_schema::codec;
use linkraft_schema::command::{Command, LARGEST_COMMAND_BYTES, Op};
use linkraft_schema::directory::Group;
use linkraft_schema::runs::Progress;
use openraft::LogIdOptionExt;
use tokio::time::Instant;

use super::Node;
use crate::fault_injection;
use crate::raft::{Message, Replica, Resting};
use crate::state_machine::{ANSWER_BYTES, Machine};

/// How many links a list looks at in one read.
const LIST_STEP: usize = 256;
const MARK_WAIT: Duration = Duration::from_secs(10);
const MARK_POLL: Duration = Duration::from_millis(10);

/// An entry that some replica cannot decode would stop that replica, at every start. One that is
/// too large to send would stop its whole group.
fn check_command(command: &[u8]) -> Result<Vec<Op>, Refusal> {
    if command.len() > LARGEST_COMMAND_BYTES {
        return Err(Refusal::failed(format!("a command of {} bytes is too large", command.len())));
    }
    let Command { header, ops } = codec::decode(command).map_err(Refusal::failed)?;
    if ops.iter().any(|op| op.needs() > header.cluster_version) {
        return Err(Refusal::failed("the command has an operation beyond its cluster version"));
    }
    if ops.len() > 1 && ops.iter().any(|op| matches!(op, Op::Split(_))) {
        return Err(Refusal::failed("a split must be alone in its command"));
    }
    Ok(ops)
}

/// Leaves out the lists of changed links that do not fit in an answer. The caller then forgets all
/// that it has cached of those shards.
fn bound_changes(leads: &mut [Lead]) {
    let mut room = ANSWER_BYTES;
    for lead in leads {
        match room.checked_sub(codec::encoded_len(&lead.changed)) {
            Some(left) => room = left,
            None => drop(lead.changed.take_if(|changed| !changed.is_empty())),
        }
    }
}

impl Node {
    pub async fn answer(&self, request: Request) -> Response {
        Ok(match request {
            Request::Introduce(_) | Request::Recognize(_) => {
                return Err(Refusal::failed("that call is for the process, not for its node"));
            }
            Request::Raft(call) => Reply::Raft(self.deliver_raft_message(call).await?),
            Request::Propose(Propose { group, command }) => {
                self.check_room_to_lead(group, &check_command(&command)?, command.len())?;
                Reply::Propose(self.replica(group)?.propose(command).await?)
            }
            Request::Watch(watch) => Reply::Watch(self.watched(watch).await),
            Request::Lookup(lookup) => Reply::Lookup(self.look_up(lookup).await?),
            Request::ReadTally(ReadTally { shard, key }) => {
                let replica = self.confirmed_leader(shard).await?;
                let read = replica.read_within(span([key.point()]), move |machine| {
                    machine
                        .link(&key)?
                        .map(|record| Ok(Box::new((machine.tally(&key, &record)?, record))))
                        .transpose()
                });
                Reply::ReadTally(read.await?)
            }
            Request::List(list) => Reply::List(self.list(list).await?),
            Request::Census(Census { range }) => Reply::Census(
                self.confirmed_leader(range.shard)
                    .await?
                    .read_within(Some(range.points()), |machine| Ok(machine.census().clone()))
                    .await?,
            ),
            Request::ReadMeta(read) => Reply::ReadMeta(self.read_meta(read).await?),
            Request::AwaitRouters(wait) => {
                let meta_lead = async { self.replica(Group::META).ok()?.lead(None).await };
                let is_sole_grantor =
                    meta_lead.await.is_some_and(|lead| self.leases.is_sole_grantor(lead.term));
                self.leases.wait_for(wait.revision).await;
                Reply::AwaitRouters(is_sole_grantor)
            }
            Request::Report(_) => Reply::Report(self.report()),
            Request::HandOver(order) => {
                Reply::HandOver(self.replica(order.group)?.hand_over(order.to).await?)
            }
            Request::OpenExport(OpenExport { range }) => Reply::OpenExport(
                self.exports.open(self.confirmed_leader(range.shard).await?, range).await?,
            ),
            Request::Export(export) => {
                Reply::Export(self.exports.next(export.view, self.supervisor()).await?)
            }
            Request::Digest(digest) => Reply::Digest(self.digest(digest).await?),
        })
    }

    async fn deliver_raft_message(&self, call: Raft) -> Result<RaftReply, Refusal> {
        self.cluster.admit(&call)?;
        let message: Message = codec::from_bytes(&call.message).map_err(Refusal::failed)?;
        if let Message::Pulse(parts) = message {
            let now = Instant::now();
            let confirm = |part: Resting| {
                self.replica(part.group).is_ok_and(|replica| replica.confirm(part, now))
            };
            let answer = codec::to_bytes(&parts.into_iter().map(confirm).collect::<Vec<_>>());
            return Ok(RaftReply { progress: self.progress(), answer });
        }
        let replica = Some(self.replica(call.group)?)
            .filter(|replica| replica.id == call.to)
            .ok_or(Refusal::NotHere)?;
        if replica.conflicts_with(&message).await {
            self.cluster.retire(format!(
                "its history of {} conflicts with that of node {}, which leads, because some node has run from an old copy of its folder. \
                 This folder may hold acknowledged links that the others lack, so keep it: `linkraft salvage` saves them. \
                 Then start this node on an empty folder",
                call.group, call.from.0
            ));
            return Err(Refusal::NotHere);
        }
        self.check_room_to_follow(call.group, &message).await?;
        let answer = replica.receive(message).await?;
        Ok(RaftReply { progress: self.progress(), answer })
    }

    fn progress(&self) -> Progress {
        // A node's run begins before it answers any call.
        self.cluster.own_progress().unwrap_or_default()
    }

    async fn confirmed_leader(&self, shard: ShardId) -> Result<Arc<Replica>, Refusal> {
        let replica = self.replica(Group::of(shard))?;
        replica.read_index().await.map(|()| replica)
    }

    async fn watched(&self, watch: Watch) -> Watched {
        self.watchers.note(watch.supports);
        let replicas = self.replicas();
        let seen = |group: Group| watch.seen.get(usize::from(group.shard()?)).copied();
        let leads =
            join_all(replicas.iter().map(|replica| replica.lead(seen(replica.group)))).await;
        let mut leads: Vec<_> = leads.into_iter().flatten().collect();
        bound_changes(&mut leads);
        let meta_term = leads.iter().find(|lead| lead.group == Group::META).map(|lead| lead.term);
        self.leases.note(watch.router, watch.directory_revision, meta_term);
        // Read after the proof and the lease, so that the copy is at least as new as either.
        if let Some(applied) = replicas
            .first()
            .and_then(|meta| meta.state.summary(|summary| summary.directory.clone()))
        {
            self.cluster.learn(applied);
        }
        Watched {
            progress: self.progress(),
            leads,
            directory: Some(self.cluster.directory())
                .filter(|copy| copy.recency() > (watch.directory_revision, watch.shards)),
            full_disk: self.disk.usage().disk.filter(|disk| disk.level >= DiskLevel::Full),
        }
    }

    async fn read_meta(&self, read: ReadMeta) -> Result<MetaState, Refusal> {
        let meta = self.replica(Group::META)?;
        meta.read_index().await?;
        self.leases.grant(read.router, read.directory_revision);
        let (directory, counters) =
            meta.read(|machine| Ok((machine.directory().cloned(), machine.counters()?))).await?;
        let directory = directory.ok_or(Refusal::NotLeader)?;
        Ok(MetaState {
            directory: (directory.revision > read.directory_revision).then_some(directory),
            counters,
        })
    }

    async fn look_up(&self, lookup: Lookup) -> Result<Found, Refusal> {
        let replica = self.replica(Group::of(lookup.shard))?;
        if lookup.linearizable && fault_injection::is_broken("follower-misses") {
            let follower = replica
                .raft
                .voter_ids()
                .find(|&id| id != replica.id)
                .map(linkraft_schema::directory::node_of);
            let stale = Lookup { linearizable: false, ..lookup.clone() };
            if let Some(follower) = follower
                && let Ok(found) = self.cluster.call_within(follower, stale, MARK_WAIT).await
            {
                return Ok(found);
            }
        }
        if lookup.linearizable {
            replica.read_index().await?;
        }
        let points = span(lookup.keys.iter().map(LinkKey::point));
        let read = replica.read_within(points, move |machine| {
            let (mut links, mut bytes) = (Vec::with_capacity(lookup.keys.len()), 0);
            for key in &lookup.keys {
                links.push(match machine.link(key)? {
                    None => machine.spelling_holder(key)?.map_or(Held::Nothing, Held::Claim),
                    Some(record) => {
                        bytes += record.text_bytes();
                        let tally = lookup.with_clicks.then(|| machine.tally(key, &record));
                        Held::Link((record, tally.transpose()?.map_or(0, |tally| tally.clicks)))
                    }
                });
                if bytes >= ANSWER_BYTES {
                    break;
                }
            }
            Ok(Found { changes: machine.changes(), links })
        });
        read.await
    }

    async fn list(&self, list: List) -> Result<Listed, Refusal> {
        let replica = self.confirmed_leader(list.range.shard).await?;
        let filter = Arc::new(list.filter);
        let (mut listed, mut bytes) =
            (Listed { links: Vec::new(), examined: 0, reached: list.after }, 0);
        loop {
            // Steps grow while the filter turns links away.
            let count = list
                .wanted
                .saturating_sub(listed.links.len())
                .max(listed.examined)
                .clamp(1, LIST_STEP);
            let (filter, after) = (filter.clone(), listed.reached.take());
            let read = move |machine: &Machine| machine.list(&filter, after.as_ref(), count);
            let step = replica.read_within(Some(list.range.points()), read).await?;
            bytes += step.links.iter().map(|(_, link)| link.record.text_bytes()).sum::<usize>();
            listed.links.extend(step.links);
            (listed.examined, listed.reached) = (listed.examined + step.examined, step.reached);
            if listed.reached.is_none()
                || listed.links.len() >= list.wanted
                || listed.examined >= list.budget
                || bytes >= ANSWER_BYTES
            {
                return Ok(listed);
            }
        }
    }

    pub fn report(&self) -> NodeReport {
        let usage = self.disk.usage();
        let replicas: BTreeMap<_, _> =
            self.replicas().iter().map(|replica| (replica.group, replica.report())).collect();
        NodeReport {
            release: env!("CARGO_PKG_VERSION").into(),
            engine: self.engine.to_string(),
            disk_bytes: usage.folder_bytes,
            store_bytes: usage.store_bytes,
            disk: usage.disk,
            stopping: self.is_stopping.load(Ordering::Relaxed),
            links: replicas.values().map(|replica| replica.links).sum(),
            split_bytes: self.split_bytes,
            replicas,
        }
    }

    async fn digest(&self, digest: Digest) -> Result<(u64, [u8; 32]), Refusal> {
        let (replica, deadline) = (self.replica(digest.group)?, Instant::now() + MARK_WAIT);
        let view = loop {
            if let Some(view) = replica.state.take_marked_view(digest.mark) {
                break view;
            } else if Instant::now() >= deadline {
                return Err(Refusal::failed("it has not caught up to the point of comparison"));
            }
            tokio::time::sleep(MARK_POLL).await;
        };
        let index = view.header.applied.index().unwrap_or_default();
        Ok((index, replica.on_disk(move || view.digest()).await?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_lists_only_the_changes_that_fit() {
        let key = LinkKey { domain: 0, code: "x".repeat(500).into() };
        let lead = |count| Lead {
            group: Group::of(0),
            term: 1,
            changes: 9000,
            cut: None,
            changed: Some(vec![key.clone(); count]),
        };
        let mut leads = [4096, 4096, 4096, 1, 0].map(lead);
        bound_changes(&mut leads);
        let counts = leads.map(|lead| lead.changed.map(|changed| changed.len()));
        assert_eq!(counts, [Some(4096), Some(4096), None, Some(1), Some(0)]);
    }

    #[test]
    fn a_command_that_could_not_be_replicated_is_refused() {
        let refusal = check_command(&vec![0; LARGEST_COMMAND_BYTES + 1]).unwrap_err();
        assert!(refusal.to_string().contains("too large"), "{refusal}");
    }
}
