//! Clicks in transit, and a link's tally of them. Neither holds anything about a visitor.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};
use linkraft_core::domain::DomainId;
use linkraft_core::limits;
use linkraft_core::shard::{LinkKey, Point};
use serde::{Deserialize, Serialize};

use crate::{layout, v1, versioned};

/// The referrer of a click that had none.
pub const DIRECT: &str = "(direct)";
/// Stands for the referrers that are not kept by name.
pub const OTHER_REFERRERS: &str = "(other)";

/// The kind of program that a click came from. A batch stores it by its place in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Agent {
    Desktop,
    Mobile,
    Tablet,
    Other,
    Bot,
}

const AGENTS: [Agent; 5] = [Agent::Desktop, Agent::Mobile, Agent::Tablet, Agent::Other, Agent::Bot];

/// Clicks on one link from one referrer and kind of agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub point: Point,
    pub domain: DomainId,
    pub code: &'a str,
    pub referrer: &'a str,
    pub agent: Agent,
    pub count: u32,
}

const ROW_BYTES: usize = 25;

/// One router's clicks for one shard over a few seconds.
///
/// Rows have a fixed width and are sorted by point, so a replica can store the batch as it came
/// and still find one link's clicks in it, without decoding or indexing the rest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClickBatch {
    pub day: i32,
    referrers: Vec<String>,
    /// Point (8 bytes), domain (4), count (4), the code's start (4) and length (2), referrer (2)
    /// and agent (1), big-endian.
    rows: Bytes,
    codes: String,
}

versioned!(ClickBatch, "a batch of clicks", version 1);

impl ClickBatch {
    /// The most rows that one batch holds.
    pub const ROWS: usize = 8192;

    /// `rows` are sorted by point, and at most [`Self::ROWS`].
    pub fn new<'a>(day: i32, rows: impl ExactSizeIterator<Item = Row<'a>>) -> Self {
        let mut packed = Vec::with_capacity(rows.len() * ROW_BYTES);
        let (mut codes, mut referrers) = (String::new(), Vec::new());
        let mut numbers = foldhash::HashMap::default();
        for row in rows {
            packed.put_u64(row.point);
            packed.put_u32(row.domain);
            packed.put_u32(row.count);
            packed.put_u32(codes.len() as u32);
            packed.put_u16(row.code.len() as u16);
            codes.push_str(row.code);
            packed.put_u16(*numbers.entry(row.referrer).or_insert_with(|| {
                referrers.push(row.referrer.to_owned());
                referrers.len() as u16 - 1
            }));
            packed.put_u8(row.agent as u8);
        }
        Self { day, referrers, rows: packed.into(), codes }
    }

    pub fn row_count(&self) -> usize {
        self.rows.len() / ROW_BYTES
    }

    /// The rows from `first` on, in order. Rows that point outside the batch are passed over.
    pub fn rows_from(&self, first: Point) -> impl Iterator<Item = Row<'_>> {
        let (rows, _) = self.rows.as_chunks::<ROW_BYTES>();
        let start = rows.partition_point(|row| (&row[..]).get_u64() < first);
        rows[start..].iter().filter_map(|row| {
            let mut row = &row[..];
            let (point, domain, count) = (row.get_u64(), row.get_u32(), row.get_u32());
            let (start, length) = (row.get_u32() as usize, usize::from(row.get_u16()));
            let code = self.codes.get(start..)?.get(..length)?;
            let referrer = self.referrers.get(usize::from(row.get_u16()))?;
            Some(Row {
                point,
                domain,
                code,
                referrer,
                agent: *AGENTS.get(usize::from(row.get_u8()))?,
                count,
            })
        })
    }

    /// The rows below `at`, and the others.
    pub fn divide(&self, at: Point) -> [Self; 2] {
        let rows: Vec<Row<'_>> = self.rows_from(0).collect();
        let (lower, upper) = rows.split_at(rows.partition_point(|row| row.point < at));
        [lower, upper].map(|rows| Self::new(self.day, rows.iter().copied()))
    }

    /// One link's rows. `point` is the key's.
    pub fn rows_of<'a>(&'a self, key: &'a LinkKey, point: Point) -> impl Iterator<Item = Row<'a>> {
        let same_point = self.rows_from(point).take_while(move |row| row.point == point);
        same_point.filter(|row| row.domain == key.domain && row.code == key.code)
    }
}

/// A link's statistics, of bounded size.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub clicks: u64,
    pub bots: u64,
    /// By UTC day, counted from 1970.
    pub days: BTreeMap<i32, u64>,
    pub referrers: BTreeMap<String, u64>,
    pub other_referrers: u64,
    /// By [`Agent`], without bots.
    pub devices: [u64; 4],
}

layout!(Tally { clicks } optional {
    0: bots,
    1: days,
    2: referrers,
    3: other_referrers,
    4: devices,
});
versioned!(Tally, "a link's statistics", version 2, from v1::Tally);

impl Tally {
    /// The tally of an imported link, of which only the total is known.
    pub fn imported(clicks: u64) -> Self {
        Self { clicks, ..Self::default() }
    }

    pub fn add(&mut self, day: i32, row: &Row<'_>) {
        let add = |total: &mut u64| *total = total.saturating_add(row.count.into());
        let Some(device) = self.devices.get_mut(row.agent as usize) else {
            return add(&mut self.bots);
        };
        add(device);
        add(&mut self.clicks);
        add(self.days.entry(day).or_default());
        if self.days.len() > limits::STATS_DAYS {
            self.days.pop_first();
        }
        if row.referrer == OTHER_REFERRERS {
            return add(&mut self.other_referrers);
        }
        if let Some(known) = self.referrers.get_mut(row.referrer) {
            return add(known);
        }
        // A newcomer takes the smallest place, so that a host that matters later can still rise.
        if self.referrers.len() >= limits::STATS_REFERRERS {
            let smallest =
                self.referrers.iter().min_by_key(|&(_, count)| count).map(|(host, _)| host.clone());
            let folded = smallest.and_then(|host| self.referrers.remove(&host)).unwrap_or_default();
            self.other_referrers = self.other_referrers.saturating_add(folded);
        }
        self.referrers.insert(row.referrer.into(), row.count.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row<'a>(point: Point, code: &'a str, referrer: &'a str, agent: Agent) -> Row<'a> {
        Row { point, domain: 0, code, referrer, agent, count: 2 }
    }

    #[test]
    fn a_batch_finds_one_links_rows() {
        let rows = [
            row(1, "a", DIRECT, Agent::Bot),
            row(5, "é", "x.example", Agent::Mobile),
            row(5, "same-point", DIRECT, Agent::Other),
            row(5, "é", DIRECT, Agent::Desktop),
            row(9, "c", "x.example", Agent::Tablet),
        ];
        let batch = ClickBatch::new(0, rows.into_iter());
        assert_eq!(batch.rows_from(0).collect::<Vec<_>>(), rows);
        let key = LinkKey { domain: 0, code: "é".into() };
        assert_eq!(batch.rows_of(&key, 5).collect::<Vec<_>>(), [rows[1], rows[3]]);
    }

    #[test]
    fn a_tally_stays_bounded_and_adds_up() {
        let mut tally = Tally::default();
        for n in 0..1000 {
            tally.add(n, &row(0, "a", &format!("{n}.example"), Agent::Mobile));
            tally.add(n, &row(0, "a", "big.example", Agent::Desktop));
            tally.add(n, &row(0, "a", "bot.example", Agent::Bot));
        }
        assert_eq!((tally.clicks, tally.bots), (4000, 2000));
        assert_eq!((tally.days.len(), tally.referrers.len()), (400, 32));
        assert_eq!(tally.referrers["big.example"], 2000);
        assert_eq!(tally.referrers.values().sum::<u64>() + tally.other_referrers, 4000);
        assert_eq!(tally.devices, [2000, 2000, 0, 0]);
    }
}
