//! The links that this router has read, and how up to date they are for each shard.
//!
//! Every shard counts its changes. The router is told which links each change touched and drops
//! them; a fill carries the count at which it was read, and is refused if the link may have changed
//! since, as far as the router knows. So a fill that races with a change cannot put the old value back.
//! Misses are never cached, which is why creates need not be streamed.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use linkraft_core::limits;
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_core::time::Time;
use linkraft_schema::contacts::Contact;
use linkraft_schema::link::Rules;
use parking_lot::Mutex;
use quick_cache::Weighter;
use tokio::time::Instant;

use super::changes::Changes;
use super::inherited::Inherited;
use super::target::Target;
use crate::clock::AtomicInstant;

/// What an entry takes besides its URL: key, slot, index and allocation overhead.
const ENTRY_BYTES: u64 = 120;

#[derive(Clone)]
struct Entry {
    target: Target,
    generation: u32,
}

#[derive(Clone)]
struct BySize;

impl Weighter<LinkKey, Entry> for BySize {
    fn weight(&self, key: &LinkKey, entry: &Entry) -> u64 {
        let Target { url, rules } = &entry.target;
        let code = if key.code.is_heap_allocated() { key.code.len() } else { 0 };
        ENTRY_BYTES
            + (code
                + url.as_ref().map_or(0, |url| url.len())
                + rules.as_ref().map_or(0, |_| size_of::<Rules>())) as u64
    }
}

#[derive(Default)]
struct Shard {
    /// The last time at which the router is sure to have known of all the shard's changes.
    confirmed_at: AtomicInstant,
    /// It stands in for `confirmed_at` until that is set.
    inherited: Option<Inherited>,
    /// Entries of another generation count as dropped.
    generation: AtomicU32,
    /// This lock is held while entries are dropped or filled.
    changes: Mutex<Changes>,
}

impl Shard {
    fn inherited(&self) -> Option<&Inherited> {
        self.inherited.as_ref().filter(|_| !self.confirmed_at.is_set())
    }
}

/// How far a shard's cached links and its replicas can be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// The shard's leader confirmed them within [`limits::FRESH_FOR`].
    Fresh,
    /// They may miss changes, but the domain would rather redirect than fail.
    Stale,
    /// They are too old to serve, so only the leader can answer.
    Expired,
}

pub struct Cache {
    entries: quick_cache::sync::Cache<LinkKey, Entry, BySize>,
    shards: Vec<Shard>,
}

impl Cache {
    /// `contacts` has an item for each shard: the last contact with its leader in an earlier run.
    pub fn new(contacts: impl IntoIterator<Item = Option<Contact>>, bytes: usize) -> Self {
        let entries = quick_cache::sync::Cache::with_weighter(bytes / 256, bytes as u64, BySize);
        let shard = |contact: Option<Contact>| Shard {
            inherited: contact.and_then(|it| Inherited::new(it, Time::now(), Instant::now())),
            ..Shard::default()
        };
        Self { entries, shards: contacts.into_iter().map(shard).collect() }
    }

    fn shard(&self, shard: ShardId) -> &Shard {
        &self.shards[usize::from(shard)]
    }

    pub fn bytes(&self) -> u64 {
        self.entries.weight()
    }

    /// Ask this before [`Self::get`], so that the entry is at least as new as the answer.
    pub fn freshness(&self, shard: ShardId, serve_stale_secs: u32, now: Instant) -> Freshness {
        let (shard, stale_for) = (self.shard(shard), Duration::from_secs(serve_stale_secs.into()));
        if shard.confirmed_at.is_within(limits::FRESH_FOR, now) {
            Freshness::Fresh
        } else if shard.confirmed_at.is_within(limits::FRESH_FOR + stale_for, now)
            || shard.inherited().is_some_and(|it| it.is_within(stale_for, Time::now(), now))
        {
            Freshness::Stale
        } else {
            Freshness::Expired
        }
    }

    pub fn get(&self, shard: ShardId, key: &LinkKey) -> Option<Target> {
        let generation = self.shard(shard).generation.load(Ordering::Acquire);
        self.entries
            .get(key)
            .filter(|entry| entry.generation == generation)
            .map(|entry| entry.target)
    }

    /// Stores a link that was read when its shard had had `changes` changes, and says whether that
    /// is recent enough.
    pub fn fill(&self, shard: ShardId, key: &LinkKey, target: &Target, changes: u64) -> bool {
        let shard = self.shard(shard);
        let known = shard.changes.lock();
        let is_recent = known.are_within(key, changes)
            && shard.inherited().is_none_or(|it| changes >= it.contact.recent.needed_for(key));
        if is_recent {
            let generation = shard.generation.load(Ordering::Acquire);
            self.entries.insert(key.clone(), Entry { target: target.clone(), generation });
        }
        is_recent
    }

    /// Whether [`Self::fill`] would take links that were read when the shard had had `changes` changes,
    /// but for the few that are known to have changed since.
    pub fn accepts(&self, shard: ShardId, changes: u64) -> bool {
        let shard = self.shard(shard);
        shard.changes.lock().lists_all_after(changes)
            && shard.inherited().is_none_or(|it| it.contact.recent.lists_all_after(changes))
    }

    /// Drops a link that this router has just changed, without waiting to be told.
    pub fn invalidate(&self, shard: ShardId, key: &LinkKey, changes: u64) {
        let mut known = self.shard(shard).changes.lock();
        known.note(changes, Some(std::slice::from_ref(key)));
        self.entries.remove(key);
    }

    /// For each shard, the count of changes up to which changed links have been dropped.
    pub fn seen(&self) -> Vec<u64> {
        self.shards.iter().map(|shard| shard.changes.lock().seen).collect()
    }

    /// Takes in a leader's report that its shard had had `changes` changes at `as_of`. Where the
    /// leader can no longer list the `changed` links, every link of the shard is dropped.
    pub fn confirm(
        &self,
        shard: ShardId,
        changes: u64,
        changed: Option<&[LinkKey]>,
        as_of: Instant,
    ) {
        let Some(shard) = self.shards.get(usize::from(shard)) else { return };
        let mut known = shard.changes.lock();
        if changes > known.seen {
            match changed {
                Some(keys) => keys.iter().for_each(|key| drop(self.entries.remove(key))),
                None => drop(shard.generation.fetch_add(1, Ordering::AcqRel)),
            }
            known.note(changes, changed);
            known.seen = changes;
        }
        shard.confirmed_at.advance_to(as_of);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link(code: &str) -> (LinkKey, Target) {
        (LinkKey { domain: 0, code: code.into() }, Target { url: Ok(code.into()), rules: None })
    }

    #[test]
    fn a_fill_that_raced_with_a_change_is_refused() {
        let (cache, (key, old)) = (Cache::new([None], 1 << 20), link("a"));
        cache.confirm(0, 5, Some(std::slice::from_ref(&key)), Instant::now());
        assert!(!cache.fill(0, &key, &old, 4));
        assert_eq!(cache.get(0, &key), None);
        assert!(cache.fill(0, &key, &old, 5));
        cache.invalidate(0, &key, 6);
        assert!(!cache.fill(0, &key, &old, 5));
        assert_eq!((cache.get(0, &key), cache.seen()), (None, vec![5]));
        assert!(cache.fill(0, &link("untouched").0, &old, 4));
    }

    #[test]
    fn a_shard_is_dropped_only_when_its_changes_cannot_be_listed() {
        let (cache, (a, target), (b, _)) =
            (Cache::new([None, None], 1 << 20), link("a"), link("b"));
        cache.fill(0, &a, &target, 0);
        cache.fill(1, &b, &target, 0);
        cache.confirm(0, 1, Some(&[link("other").0]), Instant::now());
        assert!(cache.get(0, &a).is_some());
        cache.confirm(0, 9000, None, Instant::now());
        assert_eq!((cache.get(0, &a), cache.get(1, &b)), (None, Some(target)));
    }

    #[test]
    fn an_earlier_runs_contact_allows_only_stale_reads_that_are_as_new_as_it() {
        let ((edited, target), (other, _)) = (link("a"), link("b"));
        let mut contact = Contact { at: Time::now(), changes: 5, ..Contact::default() };
        contact.recent.note_unlisted(4);
        contact.recent.note(5, &edited, 1);
        let cache = Cache::new([Some(contact)], 1 << 20);
        let freshness = |stale_secs| cache.freshness(0, stale_secs, Instant::now());
        assert_eq!([0, 3600].map(freshness), [Freshness::Expired, Freshness::Stale]);
        assert!(!cache.fill(0, &edited, &target, 4) && cache.fill(0, &edited, &target, 5));
        assert!(!cache.fill(0, &other, &target, 3) && cache.fill(0, &other, &target, 4));
        assert!(!cache.accepts(0, 3) && cache.accepts(0, 4));
    }

    #[test]
    fn staleness_runs_from_the_last_confirmation() {
        let (cache, confirmed) = (Cache::new([None], 1 << 20), Instant::now());
        assert_eq!(cache.freshness(0, 3600, confirmed), Freshness::Expired);
        cache.confirm(0, 0, None, confirmed);
        let after = |millis, stale_secs| {
            cache.freshness(0, stale_secs, confirmed + Duration::from_millis(millis))
        };
        assert_eq!([after(999, 0), after(1001, 0)], [Freshness::Fresh, Freshness::Expired]);
        assert_eq!([after(10_999, 10), after(11_001, 10)], [Freshness::Stale, Freshness::Expired]);
    }
}
