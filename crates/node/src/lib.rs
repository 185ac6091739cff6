//! A Linkraft node: the Raft groups of one process, with their log and state.
//!
//! A write goes one way. `control` hands a command to a group's leader; `raft` replicates it and
//! makes it durable in the log; `state_machine` applies it to a table in the `store`; and a
//! checkpoint, one of the `tasks`, later moves the table's changes into the engine.
//!
//! Each module uses only those below it in this list.
//!
//! | Module | Job |
//! |---|---|
//! | `startup` | Founding, joining, upgrading, starting, stopping and salvaging |
//! | `tasks` | The background work of a running node |
//! | `control` | The node's set of replicas, and its answers to calls |
//! | `raft` | One replica: openraft, its log, its network and its snapshots |
//! | `state_machine` | What each command does, and fixed views of the result |
//! | `store` | Each replica's table of keys and values, and checkpoints |
//! | `folder` | The data folder's lock, identity and small files |
//! | `raft_types`, `fault_injection` | openraft's type parameters, and hooks for the fault harness |

mod control;
mod fault_injection;
mod folder;
mod raft;
mod raft_types;
mod startup;
mod state_machine;
mod store;
mod tasks;
#[cfg(test)]
mod tests;

pub use folder::{ADMIN_KEY_FILE, recover_admin_key};
pub use startup::{Config, Founding, Process, salvage};
