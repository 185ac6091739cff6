//! Restoring a backup into an empty cluster, in three steps: begin, records, finish.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use linkraft_core::api::RestoreStarted;
use linkraft_core::limits;
use linkraft_core::preset::Strategy;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::ShardId;
use linkraft_schema::backup::{Records, Saved, SavedDirectory};
use linkraft_schema::codec;
use linkraft_schema::command::{COMMAND_BYTES, MetaOp, Op};
use linkraft_schema::directory::RestorePhase;

use super::{Action, Principal, Service, keys};
use crate::shards::Totals;

/// This many values last for fifty days at 200 million links a day.
const COUNTER_LEAP: u64 = 10_000_000_000;

/// Moves each counter well past what the old cluster can have issued since the backup, so that no
/// code of a lost link is given to another URL, while leaving most of a small space usable.
fn leap_counters(saved: &mut SavedDirectory) {
    for domain in saved.catalog.domains.iter().filter(|domain| domain.strategy == Strategy::Counter)
    {
        let next = saved.counters.entry(domain.id).or_default();
        let left = u64::try_from(domain.space()).unwrap_or(u64::MAX).saturating_sub(*next);
        *next += COUNTER_LEAP.max(*next).min(left.div_ceil(8));
    }
}

fn not_a_payload(cause: impl std::fmt::Display) -> Problem {
    Cause::Malformed
        .because(format!("the body is not the payload of that frame of a backup: {cause}"))
}

fn decode<T: codec::Versioned>(payload: &[u8]) -> Result<T, Problem> {
    codec::decode(payload).map_err(|error| match error {
        // Any other first byte is far likelier to be some other file than a later format.
        codec::Error::Newer(what) if payload.starts_with(&[T::VERSION]) => Cause::NotUpgraded.because(format!(
            "a newer release made this backup: {what}; restore it into a cluster of that release"
        )),
        other => not_a_payload(other),
    })
}

impl Service {
    /// Begins or resumes a restore, given the payload of the backup's directory frame. Nearly
    /// every other call is then refused until the restore finishes.
    pub async fn begin_restore(
        &self,
        principal: &Principal,
        payload: &[u8],
    ) -> Result<RestoreStarted, Problem> {
        principal.authorize(Action::Restore)?;
        let mut saved: SavedDirectory = decode(payload)?;
        saved.catalog.check().map_err(not_a_payload)?;
        if saved.backup.len() > limits::NAME_CHARS {
            return Err(not_a_payload("its id is too long"));
        }
        let (cluster, backup) = (&self.cluster, saved.backup.clone());
        cluster.refresh().await?;
        cluster.require(saved.cluster_version).await?;
        let phase = self.restore_phase(&backup);
        let revived_keys = saved.catalog.keys.iter().map(|key| keys::info(&saved.catalog, key));
        let started = RestoreStarted {
            backup: backup.clone(),
            taken_at: saved.taken_at,
            finished: phase == Some(RestorePhase::Finished),
            revived_keys: revived_keys.collect(),
        };
        if phase < Some(RestorePhase::Loading) {
            // The first check keeps a mistake from stopping a live cluster. The second is the one
            // that counts, since no router can write once the fence is up.
            if !cluster.directory().is_restoring() {
                self.check_empty().await?;
            }
            cluster.write_meta(MetaOp::Fence { backup }, None).await?;
            cluster.await_routers().await;
            if let Err(problem) = self.check_empty().await {
                cluster.write_meta(MetaOp::Unfence, None).await?;
                return Err(problem);
            }
            leap_counters(&mut saved);
            let keep = principal.key.as_ref().clone();
            cluster.write_meta(MetaOp::Load { saved, keep }, None).await?;
        }
        Ok(started)
    }

    /// Stores the payload of one records frame of the backup with the id `backup`.
    pub async fn restore_records(
        &self,
        principal: &Principal,
        backup: &str,
        payload: &[u8],
    ) -> Result<(), Problem> {
        principal.authorize(Action::Restore)?;
        let Records(items) = decode(payload)?;
        if self.restore_phase(backup) != Some(RestorePhase::Loading) {
            self.directory.refresh().await?;
        }
        if self.restore_phase(backup) != Some(RestorePhase::Loading) {
            return Err(
                Cause::Conflict.because("no restore of this backup is under way; begin it again")
            );
        }
        let directory = self.cluster.directory();
        let mut by_shard: BTreeMap<ShardId, Vec<Saved>> = BTreeMap::new();
        for item in items {
            if let Saved::Link { key, record, .. } = &item
                && (key.domain as usize >= directory.catalog.domains.len()
                    || record.created_by > directory.catalog.last_key
                    || record.url.contains(char::is_control))
            {
                return Err(not_a_payload(
                    "a link has a domain or key that the backup lacks, or no valid URL",
                ));
            }
            if !item.is_within_limits() {
                return Err(not_a_payload("a record is larger than any that a cluster holds"));
            }
            by_shard.entry(directory.shards.shard_of(item.point())).or_default().push(item);
        }
        let store = |(shard, items)| self.store_in(shard, items);
        try_join_all(by_shard.into_iter().map(store)).await.map(drop)
    }

    /// A frame can be many times as large as a command should be, so this sends it in parts.
    async fn store_in(&self, shard: ShardId, items: Vec<Saved>) -> Result<(), Problem> {
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            let (mut part, mut bytes) = (Vec::new(), 0);
            while let Some(item) = items.next_if(|_| bytes < COMMAND_BYTES) {
                bytes += codec::encoded_len(&item);
                part.push(item);
            }
            self.shards.writes.write_one(shard, Op::Restore(part)).await?;
        }
        Ok(())
    }

    /// Returns once every router serves again.
    pub async fn finish_restore(&self, principal: &Principal, backup: &str) -> Result<(), Problem> {
        principal.authorize(Action::Restore)?;
        self.cluster.write_meta(MetaOp::FinishRestore { backup: backup.into() }, None).await?;
        self.cluster.await_routers().await;
        Ok(())
    }

    async fn check_empty(&self) -> Result<(), Problem> {
        match Totals::fetch(&self.cluster).await?.all_links() {
            0 => Ok(()),
            links => Err(Cause::Conflict.because(format!(
                "this cluster is not empty: it holds {links} links; restore into a new one"
            ))),
        }
    }

    fn restore_phase(&self, backup: &str) -> Option<RestorePhase> {
        self.cluster.directory().restore_phase(backup)
    }
}
