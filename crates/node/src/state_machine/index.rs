//! Listing links newest first.
//!
//! The index has one *stream* for each domain and creating key, in order of time, and the same
//! again for each tag. A page merges the streams that its filter allows, so its cost follows the
//! number of streams and never the number of links. Links that one command made share an entry,
//! which keeps the index from doubling the writes of a create.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use linkraft_core::api::KeyId;
use linkraft_core::code::Code;
use linkraft_core::domain::DomainId;
use linkraft_core::labels;
use linkraft_core::shard::{self, LinkKey};
use linkraft_core::time::Time;
use linkraft_rpc::calls::{Filter, Listed, Position};
use linkraft_schema::codec;
use linkraft_schema::link::Record;
use linkraft_schema::state::IndexRun;
use linkraft_storage::Key;
use linkraft_supervisor::{Fatal, Result};

use super::{ANSWER_BYTES, Machine};
use crate::store::Read;
use crate::store::keys::{self, Parts};

const RUN_LINKS: usize = 128;
const TAG_HASH_BYTES: usize = 12;

type Stream = (DomainId, KeyId);

/// New links by stream and time.
#[derive(Default)]
pub struct Runs(BTreeMap<(Stream, Time), Vec<Code>>);

impl Runs {
    pub fn add(&mut self, key: &LinkKey, record: &Record) {
        self.0
            .entry(((key.domain, record.created_by), record.created_at))
            .or_default()
            .push(key.code.clone());
    }
}

/// `tag` must be folded.
fn root(tag: Option<&str>) -> Key {
    match tag {
        None => Key::from_slice(&[keys::BY_TIME]),
        Some(tag) => keys::join(&[
            &[keys::BY_TAG],
            &blake3::hash(tag.as_bytes()).as_bytes()[..TAG_HASH_BYTES],
        ]),
    }
}

fn stream_start(root: &[u8], (domain, creator): Stream) -> Key {
    keys::join(&[root, &domain.to_be_bytes(), &creator.0.to_be_bytes()])
}

/// Flips every bit but the sign, so that later times sort first. It is its own inverse.
fn invert(micros: i64) -> i64 {
    micros ^ i64::MAX
}

fn entry(root: &[u8], stream: Stream, time: Time, first_code: &[u8]) -> Key {
    keys::join(&[&stream_start(root, stream), &invert(time.micros()).to_be_bytes(), first_code])
}

/// The link that an entry's key names.
pub(super) fn first_link(entry: &[u8]) -> Result<(DomainId, &str)> {
    let mut parts = Parts(entry);
    if parts.take()? == [keys::BY_TAG] {
        parts.take::<TAG_HASH_BYTES>()?;
    }
    let domain = DomainId::from_be_bytes(parts.take()?);
    parts.take::<{ size_of::<KeyId>() + size_of::<i64>() }>()?;
    Ok((domain, parts.code()?))
}

/// The entries that list a link under these tags.
pub(super) fn tag_entries(key: &LinkKey, record: &Record, tags: &[String]) -> BTreeSet<Key> {
    let (stream, code) = ((key.domain, record.created_by), key.code.as_bytes());
    let entry = |tag: String| entry(&root(Some(&tag)), stream, record.created_at, code);
    labels::tag_set(tags).into_iter().map(entry).collect()
}

impl Machine {
    pub(super) fn index_new_links(&mut self) -> Result<()> {
        let root = root(None);
        for ((stream, time), mut codes) in std::mem::take(&mut self.unindexed.0) {
            codes.reverse();
            for (first, rest) in codes.chunks(RUN_LINKS).filter_map(<[Code]>::split_first) {
                self.table
                    .put(entry(&root, stream, time, first.as_bytes()), &IndexRun(rest.into()))?;
            }
        }
        Ok(())
    }

    pub(super) fn retag(
        &mut self,
        key: &LinkKey,
        old_tags: &[String],
        record: &Record,
    ) -> Result<()> {
        if old_tags == record.tags {
            return Ok(());
        }
        let [old, new] = [old_tags, &record.tags].map(|tags| tag_entries(key, record, tags));
        for dropped in old.difference(&new) {
            self.table.remove(dropped.clone())?;
        }
        for added in new.difference(&old) {
            self.table.put(added.clone(), &IndexRun::default())?;
        }
        Ok(())
    }

    /// The first stream from `from` on that has entries.
    fn next_stream(&self, root: &[u8], from: Stream) -> Result<Option<Stream>> {
        let mut found = None;
        self.table.scan(
            &stream_start(root, from),
            &keys::join(&[root, keys::END]),
            &mut |key, _| {
                let mut parts = Parts(&key[root.len()..]);
                found = Some((
                    DomainId::from_be_bytes(parts.take()?),
                    KeyId(u32::from_be_bytes(parts.take()?)),
                ));
                Ok(false)
            },
        )?;
        Ok(found)
    }

    fn streams(&self, root: &[u8], filter: &Filter) -> Result<Vec<Stream>> {
        let first_creator = filter.creator.unwrap_or_default();
        let (mut streams, mut from) =
            (Vec::new(), (filter.domain.unwrap_or_default(), first_creator));
        while let Some((domain, creator)) = self
            .next_stream(root, from)?
            .filter(|found| filter.domain.is_none_or(|only| only == found.0))
        {
            if filter.creator.is_none_or(|only| only == creator) {
                streams.push((domain, creator));
            }
            from = match filter.creator {
                None => (domain, KeyId(creator.0 + 1)),
                Some(only) if creator < only => (domain, only),
                Some(only) => (domain + 1, only),
            };
        }
        Ok(streams)
    }

    /// The first `count` places after `after`, in order.
    fn positions(
        &self,
        filter: &Filter,
        after: Option<&Position>,
        count: usize,
    ) -> Result<Vec<(Position, Code)>> {
        let root = root(filter.tag.as_deref().map(labels::folded).as_deref());
        let mut nearest: BinaryHeap<(Position, Code)> = BinaryHeap::new();
        for stream @ (domain, creator) in self.streams(&root, filter)? {
            let start = stream_start(&root, stream);
            let from = after.map_or(start.clone(), |after| {
                let run = match stream.cmp(&(after.domain, after.creator)) {
                    Ordering::Less => keys::END,
                    Ordering::Equal => after.run.as_bytes(),
                    Ordering::Greater => &[],
                };
                entry(&root, stream, after.created_at.0, run)
            });
            self.table.scan(&from, &keys::join(&[&start, keys::END]), &mut |key, value| {
                let mut parts = Parts(&key[start.len()..]);
                let created_at =
                    Reverse(Time::from_micros(invert(i64::from_be_bytes(parts.take()?))));
                let run = Code::from(parts.code()?);
                let IndexRun(rest) = codec::decode(value)?;
                // A split can have taken the link that the entry is named after.
                let is_own = self.points().contains(&shard::point(domain, &run));
                let codes =
                    [if is_own { run.clone() } else { Code::default() }].into_iter().chain(rest);
                for (place_in_run, code) in (0..).zip(codes).filter(|(_, code)| !code.is_empty()) {
                    let position =
                        Position { created_at, domain, creator, run: run.clone(), place_in_run };
                    if nearest.len() >= count
                        && nearest.peek().is_some_and(|(furthest, _)| *furthest < position)
                    {
                        return Ok(false);
                    }
                    if after.is_none_or(|after| position > *after) {
                        nearest.push((position, code));
                    }
                    if nearest.len() > count {
                        nearest.pop();
                    }
                }
                Ok(true)
            })?;
        }
        Ok(nearest.into_sorted_vec())
    }

    /// Looks at up to `count` links after `after`, and gives those that the filter lets through. It
    /// stops early once they are large.
    pub fn list(&self, filter: &Filter, after: Option<&Position>, count: usize) -> Result<Listed> {
        let positions = self.positions(filter, after, count)?;
        let reached = positions
            .last()
            .filter(|_| positions.len() == count)
            .map(|(position, _)| position.clone());
        let (mut listed, mut bytes) = (Listed { links: Vec::new(), examined: 0, reached }, 0);
        for (position, code) in positions {
            if bytes >= ANSWER_BYTES {
                listed.reached = listed.links.last().map(|(position, _)| position.clone());
                break;
            }
            listed.examined += 1;
            let key = LinkKey { domain: position.domain, code };
            let record = self
                .link(&key)?
                .ok_or_else(|| Fatal::damage("the index names a link that is not stored"))?;
            let is_shown = filter.with_deleted || record.deleted.is_none();
            if is_shown && filter.text.as_ref().is_none_or(|text| record.mentions(&key.code, text))
            {
                bytes += record.text_bytes();
                listed.links.push((position, self.stored(key, record)?));
            }
        }
        Ok(listed)
    }
}
