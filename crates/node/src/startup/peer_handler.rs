//! Receiving the process's calls, from before it belongs to a cluster.

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use linkraft_cluster::Cluster;
use linkraft_rpc::calls::{Introduction, Refusal, Reply, Request, Response};
use linkraft_rpc::{Addressee, Handler};
use linkraft_schema::version::ClusterVersion;

use crate::control::Node;

pub struct PeerHandler {
    pub incarnation: u64,
    /// Set only once the directory is saved, since others found their own membership on it.
    pub cluster: OnceLock<Arc<Cluster>>,
    pub node: OnceLock<Arc<Node>>,
}

impl Handler for PeerHandler {
    fn handle(self: Arc<Self>, to: Addressee, request: Request) -> BoxFuture<'static, Response> {
        Box::pin(async move {
            let cluster = self.cluster.get();
            if let Request::Introduce(_) = request {
                return Ok(Reply::Introduce(Introduction {
                    incarnation: self.incarnation,
                    supports: ClusterVersion::NEWEST.number(),
                    directory: cluster.map(|cluster| cluster.directory()),
                    run: cluster.and_then(|cluster| cluster.own_progress()).map(|own| own.run),
                }));
            }
            let cluster = cluster.filter(|cluster| cluster.supervisor().failure().is_none());
            let cluster = cluster.ok_or(Refusal::NotHere)?;
            let node = self.node.get();
            let id = node.map(|node| node.id);
            let id = id.or_else(|| cluster.directory().member_with_incarnation(self.incarnation));
            let own = (cluster.id(), id.ok_or(Refusal::NotHere)?);
            if to != Some(own) {
                return Err(Refusal::Stranger(format!(
                    "that address leads to node {} of cluster {}",
                    own.1, own.0
                )));
            }
            match request {
                // A node that is still starting must already say what it has seen of its peers.
                Request::Recognize(call) => {
                    Ok(Reply::Recognize(cluster.answer_recognize(call).await))
                }
                request => {
                    let node = node.filter(|_| !cluster.is_retired()).ok_or(Refusal::NotHere)?;
                    node.answer(request).await
                }
            }
        })
    }
}
