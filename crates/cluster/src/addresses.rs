//! Where each member is reached, and finding members that are not where the directory says.
//!
//! A node announces a new address through the meta group, which needs a quorum. When most nodes
//! have moved there is none, so each process also looks for lost members by itself, among the
//! addresses that it was given. A member is known there by its incarnation.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use linkraft_core::api::NodeId;
use linkraft_rpc::Peer;
use linkraft_rpc::calls::Introduce;
use linkraft_schema::directory::Directory;

use crate::Cluster;

const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const SEARCH_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Route {
    /// The member's address in the directory. An address that was found holds until this changes.
    listed: Option<String>,
    peer: Option<Arc<Peer>>,
}

impl Cluster {
    fn new_peer(&self, address: &str) -> Arc<Peer> {
        Arc::new(Peer::new(address, self.credentials.clone()))
    }

    pub(crate) fn peer(&self, node: NodeId) -> Option<Arc<Peer>> {
        self.routes.read().get(&node)?.peer.clone()
    }

    pub(crate) fn update_routes(&self, directory: &Directory) {
        let mut routes = self.routes.write();
        routes.retain(|node, _| directory.members.contains_key(node));
        for (&node, member) in &directory.members {
            let route = routes.entry(node).or_insert(Route { listed: None, peer: None });
            if route.listed != member.address {
                let address = member.address.as_deref();
                let same = route.peer.take().filter(|peer| Some(peer.address()) == address);
                let peer = same.or_else(|| Some(self.new_peer(address?)));
                *route = Route { listed: member.address.clone(), peer };
            }
        }
        self.unreachable.lock().retain(|node, _| directory.members.contains_key(node));
    }

    /// Calls `node` at `address` from now on.
    pub(crate) fn reroute(&self, node: NodeId, address: &str) {
        if let Some(route) = self.routes.write().get_mut(&node)
            && route.peer.as_ref().is_none_or(|peer| peer.address() != address)
        {
            tracing::info!("found node {node} at {address}");
            route.peer = Some(self.new_peer(address));
        }
    }

    /// Looks for `lost` members at the seeds and at each other's addresses, and gives those found.
    pub(crate) async fn search(&self, lost: &[NodeId], seeds: &[String]) -> Vec<NodeId> {
        let directory = self.directory();
        let listed = directory.members.values().filter_map(|member| member.address.as_ref());
        let mut addresses: BTreeSet<&String> = seeds.iter().chain(listed).collect();
        let others = directory.members.keys().filter(|node| !lost.contains(node));
        // This node's own route is never corrected, since calls to it need none.
        for peer in others
            .filter(|&&node| Some(node) != self.own_node())
            .filter_map(|&node| self.peer(node))
        {
            addresses.retain(|&address| address != peer.address());
        }
        let ask = async |address: &String| {
            let peer = self.new_peer(address);
            let answer =
                tokio::time::timeout(SEARCH_WAIT, peer.call(None, Introduce)).await.ok()?.ok()?;
            let node = directory.member_with_incarnation(answer.incarnation)?;
            lost.contains(&node).then(|| self.reroute(node, address)).map(|()| node)
        };
        join_all(addresses.into_iter().map(ask)).await.into_iter().flatten().collect()
    }

    /// Searches for members for as long as any cannot be reached.
    pub(crate) async fn keep_searching(self: Arc<Self>, seeds: Vec<String>) {
        loop {
            tokio::time::sleep(SEARCH_INTERVAL).await;
            let lost: Vec<NodeId> = self.unreachable.lock().keys().copied().collect();
            if !lost.is_empty() {
                self.search(&lost, &seeds).await;
            }
        }
    }
}
