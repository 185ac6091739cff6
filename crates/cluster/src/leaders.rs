//! Who leads each group, and calling them through elections.

use std::sync::OnceLock;
use std::time::Duration;

use linkraft_core::api::NodeId;
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_rpc::CallError;
use linkraft_rpc::calls::{Call, Lead, Refusal};
use linkraft_schema::directory::{Directory, Group, node_of};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use crate::Cluster;

pub(super) const HURRY_INTERVAL: Duration = Duration::from_millis(15);
/// How long a call waits for a group that has long been without a leader: enough for one look.
const LAST_LOOK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
struct Known {
    leader: Option<NodeId>,
    term: u64,
    /// When `leader` last changed.
    since: Instant,
}

/// Indexed by group. It has a place for every group that splits could add, so reading takes no lock.
pub(super) struct Leaders(Box<[OnceLock<watch::Sender<Known>>]>);

impl Default for Leaders {
    fn default() -> Self {
        Self((0..=limits::SHARDS).map(|_| OnceLock::new()).collect())
    }
}

impl Leaders {
    pub(super) fn add_groups(&self, directory: &Directory) {
        for known in self.0.iter().take(directory.placements.len()) {
            known.get_or_init(|| {
                watch::Sender::new(Known { leader: None, term: 0, since: Instant::now() })
            });
        }
    }

    fn of(&self, group: Group) -> Option<&watch::Sender<Known>> {
        self.0.get(group.index())?.get()
    }
}

fn forget(known: &watch::Sender<Known>, node: NodeId) {
    known.send_if_modified(|known| {
        let was_leader = known.leader == Some(node);
        if was_leader {
            *known = Known { leader: None, since: Instant::now(), ..*known };
        }
        was_leader
    });
}

impl Cluster {
    pub fn leader(&self, group: Group) -> Option<NodeId> {
        self.leaders.of(group)?.borrow().leader
    }

    /// Records that `node` leads these groups, which are in order, and no others.
    pub(super) fn note_leads(&self, node: NodeId, leads: &[Lead]) {
        let mut leads = leads.iter().peekable();
        for (index, known) in self.leaders.0.iter().map_while(OnceLock::get).enumerate() {
            let Some(lead) = leads.next_if(|lead| lead.group.index() == index) else {
                forget(known, node);
                continue;
            };
            known.send_if_modified(|known| {
                let is_news = lead.term >= known.term && known.leader != Some(node);
                known.term = known.term.max(lead.term);
                if is_news {
                    (known.leader, known.since) = (Some(node), Instant::now());
                }
                is_news
            });
        }
    }

    /// Reads from a group's leader, waiting out an election if there is one.
    pub async fn ask_leader<C: Call + Clone>(
        &self,
        group: Group,
        call: C,
    ) -> Result<C::Reply, Problem> {
        self.ask_named_leader(group, call).await.map(|(_, reply)| reply)
    }

    /// Like [`Self::ask_leader`], and says which node answered.
    pub async fn ask_named_leader<C: Call + Clone>(
        &self,
        group: Group,
        call: C,
    ) -> Result<(NodeId, C::Reply), Problem> {
        self.reach_leader(group, call, &mut false).await
    }

    /// Sets `in_doubt` once an attempt may have taken effect.
    pub(super) async fn reach_leader<C: Call + Clone>(
        &self,
        group: Group,
        call: C,
        in_doubt: &mut bool,
    ) -> Result<(NodeId, C::Reply), Problem> {
        let no_group = || Cause::Unavailable.because(format!("there is no {group}"));
        let known = self.leaders.of(group).ok_or_else(no_group)?;
        let (mut updates, started) = (known.subscribe(), Instant::now());
        let deadline = started + limits::ANSWER_WAIT;
        loop {
            let leader = self
                .wait_for_leader(&mut updates, started)
                .await
                .ok_or_else(|| self.no_leader(group))?;
            let replaced =
                async { while self.next_leader(&mut updates, started).await == Some(leader) {} };
            let attempt = async {
                tokio::select! {
                    biased;
                    answer = self.call(leader, call.clone()) => answer,
                    () = replaced => Err(CallError::Lost("it stopped leading")),
                }
            };
            let error = match timeout_at(deadline, attempt).await {
                Ok(Ok(reply)) => return Ok((leader, reply)),
                Ok(Err(error)) => error,
                Err(_) => CallError::TIMED_OUT,
            };
            *in_doubt |= error.may_have_applied();
            let failed = |cause: Cause| {
                cause.because(format!("node {leader}, which leads {group}, failed: {error}"))
            };
            match error {
                CallError::Refused(Refusal::Busy) => return Err(failed(Cause::Overloaded)),
                CallError::Refused(Refusal::DiskFull(why)) => {
                    return Err(Cause::DiskFull.because(why));
                }
                CallError::Refused(Refusal::Split(cut)) => {
                    self.learn_cut(cut).await;
                    return Err(failed(Cause::Unavailable));
                }
                CallError::Refused(Refusal::Failed(_)) => return Err(failed(Cause::Unavailable)),
                _ if Instant::now() >= deadline => return Err(failed(Cause::Unavailable)),
                _ => forget(known, leader),
            }
        }
    }

    async fn next_leader(
        &self,
        updates: &mut watch::Receiver<Known>,
        started: Instant,
    ) -> Option<NodeId> {
        updates.changed().await.ok()?;
        self.wait_for_leader(updates, started).await
    }

    async fn wait_for_leader(
        &self,
        updates: &mut watch::Receiver<Known>,
        started: Instant,
    ) -> Option<NodeId> {
        loop {
            let Known { leader, since, .. } = *updates.borrow_and_update();
            if leader.is_some()
                || Instant::now() >= (since + limits::LEADER_WAIT).max(started + LAST_LOOK)
            {
                return leader;
            }
            self.hurry.notify_waiters();
            timeout(HURRY_INTERVAL, updates.changed()).await.ok();
        }
    }

    /// Says why a group has no leader, as far as this process can tell.
    pub fn no_leader(&self, group: Group) -> Problem {
        let directory = self.directory();
        let nodes: Vec<NodeId> = directory
            .placement(group)
            .into_iter()
            .flat_map(|at| at.hosted())
            .map(node_of)
            .collect();
        let unreachable = self.unreachable.lock().clone();
        let reasons = nodes.iter().filter_map(|&node| {
            Some(format!("; {}", self.describe(node, unreachable.get(&node)?)))
        });
        Cause::Unavailable.because(format!(
            "{group} has no leader: it needs a quorum, a majority of nodes {nodes:?} that are up and in contact{}",
            reasons.collect::<String>()
        ))
    }
}
