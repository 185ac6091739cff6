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
        self.totals.first_point..=self.totals.cut.map_or(Point::MAX, |cut| cut.at - 1)
    }

    /// Refuses a request from a router that knows the shard as it was before a split. `last` gives the
    /// highest point that the request needs, and is not called in a shard that has never been cut.
    pub fn check_owns(&self, last: impl FnOnce() -> Option<Point>) -> Result<(), Cut> {
        match self.totals.cut {
            Some(cut) if last().is_some_and(|last| last >= cut.at) => Err(cut),
            _ => Ok(()),
        }
    }

    /// Whether applying the plan would split the shard.
    pub(super) fn would_split(&self, Cut { id, at }: Cut) -> bool {
        id > self.totals.last_split && at > self.totals.first_point && self.points().contains(&at)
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
            load(upper, Totals { links: upper_links, first_point: cut.at, ..shared() })?,
        ])
    }
}
