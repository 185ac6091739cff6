//! Making a backup out of a stopped node's folder, for when a majority is lost for good.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use linkraft_core::backup::{Encoder, Frame, Kind, Manifest};
use linkraft_wire::codec;
use linkraft_wire::directory::Group;
use linkraft_wire::saved::SavedDirectory;
use openraft::LogIdOptionExt;

use crate::folder::{Folder, check_is_data_folder};
use crate::halt::{Halt, damage};
use crate::log::Log;
use crate::metrics::Metrics;
use crate::store::{State, Store, VIEW_LOST};

const CACHE_BYTES: usize = 512 << 20;
const REPLAY_BYTES: usize = 4 << 20;

/// Applies the whole log, committed or not: an acknowledged write may be in it without this
/// replica having heard that it was committed. So nothing here may ever be checkpointed.
fn replay(log: &Log, state: &Arc<State>) -> io::Result<()> {
    loop {
        let (replica, next) =
            state.summary(|summary| (summary.header.replica, summary.header.applied.next_index()));
        let entries = log.entries(replica, next..u64::MAX, REPLAY_BYTES)?;
        match entries.first() {
            None => return Ok(()),
            Some(first) if first.log_id.index == next => state.apply(&entries)?,
            Some(_) => return Err(damage("the log does not go on where the state ends")),
        };
    }
}

/// Writes a backup of everything that the node in `data` holds, and changes none of it. The error
/// is a message for the operator.
pub fn salvage(data: &Path, out: &mut impl Write) -> Result<Manifest, String> {
    check_is_data_folder(data)?;
    let (folder, identity) = Folder::open(data, None)?;
    let explain = |error| folder.explain(error);
    let placed = identity.node.zip(folder.directory(&identity).map_err(explain)?);
    let (node, directory) =
        placed.ok_or_else(|| format!("{} has never held a node", data.display()))?;
    let log = Log::open(&folder.log_path(), Halt::new(data), Metrics::default().fsync_seconds)
        .map_err(explain)?;
    let (store, tables) =
        Store::open(&folder.state_path(), identity.engine, CACHE_BYTES).map_err(explain)?;

    let mut states = Vec::new();
    for (group, placement) in directory.groups() {
        let replica =
            placement.replica_on(node).filter(|replica| !placement.joining.contains(replica));
        let replica = replica.ok_or_else(|| format!("node {node} holds no whole replica of {group}, so a backup made from it would lack links"))?;
        let state = State::open(&store, replica, tables.get(&replica).copied()).map_err(explain)?;
        replay(&log, &state).map_err(explain)?;
        states.push((group, state));
    }
    let meta = states.iter().find(|(group, _)| *group == Group::META).map(|(_, meta)| meta);
    let read = meta
        .map(|meta| meta.read(|machine| Ok((machine.directory().cloned(), machine.counters()?))));
    let (applied, counters) = read.transpose().map_err(explain)?.flatten().unwrap_or_default();
    // The saved copy can be ahead of this node's meta replica, and behind it too.
    let newest = applied.filter(|applied| applied.version > directory.version).unwrap_or(directory);

    let manifest =
        Manifest::new(states.iter().map(|(_, state)| state.summary(|summary| summary.links)).sum());
    let mut encoder = Encoder::default();
    let mut write = |frame: Frame| {
        out.write_all(&encoder.encode(&frame))
            .map_err(|error| format!("cannot write the backup: {error}"))
    };
    write(manifest.frame())?;
    for (_, state) in states.iter().filter(|(group, _)| *group != Group::META) {
        let mut view = state.view().map_err(explain)?;
        while let Some(chunk) = view.next_chunk().map_err(explain)?.ok_or(VIEW_LOST)? {
            write(Frame { kind: Kind::Records, links: chunk.links, payload: chunk.payload })?;
        }
    }
    let saved =
        SavedDirectory { manifest: manifest.clone(), catalog: newest.catalog.clone(), counters };
    write(Frame { kind: Kind::Directory, links: 0, payload: codec::encode(&saved) })?;
    write(Frame { kind: Kind::End, links: 0, payload: Bytes::new() })?;
    Ok(manifest)
}
