//! Dividing a replica's table in two, without holding up its writes.
//!
//! What is checkpointed is copied beforehand into two new prefixes, a step at a time, and each
//! checkpoint adds its own writes to the part that has been copied. When the split is applied, only
//! the writes in memory are left to divide. The halves have no header until their first checkpoint,
//! so after a crash before that they are garbage, and the log leads to the split again.
//!
//! Copying early is a matter of speed alone. A replica that meets a split unprepared copies then.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use linkraft_schema::directory::{ReplicaId, node_of};
use linkraft_schema::split::{Cut, Split};
use linkraft_storage::{Key, Prefix, Write};
use linkraft_supervisor::{Fatal, Result};
use openraft::impls::leader_id_adv::LeaderId;

use super::Machine;
use super::divider::Divider;
use super::state::{Live, State};
use crate::fault_injection::crash_point;
use crate::raft_types::{LogId, Membership};
use crate::store::{Frozen, Header, Layers, Read, keys};

/// Checkpoints wait for a step. Unit tests take small ones, so that writes fall on both sides of them.
const STEP_BYTES: usize = if cfg!(test) { 1 << 10 } else { 4 << 20 };

pub struct Halves {
    cut: Cut,
    source: Prefix,
    prefixes: [Prefix; 2],
    /// The keys below this one have been copied.
    next: Key,
    divider: Divider,
    copied_links: u64,
    /// Little is left in memory, so applying the split will be quick.
    is_ready: bool,
    /// Applying is waiting for them.
    is_due: bool,
}

/// What a split leaves to be done at the table's next checkpoint.
#[derive(Default)]
pub struct Unsaved {
    /// The prefixes that a restart would still go back to.
    pub replaced: Vec<Prefix>,
    /// The table is a child's, and must be durable before its parent's is.
    pub is_split_off: bool,
    /// A checkpoint was under way, so its writes may be both in memory and in the engine.
    repeats_writes: bool,
}

/// What one step of the copy, or one checkpoint, adds to the halves.
pub struct Addition {
    prefixes: [Prefix; 2],
    divider: Divider,
    writes: [Layers; 2],
}

impl Addition {
    fn add(&mut self, write @ (key, _): Write<'_>, keeps_removals: bool) -> Result<()> {
        self.divider.divide(write, &mut |half, value| {
            if value.is_some() || keeps_removals {
                self.writes[half].insert((key, value));
            }
        })
    }
}

impl Halves {
    fn is_whole(&self) -> bool {
        self.next[..] == *keys::END
    }

    fn addition(&self) -> Addition {
        Addition {
            prefixes: self.prefixes,
            divider: self.divider.fresh(),
            writes: Default::default(),
        }
    }
}

/// Where a child's log begins. No entry comes before it, so a replica that lacks the child's first
/// state can get that only as a snapshot.
fn first_header(replica: ReplicaId, split: &Split) -> Header {
    let applied = Some(LogId::new(LeaderId { term: 0, node_id: 0 }, 1));
    let voters = BTreeSet::from_iter(split.replicas.iter().copied());
    let membership = openraft::Membership::new_with_defaults(vec![voters], []);
    Header { replica, applied, membership: Membership::new(applied, membership) }
}

impl State {
    /// The split that the replica is copying for, and the percentage copied.
    pub fn copied(&self) -> Option<(u64, u8)> {
        let links = self.summary(|summary| summary.links);
        let halves = self.halves.lock();
        let halves = halves.as_ref()?;
        let percent = (halves.copied_links * 100 / links.max(1)).min(99) as u8;
        Some((halves.cut.id, if halves.is_ready { 100 } else { percent }))
    }

    /// Call it after the checkpoint that follows the copy's last step.
    pub fn note_halves_ready(&self) {
        if let Some(halves) = self.halves.lock().as_mut() {
            halves.is_ready = halves.is_whole();
        }
    }

    /// Frees the space of a copy, unless applying is waiting for it.
    pub fn postpone_halves(&self) {
        self.drop_halves_if(|halves| !halves.is_due);
    }

    pub(super) fn drop_halves_if(&self, is_useless: impl FnOnce(&mut Halves) -> bool) {
        let dropped = self.halves.lock().take_if(is_useless);
        dropped.into_iter().flat_map(|it| it.prefixes).for_each(|it| self.store().discard(it));
    }

    pub(super) fn drop_cancelled_halves(&self, machine: &Machine) {
        self.drop_halves_if(|halves| !machine.would_split(halves.cut));
    }

    /// Whether the split can be applied now. If not, its halves are kept until it can.
    pub(super) fn claim_halves(&self, cut: Cut) -> bool {
        self.drop_halves_if(|halves| halves.cut != cut);
        self.halves.lock().as_mut().is_some_and(|halves| {
            halves.is_due = true;
            halves.is_whole()
        })
    }

    /// Copies the next part of the table into its halves, and says whether there is more to copy.
    pub fn copy_step(&self, cut: Cut) -> Result<bool> {
        let live = self.live.read();
        if live.is_discarded || !live.machine.would_split(cut) {
            return Ok(false);
        } else if live.unsaved.repeats_writes {
            // The divider would count those links twice.
            drop(live);
            return self.store().checkpoint(Duration::ZERO).map(|()| true);
        }
        self.halves.lock().get_or_insert_with(|| Halves {
            cut,
            source: live.machine.table().prefix(),
            prefixes: [(); 2].map(|()| self.store().new_prefix()),
            next: keys::after(keys::HEADER),
            divider: Divider::new(live.machine.points(), cut.at),
            copied_links: 0,
            is_ready: false,
            is_due: false,
        });
        drop(live);
        self.store().between_checkpoints(|| self.copy_next())
    }

    fn copy_next(&self) -> Result<bool> {
        let unfinished =
            |it: &Halves| (!it.is_whole()).then(|| (it.source, it.next.clone(), it.addition()));
        let Some((source, from, mut addition)) = self.halves.lock().as_ref().and_then(unfinished)
        else {
            return Ok(false);
        };
        let (mut next, mut bytes, mut links) = (Key::from_slice(keys::END), 0, 0);
        self.store().table(source).scan(&from, keys::END, &mut |key, value| {
            if bytes >= STEP_BYTES {
                next = key.into();
                return Ok(false);
            }
            bytes += key.len() + value.len();
            links += u64::from(key.starts_with(&[keys::LINK]));
            addition.add((key, Some(value)), false).map(|()| true)
        })?;
        self.commit(&addition)?;
        crash_point("split-copy");
        let has_more = next[..] != *keys::END;
        self.count(addition, |halves| {
            (halves.next, halves.copied_links) = (next, halves.copied_links + links);
        });
        Ok(has_more)
    }

    fn commit(&self, Addition { prefixes, writes, .. }: &Addition) -> Result<()> {
        let batches = (0..2).map(|half| (prefixes[half], writes[half].sorted()));
        self.store().commit_at_once(batches.collect())
    }

    /// The halves can have been dropped or used meanwhile.
    fn count(&self, addition: Addition, advance: impl FnOnce(&mut Halves)) {
        let mut halves = self.halves.lock();
        if let Some(halves) = halves.as_mut().filter(|it| it.prefixes == addition.prefixes) {
            halves.divider.add(addition.divider);
            advance(halves);
        }
    }

    /// Adds a checkpoint's writes to the part of the halves that has been copied. The result goes to
    /// [`Self::count_followed`] when those writes leave memory, so that no link is counted twice.
    pub(super) fn follow_checkpoint(&self, frozen: &Frozen) -> Result<Option<Addition>> {
        let following =
            |it: &Halves| (it.source == frozen.prefix).then(|| (it.next.clone(), it.addition()));
        let Some((until, mut addition)) = self.halves.lock().as_ref().and_then(following) else {
            return Ok(None);
        };
        for write in frozen.writes.sorted().into_iter().take_while(|&(key, _)| *key < until[..]) {
            addition.add(write, true)?;
        }
        self.commit(&addition).map(|()| Some(addition))
    }

    pub(super) fn count_followed(&self, addition: Addition) {
        self.count(addition, |_| {});
    }

    /// Makes this replica the lower half. The upper becomes the child's replica on this node, if it has one.
    pub(super) fn divide(&self, live: &mut Live, split: &Split) -> Result<()> {
        let halves = self.halves.lock().take();
        let Halves { source, prefixes, divider, .. } =
            halves.ok_or_else(|| Fatal::bug("a split was applied before its copy"))?;
        let mut rest = Addition { prefixes, divider, writes: Default::default() };
        let table = live.machine.table();
        table.unsaved().sorted().into_iter().try_for_each(|write| rest.add(write, true))?;
        let repeats_writes = table.is_frozen();

        let [lower, upper] = rest.writes;
        let tables = [(prefixes[0], lower), (prefixes[1], upper)];
        let tables = tables.map(|(prefix, writes)| self.store().table(prefix).under(writes));
        let [lower, upper] = live.machine.halves(split.cut, tables, rest.divider.links)?;
        // The child starts from the parent's list of changes, which must be up to date for that.
        self.publish(live);
        live.machine = lower;
        live.unsaved.replaced.push(source);
        live.unsaved.repeats_writes = repeats_writes;

        let node = node_of(live.header.replica);
        if let Some(&replica) = split.replicas.iter().find(|&&it| node_of(it) == node) {
            let unsaved = Unsaved { replaced: Vec::new(), is_split_off: true, repeats_writes };
            let child = self.child(Live::new(upper, first_header(replica, split), unsaved));
            self.children.lock().push(child);
        } else {
            self.store().discard(prefixes[1]);
        }
        crash_point("split-applied");
        Ok(())
    }

    /// The replicas that have been split off since the last call.
    pub fn take_children(&self) -> Vec<Arc<Self>> {
        std::mem::take(&mut self.children.lock())
    }
}
