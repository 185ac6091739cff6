//! Restoring a backup into an empty cluster, in three steps: begin, records, finish.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use linkraft_core::api::RestoreStarted;
use linkraft_core::leap::Leap;
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::ShardId;
use linkraft_schema::backup::{Records, Saved, SavedDirectory};
use linkraft_schema::codec;
use linkraft_schema::command::{COMMAND_BYTES, MetaOp, Op, Spelling};
use linkraft_schema::directory::{Directory, Restore, RestorePhase};
use linkraft_schema::rejection::Rejection;

use super::{Action, Principal, Service, restore_plan};
use crate::shards::Totals;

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

/// The leap with which `saved` was loaded here, if it was.
fn leap_taken(directory: &Directory, saved: &SavedDirectory) -> Option<Leap> {
    let is_loaded = directory.restore_phase(&saved.backup) >= Some(RestorePhase::Loading);
    directory.catalog.leaps.last().copied().filter(|_| is_loaded)
}

impl Service {
    /// What [`Self::begin_restore`] would answer. It changes nothing.
    pub async fn plan_restore(
        &self,
        principal: &Principal,
        payload: &[u8],
    ) -> Result<RestoreStarted, Problem> {
        let saved = self.restorable(principal, payload).await?;
        let directory = self.cluster.directory();
        if matches!(directory.restore, Some(Restore { phase: RestorePhase::Fenced, .. })) {
            self.check_empty().await?;
        }
        let leap = leap_taken(&directory, &saved).unwrap_or_else(|| Leap::draw(saved.taken_at));
        Ok(restore_plan::report(&saved, leap, &directory, &principal.key))
    }

    /// Begins or resumes a restore, given the payload of the backup's directory frame. Nearly
    /// every other call is then refused until the restore finishes.
    pub async fn begin_restore(
        &self,
        principal: &Principal,
        payload: &[u8],
    ) -> Result<RestoreStarted, Problem> {
        let saved = self.restorable(principal, payload).await?;
        let (cluster, before) = (&self.cluster, self.cluster.directory());
        let drawn = Leap::draw(saved.taken_at);
        if before.restore_phase(&saved.backup) < Some(RestorePhase::Loading) {
            cluster.write_meta(MetaOp::Fence { backup: saved.backup.clone() }, None).await?;
            cluster.await_routers().await;
            // This is the check that counts, since no router can write once the fence is up.
            if let Err(problem) = self.check_empty().await {
                cluster.write_meta(MetaOp::Unfence, None).await?;
                return Err(problem);
            }
            let loaded = restore_plan::to_load(&saved, drawn, &cluster.directory().catalog);
            let keep = principal.key.as_ref().clone();
            cluster.write_meta(MetaOp::Load { saved: loaded, keep }, None).await?;
            // Another call may have loaded the same backup first, with a leap of its own.
            cluster.refresh().await?;
        }
        let leap = leap_taken(&cluster.directory(), &saved).unwrap_or(drawn);
        Ok(restore_plan::report(&saved, leap, &before, &principal.key))
    }

    /// The backup's directory, if this cluster can take it or has done so already.
    async fn restorable(
        &self,
        principal: &Principal,
        payload: &[u8],
    ) -> Result<SavedDirectory, Problem> {
        principal.authorize(Action::Restore)?;
        let saved: SavedDirectory = decode(payload)?;
        saved.catalog.check().map_err(not_a_payload)?;
        if saved.backup.len() > limits::NAME_CHARS {
            return Err(not_a_payload("its id is too long"));
        }
        self.cluster.refresh().await?;
        self.cluster.require(saved.cluster_version).await?;
        match &self.cluster.directory().restore {
            Some(restore) if restore.backup == saved.backup => {}
            Some(Restore { phase: RestorePhase::Loading, .. }) => {
                return Err(Rejection::OtherRestore.into());
            }
            // A fence that was left up must come down if there are links, and beginning does that.
            Some(Restore { phase: RestorePhase::Fenced, .. }) => {}
            // This keeps a mistake from stopping a live cluster.
            _ => self.check_empty().await?,
        }
        Ok(saved)
    }

    /// Stores the payload of one records frame of the backup with the id `backup`.
    pub async fn restore_records(
        &self,
        principal: &Principal,
        backup: &str,
        payload: &[u8],
    ) -> Result<(), Problem> {
        principal.authorize(Action::Restore)?;
        if self.restore_phase(backup) != Some(RestorePhase::Loading) {
            self.directory.refresh().await?;
        }
        if self.restore_phase(backup) != Some(RestorePhase::Loading) {
            return Err(
                Cause::Conflict.because("no restore of this backup is under way; begin it again")
            );
        }
        self.cluster.across_splits(|directory| self.store_frame(directory, payload)).await
    }

    async fn store_frame(&self, directory: Arc<Directory>, payload: &[u8]) -> Result<(), Problem> {
        let Records(items) = decode(payload)?;
        let mut by_shard: BTreeMap<ShardId, Vec<Saved>> = BTreeMap::new();
        for item in items {
            if let Saved::Link { key, record, .. } = &item
                && (directory.catalog.domains.get(key.domain as usize).is_none_or(|it| it.removed)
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
        // A backup of release 0.1.0 has no claims on spellings, so they are derived from its links.
        let claims = by_shard.values().flatten().filter_map(|item| match item {
            Saved::Link { key, .. } => {
                Spelling::of(&key.code, &directory.catalog.domains[key.domain as usize])
            }
            _ => None,
        });
        for claimed in self.shards.claim_all(claims.collect()).await {
            claimed?;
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
            let op = Op::Restore(part);
            self.cluster.require(op.needs()).await?;
            self.shards.writes.write(shard, vec![op]).await?.sole_outcome()?;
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
