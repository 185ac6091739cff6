//! The links that this router has read, and how up to date they are for each shard.
//!
//! Every shard counts its changes. The router is told which links each change touched and drops
//! them; a fill carries the count at which it was read, and is refused if the link may have changed
//! since, as far as the router knows. So a fill that races with a change cannot put the old value back.
//! Misses are never cached, which is why creates need not be streamed.
//!
//! A split drops nothing. The child counts on from its parent's count, so it starts with a copy of what
//! the router knew of the parent.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use linkraft_core::limits;
use linkraft_core::shard::{LinkKey, ShardId, ShardMap};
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
    /// A request that began before a split can still bring the parent a link beyond this point.
    last_point: AtomicU64,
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
    fn owns(&self, key: &LinkKey) -> bool {
        key.point() <= self.last_point.load(Ordering::Acquire)
    }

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
    /// It has a place for every shard that splits could add, so reading takes no lock.
    shards: Box<[OnceLock<Box<Shard>>]>,
}

impl Cache {
    /// `contact` gives the last contact with a shard's leader in an earlier run.
    pub fn new(map: &ShardMap, contact: impl Fn(ShardId) -> Option<Contact>, bytes: usize) -> Self {
        let entries = quick_cache::sync::Cache::with_weighter(bytes / 256, bytes as u64, BySize);
        let cache =
            Self { entries, shards: (0..limits::SHARDS).map(|_| OnceLock::new()).collect() };
        for range in map.ranges() {
            let inherited =
                contact(range.shard).and_then(|it| Inherited::new(it, Time::now(), Instant::now()));
            let shard = Shard { last_point: range.last.into(), inherited, ..Shard::default() };
            cache.shards[usize::from(range.shard)].get_or_init(|| shard.into());
        }
        cache
    }

    /// Takes in a newer map. It must come before any request can see that map.
    pub fn follow_splits(&self, map: &ShardMap) {
        let mut held: Option<&Shard> = None;
        // A split gives away the top of a range, so a new shard's points were those of the range below.
        for range in map.ranges() {
            let slot = &self.shards[usize::from(range.shard)];
            if let Some(parent) = held.filter(|_| slot.get().is_none()) {
                let changes = parent.changes.lock();
                let child = Shard {
                    last_point: parent.last_point.swap(range.first - 1, Ordering::AcqRel).into(),
                    confirmed_at: parent.confirmed_at.clone(),
                    inherited: parent.inherited.clone(),
                    generation: parent.generation.load(Ordering::Acquire).into(),
                    changes: Mutex::new(changes.clone()),
                };
                slot.get_or_init(|| child.into());
            }
            held = Some(self.shard(range.shard));
        }
    }

    fn shard(&self, shard: ShardId) -> &Shard {
        self.shards[usize::from(shard)].get_or_init(Box::default)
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
        let shard = Some(self.shard(shard)).filter(|shard| shard.owns(key))?;
        let generation = shard.generation.load(Ordering::Acquire);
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
        let is_recent = shard.owns(key)
            && known.are_within(key, changes)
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
        self.shards.iter().map_while(OnceLock::get).map(|shard| shard.changes.lock().seen).collect()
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
        let Some(shard) = self.shards.get(usize::from(shard)).and_then(OnceLock::get) else {
            return;
        };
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

    fn cache(shards: u16, contact: Option<Contact>) -> Cache {
        Cache::new(&ShardMap::even(shards), |_| contact.clone(), 1 << 20)
    }

    /// A link in the lower or the upper half of the points.
    fn link_in(half: u64) -> (LinkKey, Target) {
        let mut links = (0..).map(|number: u32| link(&number.to_string()));
        links.find(|(key, _)| key.point() >> 63 == half).unwrap()
    }

    #[test]
    fn after_a_split_only_the_child_vouches_for_its_links() {
        let (cache, (key, target), before) = (cache(1, None), link_in(1), Instant::now());
        cache.confirm(0, 5, None, before);
        assert!(cache.fill(0, &key, &target, 5));
        cache.follow_splits(&ShardMap::even(2));
        assert_eq!((cache.get(0, &key), cache.get(1, &key)), (None, Some(target.clone())));
        assert_eq!(cache.seen(), [5, 5]);

        let later = before + 2 * limits::FRESH_FOR;
        cache.confirm(0, 9, None, later);
        let freshness = [0, 1].map(|shard| cache.freshness(shard, 0, later));
        assert_eq!(freshness, [Freshness::Fresh, Freshness::Expired]);
        cache.confirm(1, 6, Some(std::slice::from_ref(&key)), later);
        assert!(!cache.fill(0, &key, &target, 9) && !cache.fill(1, &key, &target, 5));
        assert_eq!(cache.get(1, &key), None);
    }

    fn link(code: &str) -> (LinkKey, Target) {
        (LinkKey { domain: 0, code: code.into() }, Target { url: Ok(code.into()), rules: None })
    }

    #[test]
    fn a_fill_that_raced_with_a_change_is_refused() {
        let (cache, (key, old)) = (cache(1, None), link("a"));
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
        let (cache, (a, target), (b, _)) = (cache(2, None), link_in(0), link_in(1));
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
        let cache = cache(1, Some(contact));
        let freshness = |stale_secs| cache.freshness(0, stale_secs, Instant::now());
        assert_eq!([0, 3600].map(freshness), [Freshness::Expired, Freshness::Stale]);
        assert!(!cache.fill(0, &edited, &target, 4) && cache.fill(0, &edited, &target, 5));
        assert!(!cache.fill(0, &other, &target, 3) && cache.fill(0, &other, &target, 4));
        assert!(!cache.accepts(0, 3) && cache.accepts(0, 4));
    }

    #[test]
    fn staleness_runs_from_the_last_confirmation() {
        let (cache, confirmed) = (cache(1, None), Instant::now());
        assert_eq!(cache.freshness(0, 3600, confirmed), Freshness::Expired);
        cache.confirm(0, 0, None, confirmed);
        let after = |millis, stale_secs| {
            cache.freshness(0, stale_secs, confirmed + Duration::from_millis(millis))
        };
        assert_eq!([after(999, 0), after(1001, 0)], [Freshness::Fresh, Freshness::Expired]);
        assert_eq!([after(10_999, 10), after(11_001, 10)], [Freshness::Stale, Freshness::Expired]);
    }
}
