//! What the meta group stores: the directory, and the leases of counters and machine ids.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::problem::Cause;
use linkraft_core::snowflake;
use linkraft_wire::command::{MetaOp, Outcome};
use linkraft_wire::directory::{Directory, RestorePhase};
use linkraft_wire::saved::Counters;

use super::directory::change;
use super::{Machine, keys};
use crate::store::Read;

/// Routers renew far more often than this.
const MACHINE_LEASE_SECS: u64 = 3600;

/// Each Snowflake machine id's holder, and when it last asked, by the group's clock.
type Machines = BTreeMap<u16, (u64, u64)>;

impl Machine {
    pub fn counters(&self) -> io::Result<Counters> {
        Ok(self.table.get(keys::COUNTERS)?.unwrap_or_default())
    }

    pub(super) fn apply_meta(&mut self, op: MetaOp) -> io::Result<Outcome> {
        let Some(current) = self.directory.clone() else {
            return match op {
                MetaOp::Found(directory) => self.set_directory(directory).map(|()| Outcome::Done),
                _ => Ok(Cause::Unavailable.because("the cluster is still being founded").into()),
            };
        };
        match &op {
            MetaOp::LeaseRange { domain, count } => {
                return self.lease_range(&current, *domain, *count);
            }
            MetaOp::LeaseMachine { holder } => return self.lease_machine(*holder),
            MetaOp::Load { saved, .. }
                if current.restore_phase(&saved.manifest.id) == Some(RestorePhase::Fenced) =>
            {
                self.table.put(keys::COUNTERS.into(), &saved.counters)?;
            }
            _ => {}
        }
        let mut next = Directory::clone(&current);
        let outcome = match change(&mut next, op) {
            Ok(outcome) => outcome,
            Err(problem) => return Ok(problem.into()),
        };
        if next != *current {
            next.version += 1;
            self.set_directory(next)?;
        }
        Ok(outcome)
    }

    fn set_directory(&mut self, directory: Directory) -> io::Result<()> {
        self.table.put(keys::DIRECTORY.into(), &directory)?;
        self.directory = Some(Arc::new(directory));
        Ok(())
    }

    fn lease_range(
        &mut self,
        directory: &Directory,
        domain: DomainId,
        count: u64,
    ) -> io::Result<Outcome> {
        let space = directory.catalog.domains.get(domain as usize).map_or(0, Domain::space);
        let mut counters = self.counters()?;
        let next = counters.entry(domain).or_default();
        // Near the end leases shrink, so that one router cannot hold all that is left.
        let left = u64::try_from(space).unwrap_or(u64::MAX).saturating_sub(*next);
        let range = *next..*next + count.min(left.div_ceil(8));
        *next = range.end;
        self.table.put(keys::COUNTERS.into(), &counters)?;
        Ok(Outcome::Range(range))
    }

    /// Ids that were never used go first and then the longest idle, so an id rests for as long as
    /// possible before another clock makes codes with it.
    fn lease_machine(&mut self, holder: u64) -> io::Result<Outcome> {
        let mut machines: Machines = self.table.get(keys::MACHINES)?.unwrap_or_default();
        let now = self.ledger.clock_secs;
        let held = machines.iter().find(|(_, lease)| lease.0 == holder).map(|(&id, _)| id);
        let unused = || (0..snowflake::MACHINES).find(|id| !machines.contains_key(id));
        let lapsed = || {
            let idlest = machines.iter().min_by_key(|(_, lease)| lease.1);
            idlest.filter(|(_, lease)| now - lease.1 > MACHINE_LEASE_SECS).map(|(&id, _)| id)
        };
        let Some(id) = held.or_else(unused).or_else(lapsed) else {
            return Ok(Cause::Unavailable
                .because("all 1,024 Snowflake machine ids were leased within the last hour")
                .into());
        };
        machines.insert(id, (holder, now));
        self.table.put(keys::MACHINES.into(), &machines)?;
        Ok(Outcome::Machine(id))
    }
}
