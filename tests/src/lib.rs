//! A kit for driving real Linkraft processes.
//!
//! A [`Lab`] is a scratch folder and a turn on the machine. In it a [`Server`] is one
//! `linkraft serve` with its folder, ports and log, through any number of restarts, and a
//! [`Cluster`] is several of them.
//!
//! Where a test could not go on, the kit panics, and each server then prints the end of its log.
//! [`Call::try_send`] and [`wait::within`] are for callers that expect failures.

mod cli;
mod cluster;
pub mod faults;
pub mod fixtures;
mod http;
mod lab;
pub mod links;
mod port;
mod process;
pub mod raw;
mod server;
pub mod shards;
mod traffic;
pub mod wait;

pub use cli::{Cli, Output};
pub use cluster::Cluster;
pub use http::{Answer, Call, Http};
pub use lab::{ADMIN_KEY, CLUSTER_SECRET, Lab};
pub use port::Port;
pub use process::Process;
pub use server::Server;
pub use traffic::Traffic;
