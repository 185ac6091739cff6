//! Linkraft's HTTP front-end: redirects, the API and the console.
//!
//! A router stores nothing. It keeps a copy of the directory (`sites`) and a cache of links
//! (`cache`), both kept right by watching the nodes, and sends everything else to the shards in
//! batches (`writes`, `reads`).

mod api;
mod cache;
mod clock;
mod console;
mod convert;
mod counter;
mod create;
mod draft;
mod issuer;
mod listing;
mod metrics;
mod per_worker;
mod reads;
mod redirect;
mod router;
mod server;
mod sites;
mod usage;
mod writes;

pub use router::{Config, Router};
pub use server::{Entrance, Server, Tls};
