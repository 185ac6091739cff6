//! What the meta group stores: the directory, and the leases of counters and machine ids.

use std::sync::Arc;

use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::leap::Skip;
use linkraft_core::{limits, snowflake};
use linkraft_schema::codec;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::{Directory, RestorePhase};
use linkraft_schema::outcome::Outcome;
use linkraft_schema::rejection::Rejection;
use linkraft_schema::state::{Counters, MachineLease, MachineLeases};
use linkraft_supervisor::Result;

use super::Machine;
use super::directory::change;
use crate::store::{Read, keys};

/// Routers renew far more often than this.
const MACHINE_LEASE_SECS: u64 = 3600;

impl Machine {
    pub fn counters(&self) -> Result<Counters> {
        Ok(self.table.get(keys::COUNTERS)?.unwrap_or_default())
    }

    pub(super) fn apply_meta(&mut self, op: MetaOp) -> Result<Outcome> {
        let Some(current) = self.directory.clone() else {
            return match op {
                MetaOp::Found(directory) => self.set_directory(directory).map(|()| Outcome::Done),
                _ => Ok(Rejection::NotFounded.into()),
            };
        };
        match &op {
            MetaOp::LeaseRange { domain, count } => {
                return self.lease_range(&current, *domain, *count);
            }
            MetaOp::LeaseMachine { holder } => return self.lease_machine(*holder),
            MetaOp::Load { saved, .. }
                if current.restore_phase(&saved.backup) == Some(RestorePhase::Fenced) =>
            {
                self.table.put(keys::COUNTERS.into(), &saved.counters)?;
            }
            MetaOp::RaiseVersion(version) => return self.raise_version(&current, *version),
            _ => {}
        }
        let mut next = Directory::clone(&current);
        let outcome = match change(&mut next, op) {
            Ok(outcome) => outcome,
            Err(rejection) => return Ok(rejection.into()),
        };
        // The whole directory travels in one message, and goes into one frame of a backup.
        let size = |directory: &Directory| codec::encoded_len(&directory.catalog.domains);
        if matches!(outcome, Outcome::Domain(_))
            && self.is_past_first_version()
            && size(&next) > size(&current).max(limits::DOMAINS_BYTES)
        {
            return Ok(Rejection::DomainsTooLarge.into());
        }
        if let Outcome::Domain(new) = &outcome
            && let Some(old) = current.catalog.domains.get(new.id as usize)
            && (new.alphabet != old.alphabet || new.drawn_length < old.drawn_length)
        {
            // The domain has never had a link, and its counter may lie beyond its new space.
            let mut counters = self.counters()?;
            counters.remove(&new.id);
            self.table.put(keys::COUNTERS.into(), &counters)?;
        }
        if next != *current {
            next.revision += 1;
            self.set_directory(next)?;
        }
        Ok(outcome)
    }

    fn raise_version(&mut self, current: &Directory, version: u8) -> Result<Outcome> {
        if !current.members_below(version).is_empty() {
            return Ok(Rejection::VersionUnsupported.into());
        }
        // This fails on a node that went back to an older release after it announced the newer.
        let cluster_version = version.try_into()?;
        if cluster_version > current.cluster_version {
            let revision = current.revision + 1;
            self.set_directory(Directory { cluster_version, revision, ..current.clone() })?;
        }
        Ok(Outcome::Done)
    }

    fn set_directory(&mut self, directory: Directory) -> Result<()> {
        self.table.put(keys::DIRECTORY.into(), &directory)?;
        self.directory = Some(Arc::new(directory));
        Ok(())
    }

    fn lease_range(
        &mut self,
        directory: &Directory,
        domain: DomainId,
        count: u64,
    ) -> Result<Outcome> {
        let space = directory.catalog.domains.get(domain as usize).map_or(0, Domain::space);
        let mut counters = self.counters()?;
        let next = counters.entry(domain).or_default();
        *next = Skip::of(&directory.catalog.leaps, space, 0).values().max(*next);
        // Near the end leases shrink, so that one router cannot hold all that is left.
        let left = u64::try_from(space).unwrap_or(u64::MAX).saturating_sub(*next);
        let range = *next..*next + count.min(left.div_ceil(8));
        *next = range.end;
        self.table.put(keys::COUNTERS.into(), &counters)?;
        Ok(Outcome::Range(range))
    }

    /// Ids that were never used go first and then the longest idle, so an id rests for as long as
    /// possible before another clock makes codes with it.
    fn lease_machine(&mut self, holder: u64) -> Result<Outcome> {
        let mut machines: MachineLeases = self.table.get(keys::MACHINES)?.unwrap_or_default();
        let now = self.totals.clock_secs;
        let held = machines.iter().find(|(_, lease)| lease.holder == holder).map(|(&id, _)| id);
        let unused = || (0..snowflake::MACHINES).find(|id| !machines.contains_key(id));
        let lapsed = || {
            let idlest = machines.iter().min_by_key(|(_, lease)| lease.renewed_secs);
            idlest
                .filter(|(_, lease)| now - lease.renewed_secs > MACHINE_LEASE_SECS)
                .map(|(&id, _)| id)
        };
        let Some(id) = held.or_else(unused).or_else(lapsed) else {
            return Ok(Rejection::NoMachineId.into());
        };
        machines.insert(id, MachineLease { holder, renewed_secs: now });
        self.table.put(keys::MACHINES.into(), &machines)?;
        Ok(Outcome::Machine(id))
    }
}
