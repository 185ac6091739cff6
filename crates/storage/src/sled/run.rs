//! A *run*: sorted entries that are written once, in pages of their own, and never changed.
//!
//! An entry is its key's length (2 bytes), its value's length plus one or else 0 for a removal
//! (4 bytes), the key and the value. A summary of each run is stored too, and stays in memory.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use linkraft_schema::{codec, versioned};
use linkraft_supervisor::{Fatal, Result};
use serde::{Deserialize, Serialize};

use super::filter::{Filter, KeyHash};
use super::pages::{PAGE_BYTES, Page, Pages};
use super::volumes::{Volumes, WriterState};
use crate::engine::Write;

const ENTRY_HEAD_BYTES: usize = 6;
/// Then a run's number.
const SUMMARY: u8 = 1;
/// Then a page's number.
const PAGE: u8 = 2;

#[derive(Default, Serialize, Deserialize)]
pub struct Run {
    /// That of its first page. A later run has a higher one.
    pub number: u64,
    #[serde(skip)]
    pub volume: usize,
    /// The first key of its partition.
    pub partition: Vec<u8>,
    pub entries: u64,
    /// How many of them replace or remove an entry of an older run.
    pub shadowing: u64,
    pub bytes: u64,
    pub first_keys: Vec<Box<[u8]>>,
    pub last_key: Box<[u8]>,
    filter: Filter,
}

versioned!(Run, "a run's summary", version 1);

/// Seven bytes, which is the most that sled's index holds without an allocation.
fn name(kind: u8, number: u64) -> [u8; 7] {
    let [_, _, a, b, c, d, e, f] = number.to_be_bytes();
    [kind, a, b, c, d, e, f]
}

/// Takes the first entry off `page`.
pub fn take_entry<'a>(page: &mut &'a [u8]) -> Result<Write<'a>> {
    let mut take = || {
        let (key, value) = (page.try_get_u16().ok()?, page.try_get_u32().ok()?);
        let key = page.split_off(..usize::from(key))?;
        let value = value.checked_sub(1).map(|length| page.split_off(..length as usize));
        Some((key, value.map_or(Some(None), |value| value.map(Some))?))
    };
    take().ok_or_else(|| Fatal::damage("a stored page is cut short"))
}

impl Run {
    fn at(state: &WriterState, partition: &[u8]) -> Self {
        Self {
            number: state.next_page,
            volume: state.volume,
            partition: partition.into(),
            ..Self::default()
        }
    }

    /// The number after its last page's.
    pub fn end(&self) -> u64 {
        self.number + self.first_keys.len() as u64
    }

    pub fn load_all(pages: &Pages, volume: usize) -> Result<Vec<Self>> {
        let mut runs = Vec::new();
        pages.each_named(SUMMARY, |summary| {
            runs.push(Self { volume, ..codec::decode(summary)? });
            Ok(())
        })?;
        Ok(runs)
    }

    pub fn may_have(&self, key: KeyHash) -> bool {
        self.filter.may_have(key)
    }

    pub fn page_of(&self, key: &[u8]) -> usize {
        self.first_keys.partition_point(|first| first[..] <= *key).saturating_sub(1)
    }

    pub fn page(&self, volumes: &Volumes, page: usize) -> Result<Page> {
        (volumes.get(self.volume)?)
            .get(&name(PAGE, self.number + page as u64))?
            .ok_or_else(|| Fatal::damage("a stored page is missing"))
    }

    /// `Some(None)` where the run removes the key.
    pub fn get(&self, volumes: &Volumes, key: &[u8]) -> Result<Option<Option<Vec<u8>>>> {
        let page = self.page(volumes, self.page_of(key))?;
        let mut rest = &page[..];
        while !rest.is_empty() {
            let (found, value) = take_entry(&mut rest)?;
            // Neighbours share their first bytes, and seldom their last.
            if found.last() == key.last() && found == key {
                return Ok(Some(value.map(<[u8]>::to_vec)));
            }
        }
        Ok(None)
    }

    pub fn delete(&self, pages: &Pages) -> Result<()> {
        pages.remove([name(SUMMARY, self.number)])?;
        pages.remove((self.number..self.end()).map(|page| name(PAGE, page)))
    }
}

/// Makes entries that come in order into a partition's newest run. With no older run there, it
/// cuts them into several partitions instead, of about `piece_bytes` each.
pub struct Writer<'a> {
    volumes: &'a Volumes,
    state: &'a mut WriterState,
    older: &'a [Arc<Run>],
    piece_bytes: u64,
    finished: Vec<Run>,
    run: Run,
    last_key: Vec<u8>,
    hashes: Vec<KeyHash>,
    page: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(
        volumes: &'a Volumes,
        state: &'a mut WriterState,
        partition: &[u8],
        older: &'a [Arc<Run>],
        piece_bytes: u64,
    ) -> Self {
        let (run, (finished, last_key, hashes, page)) =
            (Run::at(state, partition), Default::default());
        Self { volumes, state, older, piece_bytes, finished, run, last_key, hashes, page }
    }

    pub fn add(&mut self, (key, value): Write<'_>) -> Result<()> {
        let hash = KeyHash::of(key);
        let shadows = self.older.iter().any(|run| run.may_have(hash));
        if value.is_none() && !shadows {
            return Ok(());
        }
        let bytes = ENTRY_HEAD_BYTES + key.len() + value.map_or(0, <[u8]>::len);
        if self.older.is_empty() && self.run.bytes + bytes as u64 > self.piece_bytes {
            self.end_run(key)?;
        } else if self.page.len() + bytes > PAGE_BYTES {
            self.end_page()?;
        }
        if self.page.is_empty() {
            self.run.first_keys.push(key.into());
        }
        self.page.put_u16(key.len().try_into().map_err(Fatal::damage)?);
        self.page
            .put_u32(value.map_or(0, |value| value.len() + 1).try_into().map_err(Fatal::damage)?);
        self.page.put_slice(key);
        self.page.put_slice(value.unwrap_or_default());
        self.hashes.push(hash);
        key.clone_into(&mut self.last_key);
        self.run.entries += 1;
        self.run.shadowing += u64::from(shadows);
        self.run.bytes += bytes as u64;
        Ok(())
    }

    fn end_page(&mut self) -> Result<()> {
        if !self.page.is_empty() {
            self.volumes.get(self.run.volume)?.put(&name(PAGE, self.run.end() - 1), &self.page)?;
            self.page.clear();
        }
        Ok(())
    }

    fn end_run(&mut self, next_partition: &[u8]) -> Result<()> {
        self.end_page()?;
        if self.run.entries > 0 {
            self.state.next_page = self.run.end();
            let mut run = std::mem::replace(&mut self.run, Run::at(self.state, next_partition));
            (run.last_key, run.filter) = (self.last_key[..].into(), Filter::of(&self.hashes));
            self.hashes.clear();
            self.volumes.get(run.volume)?.put(&name(SUMMARY, run.number), &codec::encode(&run))?;
            self.state.add_run(&run);
            self.finished.push(run);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Run>> {
        self.end_run(&[]).map(|()| self.finished)
    }
}
