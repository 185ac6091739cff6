//! The peer protocol: what Linkraft's processes say to each other, and how.
//!
//! [`calls`] lists every request. [`transport`] carries them over authenticated, encrypted
//! connections, and [`cluster`] finds the node that can answer. The types in [`command`],
//! [`directory`], [`clicks`] and [`saved`] are also what the log, the store and backups hold, so a
//! change to them is a change of [`codec::FORMAT_VERSION`].

pub mod calls;
pub mod clicks;
pub mod cluster;
pub mod codec;
pub mod command;
pub mod directory;
pub mod health;
pub mod placement;
pub mod saved;
pub mod transport;
