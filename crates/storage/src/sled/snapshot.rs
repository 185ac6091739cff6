//! A snapshot of the sled engine: the runs that held a prefix at one moment.
//!
//! Runs never change, and one that a merge has replaced is deleted only once nothing holds it.

use std::ops::Bound::Included;
use std::sync::Arc;

use linkraft_supervisor::Result;

use super::volumes::Volumes;
use super::{Partitions, get_from, partition_of, scan_over};
use crate::engine::{Prefix, Reader, Visit, bounds_of};

pub struct Snapshot {
    volumes: Arc<Volumes>,
    partitions: Partitions,
}

impl Snapshot {
    pub fn take(volumes: &Arc<Volumes>, partitions: &Partitions, prefix: Prefix) -> Self {
        let (from, until) = bounds_of(prefix);
        let bounds =
            (Included(partition_of(partitions, &from).0), until.as_ref().map(|until| &until[..]));
        let needed = partitions.range::<[u8], _>(bounds);
        let partitions = needed.map(|(first_key, runs)| (first_key.clone(), runs.clone()));
        Self { volumes: volumes.clone(), partitions: partitions.collect() }
    }
}

impl Reader for Snapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        get_from(&self.volumes, &self.partitions, key)
    }

    fn scan(&self, from: &[u8], until: &[u8], visit: Visit<'_>) -> Result<()> {
        scan_over(&self.volumes, &self.partitions, (from, until), visit)
    }
}
