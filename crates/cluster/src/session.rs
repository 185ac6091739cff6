//! Writing to a group exactly once.

use std::time::Duration;

use bytes::Bytes;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::time::Time;
use linkraft_rpc::calls::Propose;
use linkraft_schema::codec;
use linkraft_schema::command::{CommandHeader, MetaOp, Op, RequestId, Retry};
use linkraft_schema::directory::Group;
use linkraft_schema::outcome::{Applied, Outcome};

use crate::Cluster;

pub const RESEND_PAUSE: Duration = Duration::from_millis(200);

/// Numbers the commands that one writer sends, one at a time. A group remembers the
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
    ///
    /// A command is only ever resent to the same group, which keeps its sessions when it splits. An
    /// operation that it refuses for a split was never applied, and can go into a new command.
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
        if let Some(cut) = applied.outcomes.iter().find_map(Outcome::cut) {
            self.learn_cut(cut).await;
        }
        Ok(applied)
    }

    /// Has each operation applied once by the shard that owns it, however long that takes. It is for
    /// writes that nobody waits for.
    pub async fn deliver(&self, session: &mut Session, mut ops: Vec<Op>) {
        while let Some(first) = ops.first() {
            let (start, end) = first.points().unwrap_or(0..=0).into_inner();
            let range = self.directory().shards.range_at(start);
            if let Op::Clicks(batch) = first
                && end > range.last
            {
                let halves = batch.divide(range.last + 1).map(Op::Clicks);
                ops.splice(..1, halves);
                continue;
            }
            let is_own = |op: &mut Op| range.contains(op.first_point());
            let sent: Vec<Op> = ops.extract_if(.., is_own).collect();
            let mut prepared = session.prepare(self, &Vec::from_iter(&sent));
            let applied = loop {
                match self.submit(Group::of(range.shard), &mut prepared).await {
                    Ok(applied) => break applied,
                    Err(problem) => tracing::debug!("a write in the background waits: {problem}"),
                }
                tokio::time::sleep(RESEND_PAUSE).await;
            };
            let refused =
                sent.into_iter().zip(applied.outcomes).filter(|(_, it)| it.cut().is_some());
            ops.extend(refused.map(|(op, _)| op));
        }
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
