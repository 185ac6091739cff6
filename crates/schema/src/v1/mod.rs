//! The types that release 0.1.0 stored, and their migrations. These definitions never change.
//!
//! Types that are still stored as they were then are used directly. A replica's checkpoint can hold
//! the result of a command that another replica has only in its log, so migrating that result must
//! give the same bytes as applying the migrated command.

// A migration fills in defaults even where there is nothing left to fill, so that adding a field to
// the current type needs no change here.
#![allow(clippy::needless_update)]

mod command;
mod directory;
mod link;
mod outcome;

pub use command::{Command, Records, SavedDirectory};
pub use directory::Directory;
pub use link::{Record, Tally, Totals};
pub use outcome::{Applied, RetryClaim};

fn migrate_all<Old: Into<New>, New>(items: Vec<Old>) -> Vec<New> {
    items.into_iter().map(Into::into).collect()
}

fn migrate_boxed<Old: Into<New>, New>(item: Old) -> Box<New> {
    Box::new(item.into())
}
