//! Keeping on disk what a process learns about its cluster.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{OptionFuture, try_join_all};
use linkraft_cluster::Cluster;
use linkraft_schema::runs::Sightings;
use linkraft_supervisor::{Fatal, Result};
use tokio_util::sync::CancellationToken;

use crate::control::Node;
use crate::folder::Folder;

/// A process that is killed forgets what it has seen of its peers within this time.
const SIGHTINGS_INTERVAL: Duration = Duration::from_secs(2);
/// A process that is killed takes its last contacts to be this much older than they were, or more
/// with hundreds of shards.
const CONTACTS_INTERVAL: Duration = Duration::from_millis(500);

/// Saves each new directory, and then lets the node act on it. A split here can also let a replica
/// start that the saved one has placed.
pub async fn keep_directory(
    cluster: Arc<Cluster>,
    folder: Arc<Folder>,
    node: Option<Arc<Node>>,
    is_removed: CancellationToken,
    mut saved: (u64, u16),
) -> Result<()> {
    let mut updates = cluster.subscribe();
    loop {
        node.as_ref().inspect(|node| node.note_own_splits());
        let directory = updates.borrow_and_update().clone();
        if directory.recency() > saved {
            let (folder, copy) = (folder.clone(), directory.clone());
            cluster.supervisor().on_disk(move || folder.save_directory(&copy)).await?;
            saved = directory.recency();
        }
        match &node {
            Some(node) if directory.members.contains_key(&node.id) => node.host(&directory).await?,
            Some(_) => is_removed.cancel(),
            None => {}
        }
        let range_changed =
            OptionFuture::from(node.as_ref().map(|it| it.store.range_changed.notified()));
        tokio::select! {
            changed = updates.changed() => changed.map_err(Fatal::bug)?,
            Some(()) = range_changed => {}
        }
    }
}

/// Saves how far the peers have been seen to get, if that differs from `saved`.
pub async fn save_sightings(
    cluster: &Cluster,
    folder: &Arc<Folder>,
    saved: &mut Sightings,
) -> Result<()> {
    let sightings = cluster.sightings();
    if sightings != *saved {
        saved.clone_from(&sightings);
        let folder = folder.clone();
        cluster.supervisor().on_disk(move || folder.save_sightings(&sightings)).await?;
    }
    Ok(())
}

pub async fn keep_sightings(cluster: Arc<Cluster>, folder: Arc<Folder>) -> Result<()> {
    let mut saved = Sightings::new();
    loop {
        save_sightings(&cluster, &folder, &mut saved).await?;
        tokio::time::sleep(SIGHTINGS_INTERVAL).await;
    }
}

/// Saves the last contacts with the shards' leaders, and has the node's log note what is committed.
/// A restarted replica applies only that much, and a link is served only if it is as new as the contact.
pub async fn keep_contacts(
    cluster: Arc<Cluster>,
    folder: Arc<Folder>,
    node: Option<Arc<Node>>,
) -> Result<()> {
    let mut saved = None;
    loop {
        let contacts = cluster.contacts();
        let replicas = node.as_ref().map(|node| node.replicas()).unwrap_or_default();
        try_join_all(replicas.iter().map(|replica| replica.log.sync_commit_index())).await?;
        if saved.as_ref() != Some(&contacts) {
            let sync = saved.is_none_or(|saved| !contacts.differs_only_in_time(&saved));
            let (folder, copy) = (folder.clone(), contacts.clone());
            cluster.supervisor().on_disk(move || folder.save_contacts(&copy, sync)).await?;
            cluster.contacts_saved(contacts.clone());
            saved = Some(contacts);
        }
        let interval = cluster.directory().shards.stretched(CONTACTS_INTERVAL);
        tokio::time::timeout(interval, cluster.contacts_awaited()).await.ok();
    }
}

/// Ends the process once its node is retired, after recording that.
pub async fn stop_if_retired(cluster: Arc<Cluster>, folder: Arc<Folder>) -> Result<()> {
    let reason = cluster.retired().await.to_owned();
    let record = move || folder.retire(&reason).and(Err(Fatal::History(reason)));
    cluster.supervisor().on_disk(record).await
}
