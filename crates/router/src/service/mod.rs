//! What a principal may do: every call on links, domains, keys and the cluster.
//!
//! A call takes a [`Principal`] and plain arguments, and returns a value or a [`Problem`]. Each
//! call checks the principal's role and domain, validates its arguments and makes its write
//! idempotent, so an API built on this layer only has to translate. Nothing here knows of HTTP.
//!
//! An API first calls [`Service::authenticate`] with the [`Action`] that the request is for. That
//! refuses a caller who lacks the role, before the API spends anything on reading the request.
//!
//! [`Problem`]: linkraft_core::problem::Problem

mod access;
mod authentication;
mod backup;
mod chains;
mod cluster;
mod convert;
mod create;
mod domain_checks;
mod domains;
mod draft;
mod idempotency;
mod imported_hosts;
mod keys;
mod link_changes;
mod link_names;
mod links;
mod principal;
mod qr;
mod restore;
mod restore_plan;
mod verify;
mod vetting;

use std::sync::Arc;

pub use access::Action;
pub use authentication::NOT_A_ROUTER;
pub use create::{Created, Made};
pub use idempotency::IdempotencyKey;
pub use link_changes::EditConditions;
pub use link_names::LinkName;
use linkraft_cluster::Cluster;
pub use links::Found;
pub use principal::Principal;
use prometheus_client::registry::Registry;
pub use qr::QrFormat;

use crate::codes::Issuer;
use crate::directory::DirectoryCopy;
use crate::shards::Shards;

pub struct Service {
    cluster: Arc<Cluster>,
    directory: Arc<DirectoryCopy>,
    shards: Arc<Shards>,
    issuer: Arc<Issuer>,
    /// The metrics of the whole process.
    registry: Registry,
    /// If this is false, only [`Action::Diagnose`] is allowed.
    serves_links: bool,
}

impl Service {
    pub fn new(
        cluster: Arc<Cluster>,
        directory: Arc<DirectoryCopy>,
        shards: Arc<Shards>,
        issuer: Arc<Issuer>,
        registry: Registry,
        serves_links: bool,
    ) -> Self {
        Self { cluster, directory, shards, issuer, registry, serves_links }
    }
}
