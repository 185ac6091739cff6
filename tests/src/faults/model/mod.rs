//! Judging a recorded history. Nothing here does I/O.
//!
//! Each finding is a line that starts with its kind, such as `lost:` or `false 404:`.

mod bulk;
mod history;
mod ledger;
mod register;

pub use bulk::{BulkComparison, BulkLedger};
pub use history::*;
pub use ledger::Ledger;
pub use register::Timeline;

/// Every broken promise that one round's answers show.
pub fn check(history: &History, ledger: &mut Ledger, timeline: Timeline) -> Vec<String> {
    let contests = history.contests.iter();
    let mut wrong = ledger.enter(history);
    wrong.extend(ledger::check_looks(&history.looks));
    wrong.extend(contests.filter_map(|(key, calls)| register::check(key, calls, timeline).err()));
    wrong.extend(history.surprises.iter().map(|answer| format!("unexpected answer: {answer}")));
    wrong
}
