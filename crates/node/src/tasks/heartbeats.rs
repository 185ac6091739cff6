//! The one timer that drives every group: heartbeats for those at work, one pulse to each node for
//! those that rest, and early elections for those whose leader is gone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::join_all;
use linkraft_core::api::NodeId;
use linkraft_schema::directory::node_of;
use parking_lot::Mutex;
use tokio::time::{Instant, MissedTickBehavior};

use crate::control::Node;
use crate::raft::{Replica, Resting, TICK, send_pulse};

/// A frame with this many parts of a pulse is small enough to pass a connection that is full.
const FRAME_PARTS: usize = 64;

/// The parts of one pulse, each with the leader that it speaks for.
type Pulse = (Vec<Arc<Replica>>, Vec<Resting>);

impl Node {
    pub async fn send_heartbeats(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // As with heartbeats, a node gets no pulse until it has answered the last. So a leader that
        // can send but not hear falls silent, and is replaced.
        let unanswered = Arc::<Mutex<BTreeSet<NodeId>>>::default();
        loop {
            ticks.tick().await;
            for (node, pulse) in self.tick().await {
                if unanswered.lock().insert(node) {
                    let (this, unanswered) = (self.clone(), unanswered.clone());
                    self.supervisor().spawn("pulse", async move {
                        this.pulse(pulse).await;
                        unanswered.lock().remove(&node);
                    });
                }
            }
        }
    }

    /// Gives the pulse for each node.
    async fn tick(&self) -> BTreeMap<NodeId, Pulse> {
        let (now, gone) = (Instant::now(), self.cluster.taking_no_connections());
        let mut pulses = BTreeMap::<NodeId, Pulse>::new();
        for replica in self.replicas() {
            let add_to_pulse = |part: Resting| {
                let (leaders, parts) = pulses.entry(node_of(part.to)).or_default();
                leaders.push(replica.clone());
                parts.push(part);
            };
            if !replica.rests(now, add_to_pulse) && replica.raft.is_leader() {
                replica.note_committed();
                replica.announce_needed();
                replica.choose_spares();
                replica.check_quorum();
                // A group that has stopped is noticed by `maintain_memberships`.
                replica.raft.trigger().tick().await.ok();
                continue;
            }
            replica.network.is_muted.store(false, Ordering::Relaxed);
            if !gone.is_empty()
                && let Some(lease_end) = replica.lease_end_under(&gone, now)
                && !replica.is_campaigning.swap(true, Ordering::AcqRel)
            {
                self.supervisor().spawn("campaign", replica.campaign(lease_end));
            }
        }
        pulses
    }

    async fn pulse(&self, (leaders, parts): Pulse) {
        let sent_at = Instant::now();
        let send = async |(leaders, parts): (&[Arc<Replica>], &[Resting])| {
            // A pulse that gets no answer confirms nothing, and the watches report the node.
            let answers = send_pulse(&self.cluster, parts).await.unwrap_or_default();
            for ((leader, &part), is_confirmed) in leaders.iter().zip(parts).zip(answers) {
                leader.note_pulse_answer(part, sent_at, is_confirmed);
            }
        };
        let mut frames = Vec::new();
        for frame in leaders.chunks(FRAME_PARTS).zip(parts.chunks(FRAME_PARTS)) {
            frames.push(send(frame));
        }
        join_all(frames).await;
    }
}
