//! The state machine: what applying a command does to a table.
//!
//! [`Machine`] is a function of the table and the command alone. It reads no clock and draws no
//! random number, so every replica reaches the same contents, byte for byte, whichever release it
//! runs. [`State`] shares a machine between threads, and a [`View`] reads it as of one log index.

mod checksums;
mod clicks;
mod creates;
mod directory;
mod divider;
mod domains;
mod expiring;
mod export;
mod halves;
mod index;
mod links;
mod meta;
mod migrate;
mod ranges;
mod size;
mod spellings;
mod state;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
pub use checksums::Checksum;
use linkraft_core::domain::DomainId;
use linkraft_core::shard::LinkKey;
use linkraft_core::time::Time;
use linkraft_schema::codec;
use linkraft_schema::command::{Command, CommandHeader, Op};
use linkraft_schema::directory::Directory;
use linkraft_schema::outcome::{Applied, Outcome};
use linkraft_schema::rejection::Rejection;
use linkraft_schema::split::{Cut, Split};
use linkraft_schema::state::{LastAnswer, Totals};
use linkraft_schema::version::ClusterVersion;
use linkraft_storage::Key;
use linkraft_supervisor::Result;
pub use migrate::migrate;
pub use state::State;
pub use view::View;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::fault_injection;
use crate::store::{Read, Table, keys};

/// A small request can find a large link, so answers need a bound of their own. An answer ends with
/// the item that takes it past this.
pub const ANSWER_BYTES: usize = 4 << 20;

pub struct Machine {
    table: Table,
    /// They change with every command, so they are put into the table only when it is copied.
    totals: Totals,
    clicks: clicks::Unfolded,
    click_rows: usize,
    /// Meta's stored directory, decoded.
    directory: Option<Arc<Directory>>,
    /// The links that the command being applied has made.
    unindexed: index::Runs,
    changed: Vec<LinkKey>,
    mark: Option<u64>,
    /// The split that the command being applied has decided on.
    due_split: Option<Split>,
}

impl Machine {
    pub fn load(table: Table) -> Result<Self> {
        let clicks = clicks::load(&table)?;
        Ok(Self {
            totals: table.get(keys::TOTALS)?.unwrap_or_default(),
            click_rows: clicks.values().map(|batch| batch.row_count()).sum(),
            clicks,
            directory: table.get(keys::DIRECTORY)?.map(Arc::new),
            table,
            unindexed: index::Runs::default(),
            changed: Vec::new(),
            mark: None,
            due_split: None,
        })
    }

    /// The machine as it is now, to be read while this one applies. It shares what is large.
    pub fn for_reading(&self) -> Self {
        Self {
            table: self.table.for_reading(),
            totals: self.totals.clone(),
            clicks: self.clicks.clone(),
            click_rows: self.click_rows,
            directory: self.directory.clone(),
            unindexed: index::Runs::default(),
            changed: Vec::new(),
            mark: None,
            due_split: None,
        }
    }

    /// The cut that `command` would make, if it would split the shard.
    fn cut_in(&self, command: &Command) -> Option<Cut> {
        match &command.ops[..] {
            [Op::Split(split)] => Some(split.cut).filter(|&cut| self.would_split(cut)),
            _ => None,
        }
    }

    /// Applies a command, which was decoded from `encoded`, and gives the encoded `Applied`.
    fn apply(&mut self, Command { header, ops }: Command, encoded: &[u8]) -> Result<Bytes> {
        let CommandHeader { cluster_version, request, now } = header;
        self.totals.cluster_version = self.totals.cluster_version.max(cluster_version);
        if self.is_past_first_version() {
            self.totals.checksum = xxh3_64_with_seed(encoded, self.totals.checksum);
        }
        if let Some(request) = request
            && let Some(LastAnswer { number: last, answer }) = self.last_answer(request.session)?
        {
            if request.number == last {
                return Ok(answer);
            } else if request.number < last {
                return Ok(codec::encode(&Applied {
                    outcomes: Vec::new(),
                    changes: self.totals.changes,
                }));
            }
        }
        let (mut outcomes, mut answer_bytes) = (Vec::with_capacity(ops.len()), 0);
        for op in ops {
            let outcome = if answer_bytes < ANSWER_BYTES {
                self.apply_op(op, now)?
            } else {
                Rejection::AnswerTooLarge.into()
            };
            answer_bytes += match &outcome {
                outcome if self.is_past_first_version() => codec::encoded_len(outcome),
                Outcome::Link(link) => link.record.text_bytes(),
                _ => 0,
            };
            outcomes.push(outcome);
        }
        self.index_new_links()?;
        let answer = codec::encode(&Applied { outcomes, changes: self.totals.changes });
        if let Some(request) = request {
            self.remember_answer(request, &answer)?;
        }
        Ok(answer)
    }

    /// Release 0.1.0's commands must do here what they did on a replica that ran that release.
    fn is_past_first_version(&self) -> bool {
        self.totals.cluster_version > ClusterVersion::FIRST
    }

    fn apply_op(&mut self, op: Op, now: Time) -> Result<Outcome> {
        if let Err(cut) = self.check_owns(|| op.points())
            && !fault_injection::is_broken("range-check")
        {
            return Ok(Rejection::Split(cut).into());
        }
        match op {
            Op::Create(create) => match self.check_fence(&create) {
                Ok(()) => self.create(create, now),
                Err(rejection) => Ok(rejection.into()),
            },
            Op::FenceDomain { domain, generation, .. } => Ok(self.fence_domain(domain, generation)),
            Op::Change { key, change, by, retry } => {
                self.once(retry, |machine| machine.change(key, &change, by, now))
            }
            Op::Visit(key) => self.visit(key, now),
            Op::ReturnVisit(key) => self.return_visit(&key),
            Op::Share(create) => self.share_if_matching(&create),
            Op::ClaimSpelling(spelling) => self.claim_spelling(spelling),
            Op::Recall(retry) => Ok(self.earlier_outcome(retry)?.unwrap_or(Outcome::Unclaimed)),
            Op::Remember { retry, code } => self.remember_found(retry, code),
            Op::Split(split) => Ok(self.split(split)),
            Op::CancelSplit(id) => Ok(self.cancel_split(id)),
            Op::Clicks(batch) => self.add_clicks(batch),
            Op::FoldClicks => self.fold_clicks(),
            Op::Restore(saved) => self.restore(saved),
            Op::Meta { op, retry } => self.once(retry, |machine| machine.apply_meta(*op)),
            Op::Tick { secs } => self.tick(secs),
            #[cfg(feature = "next-format")]
            Op::Annotate { key, note } => self.annotate(key, &note, now),
            Op::Mark(mark) => {
                self.mark = Some(mark);
                Ok(Outcome::Done)
            }
        }
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The table with the totals in it, for a checkpoint or a view.
    pub fn whole_table(&mut self) -> Result<&mut Table> {
        self.table.put(Key::from_slice(keys::TOTALS), &self.totals)?;
        Ok(&mut self.table)
    }

    pub fn thaw(&mut self) {
        self.table.thaw();
    }

    /// How many times a stored link has changed in a way that routers must hear of.
    pub fn changes(&self) -> u64 {
        self.totals.changes
    }

    /// The link of each change since the last call.
    pub fn take_changed(&mut self) -> Vec<LinkKey> {
        std::mem::take(&mut self.changed)
    }

    pub fn take_mark(&mut self) -> Option<u64> {
        self.mark.take()
    }

    pub fn census(&self) -> &BTreeMap<DomainId, u64> {
        &self.totals.links
    }

    pub fn link_count(&self) -> u64 {
        self.totals.links.values().sum()
    }

    pub fn directory(&self) -> Option<&Arc<Directory>> {
        self.directory.as_ref()
    }
}
