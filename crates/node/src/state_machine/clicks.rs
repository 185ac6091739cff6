//! Counting clicks without a random write for each.
//!
//! A batch is stored as it came, as one record, and reads add what the stored batches say to the
//! link's tally. Now and then the batches are *folded* into the tallies, a range of points at a
//! time, so that a link's many clicks cost one write and no command takes long.

use std::collections::BTreeMap;
use std::sync::Arc;

use linkraft_core::shard::{LinkKey, Point};
use linkraft_schema::clicks::{ClickBatch, Tally};
use linkraft_schema::codec;
use linkraft_schema::link::Record;
use linkraft_schema::outcome::Outcome;
use linkraft_schema::state::Fold;
use linkraft_storage::Key;
use linkraft_supervisor::Result;

use super::Machine;
use crate::store::Read;
use crate::store::keys::{self, Parts};

const FOLD_STEP_ROWS: usize = 1024;
/// Past this, a new batch pays for some folding itself, whether or not the leader asks for it.
const MOST_BATCHES: usize = 512;

/// The stored batches, by sequence number.
pub type Unfolded = BTreeMap<u64, Arc<ClickBatch>>;

fn batch_key(number: u64) -> Key {
    keys::join(&[&[keys::CLICK_BATCH], &number.to_be_bytes()])
}

pub fn load(table: &impl Read) -> Result<Unfolded> {
    let mut batches = Unfolded::new();
    table.scan(&[keys::CLICK_BATCH], &[keys::CLICK_BATCH + 1], &mut |key, value| {
        batches
            .insert(u64::from_be_bytes(Parts(&key[1..]).take()?), Arc::new(codec::decode(value)?));
        Ok(true)
    })?;
    Ok(batches)
}

/// A link's stored tally plus its clicks that are not folded yet.
pub fn tally(
    table: &impl Read,
    batches: &Unfolded,
    fold: Option<Fold>,
    key: &LinkKey,
    record: &Record,
) -> Result<Tally> {
    if record.is_purged() {
        return Ok(Tally::default());
    }
    let mut tally: Tally = table.get(&keys::of_link(keys::TALLY, key))?.unwrap_or_default();
    let point = key.point();
    let first_batch =
        fold.filter(|fold| point < fold.next_point).map_or(0, |fold| fold.last_batch + 1);
    for (_, batch) in batches.range(first_batch..) {
        batch.rows_of(key, point).for_each(|row| tally.add(batch.day, &row));
    }
    Ok(tally)
}

impl Machine {
    pub fn tally(&self, key: &LinkKey, record: &Record) -> Result<Tally> {
        tally(&self.table, &self.clicks, self.totals.fold, key, record)
    }

    /// How many batches and rows await folding.
    pub fn unfolded_clicks(&self) -> (usize, usize) {
        (self.clicks.len(), self.click_rows)
    }

    pub(super) fn add_clicks(&mut self, batch: ClickBatch) -> Result<Outcome> {
        while self.clicks.len() >= MOST_BATCHES {
            self.fold_clicks()?;
        }
        self.totals.last_click_batch += 1;
        self.table.put(batch_key(self.totals.last_click_batch), &batch)?;
        self.click_rows += batch.row_count();
        self.clicks.insert(self.totals.last_click_batch, Arc::new(batch));
        Ok(Outcome::Done)
    }

    pub(super) fn fold_clicks(&mut self) -> Result<Outcome> {
        let fold = self
            .totals
            .fold
            .unwrap_or(Fold { last_batch: self.totals.last_click_batch, next_point: 0 });
        let batches: Vec<(u64, Arc<ClickBatch>)> = self
            .clicks
            .range(..=fold.last_batch)
            .map(|(&number, batch)| (number, batch.clone()))
            .collect();
        let share = FOLD_STEP_ROWS / batches.len().max(1);
        let ends = batches
            .iter()
            .filter_map(|(_, batch)| Some(batch.rows_from(fold.next_point).nth(share)?.point));
        let last_point = ends.min().unwrap_or(Point::MAX).max(fold.next_point);

        // A link's rows are added in the order of their batches, as reads add them.
        let mut rows: Vec<_> = (batches.iter())
            .flat_map(|(_, batch)| {
                batch
                    .rows_from(fold.next_point)
                    .take_while(|row| row.point <= last_point)
                    .map(|row| (batch.day, row))
            })
            .collect();
        rows.sort_by_key(|(_, row)| (row.point, row.domain, row.code));
        for link_rows in rows.chunk_by(|(_, a), (_, b)| (a.domain, a.code) == (b.domain, b.code)) {
            let key = LinkKey { domain: link_rows[0].1.domain, code: link_rows[0].1.code.into() };
            let tally_key = keys::of_link(keys::TALLY, &key);
            let mut tally = match self.table.get(&tally_key)? {
                Some(tally) => tally,
                None if self.link(&key)?.is_some_and(|record| !record.is_purged()) => {
                    Tally::default()
                }
                None => continue,
            };
            link_rows.iter().for_each(|(day, row)| tally.add(*day, row));
            self.table.put(tally_key, &tally)?;
        }

        self.totals.fold = last_point.checked_add(1).map(|next_point| Fold { next_point, ..fold });
        if self.totals.fold.is_some() {
            return Ok(Outcome::More);
        }
        for (number, batch) in batches {
            self.click_rows -= batch.row_count();
            self.clicks.remove(&number);
            self.table.remove(batch_key(number))?;
        }
        Ok(Outcome::Done)
    }
}
