//! Holding back operations that part of the cluster would not understand.

use linkraft_core::problem::{Cause, Problem};
use linkraft_schema::version::ClusterVersion;

use crate::Cluster;

impl Cluster {
    /// The cluster version in this process's copy of the directory. It never falls.
    pub fn version(&self) -> ClusterVersion {
        self.credentials.cluster_version()
    }

    /// Fails unless the cluster has reached `needed`. The error names the nodes that are behind.
    pub async fn require(&self, needed: ClusterVersion) -> Result<(), Problem> {
        if needed <= self.version() {
            return Ok(());
        }
        // The version may have been raised a moment ago.
        Box::pin(self.refresh()).await?;
        let directory = self.directory();
        if needed <= directory.cluster_version {
            return Ok(());
        }
        let repair = match &directory.members_below(needed.number())[..] {
            [] => {
                "every node supports it, so it follows about ten seconds after the last router does"
                    .into()
            }
            [node] => format!("upgrade node {node}"),
            nodes => format!("upgrade nodes {nodes:?}"),
        };
        Err(Cause::NotUpgraded.because(format!(
            "this needs cluster version {needed}, and the cluster is at version {}; {repair}",
            directory.cluster_version
        )))
    }
}
