//! The codes that came up during a search for a code in another shard.
//!
//! A search for a code in one of N shards takes N draws. Keeping the others for their own shards
//! brings that down to one or two draws for each code.

use std::collections::{BTreeMap, VecDeque};

use linkraft_core::code::Code;
use linkraft_core::domain::DomainId;
use linkraft_core::shard::{self, ShardId, ShardMap, ShardRange};

/// Demand is random, so some queues run dry while others overflow. At this depth a code takes about
/// two draws with thousands of shards.
const LEAST_DEPTH: usize = 16;

/// One domain's, by shard, oldest first.
#[derive(Default)]
pub struct Spares(BTreeMap<ShardId, VecDeque<Code>>);

/// Whose codes are kept, and about how many for all shards together.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub map: &'a ShardMap,
    pub domain: DomainId,
    pub most: usize,
}

impl Spares {
    pub fn keep(&mut self, scope: Scope<'_>, code: Code) {
        let queue =
            self.0.entry(scope.map.shard_of(shard::point(scope.domain, &code))).or_default();
        if queue.len() < (scope.most / usize::from(scope.map.count())).max(LEAST_DEPTH) {
            queue.push_back(code);
        }
    }

    fn pop(&mut self, shard: Option<ShardId>) -> Option<Code> {
        let shard = shard.or_else(|| self.0.keys().next().copied())?;
        let queue = self.0.get_mut(&shard)?;
        let code = queue.pop_front();
        if queue.is_empty() {
            self.0.remove(&shard);
        }
        code
    }

    /// A code in the `wanted` range, if there is one: a spare, or else the first such that `draw` gives.
    pub fn take(
        &mut self,
        scope: Scope<'_>,
        wanted: Option<ShardRange>,
        mut draw: impl FnMut() -> Option<Code>,
    ) -> Option<Code> {
        loop {
            // A spare can have been kept for a shard that has been split since.
            let code = self.pop(wanted.map(|range| range.shard)).or_else(&mut draw)?;
            if wanted.is_none_or(|range| range.contains(shard::point(scope.domain, &code))) {
                return Some(code);
            }
            self.keep(scope, code);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_code_takes_few_draws_however_many_shards_there_are_and_however_they_split() {
        for count in [2, 64, 2048] {
            let (mut map, mut spares) = (ShardMap::even(count), Spares::default());
            let (mut draws, mut given) = (0, BTreeSet::new());
            for number in 0..100_000 {
                let point = shard::point(1, &number.to_string());
                if number % 10_000 == 0 {
                    map.cut(map.range_at(point).middle().unwrap());
                }
                let (scope, range) = (Scope { map: &map, domain: 0, most: 0 }, map.range_at(point));
                let draw = || {
                    draws += 1;
                    Some(draws.to_string().into())
                };
                let code = spares.take(scope, Some(range), draw).unwrap();
                assert!(range.contains(shard::point(0, &code)) && given.insert(code));
            }
            assert!(draws < 250_000, "{draws} draws with {count} shards");
        }
    }
}
