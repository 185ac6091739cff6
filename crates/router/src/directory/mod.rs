//! The router's copy of the directory, which holds the domains and the keys.
//!
//! Requests read the copy and do not wait for the meta group. A copy that the meta group has not
//! confirmed for [`limits::DIRECTORY_LAPSE`] has lapsed: it may lack a new host or still hold a
//! revoked key, so a request that depends on either must refresh it first.

mod domain_index;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
pub use domain_index::DomainIndex;
use linkraft_cluster::Cluster;
use linkraft_core::domain::DomainId;
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_schema::directory::Directory;
use tokio::time::Instant;

use crate::clock::AtomicInstant;

/// Anyone can force a read of the meta group by sending an unknown key, so reads are spaced out.
const REFRESH_INTERVAL: Duration = Duration::from_millis(25);

pub struct DirectoryCopy {
    cluster: Arc<Cluster>,
    index: ArcSwap<DomainIndex>,
    confirmed_at: AtomicInstant,
    /// When the last refresh started, and how it ended. The lock is held during a refresh.
    last_refresh: tokio::sync::Mutex<Option<(Instant, Result<(), Problem>)>>,
}

impl DirectoryCopy {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            index: ArcSwap::from_pointee(DomainIndex::new(cluster.directory())),
            confirmed_at: AtomicInstant::default(),
            last_refresh: Default::default(),
            cluster,
        }
    }

    /// The current version, without touching its reference count. Do not hold it across a wait.
    pub fn load(&self) -> Guard<Arc<DomainIndex>> {
        self.index.load()
    }

    /// The current version, to keep for the length of a request.
    pub fn snapshot(&self) -> Arc<DomainIndex> {
        self.index.load_full()
    }

    /// Installs a newer version, and returns the one that it replaces.
    pub fn replace(&self, directory: Arc<Directory>) -> Arc<DomainIndex> {
        self.index.swap(Arc::new(DomainIndex::new(directory)))
    }

    /// Records that the copy holds every change that was acknowledged before `as_of`.
    pub fn confirm(&self, as_of: Instant) {
        self.confirmed_at.advance_to(as_of);
    }

    /// Whether the copy was confirmed recently enough to act on.
    pub fn is_confirmed(&self, now: Instant) -> bool {
        self.confirmed_at.is_within(limits::DIRECTORY_LAPSE, now)
    }

    /// Checks an answer that was found in `domain` from a copy that had lapsed, as it has after a
    /// pause. The host may have gone to another domain meanwhile, and reaching a shard's leader
    /// brings that news. Only a miss waits for the meta group, so redirects outlast its quorum.
    pub async fn check_still_reaches(
        &self,
        authority: &str,
        domain: DomainId,
        is_miss: bool,
    ) -> Result<(), Problem> {
        if is_miss {
            Box::pin(self.refresh()).await?;
        }
        let index = self.load();
        match index.by_host(authority).or_else(|| index.by_unlisted_host(authority)) {
            Some(reached) if reached == domain => Ok(()),
            _ => Err(Cause::Unavailable.because("the host has just gone to another domain")),
        }
    }

    /// Where a visit to the root of this host leads, if its domain says.
    pub fn root_url(&self, authority: &str) -> Option<String> {
        let index = self.load();
        let unlisted =
            || index.by_unlisted_host(authority).filter(|_| self.is_confirmed(Instant::now()));
        index.domain(index.by_host(authority).or_else(unlisted)?).root_url.clone()
    }

    pub fn was_ever_confirmed(&self) -> bool {
        self.confirmed_at.is_set()
    }

    /// Brings the copy up to date with every change acknowledged before this call. Callers that
    /// wait at the same time share one read of the meta group.
    pub async fn refresh(&self) -> Result<(), Problem> {
        let asked_at = Instant::now();
        let mut last = self.last_refresh.lock().await;
        match &*last {
            Some((started, result)) if *started >= asked_at => return result.clone(),
            Some((started, _)) => tokio::time::sleep_until(*started + REFRESH_INTERVAL).await,
            None => {}
        }
        let started = Instant::now();
        last.insert((started, self.cluster.refresh().await.map(drop))).1.clone()
    }
}

/// The refusal of a request that arrives during a restore.
pub fn restoring() -> Problem {
    Cause::Restoring
        .because("a backup is being restored; if that was interrupted, run linkraft restore again")
}
