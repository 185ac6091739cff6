//! Bringing a group's Raft membership into line with its placement: learner, catch up, swap, remove.
//!
//! The group's own leader does this, one step at a time, from nothing but the membership and the
//! directory. So whoever leads next carries on where it stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use linkraft_cluster::Cluster;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::{Placement, ReplicaId, node_of};
use openraft::errors::{InitializeError, RaftError};
use openraft::{ChangeMembers, EmptyNode, Precondition};

use super::Replica;
use crate::raft_types::Membership;

#[derive(Debug, PartialEq, Eq)]
enum Step {
    /// Leave a joint membership that a crash left behind, or swap the voters.
    SetVoters(BTreeSet<ReplicaId>),
    AddLearners(BTreeSet<ReplicaId>),
    RemoveLearners(BTreeSet<ReplicaId>),
    /// A leader that is on its way out lets one that stays make the swap.
    HandOver(ReplicaId),
    Wait,
    Settle,
}

fn next_step(
    membership: &Membership,
    placement: &Placement,
    leader: ReplicaId,
    keeping_up: &[ReplicaId],
) -> Step {
    let wanted: BTreeSet<ReplicaId> = placement.voters.iter().copied().collect();
    let known: BTreeSet<ReplicaId> = membership.nodes().map(|(&id, _)| id).collect();
    let voters = match &membership.get_joint_config()[..] {
        [] => return Step::Wait,
        [voters] => voters,
        [.., goal] => return Step::SetVoters(goal.clone()),
    };
    if !wanted.is_subset(&known) {
        return Step::AddLearners(&wanted - &known);
    }
    if *voters == wanted {
        return if known == wanted { Step::Settle } else { Step::RemoveLearners(&known - &wanted) };
    }
    let ready: BTreeSet<ReplicaId> =
        wanted.iter().copied().filter(|id| keeping_up.contains(id)).collect();
    if !(&wanted - voters).is_subset(&ready) || ready.len() * 2 <= wanted.len() {
        return Step::Wait;
    }
    match ready.intersection(voters).next() {
        Some(&staying) if !wanted.contains(&leader) => Step::HandOver(staying),
        _ => Step::SetVoters(wanted),
    }
}

fn with_nodes(replicas: impl IntoIterator<Item = ReplicaId>) -> BTreeMap<ReplicaId, EmptyNode> {
    replicas.into_iter().map(|id| (id, EmptyNode::default())).collect()
}

impl Replica {
    /// The membership, unless a change to it is still being committed.
    fn committed_membership(&self) -> Option<Membership> {
        self.metrics(|metrics| {
            (metrics.membership_config == metrics.committed_membership_config)
                .then(|| Membership::clone(&metrics.membership_config))
        })
    }

    /// Whether this replica leads a group that is not where its placement says.
    pub fn is_misplaced(&self, placement: &Placement) -> bool {
        let differs = |membership| next_step(&membership, placement, self.id, &[]) != Step::Settle;
        self.raft.is_leader()
            && (!placement.is_settled() || self.committed_membership().is_some_and(differs))
    }

    /// Starts a founding group. Every founder gives the same first membership, so it does no harm
    /// if several do.
    pub async fn initialize(
        &self,
        placement: &Placement,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        match self.raft.initialize(with_nodes(placement.hosted())).await {
            Ok(()) | Err(RaftError::APIError(InitializeError::NotAllowed(_))) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Takes the steps that can be taken now.
    pub async fn reconfigure(&self, cluster: &Cluster) -> Result<(), Box<dyn Error + Send + Sync>> {
        // The membership is read before the directory, and each change is made only if it is still
        // the same. So a step can never come from a placement older than the last step's, which
        // could hand votes back to a replica that has since been deleted.
        while let Some(membership) = self.committed_membership() {
            cluster.refresh().await?;
            let directory = cluster.directory();
            let placement =
                directory.placement(self.group).ok_or("the group is not in the directory")?;
            let change = match next_step(&membership, placement, self.id, &self.keeping_up()) {
                Step::SetVoters(voters) => ChangeMembers::ReplaceAllVoters(voters),
                Step::AddLearners(learners) => ChangeMembers::AddNodes(with_nodes(learners)),
                Step::RemoveLearners(learners) => ChangeMembers::RemoveNodes(learners),
                Step::HandOver(to) => return Ok(self.hand_over(node_of(to)).await?),
                Step::Wait => break,
                Step::Settle => {
                    self.read_index().await?;
                    if self.committed_membership() == Some(membership) {
                        cluster
                            .write_meta(
                                MetaOp::Settle { group: self.group, epoch: placement.epoch },
                                None,
                            )
                            .await?;
                        cluster.refresh().await?;
                    }
                    break;
                }
            };
            let unchanged =
                Precondition::LastMembershipLogId { last_membership_log_id: *membership.log_id() };
            self.wake().await;
            self.raft.change_membership_if(change, false, [unchanged]).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(voters: &[&[u64]], learners: &[u64], wanted: &[u64], keeping_up: &[u64]) -> Step {
        let configs = voters.iter().map(|set| set.iter().copied().collect()).collect();
        let membership = Membership::new(
            None,
            openraft::Membership::new_with_defaults(configs, learners.to_vec()),
        );
        next_step(
            &membership,
            &Placement { voters: wanted.to_vec(), ..Placement::default() },
            1,
            keeping_up,
        )
    }

    #[test]
    fn a_replica_votes_only_once_it_has_caught_up() {
        assert_eq!(step(&[&[1, 2, 3]], &[], &[1, 2, 4], &[1, 2, 3]), Step::AddLearners([4].into()));
        assert_eq!(step(&[&[1, 2, 3]], &[4], &[1, 2, 4], &[1, 2, 3]), Step::Wait);
        assert_eq!(
            step(&[&[1, 2, 3]], &[4], &[1, 2, 4], &[1, 4]),
            Step::SetVoters([1, 2, 4].into())
        );
        assert_eq!(step(&[&[1, 2, 4]], &[], &[1, 2, 4], &[1]), Step::Settle);
    }

    #[test]
    fn a_swap_that_would_leave_no_quorum_waits() {
        assert_eq!(step(&[&[1, 2, 3]], &[], &[1, 2], &[1, 3]), Step::Wait);
    }

    #[test]
    fn what_a_crash_leaves_is_finished_first() {
        assert_eq!(
            step(&[&[1, 2, 3], &[1, 2, 4]], &[], &[1, 2, 5], &[]),
            Step::SetVoters([1, 2, 4].into())
        );
        assert_eq!(step(&[&[1, 2, 3]], &[4], &[1, 2, 3], &[]), Step::RemoveLearners([4].into()));
    }

    #[test]
    fn a_leaving_leader_hands_over_where_it_can() {
        assert_eq!(step(&[&[1, 2, 3]], &[4], &[2, 3, 4], &[1, 3, 4]), Step::HandOver(3));
        assert_eq!(step(&[&[1]], &[4], &[4], &[1, 4]), Step::SetVoters([4].into()));
    }
}
