//! Telling the cluster a process's address, zone, public URL and supported version.

use std::sync::Arc;
use std::time::Duration;

use linkraft_cluster::Cluster;
use linkraft_core::api::NodeId;
use linkraft_core::problem::Problem;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::Member;
use linkraft_schema::version::ClusterVersion;

use super::config::Config;
use super::public_url;

const ANNOUNCE_PAUSE: Duration = Duration::from_millis(200);

/// Brings the directory into line with this process's flags, once there is a quorum to do it.
pub async fn announce(
    config: Config,
    cluster: Arc<Cluster>,
    node: Option<NodeId>,
    address: Option<String>,
) {
    let attempt = async || -> Result<(), Problem> {
        cluster.refresh().await?;
        let directory = cluster.directory();
        if let Some(stored) = node.and_then(|node| directory.members.get(&node)) {
            let member = Member {
                supports: ClusterVersion::NEWEST.number(),
                address: address.clone(),
                zone: config.zone.clone(),
                ..stored.clone()
            };
            if member != *stored {
                cluster.write_meta(MetaOp::Announce(member), None).await?;
            }
        }
        let is_alone = node.is_some() && directory.members.len() == 1;
        let listen_url = config.listen_url.as_deref().filter(|_| is_alone);
        public_url::apply(&cluster, config.public_url.as_deref(), listen_url).await?;
        cluster.refresh().await.map(drop)
    };
    loop {
        match attempt().await {
            Ok(()) => return,
            Err(problem) if problem.status >= 500 => tokio::time::sleep(ANNOUNCE_PAUSE).await,
            Err(problem) => {
                return tracing::warn!(
                    "cannot apply --advertise, --zone or --public-url: {problem}"
                );
            }
        }
    }
}
