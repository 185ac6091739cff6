//! Which points a shard owns, and the decision to give half of them away.

use std::ops::RangeInclusive;

use linkraft_core::shard::Point;
use linkraft_schema::outcome::Outcome;
use linkraft_schema::split::{Cut, Split};
use linkraft_schema::state::Totals;
use linkraft_supervisor::Result;

use super::Machine;
use super::divider::LinkCounts;
use crate::store::{Table, keys};

impl Machine {
    /// It covers the shard's points, and no point of a link that the shard has given away.
    pub(super) fn points(&self) -> RangeInclusive<Point> {
        let Totals { origin, cut, .. } = self.totals;
        origin.map_or(0, |origin| origin.at)..=cut.map_or(Point::MAX, |cut| cut.at - 1)
    }

    /// Refuses a request that was made for the shard as it was before a split, or for its parent.
    /// `needed` gives the request's points, and is not called in a shard that no split has touched.
    pub fn check_owns(
        &self,
        needed: impl FnOnce() -> Option<RangeInclusive<Point>>,
    ) -> Result<(), Cut> {
        let Totals { origin, cut, .. } = self.totals;
        let Some(needed) = origin.or(cut).and_then(|_| needed()) else { return Ok(()) };
        let below = origin.filter(|origin| *needed.start() < origin.at);
        cut.filter(|cut| *needed.end() >= cut.at).or(below).map_or(Ok(()), Err)
    }

    /// Whether applying the plan would split the shard.
    pub(super) fn would_split(&self, Cut { id, at }: Cut) -> bool {
        id > self.totals.last_split && at > *self.points().start() && self.points().contains(&at)
    }

    /// The table is divided once the command has ended; see [`Self::halves`].
    pub(super) fn split(&mut self, split: Split) -> Outcome {
        if !self.would_split(split.cut) {
            return self.cancel_split(split.cut.id);
        }
        self.due_split = Some(split);
        Outcome::Divided(true)
    }

    pub(super) fn cancel_split(&mut self, id: u64) -> Outcome {
        self.totals.last_split = self.totals.last_split.max(id);
        Outcome::Divided(self.totals.cut.is_some_and(|cut| cut.id == id))
    }

    /// The parent and the child after a split, over tables that hold all but their totals.
    pub(super) fn halves(
        &self,
        cut: Cut,
        [lower, upper]: [Table; 2],
        [lower_links, upper_links]: LinkCounts,
    ) -> Result<[Self; 2]> {
        let load = |mut table: Table, totals: Totals| {
            table.put(keys::TOTALS.into(), &totals)?;
            Self::load(table)
        };
        let shared = || Totals { last_split: cut.id, ..self.totals.clone() };
        Ok([
            load(lower, Totals { links: lower_links, cut: Some(cut), ..shared() })?,
            load(upper, Totals { links: upper_links, origin: Some(cut), ..shared() })?,
        ])
    }
}
