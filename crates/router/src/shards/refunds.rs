//! Giving back the visits that a shard granted and that no visitor received.
//!
//! A link with `max_visits` loses a visit before its redirect is sent. The visitor can leave in
//! between, and the shard's answer can be lost. Each shard has a lane that then finds out what
//! happened and undoes it, however long the shard is away. A visit whose redirect was handed to its
//! connection is never given back, so a link never redirects more often than it allows.

use std::sync::Arc;
use std::time::Duration;

use linkraft_cluster::{Cluster, RESEND_PAUSE, Session};
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_schema::command::{Op, RequestId};
use linkraft_schema::directory::Group;
use tokio::sync::{mpsc, watch};

const QUEUED_VISITS: usize = 8192;
const COMMAND_VISITS: usize = 512;
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);

struct Undelivered {
    key: LinkKey,
    /// Where it is not known whether the visit was granted: its command, and its place in that.
    doubt: Option<(RequestId, usize)>,
}

/// Counts the visits in all shards' lanes.
#[derive(Clone, Default)]
pub struct Outstanding(watch::Sender<usize>);

impl Outstanding {
    /// Waits briefly for the lanes to empty, before the router stops.
    pub async fn finish(&self) {
        let mut count = self.0.subscribe();
        if tokio::time::timeout(FINISH_TIMEOUT, count.wait_for(|&count| count == 0)).await.is_err()
        {
            tracing::warn!("stopping with visits that nobody received, and that may stay used");
        }
    }
}

/// One shard's lane.
#[derive(Clone)]
pub struct Refunds {
    visits: mpsc::Sender<Undelivered>,
    outstanding: Outstanding,
}

impl Refunds {
    pub fn start(cluster: &Arc<Cluster>, shard: ShardId, outstanding: Outstanding) -> Self {
        let (visits, queue) = mpsc::channel(QUEUED_VISITS);
        let lane = run_lane(cluster.clone(), Group::of(shard), queue, outstanding.clone());
        cluster.supervisor().spawn("refund_lane", lane);
        Self { visits, outstanding }
    }

    pub fn grant(&self, key: LinkKey) -> Grant {
        Grant { key: Some(key), refunds: self.clone() }
    }

    /// Gives back whichever visits a command turns out to have used. If it has any, `session` is
    /// abandoned, because its next command would make the group forget this one's answer.
    pub fn after_doubt(&self, session: &mut Session, ops: &[&Op]) {
        let mut request = None;
        for (place, op) in ops.iter().enumerate() {
            if let Op::Visit(key) = op {
                let request = *request.get_or_insert_with(|| session.abandon());
                self.queue(Undelivered { key: key.clone(), doubt: Some((request, place)) });
            }
        }
    }

    fn queue(&self, visit: Undelivered) {
        match self.visits.try_reserve() {
            Ok(place) => {
                self.outstanding.0.send_modify(|count| *count += 1);
                place.send(visit);
            }
            Err(error) => tracing::warn!("a visit that nobody received stays used: {error}"),
        }
    }
}

/// One of a link's visits, which is given back unless [`Self::deliver`] is called.
pub struct Grant {
    key: Option<LinkKey>,
    refunds: Refunds,
}

impl Grant {
    pub fn deliver(mut self) {
        self.key = None;
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        if let Some(key) = self.key.take() {
            self.refunds.queue(Undelivered { key, doubt: None });
        }
    }
}

/// For each operation of the command, whether it used a visit. It is empty if none was applied.
async fn used_visits(cluster: &Cluster, group: Group, request: RequestId) -> Vec<bool> {
    loop {
        match cluster.settle(group, request).await {
            Ok(outcomes) => {
                return outcomes.iter().map(|outcome| outcome.has_used_visit()).collect();
            }
            Err(problem) => tracing::debug!("cannot give visits back yet: {problem}"),
        }
        tokio::time::sleep(RESEND_PAUSE).await;
    }
}

async fn run_lane(
    cluster: Arc<Cluster>,
    group: Group,
    mut queue: mpsc::Receiver<Undelivered>,
    outstanding: Outstanding,
) {
    let (mut session, mut visits) = (Session::default(), Vec::new());
    // The visits of one command are queued together, so only the latest has to be remembered.
    let (mut settled, mut used) = (None, Vec::new());
    while let taken @ 1.. = queue.recv_many(&mut visits, COMMAND_VISITS).await {
        let mut ops = Vec::new();
        for Undelivered { key, doubt } in visits.drain(..) {
            if let Some((request, _)) = doubt.filter(|&(request, _)| settled != Some(request)) {
                (settled, used) = (Some(request), used_visits(&cluster, group, request).await);
            }
            if doubt.is_none_or(|(_, place)| used.get(place) == Some(&true)) {
                ops.push(Op::ReturnVisit(key));
            }
        }
        cluster.deliver(&mut session, ops).await;
        outstanding.0.send_modify(|count| *count -= taken);
    }
}
