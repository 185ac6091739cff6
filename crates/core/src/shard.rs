//! Which shard holds which link.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::code::Code;
use crate::domain::DomainId;
use crate::limits;

const SHARDS_AN_INTERVAL: u32 = 128;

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

/// From the lowest of the points to the highest, if there are any.
pub fn span(points: impl IntoIterator<Item = Point>) -> Option<RangeInclusive<Point>> {
    let ends = points.into_iter().map(|point| (point, point));
    ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).map(|(first, last)| first..=last)
}

/// One shard's points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardRange {
    pub shard: ShardId,
    pub first: Point,
    pub last: Point,
}

impl ShardRange {
    pub fn points(self) -> RangeInclusive<Point> {
        self.first..=self.last
    }

    pub fn contains(self, point: Point) -> bool {
        self.points().contains(&point)
    }

    /// Its part of all points, from 0 to 1.
    pub fn share(self) -> f64 {
        ((self.last - self.first) as f64 + 1.0) / Point::MAX as f64
    }

    /// The first point of its upper half, unless it is too narrow to split. Stored keys hold only
    /// the first four bytes of a point, so the rest are zero.
    pub fn middle(self) -> Option<Point> {
        let half = (self.last - self.first) / 2;
        (half >= Point::MAX / limits::NARROWEST_SHARD)
            .then_some((self.first + half + 1) >> 32 << 32)
    }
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
        self.range_at(point).shard
    }

    pub fn range_at(&self, point: Point) -> ShardRange {
        self.range(self.ranges.partition_point(|&(first, _)| first <= point).saturating_sub(1))
    }

    /// In order of point.
    pub fn ranges(&self) -> impl Iterator<Item = ShardRange> {
        (0..self.ranges.len()).map(|place| self.range(place))
    }

    pub fn range_of(&self, shard: ShardId) -> Option<ShardRange> {
        self.ranges().find(|range| range.shard == shard)
    }

    fn range(&self, place: usize) -> ShardRange {
        let (first, shard) = self.ranges.get(place).copied().unwrap_or_default();
        let next = self.ranges.get(place + 1);
        ShardRange { shard, first, last: next.map_or(Point::MAX, |&(next, _)| next - 1) }
    }

    /// The interval for a chore that goes through every shard. It grows with their number, so that what
    /// the chore costs an idle cluster does not.
    pub fn stretched(&self, interval: Duration) -> Duration {
        interval * (1 + u32::from(self.count()) / SHARDS_AN_INTERVAL)
    }

    /// Whether a range begins at this point.
    pub fn is_cut_at(&self, point: Point) -> bool {
        self.range_at(point).first == point
    }

    /// Gives the points from `at` to the end of their range to a new shard, which gets the next id.
    pub fn cut(&mut self, at: Point) {
        let place = self.ranges.partition_point(|&(first, _)| first < at);
        self.ranges.insert(place, (at, self.count()));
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

    #[test]
    fn a_cut_moves_only_the_upper_half_of_one_shard() {
        let mut map = ShardMap::even(2);
        let at = map.range_of(0).unwrap().middle().unwrap();
        assert!(!map.is_cut_at(at));
        map.cut(at);
        let owners = [0, at - 1, at, 2 * at - 1, 2 * at].map(|point| map.shard_of(point));
        assert_eq!(owners, [0, 0, 2, 2, 1]);
        assert_eq!(map.ranges().map(ShardRange::share).collect::<Vec<_>>(), [0.25, 0.25, 0.5]);
        assert!(map.is_cut_at(at));
    }

    #[test]
    fn a_shard_is_halved_only_down_to_the_limit() {
        let mut map = ShardMap::even(1);
        while let Some(at) = map.range_at(0).middle() {
            map.cut(at);
        }
        assert_eq!(map.range_at(0).share(), 1.0 / limits::NARROWEST_SHARD as f64);
    }
}
