//! Starting and stopping everything in a process but its router.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use linkraft_core::api::NodeId;
use linkraft_wire::calls::{Introduction, Refusal, Reply, Request, Response};
use linkraft_wire::cluster::Cluster;
use linkraft_wire::directory::Directory;
use linkraft_wire::transport::{self, Addressee, Handler};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::announce::announce;
use crate::config::Config;
use crate::folder::{Folder, Identity};
use crate::founding;
use crate::halt::{Halt, blocking};
use crate::metrics::NodeCollector;
use crate::node::Node;

/// Receives the process's calls, from before it belongs to a cluster.
struct Door {
    life: u64,
    /// Set only once the directory is saved, since others found their own membership on it.
    cluster: OnceLock<Arc<Cluster>>,
    node: OnceLock<Arc<Node>>,
}

impl Handler for Door {
    fn handle(self: Arc<Self>, to: Addressee, request: Request) -> BoxFuture<'static, Response> {
        Box::pin(async move {
            let cluster = self.cluster.get();
            if let Request::Introduce(_) = request {
                return Ok(Reply::Introduce(Introduction {
                    life: self.life,
                    directory: cluster.map(|cluster| cluster.directory()),
                }));
            }
            let node = self
                .node
                .get()
                .filter(|node| node.halt.failure().is_none())
                .ok_or(Refusal::NotHere)?;
            let own = (node.cluster.id(), node.id);
            if to != Some(own) {
                return Err(Refusal::Stranger(format!(
                    "that address leads to node {} of cluster {}",
                    own.1, own.0
                )));
            }
            node.answer(request).await
        })
    }
}

/// A process's data folder, its view of the cluster, and its node if it has one.
pub struct Process {
    pub cluster: Arc<Cluster>,
    node: Option<Arc<Node>>,
    halt: Halt,
    is_removed: CancellationToken,
    announcing: Option<JoinHandle<()>>,
    tasks: JoinSet<()>,
}

impl Process {
    /// Returns once the process belongs to a cluster, which may mean waiting for its peers. The
    /// error is a message for the operator.
    pub async fn start(config: Config, peer_listener: Option<TcpListener>) -> Result<Self, String> {
        let (data, engine) = (config.data.clone(), config.engine);
        let open = tokio::task::spawn_blocking(move || {
            let (folder, identity) = Folder::open(&data, engine)?;
            let saved = folder.directory(&identity).map_err(|error| folder.explain(error))?;
            Ok::<_, String>((Arc::new(folder), identity, saved))
        });
        let (folder, identity, saved) = open.await.map_err(|error| error.to_string())??;
        let door =
            Arc::new(Door { life: identity.life, cluster: OnceLock::new(), node: OnceLock::new() });
        let saved = saved.map(|saved| {
            door.cluster.get_or_init(|| Cluster::new(saved, config.secrets.clone())).clone()
        });
        let mut tasks = JoinSet::new();
        if let Some(listener) = peer_listener {
            tasks.spawn(transport::serve(listener, config.secrets.clone(), door.clone()));
        }
        let cluster = match saved {
            Some(cluster) => {
                founding::check_seeds(&config, &cluster.directory()).await.map(|()| cluster)?
            }
            None => Cluster::new(
                founding::find_or_found(&config, &folder, identity.life).await?,
                config.secrets.clone(),
            ),
        };
        tasks.spawn(cluster.clone().watch());

        let id = take_place(&config, &cluster, &identity).await?;
        let (directory, engine) = (cluster.directory(), identity.engine);
        let enter = {
            let (folder, directory) = (folder.clone(), directory.clone());
            move || enter(&folder, identity, &directory, id)
        };
        blocking(enter).await.map_err(|error| folder.explain(error))?;
        door.cluster.get_or_init(|| cluster.clone());
        config.founding.log_differences(&directory);

        let halt = Halt::new(folder.path());
        let mut process = Self {
            cluster: cluster.clone(),
            node: None,
            halt: halt.clone(),
            is_removed: CancellationToken::new(),
            announcing: None,
            tasks,
        };
        if let Some(id) = id {
            halt.fail_when_sled_panics();
            let opening = Node::open(
                id,
                &directory,
                cluster.clone(),
                folder.clone(),
                engine,
                config.cache_bytes,
                halt.clone(),
            );
            let opened = tokio::select! {
                opened = opening => opened,
                message = halt.failed() => return Err(message),
            };
            let node =
                opened.map_err(|error| halt.failure().unwrap_or_else(|| folder.explain(error)))?;
            door.node.get_or_init(|| node.clone());
            cluster.attach_node(id, door);
            process.run_node(node);
        }
        process.run(keep_directory(
            cluster.clone(),
            folder,
            process.node.clone(),
            process.is_removed.clone(),
            directory.version,
        ));
        process.announcing = Some(tokio::spawn(announce(config, cluster, id)));
        Ok(process)
    }

    fn run(&mut self, work: impl Future<Output = io::Result<()>> + Send + 'static) {
        let halt = self.halt.clone();
        self.tasks.spawn(async move { work.await.unwrap_or_else(|error| halt.fail(&error)) });
    }

    fn run_node(&mut self, node: Arc<Node>) {
        self.run(node.clone().send_heartbeats().map(Ok));
        self.run(node.clone().tend_groups().map(Ok));
        self.run(node.clone().reconcile().map(Ok));
        self.run(node.clone().do_chores().map(Ok));
        self.run(node.clone().keep_checkpointing());
        self.run(node.clone().keep_sweeping());
        self.run(node.clone().keep_measuring_disk());
        self.run(node.clone().watch_for_recovered_key());
        self.node = Some(node);
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        if let Some(node) = &self.node {
            registry.register_collector(Box::new(NodeCollector(node.clone())));
        }
    }

    /// Gives the directory a moment to take in this process's flags, so that the first short URL
    /// is made from the right address.
    pub async fn announced_within(&mut self, wait: Duration) {
        if let Some(announcing) = self.announcing.take() {
            tokio::time::timeout(wait, announcing).await.ok();
        }
    }

    /// Returns if the process must stop at once, with a message for the operator.
    pub async fn failed(&self) -> String {
        self.halt.failed().await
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
    pub async fn finish(&self) -> Result<(), String> {
        let Some(node) = &self.node else { return Ok(()) };
        node.checkpoint(Duration::ZERO).await.map_err(|error| node.folder.explain(error))
    }
}

/// Checks that the folder and the flags fit together, joins if need be, and gives the node's id.
async fn take_place(
    config: &Config,
    cluster: &Cluster,
    identity: &Identity,
) -> Result<Option<NodeId>, String> {
    let (folder, directory) = (config.data.display(), cluster.directory());
    match (identity.node, directory.member_with_life(identity.life)) {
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
        (_, Some(node)) => {
            config.own_address(directory.members[&node].address.as_ref()).map(|_| Some(node))
        }
        (None, None) if config.is_router_only => Ok(None),
        (None, None) => {
            founding::join(config, cluster, identity.life).await?;
            let node = cluster
                .directory()
                .member_with_life(identity.life)
                .ok_or("this node was removed while it joined")?;
            tracing::info!("joined cluster {} as node {node}", directory.cluster);
            Ok(Some(node))
        }
    }
}

/// Records the folder's place in its cluster. The identity goes last: until it names a node, the
/// stores have never been used, and a start that is interrupted begins them again.
fn enter(
    folder: &Folder,
    identity: Identity,
    directory: &Directory,
    node: Option<NodeId>,
) -> io::Result<()> {
    folder.save_directory(directory)?;
    if node.is_some() && identity.node.is_none() {
        folder.create_stores(identity.engine)?;
        crate::fault::crash_point("first-start");
    }
    folder.save_identity(&Identity {
        cluster: Some(directory.cluster.to_string()),
        node,
        ..identity
    })
}

/// Saves each new directory, and then lets the node act on it.
async fn keep_directory(
    cluster: Arc<Cluster>,
    folder: Arc<Folder>,
    node: Option<Arc<Node>>,
    is_removed: CancellationToken,
    mut saved: u64,
) -> io::Result<()> {
    let mut updates = cluster.subscribe();
    loop {
        let newer = updates
            .wait_for(|directory| directory.version > saved)
            .await
            .map(|directory| directory.clone());
        let directory = newer.map_err(io::Error::other)?;
        let (folder, copy) = (folder.clone(), directory.clone());
        blocking(move || folder.save_directory(&copy)).await?;
        saved = directory.version;
        match &node {
            Some(node) if directory.members.contains_key(&node.id) => node.host(&directory).await?,
            Some(_) => is_removed.cancel(),
            None => {}
        }
    }
}
