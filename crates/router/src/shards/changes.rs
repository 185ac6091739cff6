//! What a router knows of one shard's changes, and so which reads of it are recent enough to cache.
//!
//! A replica can be a change or two behind what the router has heard of, and stays so if the quorum is
//! lost at that moment. Its other links are still right, so the last few changed links are remembered.

use linkraft_core::shard::LinkKey;
use linkraft_schema::contacts::RecentChanges;

const REMEMBERED_CHANGES: usize = 256;

#[derive(Clone, Default)]
pub struct Changes {
    /// The links that changed up to this count have been dropped from the cache.
    pub seen: u64,
    /// The latest change known, which can be one that this router made itself.
    latest: u64,
    recent: RecentChanges,
}

impl Changes {
    /// Notes that these links had changed by `count`. `None` is for links that cannot be listed.
    pub fn note(&mut self, count: u64, keys: Option<&[LinkKey]>) {
        self.latest = self.latest.max(count);
        match keys.filter(|keys| keys.len() <= REMEMBERED_CHANGES) {
            Some(keys) => {
                keys.iter().for_each(|it| self.recent.note(count, it, REMEMBERED_CHANGES))
            }
            None => self.recent.note_unlisted(count),
        }
    }

    /// Whether every known change that a replica at `count` lacks is listed.
    pub fn lists_all_after(&self, count: u64) -> bool {
        self.recent.lists_all_after(count)
    }

    /// Whether a replica at `count` has every known change of one link.
    pub fn are_within(&self, key: &LinkKey, count: u64) -> bool {
        count >= self.latest || count >= self.recent.needed_for(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u64) -> LinkKey {
        LinkKey { domain: 0, code: number.to_string().into() }
    }

    #[test]
    fn a_replica_that_is_behind_supplies_only_links_that_are_known_not_to_have_changed() {
        let mut changes = Changes::default();
        changes.note(5, None);
        changes.note(6, Some(&[key(6)]));
        let supplies = |changes: &Changes, number, count| changes.are_within(&key(number), count);
        assert!(supplies(&changes, 0, 5) && supplies(&changes, 6, 6));
        assert!(!supplies(&changes, 6, 5) && !supplies(&changes, 0, 4));

        let last = 6 + REMEMBERED_CHANGES as u64;
        (7..=last).for_each(|count| changes.note(count, Some(&[key(count)])));
        assert!(!supplies(&changes, 6, 5) && !supplies(&changes, 7, 6));
        assert!(supplies(&changes, 0, 6));
    }
}
