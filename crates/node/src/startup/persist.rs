//! Keeping on disk what a process learns about its cluster.

use std::sync::Arc;
use std::time::Duration;

use linkraft_cluster::Cluster;
use linkraft_schema::runs::Sightings;
use linkraft_supervisor::{Fatal, Result};
use tokio_util::sync::CancellationToken;

use crate::control::Node;
use crate::folder::Folder;

/// A process that is killed forgets what it has seen of its peers within this time.
const SIGHTINGS_INTERVAL: Duration = Duration::from_secs(2);

/// Saves each new directory, and then lets the node act on it.
pub async fn keep_directory(
    cluster: Arc<Cluster>,
    folder: Arc<Folder>,
    node: Option<Arc<Node>>,
    is_removed: CancellationToken,
    mut saved: u64,
) -> Result<()> {
    let mut updates = cluster.subscribe();
    loop {
        let newer = updates
            .wait_for(|directory| directory.revision > saved)
            .await
            .map(|directory| directory.clone());
        let directory = newer.map_err(Fatal::bug)?;
        let (folder, copy) = (folder.clone(), directory.clone());
        cluster.supervisor().on_disk(move || folder.save_directory(&copy)).await?;
        saved = directory.revision;
        match &node {
            Some(node) if directory.members.contains_key(&node.id) => node.host(&directory).await?,
            Some(_) => is_removed.cancel(),
            None => {}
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

/// Ends the process once its node is retired, after recording that.
pub async fn stop_if_retired(cluster: Arc<Cluster>, folder: Arc<Folder>) -> Result<()> {
    let reason = cluster.retired().await.to_owned();
    let record = move || folder.retire(&reason).and(Err(Fatal::History(reason)));
    cluster.supervisor().on_disk(record).await
}
