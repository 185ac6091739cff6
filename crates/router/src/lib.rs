//! Linkraft's HTTP front-end: redirects, the API and the console.
//!
//! A router stores nothing. It keeps a copy of the directory and a cache of links, which it keeps
//! current by watching the nodes, and it sends everything else to the shards in batches.
//!
//! A module imports only from the rows below its own:
//!
//! ```text
//! router                 builds the parts and connects them
//! http                   connections, TLS, the API's handlers, pages and the console
//! service    redirect    what a principal may do; what a visitor is answered
//! codes                  issuing codes, and how full each code space is
//! directory  shards      the copy of the domains and keys; reading, writing and caching links
//! metrics                counters for Prometheus
//! clock      per_worker  an atomic instant; a value for each worker thread
//! ```

mod clock;
mod codes;
mod directory;
mod http;
mod metrics;
mod per_worker;
mod redirect;
mod router;
mod service;
mod shards;

pub use http::{Server, StartupGate, Tls};
pub use router::{Config, Router};
