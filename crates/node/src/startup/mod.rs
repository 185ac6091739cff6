//! Starting and stopping everything in a process but its router.

mod address;
mod announce;
mod config;
mod founding;
mod peer_handler;
mod persist;
mod public_url;
mod salvage;
mod upgrade;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use config::Config;
pub use founding::Founding;
use linkraft_cluster::Cluster;
use linkraft_core::api::NodeId;
use linkraft_schema::directory::Directory;
use linkraft_supervisor::{Fatal, Supervisor};
use peer_handler::PeerHandler;
use prometheus_client::registry::Registry;
pub use salvage::salvage;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::control::{Node, NodeCollector, TaskCollector};
use crate::folder::{FORMAT_VERSION, Folder, Identity};
use crate::tasks;

/// A process's data folder, its view of the cluster, and its node if it has one.
pub struct Process {
    pub cluster: Arc<Cluster>,
    folder: Arc<Folder>,
    node: Option<Arc<Node>>,
    is_removed: CancellationToken,
    is_announced: CancellationToken,
}

/// [`Folder::open`] off the async workers, with the copy of the directory that the folder holds.
async fn open_folder(
    path: &Path,
) -> Result<(Arc<Folder>, Identity, Option<Arc<Directory>>), String> {
    let path = path.to_owned();
    let open = tokio::task::spawn_blocking(move || {
        let (folder, identity) = Folder::open(&path)?;
        let saved = folder.directory(&identity).map_err(|fatal| fatal.explain(&path))?;
        Ok((Arc::new(folder), identity, saved))
    });
    open.await.map_err(|error| error.to_string())?
}

impl Process {
    /// Returns once the process belongs to a cluster, which may mean waiting for its peers. The
    /// error is a message for the operator.
    pub async fn start(
        config: Config,
        peer_listener: Option<TcpListener>,
        supervisor: &Supervisor,
    ) -> Result<Self, String> {
        let explain = |fatal: Fatal| fatal.explain(&config.data);
        let (folder, identity, saved) = open_folder(&config.data).await?;
        let sightings = {
            let folder = folder.clone();
            supervisor.on_disk(move || folder.check_not_retired().and_then(|()| folder.sightings()))
        };
        let sightings = sightings.await.map_err(explain)?;
        if let Some(saved) = saved.as_ref().filter(|_| identity.format < FORMAT_VERSION) {
            // An upgrade cannot be undone, so whatever would stop this start comes before it.
            check_place(&config, saved, &identity)?;
            upgrade::wait_for_old_peers_to_stop(&config, saved, &identity).await;
        }
        let identity = upgrade::bring_up_to_date(&config, &folder, identity, supervisor).await?;

        let view_of =
            |directory| Cluster::new(directory, config.credentials.clone(), supervisor.clone());
        let handler = Arc::new(PeerHandler {
            incarnation: identity.incarnation,
            cluster: saved.map(view_of).map_or_else(OnceLock::new, OnceLock::from),
            node: OnceLock::new(),
        });
        handler.cluster.get().inspect(|cluster| cluster.restore_sightings(sightings));
        if let Some(listener) = peer_listener {
            let serve = linkraft_rpc::serve(listener, config.credentials.clone(), handler.clone());
            supervisor.spawn("peer_listener", serve);
        }
        let cluster = match handler.cluster.get().cloned() {
            Some(cluster) => {
                founding::check_seeds(&config, &cluster.directory()).await.map(|()| cluster)?
            }
            None => view_of(founding::find_or_found(&config, &folder, identity.incarnation).await?),
        };
        let contacts = {
            let folder = folder.clone();
            supervisor.on_disk(move || folder.contacts())
        };
        cluster.inherit_contacts(contacts.await.map_err(explain)?);
        cluster.start_watching(config.seeds());
        supervisor
            .spawn("stop_if_retired", persist::stop_if_retired(cluster.clone(), folder.clone()));

        let id = take_place(&config, &cluster, &identity).await?;
        let (directory, engine) = (cluster.directory(), identity.engine);
        let address = match id.and_then(|id| directory.members.get(&id)) {
            Some(own) => address::find_own(&config, own.incarnation, own.address.as_ref()).await?,
            None => None,
        };
        let enter = {
            let (folder, directory) = (folder.clone(), directory.clone());
            supervisor.on_disk(move || enter(&folder, identity, &directory, id))
        };
        supervisor.unless_failed(enter).await.map_err(explain)?;
        handler.cluster.get_or_init(|| cluster.clone());
        supervisor
            .spawn("save_sightings", persist::keep_sightings(cluster.clone(), folder.clone()));
        config.founding.log_differences(&directory);

        if let Some(id) = id {
            let open = async {
                let Config { cache_bytes, split_bytes, .. } = config;
                let (cluster, folder) = (cluster.clone(), folder.clone());
                let node =
                    Node::open(id, cluster, folder, engine, cache_bytes, split_bytes).await?;
                node.begin_run(address.clone(), &config.seeds()).await;
                node.measure_disk().await?;
                tasks::start_storage(&node);
                node.host_stored(&directory).await.map(|()| node)
            };
            let node = supervisor.unless_failed(open).await.map_err(explain)?;
            handler.node.get_or_init(|| node.clone());
            cluster.attach_node(id, handler.clone());
            tasks::start(&node);
        }
        let (node, (is_removed, is_announced)) = (handler.node.get().cloned(), Default::default());
        let process = Self {
            cluster: cluster.clone(),
            folder: folder.clone(),
            node: node.clone(),
            is_removed,
            is_announced,
        };
        supervisor.spawn(
            "save_contacts",
            persist::keep_contacts(cluster.clone(), folder.clone(), node.clone()),
        );
        supervisor.spawn(
            "save_directory",
            persist::keep_directory(
                cluster.clone(),
                folder,
                node,
                process.is_removed.clone(),
                directory.recency(),
            ),
        );
        let is_announced = process.is_announced.clone();
        supervisor.spawn("announce", async move {
            announce::announce(config, cluster, id, address).await;
            is_announced.cancel();
        });
        Ok(process)
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register_collector(Box::new(TaskCollector(self.cluster.supervisor().clone())));
        if let Some(node) = &self.node {
            registry.register_collector(Box::new(NodeCollector(node.clone())));
        }
    }

    /// Gives the directory a moment to take in this process's flags, so that the first short URL
    /// is made from the right address.
    pub async fn announced_within(&self, wait: Duration) {
        tokio::time::timeout(wait, self.is_announced.cancelled()).await.ok();
    }

    /// Returns once `cluster remove` has finished with this node.
    pub async fn removed(&self) {
        self.is_removed.cancelled().await;
    }

    /// The first step of a graceful stop. The node goes on following until the process exits.
    pub async fn hand_over(&self) {
        if let Some(node) = &self.node {
            node.hand_over_all().await;
        }
    }

    /// The last step of a graceful stop: a checkpoint, so that the next start replays nothing.
    pub async fn finish(&self) -> Result<(), Fatal> {
        persist::save_sightings(&self.cluster, &self.folder, &mut Default::default()).await?;
        let Some(node) = &self.node else { return Ok(()) };
        node.checkpoint(Duration::ZERO).await
    }
}

/// Checks that the folder and the flags fit together, and gives the node that the folder holds.
fn check_place(
    config: &Config,
    directory: &Directory,
    identity: &Identity,
) -> Result<Option<NodeId>, String> {
    let folder = config.data.display();
    match (identity.node, directory.member_with_incarnation(identity.incarnation)) {
        (Some(node), None) => Err(format!(
            "{folder} belonged to node {node}, which was removed from its cluster; to join again, give --data an empty folder"
        )),
        (_, Some(node)) if config.is_router_only => Err(format!(
            "{folder} holds the data of node {node}, so it cannot be used with --role router; give --data another folder"
        )),
        (_, Some(node)) if config.peer_listen.is_none() && directory.members.len() > 1 => {
            Err(format!(
                "{folder} holds node {node} of a cluster of {}; start it with --peer-listen and LINKRAFT_CLUSTER_SECRET",
                directory.members.len()
            ))
        }
        (_, Some(node)) => Ok(Some(node)),
        (None, None) => Ok(None),
    }
}

/// Joins the cluster if need be, and gives the node's id, or `None` for a router.
async fn take_place(
    config: &Config,
    cluster: &Cluster,
    identity: &Identity,
) -> Result<Option<NodeId>, String> {
    let held = check_place(config, &cluster.directory(), identity)?;
    if held.is_some() || config.is_router_only {
        return Ok(held);
    }
    founding::join(config, cluster, identity.incarnation).await?;
    let joined = cluster.directory().member_with_incarnation(identity.incarnation);
    let node = joined.ok_or("this node was removed while it joined")?;
    tracing::info!("joined cluster {} as node {node}", cluster.id());
    Ok(Some(node))
}

/// Records the folder's place in its cluster. The identity goes last: until it names a node, the
/// stores have never been used, and a start that is interrupted begins them again.
fn enter(
    folder: &Folder,
    identity: Identity,
    directory: &Directory,
    node: Option<NodeId>,
) -> Result<(), Fatal> {
    folder.save_directory(directory)?;
    if node.is_some() && identity.node.is_none() {
        folder.create_stores(identity.engine)?;
        crate::fault_injection::crash_point("first-start");
    }
    folder.save_identity(&Identity {
        cluster: Some(directory.cluster.to_string()),
        node,
        ..identity
    })
}
