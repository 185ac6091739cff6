//! Durable storage: the two engines that can hold a node's state, the database behind its Raft log,
//! and files that are replaced whole.
//!
//! Every error here is a `Fatal`, and says whether the disk failed or the data is damaged.

mod engine;
pub mod files;
mod fjall;
mod sled;
mod watermark;

pub use engine::{
    Batch, Engine, EngineKind, Key, Prefix, Reader, Throttle, Visit, Write, prefixed,
};
pub use watermark::{SyncCount, Watermark};

pub use self::fjall::{LARGEST_COMPACTION_BYTES, LogDatabase};
pub use self::sled::classify_panic;

/// How many files a grown store keeps open, on the engine that needs more.
pub const MOST_OPEN_FILES: usize =
    if sled::OPEN_FILES > fjall::OPEN_FILES { sled::OPEN_FILES } else { fjall::OPEN_FILES };

/// Filter directives for `tracing` that keep the engines' libraries quiet.
pub const LOG_FILTERS: [&str; 2] = [fjall::LOG_FILTER, sled::LOG_FILTER];
