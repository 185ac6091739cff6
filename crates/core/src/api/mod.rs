//! The JSON of the HTTP API, shared by the server and the client.
//!
//! Requests refuse unknown fields, so that a typo cannot pass for a default. Answers accept them,
//! so that a client keeps working against a newer server.

mod cluster;
mod domains;
mod keys;
mod links;

pub use cluster::*;
pub use domains::*;
pub use keys::*;
pub use links::*;

/// What stands before every API path.
pub const PREFIX: &str = "/api/v1";
pub const IDEMPOTENCY_KEY_HEADER: &str = "idempotency-key";

fn is_false(flag: &bool) -> bool {
    !flag
}
