//! Finding where a code leads.
//!
//! A link may come from the cache or from any replica that has every change which this router
//! knows of; either is as fresh as the shard's last proof. Only the leader can say that there is
//! no such link.

use std::time::Duration;

use linkraft_core::domain::Domain;
use linkraft_core::problem::Problem;
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_schema::directory::Group;
use linkraft_schema::link::Liveness;
use tokio::time::Instant;

use crate::cache::{Standing, Target};
use crate::reads::Source;
use crate::router::Router;
use crate::sites::Sites;

/// How long a leader may take before a stale answer is better than none.
const LEADER_PATIENCE: Duration = Duration::from_millis(300);

impl Router {
    /// `None` is a confirmed miss.
    pub(super) async fn resolve(
        &self,
        sites: &Sites,
        domain: &Domain,
        key: &LinkKey,
    ) -> Result<Option<Target>, Problem> {
        let shard = sites.shard_of(key.point());
        let standing = || self.cache.standing(shard, domain.serve_stale_secs, Instant::now());
        let is_led = self.cluster.leader(Group::of(shard)).is_some();
        // A stale router that still has a leader may only have been held up, and then owes the truth.
        let may_skip_leader =
            standing() == Standing::Fresh || (standing() == Standing::Stale && !is_led);
        let is_held_here = || {
            let placed = sites.directory.placement(Group::of(shard)).zip(self.cluster.local_node());
            placed.is_some_and(|(placement, node)| placement.replica_on(node).is_some())
        };
        if may_skip_leader
            && let Some(target) = self.known(shard, key, !is_led || is_held_here()).await
        {
            return Ok(Some(target));
        }

        let mut asked = std::pin::pin!(self.reads.read(shard, Source::Leader, key.clone(), false));
        let early = tokio::time::timeout(LEADER_PATIENCE, &mut asked).await.ok();
        if !matches!(early, Some(Ok(_)))
            && standing() != Standing::Lapsed
            && let Some(target) = self.known(shard, key, true).await
        {
            return Ok(Some(target));
        }
        let read = match early {
            Some(read) => read?,
            None => asked.await?,
        };
        let target = read.link.map(|(record, _)| Target::from(&record));
        Ok(target.inspect(|target| _ = self.cache.fill(shard, key, target, read.changes)))
    }

    /// The link as the cache or a replica has it. One that has not started would be a 404, so that
    /// is left to the leader too.
    async fn known(&self, shard: ShardId, key: &LinkKey, may_ask_replica: bool) -> Option<Target> {
        let cached = self.cache.get(shard, key);
        self.metrics.count_cache_read(cached.is_some());
        let target = match cached {
            None if may_ask_replica => {
                let read =
                    self.reads.read(shard, Source::Replica, key.clone(), false).await.ok()?;
                Some(Target::from(&read.link?.0))
                    .filter(|target| self.cache.fill(shard, key, target, read.changes))
            }
            cached => cached,
        };
        target.filter(|target| target.life() != Liveness::NotStarted)
    }
}
