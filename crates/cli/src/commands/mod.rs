//! The commands that fit in one file each.

pub mod backup;
pub mod cluster;
pub mod domain;
pub mod key;
pub mod link;
pub mod list;
pub mod plan;
pub mod qr;
pub mod rescue;
pub mod shorten;
pub mod stats;
