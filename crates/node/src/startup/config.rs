//! What a process is started with.

use std::net::SocketAddr;
use std::path::PathBuf;

use linkraft_rpc::Credentials;
use linkraft_storage::EngineKind;

use super::founding::Founding;

#[derive(Clone)]
pub struct Config {
    pub data: PathBuf,
    /// `None` is the folder's own engine, or the default for a folder that is new or being upgraded.
    pub engine: Option<EngineKind>,
    pub cache_bytes: usize,
    /// The size past which a shard that this node leads is split.
    pub split_bytes: u64,
    pub is_router_only: bool,
    pub peer_listen: Option<SocketAddr>,
    pub advertise: Option<String>,
    pub zone: Option<String>,
    pub peers: Vec<String>,
    pub join: Vec<String>,
    pub credentials: Credentials,
    /// The default domain's `base_url`, if the operator gave one.
    pub public_url: Option<String>,
    /// The URL of `--listen`, unless that is a wildcard.
    pub listen_url: Option<String>,
    pub founding: Founding,
}

impl Config {
    pub(crate) fn seeds(&self) -> Vec<String> {
        [&self.peers[..], &self.join[..]].concat()
    }
}
