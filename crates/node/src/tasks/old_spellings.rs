//! Making the claims on spellings for the links that release 0.1.0 stored.
//!
//! A claim belongs in another shard than its link, so the upgrade of a folder cannot write it. Each
//! shard's leader reads its links once instead. Claiming twice does no harm, so after a failure the
//! leader, or the next one, starts again. Routers hold back what depends on these claims until the
//! directory says that every shard has made them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use linkraft_cluster::Session;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::ShardId;
use linkraft_rpc::calls::Refusal;
use linkraft_schema::command::{MetaOp, Op, Spelling};
use linkraft_schema::directory::Group;

use crate::control::Node;
use crate::raft::Replica;

const INTERVAL: Duration = Duration::from_millis(100);

fn unavailable(refusal: Refusal) -> Problem {
    Cause::Unavailable.because(refusal.to_string())
}

impl Node {
    pub async fn claim_old_spellings(self: Arc<Self>) {
        let mut sessions = BTreeMap::new();
        loop {
            let shards = self.cluster.directory().unclaimed_shards.clone();
            if shards.is_empty() {
                return;
            }
            for shard in shards {
                if let Ok(replica) = self.replica(Group::of(shard))
                    && replica.raft.is_leader()
                    && let Err(problem) = self.claim_for(shard, &replica, &mut sessions).await
                {
                    tracing::info!("{} has yet to claim its spellings: {problem}", replica.group);
                    tokio::time::sleep(10 * INTERVAL).await;
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn claim_for(
        &self,
        shard: ShardId,
        replica: &Replica,
        sessions: &mut BTreeMap<ShardId, Session>,
    ) -> Result<(), Problem> {
        // After these, the replica has every old link, and the directory every old domain.
        replica.read_index().await.map_err(unavailable)?;
        self.cluster.refresh().await?;
        let state = replica.state.clone();
        let view = replica.on_disk(move || state.view()).await.map_err(unavailable)?;
        let mut view = view.ok_or_else(|| unavailable(Refusal::NotHere))?;
        loop {
            let read = replica.on_disk(move || Ok((view.next_link_keys()?, view)));
            let (keys, rest) = read.await.map_err(unavailable)?;
            if keys.is_empty() {
                self.cluster.write_meta(MetaOp::SpellingsClaimed(shard), None).await?;
                return self.cluster.refresh().await.map(drop);
            }
            let directory = self.cluster.directory();
            let mut claims: BTreeMap<ShardId, Vec<Op>> = BTreeMap::new();
            for key in keys {
                let domain = directory.catalog.domains.get(key.domain as usize);
                if let Some(claim) = domain.and_then(|domain| Spelling::of(&key.code, domain)) {
                    let shard = directory.shards.shard_of(claim.key.point());
                    claims.entry(shard).or_default().push(Op::ClaimSpelling(claim));
                }
            }
            let submit = |(shard, ops): (ShardId, Vec<Op>)| {
                let session = sessions.entry(shard).or_default();
                let mut prepared = session.prepare(&self.cluster, &Vec::from_iter(&ops));
                async move { self.cluster.submit(Group::of(shard), &mut prepared).await }
            };
            try_join_all(claims.into_iter().map(submit)).await?;
            view = rest;
        }
    }
}
