//! The node: its set of replicas, and what it answers to calls.

mod directory_leases;
mod disk;
mod exports;
mod hosting;
mod metrics;
mod node;
mod rpc_handlers;
mod watchers;

pub use metrics::{Metrics, NodeCollector, TaskCollector};
pub use node::Node;
