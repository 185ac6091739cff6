//! Writing to a group exactly once.

use bytes::Bytes;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::time::Time;
use linkraft_rpc::calls::Propose;
use linkraft_schema::codec;
use linkraft_schema::command::{CommandHeader, MetaOp, Op, RequestId, Retry};
use linkraft_schema::directory::Group;
use linkraft_schema::outcome::{Applied, Outcome};

use crate::Cluster;

/// Numbers the commands that one writer sends to a group, one at a time. The group remembers the
/// last one's answer, so a command can be sent again until the next is prepared.
pub struct Session(RequestId);

/// A numbered, encoded command.
pub struct Prepared {
    pub now: Time,
    command: Bytes,
    op_count: usize,
    /// Whether some attempt may have taken effect.
    in_doubt: bool,
}

impl Default for Session {
    fn default() -> Self {
        Self(RequestId { session: rand::random(), number: 0 })
    }
}

impl Session {
    /// Each operation must have passed [`Cluster::require`].
    pub fn prepare(&mut self, cluster: &Cluster, ops: &[&Op]) -> Prepared {
        self.0.number += 1;
        let (cluster_version, now) = (cluster.version(), Time::now());
        let command =
            CommandHeader { cluster_version, request: Some(self.0), now }.encode_with(ops);
        Prepared { now, command, op_count: ops.len(), in_doubt: false }
    }

    /// Starts afresh, and gives the id of the last command, whose answer the group then keeps for
    /// [`Cluster::settle`].
    pub fn abandon(&mut self) -> RequestId {
        std::mem::take(self).0
    }
}

/// The problem for an outcome that the operation cannot have.
pub fn unexpected() -> Problem {
    Cause::OutcomeUnknown.because("the store's answer does not fit the request; this is a bug")
}

impl Cluster {
    /// Has a command applied, through a failover if need be. The answer has one outcome for each
    /// operation. Once any attempt's outcome is unknown, so is every later failure's.
    pub async fn submit(&self, group: Group, prepared: &mut Prepared) -> Result<Applied, Problem> {
        let unknown = |cause: &dyn std::fmt::Display| {
            Cause::OutcomeUnknown.because(format!(
                "the write may or may not have been applied; send it again with the same Idempotency-Key ({cause})"
            ))
        };
        let propose = Propose { group, command: prepared.command.clone() };
        let (_, answer) = match self.reach_leader(group, propose, &mut prepared.in_doubt).await {
            Err(problem) if prepared.in_doubt => return Err(unknown(&problem)),
            other => other?,
        };
        let applied: Applied = codec::decode(&answer).map_err(|error| unknown(&error))?;
        if applied.outcomes.len() != prepared.op_count {
            return Err(unknown(&"a later command overtook it"));
        }
        Ok(applied)
    }

    /// Ends the doubt about an abandoned command, by sending an empty one under its id. This gives
    /// the command's outcomes if it was applied. Otherwise it gives none, and it never will be.
    pub async fn settle(&self, group: Group, request: RequestId) -> Result<Vec<Outcome>, Problem> {
        let header = CommandHeader {
            cluster_version: self.version(),
            request: Some(request),
            now: Time::now(),
        };
        let answer =
            self.ask_leader(group, Propose { group, command: header.encode_with(&[]) }).await?;
        codec::decode::<Applied>(&answer).map(|applied| applied.outcomes).map_err(|_| unexpected())
    }

    /// Applies one operation in a session of its own. A refusal is an error.
    pub async fn write_one(&self, group: Group, op: Op) -> Result<Outcome, Problem> {
        self.require(op.needs()).await?;
        let applied = self.submit(group, &mut Session::default().prepare(self, &[&op])).await?;
        op.sole_outcome(applied.outcomes)
    }

    pub async fn write_meta(&self, op: MetaOp, retry: Option<Retry>) -> Result<Outcome, Problem> {
        self.write_one(Group::META, Op::Meta { op: Box::new(op), retry }).await
    }
}
