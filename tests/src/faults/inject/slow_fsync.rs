//! One slow fsync of the Raft log's tables, under many small writes.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use linkraft_core::api::NewLink;

use crate::faults::round::Stage;
use crate::faults::testbed::{Fault, Shim, Slot, Testbed, files_under};
use crate::faults::traffic::{Ask, PATIENCE};

const LEAST_DELAY: Duration = Duration::from_secs(2);
/// A little more than the log's memtable holds.
const MEMTABLE_BYTES: u64 = 17 << 20;
/// Behind a flush that is held up, the log takes two more memtables and then makes commits wait. Heavy
/// writes can get there first. This is a little less.
const BACKLOG_BYTES: u64 = 28 << 20;
/// More than fit in the queue of fjall's workers, where each commit to a full memtable leaves a
/// request.
const COMMITS: u32 = 1200;
/// Each such share of the commits is waited for by itself, since a busy machine is slow to make them.
const COMMITS_A_WAIT: u32 = 100;
const SMALL_WRITERS: usize = 2;
const SMALL_WRITES_IN_A_ROW: usize = 25;
/// A journal is closed at the first flush after 64 MB, and removed at the next. A flush that is
/// held up adds two memtables to that.
const MOST_JOURNAL_BYTES: u64 = 144 << 20;

/// The space that each of the log's journals takes. They are laid out ahead as holes.
fn journals(bed: &Testbed, slot: Slot) -> BTreeMap<PathBuf, u64> {
    let files = files_under(&bed.cluster[slot].data.join("log")).into_iter();
    let journals = files.filter(|(path, _)| path.extension().is_some_and(|it| it == "jnl"));
    journals.map(|(path, metadata)| (path, metadata.blocks() * 512)).collect()
}

fn journal_bytes(bed: &Testbed, slot: Slot) -> u64 {
    journals(bed, slot).values().sum()
}

/// Like the ballast, these links are in the default domain, which the model leaves out.
async fn write_small_links(bed: &Testbed) {
    let (router, link) = (bed.witness(), NewLink::new("https://example.com/small"));
    let link = NewLink { code: Some("small".into()), ..link };
    let write = async |_| {
        for _ in 0..SMALL_WRITES_IN_A_ROW {
            Ask::api("POST", "/links").json(&link).send(&router, PATIENCE).await;
        }
    };
    join_all((0..SMALL_WRITERS).map(write)).await;
}

/// The fsync lasts until the next memtable is full and many more commits have followed. Afterwards
/// the log must flush again, which shows when it removes the journal that it was writing.
pub async fn hold_up_a_flush(stage: &mut Stage<'_>) {
    let (victim, shim) = (stage.leader(), Shim::new(stage.bed.lab()));
    stage.bed.kill(victim);
    shim.spawn(stage.bed, victim);
    stage.bed.recover().await;
    shim.arm(&Fault::first("fsync", "log/keyspaces/1/tables/*"));
    stage.churn_until("the log syncs a table", async |_| shim.has_fired().then_some(())).await;

    let (began, at_first) = (Instant::now(), journal_bytes(stage.bed, victim));
    let has_grown = |bed: &Testbed, bytes| journal_bytes(bed, victim) >= at_first + bytes;
    let is_full = async |bed: &mut Testbed| has_grown(bed, MEMTABLE_BYTES).then_some(());
    stage.churn_until("the next memtable fills", is_full).await;
    let commits = async |bed: &mut Testbed| bed.metric(victim, "log_fsync_seconds_count").await;
    let before = stage.bed.until("metrics", commits).await;
    for share in 1..=COMMITS / COMMITS_A_WAIT {
        let goal = before + f64::from(share * COMMITS_A_WAIT);
        let has_committed = async |bed: &mut Testbed| {
            write_small_links(bed).await;
            commits(bed).await.filter(|&count| count >= goal || has_grown(bed, BACKLOG_BYTES))
        };
        stage.bed.until("the log commits while its flush is held up", has_committed).await;
    }
    stage.hold_for(LEAST_DELAY.saturating_sub(began.elapsed())).await;
    let (delay, old, mut peak) = (began.elapsed(), journals(stage.bed, victim), 0);
    shim.reset();

    let has_flushed = async |bed: &mut Testbed| {
        peak = journal_bytes(bed, victim).max(peak);
        assert!(peak <= MOST_JOURNAL_BYTES, "the log's journals grew to {} MiB", peak >> 20);
        (!old.keys().any(|journal| journal.exists())).then_some(())
    };
    stage.churn_until("the log removes its old journal", has_flushed).await;
    let (seconds, mebibytes) = (delay.as_secs_f64(), peak >> 20);
    stage.figures.push(format!("an fsync of {seconds:.1} s; the journals reached {mebibytes} MiB"));
    stage.ride_out().await;
    stage.bed.kill(victim);
}
