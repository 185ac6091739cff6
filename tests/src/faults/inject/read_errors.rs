//! One read that fails, in each kind of file in a data folder, at start-up and while running.
//!
//! The node may carry on, or stop and blame the disk. Either way it must start again, and the
//! round's audit then looks for every acknowledged write.

use std::collections::BTreeSet;
use std::fmt;

use rand::prelude::*;

use super::disks::assert_blames_the_disk;
use super::stage::{CHURN_BYTES, churn};
use crate::faults::round::Stage;
use crate::faults::testbed::{Fault, Shim, Slot, Testbed, files_under, kind_of};

/// Either `read` or `pread`.
const ANY_READ: &str = "*read";
/// How much a read that fails partway gives. In a fjall journal this ends just before the first
/// item's compression tag, where fjall takes an error for a torn tail.
const PARTWAY_BYTES: usize = 15;
/// The sweep fails each of a kind's first reads in turn, and later ones at growing distances.
const CONSECUTIVE_READS: u32 = 12;
/// Enough writes for the log to flush four memtables, and to compact the tables that they make.
const BYTES_TO_COMPACT_THE_LOG: usize = 80 << 20;
const START_FAULTS_A_ROUND: usize = 4;
/// The files that hold something, and that a starting node has no reason to read.
const UNREAD_AT_START: [&str; 1] = ["admin.key"];

/// The node under test, and what became of it after each fault that fired.
struct Victim {
    slot: Slot,
    shim: Shim,
    stopped: usize,
    carried_on: usize,
}

impl fmt::Display for Victim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed reads stopped the node, {} did not", self.stopped, self.carried_on)
    }
}

impl Victim {
    fn new(stage: &mut Stage<'_>) -> Self {
        Self { slot: stage.leader(), shim: Shim::new(stage.bed.lab()), stopped: 0, carried_on: 0 }
    }

    /// Starts the node with no fault armed, and records what it reads from then on.
    async fn restart(&self, bed: &mut Testbed) {
        bed.kill(self.slot);
        self.shim.reset();
        self.shim.start_recording();
        self.shim.spawn(bed, self.slot);
        bed.greet(self.slot).await;
    }

    /// The kinds of file that a start reads. Any other kind in the folder fails the round, since
    /// the node may be reading it in a way that the shim does not see.
    async fn kinds_read_at_start(&self, bed: &mut Testbed) -> Vec<String> {
        bed.kill(self.slot);
        let data = bed.cluster[self.slot].data.clone();
        let files = files_under(&data).into_iter().filter(|(_, metadata)| metadata.len() > 0);
        let stored: BTreeSet<String> = files
            .filter_map(|(path, _)| Some(kind_of(path.strip_prefix(&data).ok()?.to_str()?)))
            .collect();
        self.restart(bed).await;
        let read: BTreeSet<String> =
            self.shim.recorded_reads().iter().map(|(_, path)| kind_of(path)).collect();
        // A kill can leave a temporary file behind.
        let is_temporary = |kind: &str| kind.contains(".tmp") || kind.ends_with(".partial");
        let mut unread = stored.difference(&read).map(String::as_str);
        let missed = unread.find(|kind| !UNREAD_AT_START.contains(kind) && !is_temporary(kind));
        assert_eq!(missed, None, "no read of this kind of file was seen");
        read.into_iter().collect()
    }

    /// A fault for each way in which the running node reads a kind of file, over this many writes.
    async fn reads_while_running(&self, stage: &mut Stage<'_>, bytes: usize) -> Vec<Fault> {
        self.restart(stage.bed).await;
        stage.writes_resume().await;
        self.shim.start_recording();
        for _ in 0..bytes / CHURN_BYTES {
            churn(stage.bed).await;
        }
        stage.checkpoints(&[self.slot], 2).await;
        let reads = self.shim.recorded_reads().into_iter();
        let reads: BTreeSet<_> = reads.map(|(call, path)| (call, kind_of(&path))).collect();
        assert!(!reads.is_empty(), "the running node read nothing");
        reads.iter().map(|(call, kind)| Fault::first(call, kind)).collect()
    }

    /// Waits until the node has stopped, or has shown that it still works.
    async fn judge(&mut self, stage: &mut Stage<'_>, fault: &Fault) {
        let (slot, traffic) = (self.slot, stage.traffic);
        let outcome = async |bed: &mut Testbed| {
            if let Some(status) = bed.exit_status(slot) {
                return Some(Some(status));
            }
            bed.settled_view().await?;
            let works = traffic.write_to_every_shard(&bed.cluster[slot].http).await;
            works.then(|| bed.exit_status(slot))
        };
        let what = format!("the node stops or carries on after {fault:?}");
        match stage.bed.until(&what, outcome).await {
            Some(status) => {
                assert_blames_the_disk(status, &stage.bed.cluster[slot].log(), fault);
                self.stopped += 1;
            }
            None => self.carried_on += 1,
        }
    }

    /// Says whether the fault fired. If not, the node has started without meeting it.
    async fn fail_at_start(&mut self, stage: &mut Stage<'_>, fault: &Fault) -> bool {
        let slot = self.slot;
        stage.bed.kill(slot);
        self.shim.arm(fault);
        self.shim.spawn(stage.bed, slot);
        stage.bed.doom(slot);
        let has_begun = async |bed: &mut Testbed| {
            let is_over = self.shim.has_fired() || !bed.cluster[slot].is_running();
            (is_over || bed.is_ready(slot).await).then_some(())
        };
        stage.bed.until(&format!("a start meets {fault:?}, or is over"), has_begun).await;
        self.shim.disarm();
        if self.shim.has_fired() {
            self.judge(stage, fault).await;
        } else {
            let server = &mut stage.bed.cluster[slot];
            assert!(server.is_running(), "the node did not start again: {}", server.log());
        }
        self.shim.has_fired()
    }

    async fn fail_while_running(&mut self, stage: &mut Stage<'_>, fault: &Fault) {
        self.restart(stage.bed).await;
        stage.writes_resume().await;
        stage.bed.doom(self.slot);
        self.shim.arm(fault);
        let fired = async |_: &mut _| self.shim.has_fired().then_some(());
        stage.churn_until(&format!("{fault:?} fires"), fired).await;
        // A failure in the background comes to light at the next checkpoint.
        let (slot, mut first) = (self.slot, None);
        let has_checkpointed = async |bed: &mut Testbed| {
            if !bed.cluster[slot].is_running() {
                return Some(());
            }
            let count = bed.metric(slot, "checkpoint_seconds_count").await?;
            (count >= *first.get_or_insert(count) + 2.0).then_some(())
        };
        stage
            .churn_until(&format!("a stop or a checkpoint after {fault:?}"), has_checkpointed)
            .await;
        self.judge(stage, fault).await;
    }

    async fn finish(self, stage: &mut Stage<'_>) {
        self.shim.reset();
        stage.bed.kill(self.slot);
        stage.bed.recover().await;
        stage.ride_out().await;
        stage.figures.push(self.to_string());
    }
}

fn partway(fault: &Fault) -> Fault {
    Fault { kept_bytes: PARTWAY_BYTES, ..fault.clone() }
}

/// One fault while running, and a few at start-up.
pub async fn a_few(stage: &mut Stage<'_>) {
    let mut victim = Victim::new(stage);
    let faults = victim.reads_while_running(stage, 0).await;
    // Of these, only the store's files are read again within a few checkpoints.
    let recurring = faults.iter().filter(|fault| fault.files.starts_with("state/"));
    let fault = recurring.choose(stage.rng).expect("a checkpoint reads the store");
    let fault = if stage.rng.random() { partway(fault) } else { fault.clone() };
    victim.fail_while_running(stage, &fault).await;

    let kinds = victim.kinds_read_at_start(stage.bed).await;
    for kind in kinds.sample(stage.rng, START_FAULTS_A_ROUND) {
        let first = Fault::first(ANY_READ, kind);
        let later = Fault { nth: stage.rng.random_range(1..=CONSECUTIVE_READS), ..partway(&first) };
        if !victim.fail_at_start(stage, &later).await {
            assert!(victim.fail_at_start(stage, &first).await, "{first:?} did not fire");
        }
    }
    victim.finish(stage).await;
}

/// Every kind of file: each way of reading it while running, and read after read at start-up.
pub async fn sweep(stage: &mut Stage<'_>) {
    let mut victim = Victim::new(stage);
    let faults = victim.reads_while_running(stage, BYTES_TO_COMPACT_THE_LOG).await;
    for first in &faults {
        victim.fail_while_running(stage, first).await;
        victim.fail_while_running(stage, &Fault { nth: 3, ..partway(first) }).await;
    }
    let reads: Vec<_> = faults.iter().map(|it| format!("{} {}", it.call, it.files)).collect();
    stage.figures.push(format!("while running, {victim}: {}", reads.join(", ")));
    (victim.stopped, victim.carried_on) = (0, 0);

    let kinds = victim.kinds_read_at_start(stage.bed).await;
    for kind in &kinds {
        let whole = Fault::first(ANY_READ, kind);
        for mut fault in [Fault { only_at_start: true, ..partway(&whole) }, whole] {
            while victim.fail_at_start(stage, &fault).await {
                fault.nth += if fault.nth < CONSECUTIVE_READS { 1 } else { fault.nth / 2 };
            }
            assert!(fault.nth > 1 || fault.only_at_start, "{fault:?} did not fire");
        }
    }
    stage.figures.push(format!("at start-up, {} kinds: {}", kinds.len(), kinds.join(", ")));
    victim.finish(stage).await;
}
