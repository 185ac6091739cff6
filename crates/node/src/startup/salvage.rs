//! Making a backup out of a stopped node's folder, for when a majority is lost for good.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use linkraft_core::api::NodeId;
use linkraft_core::backup::Manifest;
use linkraft_core::shard::ShardRange;
use linkraft_schema::backup::Writer;
use linkraft_schema::directory::{Directory, Group, Placement, ReplicaId};
use linkraft_storage::EngineKind;
use linkraft_supervisor::{Fatal, Supervisor};
use openraft::LogIdOptionExt;

use super::open_folder;
use super::upgrade::discard_work;
use crate::control::Metrics;
use crate::folder::{FORMAT_VERSION, check_is_data_folder};
use crate::raft::Log;
use crate::state_machine::State;
use crate::store::Store;

const CACHE_BYTES: usize = 512 << 20;
const REPLAY_BYTES: usize = 4 << 20;

/// Applies the whole log, committed or not: an acknowledged write may be in it without this
/// replica having heard that it was committed. So nothing here may ever be checkpointed.
fn replay(log: &Log, state: &Arc<State>) -> Result<(), Fatal> {
    loop {
        let (replica, next) =
            state.summary(|summary| (summary.header.replica, summary.header.applied.next_index()));
        let entries = log.entries(replica, next..u64::MAX, REPLAY_BYTES)?;
        match entries.first() {
            None => return Ok(()),
            Some(first) if first.log_id.index == next => state.apply(&entries)?,
            Some(_) => return Err(Fatal::damage("the log does not go on where the state ends")),
        };
    }
}

fn lacks(node: NodeId, missing: Group) -> String {
    format!(
        "node {node} holds no whole replica of {missing}, so a backup made from it would lack links"
    )
}

/// Writes a backup of everything that the node in `data` holds, and changes none of it. Replaying a
/// split writes its halves, which the next start deletes. A folder of an earlier format is read from a
/// copy, so that its own release can still open it. The error is a message for the operator.
pub async fn salvage(
    data: &Path,
    out: impl Write + Send + 'static,
    supervisor: &Supervisor,
) -> Result<Manifest, String> {
    check_is_data_folder(data)?;
    let (folder, identity, saved) = open_folder(data).await?;
    let (node, directory) = identity
        .node
        .zip(saved)
        .ok_or_else(|| format!("{} has never held a node", data.display()))?;
    // Whether a planned split took place shows only once its parent's log has been replayed.
    let mut divided = Directory::clone(&directory);
    divided.divide();
    let whole_replica = |(group, placement): (Group, &Placement)| {
        let replica =
            placement.replica_on(node).filter(|replica| !placement.joining.contains(replica));
        replica.map(|replica| (group, replica)).ok_or_else(|| lacks(node, group))
    };
    let replicas = divided.groups().map(whole_replica).collect::<Result<_, _>>()?;
    let (source, for_log) = (folder.clone(), supervisor.clone());
    let work = supervisor.on_disk(move || {
        let (log, state) = if identity.format < FORMAT_VERSION {
            source.check_room("salvaging a folder of an earlier release", 0)?;
            source.copy_stores().map(|copies| (copies.log, copies.state))?
        } else {
            (source.log_path(), source.state_path())
        };
        let states = load(&log, &state, identity.engine, replicas, &divided, for_log)?;
        if let Some(missing) = missing_links(&states, &divided) {
            return Ok(Err(lacks(node, missing)));
        }
        let written = write_backup(&states, directory, out)?;
        Ok(written.map_err(|error| format!("cannot write the backup: {error}")))
    });
    let written = supervisor.unless_failed(work).await;
    discard_work(&folder, identity.format, supervisor).await;
    written.map_err(|fatal| fatal.explain(data))?
}

fn load(
    log: &Path,
    state: &Path,
    engine: EngineKind,
    replicas: BTreeMap<Group, ReplicaId>,
    directory: &Directory,
    supervisor: Supervisor,
) -> Result<BTreeMap<Group, Arc<State>>, Fatal> {
    let log = Log::open(log, supervisor, Metrics::default().fsync_seconds)?;
    let (store, tables) = Store::open(state, engine, CACHE_BYTES)?;
    let (mut states, mut split_off) = (BTreeMap::new(), BTreeMap::new());
    // In order of id, and so each shard after the one that it was split from.
    for (group, replica) in replicas {
        let has_parent = directory.placement(group).is_some_and(|it| it.parent.is_some());
        let state = match (tables.get(&replica), split_off.remove(&replica)) {
            (None, Some(state)) => state,
            (None, None) if has_parent => continue,
            (prefix, _) => State::open(&store, replica, prefix.copied())?,
        };
        replay(&log, &state)?;
        let children = state.take_children().into_iter();
        split_off.extend(children.map(|it| (it.summary(|summary| summary.header.replica), it)));
        states.insert(group, state);
    }
    Ok(states)
}

/// A shard whose links none of the tables holds. A parent that has yet to split holds its child's.
fn missing_links(states: &BTreeMap<Group, Arc<State>>, directory: &Directory) -> Option<Group> {
    let is_held = |range: &ShardRange| {
        let mut holders =
            directory.lineage(range.shard).filter_map(|it| states.get(&Group::of(it)));
        holders.any(|state| state.reaches(range.last))
    };
    directory.shards.ranges().find(|range| !is_held(range)).map(|range| Group::of(range.shard))
}

/// The outer error is in reading the folder, and the inner one in writing to `out`.
fn write_backup(
    states: &BTreeMap<Group, Arc<State>>,
    saved: Arc<Directory>,
    mut out: impl Write,
) -> Result<io::Result<Manifest>, Fatal> {
    let read_meta = |meta: &Arc<State>| {
        meta.read(|machine| Ok((machine.directory().cloned(), machine.counters()?)))
    };
    let (applied, counters) =
        states.get(&Group::META).map(read_meta).transpose()?.flatten().unwrap_or_default();
    // The saved copy can be ahead of this node's meta replica, and behind it too.
    let newest = applied.filter(|applied| applied.revision > saved.revision).unwrap_or(saved);

    let manifest =
        Manifest::new(states.values().map(|state| state.summary(|summary| summary.links)).sum());
    let (mut writer, start) = Writer::start(manifest.clone());
    let mut written = out.write_all(&start);
    for (_, state) in states.iter().filter(|&(&group, _)| group != Group::META) {
        let mut view = state.view()?.ok_or_else(|| Fatal::bug("the replica was discarded"))?;
        while written.is_ok()
            && let Some(chunk) = view.next_chunk()?
        {
            written = out.write_all(&writer.records(chunk));
        }
    }
    Ok(written.and_then(|()| out.write_all(&writer.finish(&newest, counters))).map(|()| manifest))
}
