//! Upgrading a data folder that an earlier release wrote.
//!
//! The store is rewritten, table by table, into the engine that was asked for. The Raft log is left
//! as it is: its commands are migrated as they are applied. `folder::upgrade` makes the switch
//! crash-safe.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use linkraft_cluster::Seeds;
use linkraft_rpc::{CallError, ConnectError};
use linkraft_schema::directory::{Directory, ReplicaId};
use linkraft_schema::state::Totals;
use linkraft_storage::{EngineKind, files};
use linkraft_supervisor::{Fatal, Supervisor};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::Config;
use crate::fault_injection::crash_point;
use crate::folder::{FORMAT_VERSION, Folder, Identity, create_state};
use crate::raft::Log;
use crate::state_machine::migrate;
use crate::store::{Header, Read, Staged, Store, Table, keys};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// Returns once no other member answers as release 0.1.0. An operator who upgrades one node at a
/// time is thus told so while this node's folder can still go back.
pub async fn wait_for_old_peers_to_stop(config: &Config, saved: &Directory, identity: &Identity) {
    let others = saved.members.values().filter(|member| member.incarnation != identity.incarnation);
    let addresses: Vec<String> = others.filter_map(|member| member.address.clone()).collect();
    let mut members = Seeds::new(&addresses, &config.credentials);
    let old_release = CallError::NotSent(ConnectError::FirstRelease);
    loop {
        let answers = members.ask().await;
        if !answers.iter().any(|answer| answer.as_ref().err() == Some(&old_release)) {
            return;
        }
        members.pause("upgrade the data folder, which is still unchanged", &answers).await;
    }
}

/// Gives the folder's identity at the current format, with the engine that it is to use. The error
/// is a message for the operator.
pub async fn bring_up_to_date(
    config: &Config,
    folder: &Arc<Folder>,
    stored: Identity,
    supervisor: &Supervisor,
) -> Result<Identity, String> {
    let (shown, is_old) = (folder.path().display(), stored.format < FORMAT_VERSION);
    let usual_engine = if is_old { EngineKind::default() } else { stored.engine };
    let engine = config.engine.unwrap_or(usual_engine);
    let upgraded = Identity { format: FORMAT_VERSION, engine, ..stored.clone() };
    if stored.node.is_none() {
        // It has no store to convert, and the start will save this identity.
        return Ok(upgraded);
    } else if engine != stored.engine && engine != usual_engine {
        return Err(format!(
            "{shown} uses the {} engine, not {engine}; to change engines, join a new node and remove this one, or restore a backup",
            stored.engine
        ));
    } else if !is_old {
        return Ok(upgraded);
    }

    let started = Instant::now();
    let prepare = {
        let (folder, cache_bytes) = (folder.clone(), config.cache_bytes);
        supervisor.on_disk(move || prepare(&folder, stored.engine, engine, cache_bytes))
    };
    if let Err(fatal) = supervisor.unless_failed(prepare).await {
        discard_work(folder, stored.format, supervisor).await;
        return Err(format!(
            "the upgrade did not finish, so {shown} is unchanged and the earlier release can still use it: {}",
            fatal.explain(folder.path())
        ));
    }
    let (work, identity) = (folder.clone(), upgraded.clone());
    let committed = supervisor.on_disk(move || work.commit_upgrade(&identity)).await;
    committed.map_err(|fatal| fatal.explain(folder.path()))?;
    tracing::info!("upgraded {shown} to format {FORMAT_VERSION} in {:.1?}", started.elapsed());
    Ok(upgraded)
}

/// Deletes the copies and anything else that is not committed. `format` is the folder's own.
pub async fn discard_work(folder: &Arc<Folder>, format: u32, supervisor: &Supervisor) {
    let work = folder.clone();
    if let Err(error) = supervisor.on_disk(move || work.finish_upgrade(format)).await {
        tracing::warn!("cannot delete the subfolder `upgrade`, which the next start will: {error}");
    }
}

/// Does everything that comes before the commit.
fn prepare(
    folder: &Folder,
    from: EngineKind,
    to: EngineKind,
    cache_bytes: usize,
) -> Result<(), Fatal> {
    // The new store is about the size of the old, and its compactions take as much again.
    folder.check_room("upgrading", 2 * files::disk_bytes(&folder.state_path())?)?;
    tracing::info!(
        "upgrading {} to format {FORMAT_VERSION}, from the {from} engine to {to}: copying the store",
        folder.path().display()
    );
    let (copies, new_state) = (folder.copy_stores()?, folder.begin_upgrade()?);
    // The log is not rewritten, but its damage must show while the upgrade can still be abandoned.
    Log::check(&copies.log)?;
    create_state(&new_state, to)?;
    let written = {
        // The two stores share the cache budget.
        let (old, tables) = Store::open(&copies.state, from, cache_bytes / 2)?;
        let (new, _) = Store::open(&new_state, to, cache_bytes / 2)?;
        convert(tables.into_values().map(|prefix| old.table(prefix)).collect(), &new)?
    };
    // The old store is about to be deleted, so the new one has to show that it holds everything.
    tracing::info!("upgrading: checking the new store");
    if read_back(&new_state, to, cache_bytes)? != written {
        return Err(Fatal::disk("the new store does not read back as it was written"));
    }
    folder.prepare_commit()
}

/// The sum of the hashes of each replica's pairs, which does not depend on their order.
type Digests = BTreeMap<ReplicaId, u128>;

fn add_hash(sum: &mut u128, key: &[u8], value: &[u8]) {
    *sum = sum.wrapping_add(xxh3_128_with_seed(value, xxh3_64(key)));
}

fn link_count(table: &Table) -> Result<u64, Fatal> {
    Ok(table.get::<Totals>(keys::TOTALS)?.map_or(0, |totals| totals.links.values().sum()))
}

fn convert(tables: Vec<Table>, into: &Arc<Store>) -> Result<Digests, Fatal> {
    let total = tables.iter().map(link_count).sum::<Result<u64, Fatal>>()?;
    let (mut digests, mut done, mut shown_at) = (Digests::new(), 0, Instant::now());
    tracing::info!("upgrading: converting {total} links");
    for table in tables {
        let header: Header =
            table.get(keys::HEADER)?.ok_or_else(|| Fatal::bug("a table has lost its header"))?;
        let (mut staged, mut sum) = (Staged::new(into), 0);
        let goal = done + link_count(&table)?;
        table.scan(&keys::after(keys::HEADER), keys::END, &mut |key, value| {
            migrate(key, value, &mut |key, value| {
                add_hash(&mut sum, key, value);
                staged.put(key, value)
            })?;
            if key.starts_with(&[keys::LINK]) {
                done += 1;
                if shown_at.elapsed() >= PROGRESS_INTERVAL {
                    shown_at = Instant::now();
                    tracing::info!("upgrading: converted {done} of {total} links");
                }
            }
            Ok(true)
        })?;
        if done != goal {
            return Err(Fatal::damage("a shard does not hold as many links as it has counted"));
        }
        staged.finish(&header)?;
        digests.insert(header.replica, sum);
        crash_point("upgrade-convert");
    }
    Ok(digests)
}

fn read_back(path: &Path, engine: EngineKind, cache_bytes: usize) -> Result<Digests, Fatal> {
    let (store, tables) = Store::open(path, engine, cache_bytes)?;
    let digest = |(replica, prefix)| {
        let mut sum = 0;
        store.table(prefix).scan(&keys::after(keys::HEADER), keys::END, &mut |key, value| {
            add_hash(&mut sum, key, value);
            Ok(true)
        })?;
        Ok((replica, sum))
    };
    tables.into_iter().map(digest).collect()
}
