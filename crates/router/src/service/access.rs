//! The table of what each kind of call requires of its caller.

use linkraft_core::api::Role;

/// A kind of call, as far as permission goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Describing the caller's own key. The console needs this in order to show the cluster's
    /// status, so it too works without a quorum and during a restore.
    DescribeSelf,
    /// Reading the cluster's status or the metrics. An operator needs these in order to see why
    /// nothing else works, so they work on every process, without a quorum and during a restore.
    Diagnose,
    ReadLinks,
    WriteLinks,
    PurgeLinks,
    ReadDomains,
    EditDomain,
    AddDomain,
    /// Removing a domain, or releasing a host that an import recorded.
    RemoveDomain,
    ManageKeys,
    /// Removing a node, or verifying the replicas.
    OperateCluster,
    Backup,
    Restore,
}

impl Action {
    pub(super) fn least_role(self) -> Role {
        match self {
            Self::DescribeSelf | Self::Diagnose => Role::Metrics,
            Self::ReadLinks | Self::ReadDomains => Role::Read,
            Self::WriteLinks => Role::Write,
            Self::PurgeLinks
            | Self::EditDomain
            | Self::AddDomain
            | Self::RemoveDomain
            | Self::ManageKeys
            | Self::OperateCluster
            | Self::Backup
            | Self::Restore => Role::Admin,
        }
    }

    /// Whether it reaches beyond any one domain, so that a principal tied to one may not do it.
    pub(super) fn is_cluster_wide(self) -> bool {
        match self {
            Self::Diagnose
            | Self::AddDomain
            | Self::RemoveDomain
            | Self::OperateCluster
            | Self::Backup
            | Self::Restore => true,
            Self::DescribeSelf
            | Self::ReadLinks
            | Self::WriteLinks
            | Self::PurgeLinks
            | Self::ReadDomains
            | Self::EditDomain
            | Self::ManageKeys => false,
        }
    }

    /// Whether a copy of the keys that has lapsed is good enough to allow it.
    pub(super) fn works_without_quorum(self) -> bool {
        matches!(self, Self::DescribeSelf | Self::Diagnose)
    }

    pub(super) fn works_during_restore(self) -> bool {
        self.works_without_quorum() || self == Self::Restore
    }
}
