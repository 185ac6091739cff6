//! Finding where a code leads.
//!
//! A link may come from the cache or from any replica that has every change which this router knows
//! of; either is as fresh as the shard's last confirmation. Only the leader can say that there is
//! no such link.

use std::sync::Arc;
use std::time::Duration;

use linkraft_cluster::Cluster;
use linkraft_core::domain::Domain;
use linkraft_core::problem::Problem;
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_core::time::Time;
use linkraft_rpc::calls::Held;
use linkraft_schema::directory::Group;
use linkraft_schema::link::{Liveness, Record};
use tokio::time::Instant;

use crate::directory::DomainIndex;
use crate::metrics::Metrics;
use crate::shards::{Freshness, Shards, Source, Target};

/// How long a leader may take before a stale answer is better than none.
const LEADER_TIMEOUT: Duration = Duration::from_millis(300);

pub struct Resolver {
    pub cluster: Arc<Cluster>,
    pub shards: Arc<Shards>,
    pub metrics: Arc<Metrics>,
}

impl Resolver {
    /// Any answer but a link is one that the shard's leader has confirmed.
    pub async fn resolve(
        &self,
        index: &DomainIndex,
        domain: &Domain,
        key: &LinkKey,
    ) -> Result<Held<Target>, Problem> {
        let shard = index.shard_of(key.point());
        let freshness =
            |shard| self.shards.cache.freshness(shard, domain.serve_stale_secs, Instant::now());
        let has_leader = self.cluster.leader(Group::of(shard)).is_some();
        // A stale cache beside a known leader may only mean that this router was paused. The leader
        // can then be reached, so the router must read from it.
        let may_skip_leader = freshness(shard) == Freshness::Fresh
            || (freshness(shard) == Freshness::Stale && !has_leader);
        let has_local_replica = || {
            let placed = index.directory.placement(Group::of(shard)).zip(self.cluster.local_node());
            placed.is_some_and(|(placement, node)| placement.replica_on(node).is_some())
        };
        if may_skip_leader
            && let Some(target) =
                self.read_copy(shard, key, !has_leader || has_local_replica()).await
        {
            return Ok(Held::Link(target));
        }

        let mut asked = std::pin::pin!(self.shards.reads.read(Source::Leader, key, false));
        let early = tokio::time::timeout(LEADER_TIMEOUT, &mut asked).await.ok();
        // Asking may have shown that the link is in a new shard.
        let shard = self.cluster.shard_of(key.point());
        if !matches!(early, Some(Ok(_)))
            && freshness(shard) != Freshness::Expired
            && let Some(target) = self.read_copy(shard, key, true).await
        {
            return Ok(Held::Link(target));
        }
        let read = match early {
            Some(read) => read?,
            None => asked.await?,
        };
        if let Held::Link((record, _)) = &read.held {
            self.remember(read.shard, key, record, read.changes).await?;
        }
        Ok(read.held.map(|(record, _)| {
            let target = Target::from(&record);
            self.shards.cache.fill(read.shard, key, &target, read.changes);
            target
        }))
    }

    /// Keeps a later run of this process from serving an older version of a link than `record`.
    async fn remember(
        &self,
        shard: ShardId,
        key: &LinkKey,
        record: &Record,
        changes: u64,
    ) -> Result<(), Problem> {
        if record.version == 1 {
            return Ok(());
        }
        Box::pin(self.cluster.remember_version(shard, key, changes)).await
    }

    /// The link as the cache or a replica has it. A link that has not started is not returned,
    /// because it gives a 404, and only the leader may cause one.
    async fn read_copy(
        &self,
        shard: ShardId,
        key: &LinkKey,
        may_ask_replica: bool,
    ) -> Option<Target> {
        let cached = self.shards.cache.get(shard, key);
        self.metrics.count_cache_read(cached.is_some());
        let target = match cached {
            None if may_ask_replica => {
                let read = self.shards.reads.read(Source::Replica, key, false).await.ok()?;
                // After a split, the caller has judged the freshness of the wrong shard.
                let (record, _) = read.held.link().filter(|_| read.shard == shard)?;
                self.remember(shard, key, &record, read.changes).await.ok()?;
                Some(Target::from(&record))
                    .filter(|target| self.shards.cache.fill(shard, key, target, read.changes))
            }
            cached => cached,
        };
        target.filter(|target| target.liveness(Time::now) != Liveness::NotStarted)
    }
}
