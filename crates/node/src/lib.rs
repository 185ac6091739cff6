//! A Linkraft node: the Raft groups of one process, with their log and state.
//!
//! A write goes one way. `answers` hands a command to a group's leader; openraft replicates it
//! through `log`, which makes it durable; `machine` applies it to a table in `store`; and a
//! checkpoint later moves the table's changes into the `engine`, after which the log is purged.
//!
//! An error that every replica would get alike is an answer. One that is local, such as a failed
//! disk, stops the process through `halt`.

mod announce;
mod answers;
mod chores;
mod config;
mod engine;
mod fault;
mod folder;
mod founding;
mod halt;
mod log;
mod machine;
mod membership;
mod metrics;
mod node;
mod process;
mod raft;
mod reconciler;
mod replica;
mod salvage;
mod store;
#[cfg(test)]
mod tests;
mod upkeep;
mod vouching;
mod watermark;

pub use config::Config;
pub use engine::EngineKind;
pub use folder::{ADMIN_KEY_FILE, recover_admin_key};
pub use founding::Founding;
pub use process::Process;
pub use salvage::salvage;
