//! Calls between Linkraft's processes. [`calls`] lists them, and the rest carries them: over one
//! authenticated, encrypted connection for each pair and direction, which all groups share.
//!
//! A call is matched to its reply by a number that is never used again on its connection, so a
//! cancelled call's reply is dropped and cannot reach another caller.

pub mod calls;
mod channel;
mod credentials;
pub mod disk;
mod handshake;
mod peer;
mod server;

use std::sync::Arc;

pub use credentials::Credentials;
use futures_util::future::BoxFuture;
pub use handshake::ConnectError;
use linkraft_core::api::NodeId;
use linkraft_schema::directory::ClusterId;
pub use peer::{CallError, Peer, reply_to};
pub use server::serve;

use crate::calls::{Request, Response};

/// Whom a request is meant for. An address alone may lead to another node or another cluster.
pub type Addressee = Option<(ClusterId, NodeId)>;

/// What answers requests, from a socket or from within the process.
pub trait Handler: Send + Sync + 'static {
    fn handle(self: Arc<Self>, to: Addressee, request: Request) -> BoxFuture<'static, Response>;
}

#[cfg(test)]
mod tests;
