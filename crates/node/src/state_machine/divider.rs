//! Which half of a splitting shard each stored key goes to.
//!
//! That depends on nothing but the key and its value. So the halves are the same on every replica,
//! whichever keys it had in memory and whichever on disk.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use linkraft_core::code::Code;
use linkraft_core::domain::DomainId;
use linkraft_core::shard::{self, Point};
use linkraft_schema::clicks::ClickBatch;
use linkraft_schema::codec;
use linkraft_schema::state::{IndexRun, RetryClaim};
use linkraft_storage::Write;
use linkraft_supervisor::{Fatal, Result};

use super::index;
use crate::store::keys::{self, Parts};

/// How many links of each domain the lower and the upper half have.
pub type LinkCounts = [BTreeMap<DomainId, u64>; 2];

/// Gets the half, 0 or 1, and what to write there under the same key.
pub type Put<'a> = &'a mut dyn FnMut(usize, Option<&[u8]>);

pub struct Divider {
    /// The points of both halves together.
    held: RangeInclusive<Point>,
    at: Point,
    /// Counted from the index by time. It names each link once, and each of its keys is written once.
    pub links: LinkCounts,
}

impl Divider {
    pub fn new(held: RangeInclusive<Point>, at: Point) -> Self {
        Self { held, at, links: LinkCounts::default() }
    }

    /// One for the same split, which has counted nothing.
    pub fn fresh(&self) -> Self {
        Self::new(self.held.clone(), self.at)
    }

    /// Takes in the counts of a divider that has seen other writes.
    pub fn add(&mut self, other: Self) {
        for (own, more) in self.links.iter_mut().zip(other.links) {
            more.into_iter().for_each(|(domain, count)| *own.entry(domain).or_default() += count);
        }
    }

    fn half_of(&self, point: Point) -> usize {
        usize::from(point >= self.at)
    }

    /// Every kind of key is listed, so that a new one cannot be left behind without notice.
    pub fn divide(&mut self, (key, value): Write<'_>, put: Put<'_>) -> Result<()> {
        match (key, value) {
            // Each half gets its own when the split is applied.
            (keys::HEADER | keys::TOTALS, _) => {}
            ([keys::LINK | keys::TALLY | keys::URL_CLAIM | keys::SPELLING, rest @ ..], _) => {
                let top = u32::from_be_bytes(Parts(rest).take()?);
                put(self.half_of(Point::from(top) << 32), value);
            }
            // A command is only ever resent to the shard that it was first sent to.
            ([keys::EXPIRING, _, _, _, _, keys::SESSION, ..], _) => put(0, value),
            ([keys::EXPIRING, _, _, _, _, keys::RETRY_CLAIM, ..], Some(stored)) => {
                let half = self.half_of(codec::decode::<RetryClaim>(stored)?.point);
                put(half, value);
                // A restore can replace a claim by one with another point.
                put(1 - half, None);
            }
            ([keys::CLICK_BATCH, ..], Some(stored)) => {
                for (half, batch) in (0..).zip(codec::decode::<ClickBatch>(stored)?.divide(self.at))
                {
                    put(half, Some(&codec::encode(&batch)));
                }
            }
            ([keys::EXPIRING | keys::CLICK_BATCH, ..], None) => {
                (0..2).for_each(|half| put(half, None))
            }
            ([keys::BY_TAG, ..], _) => {
                let (domain, code) = index::first_link(key)?;
                put(self.half_of(shard::point(domain, code)), value);
            }
            ([keys::BY_TIME, ..], Some(stored)) => {
                self.divide_run(key, codec::decode(stored)?, put)?
            }
            _ => return Err(Fatal::damage("a shard's key is of no known kind")),
        }
        Ok(())
    }

    /// Each half keeps the entry's key and its own links' places, so that cursors stay right.
    fn divide_run(&mut self, key: &[u8], IndexRun(rest): IndexRun, put: Put<'_>) -> Result<()> {
        let (domain, first) = index::first_link(key)?;
        let half_of = |code: &str| self.half_of(shard::point(domain, code));
        let (mut runs, mut counts) = ([Vec::new(), Vec::new()], [0, 0]);
        // After an earlier split the key can name a link that is in neither half.
        if self.held.contains(&shard::point(domain, first)) {
            counts[half_of(first)] += 1;
        }
        for (place, code) in rest.into_iter().enumerate().filter(|(_, code)| !code.is_empty()) {
            let half = half_of(&code);
            runs[half].resize(place, Code::default());
            runs[half].push(code);
            counts[half] += 1;
        }
        for (half, run) in runs.into_iter().enumerate().filter(|&(half, _)| counts[half] > 0) {
            *self.links[half].entry(domain).or_default() += counts[half];
            put(half, Some(&codec::encode(&IndexRun(run))));
        }
        Ok(())
    }
}
