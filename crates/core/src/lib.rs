//! What every part of Linkraft agrees on: the rules for codes, URLs, labels and domains, the
//! limits, the shard map and the types of the HTTP API. Nothing here does I/O.

pub mod alphabet;
pub mod api;
pub mod backup;
mod base_path;
pub mod code;
pub mod destination;
pub mod domain;
mod domain_settings;
mod host;
pub mod labels;
pub mod leap;
pub mod limits;
pub mod plan;
pub mod preset;
pub mod problem;
pub mod scatter;
pub mod shard;
pub mod snowflake;
pub mod spelling;
pub mod time;
