//! What a router knows of one shard's changes, and so which reads of it are recent enough to cache.
//!
//! A replica can be a change or two behind what the router has heard of, and stays so if the quorum is
//! lost at that moment. Its other links are still right, so the last few changed links are remembered.

use std::collections::VecDeque;

use linkraft_core::shard::LinkKey;

const REMEMBERED_CHANGES: usize = 256;

#[derive(Default)]
pub struct Changes {
    /// The links that changed up to this count have been dropped from the cache.
    pub seen: u64,
    /// The latest change known, which can be one that this router made itself.
    latest: u64,
    /// Links that have changed, each with a count by which it had.
    recent: VecDeque<(u64, LinkKey)>,
    /// `recent` has every known change after this count.
    listed_after: u64,
}

impl Changes {
    /// Notes that these links had changed by `count`. `None` is for links that cannot be listed.
    pub fn note(&mut self, count: u64, keys: Option<&[LinkKey]>) {
        self.latest = self.latest.max(count);
        match keys.filter(|keys| keys.len() <= REMEMBERED_CHANGES) {
            Some(keys) => self.recent.extend(keys.iter().map(|key| (count, key.clone()))),
            None => self.listed_after = self.listed_after.max(count),
        }
        let surplus = self.recent.len().saturating_sub(REMEMBERED_CHANGES);
        let forgotten = self.recent.drain(..surplus).map(|(count, _)| count);
        self.listed_after = forgotten.fold(self.listed_after, u64::max);
    }

    /// Whether a replica at `count` has every known change.
    pub fn are_all_within(&self, count: u64) -> bool {
        count >= self.latest
    }

    /// Whether a replica at `count` has every known change of one link.
    pub fn are_within(&self, key: &LinkKey, count: u64) -> bool {
        let is_later = |(at, changed): &(u64, LinkKey)| *at > count && changed == key;
        self.are_all_within(count)
            || (count >= self.listed_after && !self.recent.iter().any(is_later))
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
