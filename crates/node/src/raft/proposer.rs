//! Handing the commands of all groups to Raft in rounds.
//!
//! Replicating costs nearly the same for one command as for many: a message, two fsyncs and a dozen
//! wake-ups. So the commands that arrive while a round is being committed wait, and then start
//! together, whichever router they are from and whichever group they are for. A command that finds no
//! round under way starts at once.
//!
//! Busy routers each send their next command as soon as the last is answered. Left alone they would
//! split into sets that take turns, each with a round of its own. So after a busy round, the next
//! waits a moment for its routers to come back.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use linkraft_rpc::calls::Refusal;
use linkraft_supervisor::Supervisor;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use openraft::raft::ClientWriteResult;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::Raft;
use crate::raft_types::{LogId, Payload, Types};

const QUEUED_COMMANDS: usize = 4096;
/// A group whose followers are slow or far away holds the other groups up for no longer than this.
const LONGEST_ROUND: Duration = Duration::from_millis(2);
/// A smaller round holds only a few links, so its routers probably have no more. A larger one gains
/// little from sharing its costs further.
const BUSY_ROUND_BYTES: Range<usize> = 1 << 10..64 << 10;
const LONGEST_GATHERING: Duration = Duration::from_millis(1);

struct Proposal {
    raft: Raft,
    command: Bytes,
    responder: ProgressResponder<Types, ClientWriteResult<Types>>,
    committed: oneshot::Receiver<LogId>,
}

/// There is one for each node.
#[derive(Clone)]
pub struct Proposer(mpsc::Sender<Proposal>);

impl Proposer {
    pub fn start(supervisor: &Supervisor) -> Self {
        let (proposals, queue) = mpsc::channel(QUEUED_COMMANDS);
        supervisor.spawn("proposer", run_rounds(queue));
        Self(proposals)
    }

    /// Gives the command's answer, once it is applied.
    pub async fn propose(&self, raft: &Raft, command: Bytes) -> Result<Bytes, Refusal> {
        let (responder, committed, applied) = ProgressResponder::new();
        let proposal = Proposal { raft: raft.clone(), command, responder, committed };
        self.0.try_send(proposal).map_err(|_| Refusal::Busy)?;
        match applied.await {
            Ok(Ok(response)) => Ok(response.data),
            // Only this variant means that the entry was never appended.
            Ok(Err(ClientWriteError::ForwardToLeader(_))) => Err(Refusal::NotLeader),
            _ => Err(Refusal::Undecided),
        }
    }
}

async fn run_rounds(mut queue: mpsc::Receiver<Proposal>) {
    let (mut round, mut expected) = (Vec::new(), 0);
    while queue.recv_many(&mut round, QUEUED_COMMANDS).await > 0 {
        let gather = async {
            while round.len() < expected && queue.recv_many(&mut round, QUEUED_COMMANDS).await > 0 {
            }
        };
        timeout(LONGEST_GATHERING, gather).await.ok();
        let bytes = round.iter().map(|proposal| proposal.command.len()).sum();
        let mut commits = Vec::with_capacity(round.len());
        for Proposal { raft, command, responder, committed } in round.drain(..) {
            // A group that has stopped drops the responder, which tells the caller.
            raft.client_write_ff(Payload(command), Some(responder)).await.ok();
            commits.push(committed);
        }
        let all_committed = async {
            for committed in &mut commits {
                // A command that is refused ends its part of the round too.
                committed.await.ok();
            }
        };
        timeout(LONGEST_ROUND, all_committed).await.ok();
        expected = if BUSY_ROUND_BYTES.contains(&bytes) { commits.len() + queue.len() } else { 0 };
    }
}
