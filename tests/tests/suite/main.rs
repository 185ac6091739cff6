//! The black-box tests. They are one binary, so that they link once and share the machine's turns.

mod backup;
mod bad_input;
mod cli;
mod clicks;
mod conditions;
mod confirm;
mod connections;
mod copies;
mod creating;
mod domain_changes;
mod domain_hosts;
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
mod labels;
mod large_answers;
mod layout;
mod lifecycle;
mod listening;
mod lists;
mod loops;
mod membership;
mod misses;
mod obscenity;
mod observing;
mod openapi;
mod presets;
mod protocol;
mod qr;
mod redirects;
mod refunds;
mod replication;
mod resting;
mod restoring;
mod retries;
mod routers;
mod short_urls;
#[cfg(target_os = "linux")]
mod slow_disk;
mod spellings;
mod splits;
mod startup;

use linkraft_tests::{Cluster, Lab, Server};

/// For tests that need links, claims or leaders to be spread widely.
const MANY_SHARDS: &[(&str, &str)] = &[("shards", "8")];

/// Waits for a turn to run servers. Call it once in a test.
async fn lab() -> Lab {
    Lab::open(env!("CARGO_BIN_EXE_linkraft-under-test")).await
}

/// A single node with default settings, in a lab of its own.
async fn single() -> Server {
    Server::single(&lab().await, &[]).await
}

/// A node with a single shard, at place 0, and a process that is only a router, at place 1.
async fn one_shard_and_a_router() -> Cluster {
    let mut cluster = Cluster::plan(&lab().await, 1);
    cluster[0].flag("shards", 1);
    cluster.list_peers().add_router();
    cluster.start_all().await;
    cluster
}
