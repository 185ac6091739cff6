//! Reading several runs as one.

use std::sync::Arc;

use linkraft_supervisor::{Fatal, Result};

use super::pages::Page;
use super::run::{Run, take_entry};
use super::volumes::Volumes;
use crate::engine::{Key, Write};

/// A place in a run.
struct Cursor<'a> {
    run: &'a Run,
    page_number: usize,
    /// Read only once an entry of it is wanted, so a short scan passes over most runs.
    page: Option<Page>,
    offset: usize,
    /// The entry there has this key.
    key: Key,
}

impl Cursor<'_> {
    /// Shows the entry to `visit` and moves on. The second result is false at the run's end.
    fn step(
        &mut self,
        volumes: &Volumes,
        visit: impl FnOnce(Write<'_>) -> Result<bool>,
    ) -> Result<(bool, bool)> {
        let page = match &self.page {
            Some(page) => page,
            None => self.page.insert(self.run.page(volumes, self.page_number)?),
        };
        let mut rest = &page[self.offset..];
        let wanted = visit(take_entry(&mut rest)?)?;
        if !rest.is_empty() {
            self.offset = page.len() - rest.len();
            self.key = Key::from_slice(take_entry(&mut rest)?.0);
            return Ok((wanted, true));
        }
        (self.page_number, self.page, self.offset) = (self.page_number + 1, None, 0);
        let next = self.run.first_keys.get(self.page_number);
        Ok((wanted, next.inspect(|&key| self.key = Key::from_slice(key)).is_some()))
    }
}

/// Visits the newest entry of each key from `from` on, in order, for as long as `visit` wants.
/// `runs` are oldest first. Says whether it reached their end.
pub fn scan<'a>(
    volumes: &Volumes,
    runs: &'a [Arc<Run>],
    from: &[u8],
    mut visit: impl FnMut(Write<'_>) -> Result<bool>,
) -> Result<bool> {
    // In descending order of key and then ascending order of age, so the next entry is the last's.
    let mut cursors: Vec<Box<Cursor<'_>>> = Vec::new();
    let insert = |cursors: &mut Vec<Box<Cursor<'a>>>, cursor: Box<Cursor<'a>>| {
        let is_later = |other: &Cursor<'_>| {
            other.key.cmp(&cursor.key).then(cursor.run.number.cmp(&other.run.number)).is_gt()
        };
        let place = cursors.iter().rposition(|other| is_later(other)).map_or(0, |last| last + 1);
        cursors.insert(place, cursor);
    };
    for run in runs.iter().filter(|run| run.last_key[..] >= *from) {
        let page_number = run.page_of(from);
        let key = run
            .first_keys
            .get(page_number)
            .ok_or_else(|| Fatal::damage("a stored run is empty"))?;
        let mut cursor =
            Cursor { run, page_number, page: None, offset: 0, key: Key::from_slice(key) };
        while cursor.key[..] < *from && cursor.step(volumes, |_| Ok(true))?.1 {}
        insert(&mut cursors, Box::new(cursor));
    }
    let mut is_shadowed = false;
    while let Some(mut cursor) = cursors.pop() {
        let shadows_next = cursors.last().is_some_and(|next| next.key == cursor.key);
        let (wanted, has_more) = cursor.step(volumes, |entry| Ok(is_shadowed || visit(entry)?))?;
        if !wanted {
            return Ok(false);
        } else if has_more {
            insert(&mut cursors, cursor);
        }
        is_shadowed = shadows_next;
    }
    Ok(true)
}
