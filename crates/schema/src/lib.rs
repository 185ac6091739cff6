//! Everything that Linkraft stores or replicates, with its versions and migrations.
//!
//! These types are what the Raft log, the store and backups hold. They are kept apart from the JSON
//! types of the API (`linkraft_core::api`) and from the calls between processes (`linkraft_rpc`),
//! so that either can change without touching anyone's disk.
//!
//! A format grows in two ways:
//!
//! - **By addition**, which a cluster takes one node at a time. Add an optional field to a
//!   [`layout!`], or a variant at the *end* of an enum, and mark it with the next
//!   [`version::ClusterVersion`]. Values that do not use it keep their bytes, and nobody proposes a
//!   command that uses it until every process supports it.
//! - **By a new version of the type**, for any other change. Freeze the old definition in a module
//!   such as `v1`, and name it in the type's [`versioned!`] line. Old values are migrated as they
//!   are read. Older processes cannot read the new version, so this alone does not roll for a type
//!   that replicas exchange.

pub mod backup;
pub mod clicks;
pub mod codec;
pub mod command;
pub mod contacts;
pub mod directory;
mod domain;
pub mod fingerprint;
pub mod layout;
pub mod link;
pub mod outcome;
pub mod rejection;
pub mod runs;
pub mod split;
pub mod state;
mod v1;
pub mod version;
