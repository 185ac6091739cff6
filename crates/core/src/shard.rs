//! Which shard holds which link.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::code::Code;
use crate::domain::DomainId;

pub type ShardId = u16;

/// A place in the range of hash values that the shards divide among themselves.
pub type Point = u64;

/// What names a link for ever.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LinkKey {
    pub domain: DomainId,
    pub code: Code,
}

impl LinkKey {
    pub fn point(&self) -> Point {
        point(self.domain, &self.code)
    }
}

/// XXH3-64 of the code's UTF-8 bytes, seeded with the domain's id. Part of the stored format.
pub fn point(domain: DomainId, code: &str) -> Point {
    xxh3_64_with_seed(code.as_bytes(), domain.into())
}

/// Each shard's contiguous range of points. The ranges are recorded, not derived from the number
/// of shards, so that one of them can be split without touching the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardMap {
    /// The first point of each range, ascending from 0, and its owner.
    ranges: Vec<(Point, ShardId)>,
}

impl ShardMap {
    /// Equal ranges for shards `0..count`.
    pub fn even(count: u16) -> Self {
        let start =
            |shard: ShardId| ((u128::from(shard) << Point::BITS) / u128::from(count)) as Point;
        Self { ranges: (0..count).map(|shard| (start(shard), shard)).collect() }
    }

    pub fn count(&self) -> u16 {
        self.ranges.len() as u16
    }

    pub fn shard_of(&self, point: Point) -> ShardId {
        let after = self.ranges.partition_point(|&(start, _)| start <= point);
        self.ranges[..after].last().map_or(0, |&(_, shard)| shard)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_that_places_links_is_xxh3() {
        // From the reference implementation's test vectors: the empty input with seed 0.
        assert_eq!(point(0, ""), 0x2D06_8005_38D3_94C2);
        assert_ne!(point(0, "abc"), point(1, "abc"));
    }

    #[test]
    fn even_ranges_cover_every_point() {
        let map = ShardMap::even(3);
        let third = u64::MAX / 3;
        let owners = [0, third - 1, third, 2 * third, u64::MAX].map(|point| map.shard_of(point));
        assert_eq!(owners, [0, 0, 1, 2, 2]);
    }
}
