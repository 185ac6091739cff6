//! Restoring a backup into an empty cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Body;
use futures_util::future::try_join_all;
use linkraft_core::api::{RestoreStarted, Role};
use linkraft_core::limits;
use linkraft_core::preset::Strategy;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::ShardId;
use linkraft_schema::backup::{Records, Saved, SavedDirectory};
use linkraft_schema::codec;
use linkraft_schema::command::{MetaOp, Op};
use linkraft_schema::directory::RestorePhase;
use serde::Deserialize;
use utoipa::IntoParams;

use super::body::{self, Received};
use super::caller::{Caller, NoQuery};
use super::reply::{no_content, ok};
use super::{Reply, keys};

/// Fifty days at 200 million links a day.
const COUNTER_LEAP: u64 = 10_000_000_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OfBackup {
    /// From the answer to the first step.
    backup: String,
}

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

impl Caller {
    async fn payload<T: codec::Versioned>(&self, body: Body) -> Result<(T, Received), Problem> {
        let body = body::receive(&self.router, body, limits::BACKUP_FRAME_BYTES).await?;
        let payload = codec::decode(&body.bytes).map_err(|error| match error {
            codec::Error::Newer(what) => Cause::NotUpgraded.because(format!(
                "a newer release made this backup: {what}; restore it into a cluster of that release"
            )),
            malformed => not_a_payload(malformed),
        })?;
        Ok((payload, body))
    }

    async fn check_empty(&self) -> Result<(), Problem> {
        match self.router.totals().await?.all_links() {
            0 => Ok(()),
            links => Err(Cause::Conflict.because(format!(
                "this cluster is not empty: it holds {links} links; restore into a new one"
            ))),
        }
    }

    fn restore_phase(&self, backup: &str) -> Option<RestorePhase> {
        self.router.cluster.directory().restore_phase(backup)
    }
}

/// Begin or resume a restore
#[utoipa::path(post, path = "/api/v1/restore/begin", operation_id = "beginRestore",
    request_body(description = "The payload of the backup's directory frame", content(("application/octet-stream"))),
    responses((status = 200, description = "Every other call now gets 503 until the restore finishes", body = RestoreStarted)),
)]
pub async fn begin_restore(caller: Caller, body: Body) -> Reply {
    let NoQuery {} = caller.needs_untied(Role::Admin)?;
    let (mut saved, _room): (SavedDirectory, _) = caller.payload(body).await?;
    saved.catalog.check().map_err(not_a_payload)?;
    let (cluster, backup) = (&caller.router.cluster, saved.backup.clone());
    cluster.refresh().await?;
    cluster.require(saved.cluster_version).await?;
    let phase = caller.restore_phase(&backup);
    let started = RestoreStarted {
        backup: backup.clone(),
        taken_at: saved.taken_at,
        finished: phase == Some(RestorePhase::Finished),
        revived_keys: saved
            .catalog
            .keys
            .iter()
            .map(|key| keys::info(&saved.catalog, key))
            .collect(),
    };
    if phase < Some(RestorePhase::Loading) {
        // Checked first so that a mistake never stops a live cluster, and again once none can write.
        if !cluster.directory().is_restoring() {
            caller.check_empty().await?;
        }
        cluster.write_meta(MetaOp::Fence { backup }, None).await?;
        cluster.await_routers().await;
        if let Err(problem) = caller.check_empty().await {
            cluster.write_meta(MetaOp::Unfence, None).await?;
            return Err(problem.into());
        }
        leap_counters(&mut saved);
        cluster
            .write_meta(
                MetaOp::Load { saved, keep: Arc::unwrap_or_clone(caller.key.clone()) },
                None,
            )
            .await?;
    }
    Ok(ok(&started))
}

/// Restore one frame of records
#[utoipa::path(post, path = "/api/v1/restore/records", operation_id = "restoreRecords", params(OfBackup),
    request_body(description = "The payload of a records frame", content(("application/octet-stream"))),
    responses((status = 204, description = "They are stored")),
)]
pub async fn restore_records(caller: Caller, body: Body) -> Reply {
    let OfBackup { backup } = caller.needs_untied(Role::Admin)?;
    let (Records(items), _room) = caller.payload(body).await?;
    if caller.restore_phase(&backup) != Some(RestorePhase::Loading) {
        caller.router.refresh().await?;
    }
    if caller.restore_phase(&backup) != Some(RestorePhase::Loading) {
        return Err(Cause::Conflict
            .because("no restore of this backup is under way; begin it again")
            .into());
    }
    let directory = caller.router.cluster.directory();
    let mut by_shard: BTreeMap<ShardId, Vec<Saved>> = BTreeMap::new();
    for item in items {
        if let Saved::Link { key, record, .. } = &item
            && (key.domain as usize >= directory.catalog.domains.len()
                || record.created_by > directory.catalog.last_key
                || record.url.contains(char::is_control))
        {
            return Err(not_a_payload(
                "a link has a domain or key that the backup lacks, or no valid URL",
            )
            .into());
        }
        by_shard.entry(directory.shards.shard_of(item.point())).or_default().push(item);
    }
    try_join_all(
        by_shard
            .into_iter()
            .map(|(shard, items)| caller.router.writes.write_one(shard, Op::Restore(items))),
    )
    .await?;
    Ok(no_content())
}

/// Finish a restore
#[utoipa::path(post, path = "/api/v1/restore/finish", operation_id = "finishRestore", params(OfBackup), responses(
    (status = 204, description = "The cluster serves again"),
))]
pub async fn finish_restore(caller: Caller) -> Reply {
    let OfBackup { backup } = caller.needs_untied(Role::Admin)?;
    caller.router.cluster.write_meta(MetaOp::FinishRestore { backup }, None).await?;
    caller.router.cluster.await_routers().await;
    Ok(no_content())
}
