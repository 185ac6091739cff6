//! The background work of a running node. Each task runs under the process's supervisor, by name.

mod checkpoints;
mod cluster_version;
mod disk_watch;
mod heartbeats;
mod leader_tasks;
mod old_spellings;
mod reconciler;
mod recovered_key;
mod splits;

use std::sync::Arc;
use std::time::Duration;

use crate::control::Node;

const ABANDONED_POLL: Duration = Duration::from_secs(1);

/// Starts the tasks that have to run before any replica does, since replaying a log can need room.
pub fn start_storage(node: &Arc<Node>) {
    let supervisor = node.supervisor();
    supervisor.spawn("checkpoints", node.clone().keep_checkpointing());
    supervisor.spawn("sweep", node.clone().keep_sweeping());
    supervisor.spawn("free_space", node.clone().watch_free_space());
}

/// Starts all the others.
pub fn start(node: &Arc<Node>) {
    let supervisor = node.supervisor();
    supervisor.spawn("heartbeats", node.clone().send_heartbeats());
    supervisor.spawn("group_membership", node.clone().maintain_memberships());
    supervisor.spawn("placement", node.clone().reconcile());
    supervisor.spawn("prepare_splits", node.clone().prepare_splits());
    supervisor.spawn("leader_tasks", node.clone().run_leader_tasks());
    supervisor.spawn("drop_abandoned", node.clone().drop_abandoned());
    supervisor.spawn("cluster_version", node.clone().raise_cluster_version());
    supervisor.spawn("old_spellings", node.clone().claim_old_spellings());
    supervisor.spawn("reclaim", node.clone().keep_reclaiming());
    supervisor.spawn("disk_usage", node.clone().keep_measuring_folder());
    supervisor.spawn("recovered_key", node.clone().watch_for_recovered_key());
}

impl Node {
    /// Frees what was held for a backup, a snapshot or a verification whose caller has gone.
    async fn drop_abandoned(self: Arc<Self>) {
        loop {
            tokio::time::sleep(ABANDONED_POLL).await;
            self.exports.drop_abandoned();
            for replica in self.replicas() {
                replica.incoming.drop_if_abandoned();
                replica.network.outgoing.drop_abandoned();
                replica.state.drop_old_marks();
            }
        }
    }
}
