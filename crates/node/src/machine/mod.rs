//! The state machine: what applying a command does to a table.
//!
//! It is a function of the table and the command alone. It reads no clock and draws no random
//! number, so every replica reaches the same contents, byte for byte.

mod clicks;
mod directory;
mod expiring;
mod export;
mod index;
pub mod keys;
mod links;
mod meta;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
pub use export::Exporter;
use linkraft_core::domain::DomainId;
use linkraft_core::problem::Cause;
use linkraft_core::shard::LinkKey;
use linkraft_core::time::Time;
use linkraft_wire::codec;
use linkraft_wire::command::{Applied, Command, Op, Outcome};
use linkraft_wire::directory::Directory;
use serde::{Deserialize, Serialize};

use crate::engine::Key;
use crate::store::{Read, Table};

/// A small request can find a large link, so answers need a bound of their own.
pub const ANSWER_BYTES: usize = 4 << 20;

pub struct Machine {
    table: Table,
    ledger: Ledger,
    clicks: clicks::Unfolded,
    click_rows: usize,
    /// Meta's stored directory, decoded.
    directory: Option<Arc<Directory>>,
    /// The links that the command being applied has made.
    unindexed: index::Runs,
    changed: Vec<LinkKey>,
    mark: Option<u64>,
}

/// The group's running totals. They change with every command, so they are kept decoded and put
/// into the table only when it is copied.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Ledger {
    /// Seconds that the group's leaders have seen pass, on their monotonic clocks.
    clock_secs: u64,
    changes: u64,
    /// Links and tombstones.
    links: BTreeMap<DomainId, u64>,
    /// Where removing expired records goes on.
    swept_to: Vec<u8>,
    last_click_batch: u64,
    fold: Option<clicks::Fold>,
}

impl Machine {
    pub fn load(table: Table) -> io::Result<Self> {
        let clicks = clicks::load(&table)?;
        Ok(Self {
            ledger: table.get(keys::LEDGER)?.unwrap_or_default(),
            click_rows: clicks.values().map(|batch| batch.row_count()).sum(),
            clicks,
            directory: table.get(keys::DIRECTORY)?,
            table,
            unindexed: index::Runs::default(),
            changed: Vec::new(),
            mark: None,
        })
    }

    /// Applies an encoded `Command` and gives the encoded `Applied`.
    pub fn apply(&mut self, command: &[u8]) -> io::Result<Bytes> {
        let Command { request, now, ops }: Command = codec::decode(command)?;
        if let Some(request) = request
            && let Some((last, answer)) = self.last_answer(request.session)?
        {
            if request.number == last {
                return Ok(answer);
            } else if request.number < last {
                return Ok(codec::encode(&Applied {
                    outcomes: Vec::new(),
                    changes: self.ledger.changes,
                }));
            }
        }
        let (mut outcomes, mut answer_bytes) = (Vec::with_capacity(ops.len()), 0);
        for op in ops {
            let outcome = if answer_bytes < ANSWER_BYTES {
                self.apply_op(op, now)?
            } else {
                Cause::Overloaded
                    .because("the links asked for together are too large for one answer; try again")
                    .into()
            };
            if let Outcome::Link(link) = &outcome {
                answer_bytes += link.record.text_bytes();
            }
            outcomes.push(outcome);
        }
        self.index_new_links()?;
        let answer = codec::encode(&Applied { outcomes, changes: self.ledger.changes });
        if let Some(request) = request {
            self.remember_answer(request, &answer)?;
        }
        Ok(answer)
    }

    fn apply_op(&mut self, op: Op, now: Time) -> io::Result<Outcome> {
        match op {
            Op::Create(create) => self.create(create, now),
            Op::Change { key, change, by, retry } => {
                self.once(retry, |machine| machine.change(key, &change, by, now))
            }
            Op::Visit(key) => self.visit(key, now),
            Op::Share { key, url } => self.share_if_plain(key, &url),
            Op::Clicks(batch) => self.add_clicks(batch),
            Op::FoldClicks => self.fold_clicks(),
            Op::Restore(saved) => self.restore(saved),
            Op::Meta { op, retry } => self.once(retry, |machine| machine.apply_meta(*op)),
            Op::Tick { secs } => self.tick(secs),
            Op::Mark(mark) => {
                self.mark = Some(mark);
                Ok(Outcome::Done)
            }
        }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The table with the ledger in it, for a checkpoint or a view.
    pub fn whole_table(&mut self) -> io::Result<&mut Table> {
        self.table.put(Key::from_slice(keys::LEDGER), &self.ledger)?;
        Ok(&mut self.table)
    }

    pub fn thaw(&mut self) {
        self.table.thaw();
    }

    /// How many times a stored link has changed in a way that routers must hear of.
    pub fn changes(&self) -> u64 {
        self.ledger.changes
    }

    /// The link of each change since the last call.
    pub fn take_changed(&mut self) -> Vec<LinkKey> {
        std::mem::take(&mut self.changed)
    }

    pub fn take_mark(&mut self) -> Option<u64> {
        self.mark.take()
    }

    pub fn census(&self) -> &BTreeMap<DomainId, u64> {
        &self.ledger.links
    }

    pub fn link_count(&self) -> u64 {
        self.ledger.links.values().sum()
    }

    pub fn directory(&self) -> Option<&Arc<Directory>> {
        self.directory.as_ref()
    }
}
