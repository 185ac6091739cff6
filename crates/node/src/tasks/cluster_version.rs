//! Raising the cluster version once every node and router supports a higher one.

use std::sync::Arc;
use std::time::Duration;

use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::Group;
use linkraft_schema::version::ClusterVersion;

use crate::control::Node;

const INTERVAL: Duration = Duration::from_secs(1);

impl Node {
    pub async fn raise_cluster_version(self: Arc<Self>) {
        while self.cluster.version() < ClusterVersion::NEWEST {
            tokio::time::sleep(INTERVAL).await;
            let leads_meta = self.replica(Group::META).is_ok_and(|meta| meta.raft.is_leader());
            let Some(watchers) = self.watchers.all_support().filter(|_| leads_meta) else {
                continue;
            };
            let directory = self.cluster.directory();
            let members = directory.members.values().map(|member| member.supports);
            let version = ClusterVersion::supported_by_all(members.chain([watchers]));
            if version > directory.cluster_version {
                // The meta group checks the members again, in case one has joined meanwhile.
                match self.cluster.write_meta(MetaOp::RaiseVersion(version.number()), None).await {
                    Ok(_) => tracing::info!("raised the cluster version to {version}"),
                    Err(problem) => {
                        tracing::warn!("cannot raise the cluster version yet: {problem}")
                    }
                }
            }
        }
    }
}
