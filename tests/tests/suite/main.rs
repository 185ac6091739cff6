//! The black-box tests. They are one binary, so that they link once and share the machine's turns.

mod backup;
mod bad_input;
mod cli;
mod clicks;
mod conditions;
mod connections;
mod creating;
mod domains;
mod export;
mod fast_path;
mod faults;
mod formats;
mod https;
mod identity;
mod import;
mod keys;
mod kit;
mod layout;
mod lifecycle;
mod listening;
mod lists;
mod membership;
mod misses;
mod observing;
mod openapi;
mod presets;
mod protocol;
mod qr;
mod redirects;
mod replication;
mod retries;
mod routers;
mod startup;

use linkraft_tests::{Lab, Server};

/// Waits for a turn to run servers. Call it once in a test.
async fn lab() -> Lab {
    Lab::open(env!("CARGO_BIN_EXE_linkraft-under-test")).await
}

/// A single node with default settings, in a lab of its own.
async fn single() -> Server {
    Server::single(&lab().await, &[]).await
}
