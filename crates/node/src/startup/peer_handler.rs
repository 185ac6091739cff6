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
                }));
            }
            let node = self
                .node
                .get()
                .filter(|node| node.supervisor().failure().is_none())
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
