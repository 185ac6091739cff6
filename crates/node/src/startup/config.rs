//! What a process is started with.

use std::net::SocketAddr;
use std::path::PathBuf;

use linkraft_rpc::Credentials;

use super::founding::Founding;
use linkraft_storage::EngineKind;

#[derive(Clone)]
pub struct Config {
    pub data: PathBuf,
    /// `None` is the folder's own engine, or the default for a folder that is new or being upgraded.
    pub engine: Option<EngineKind>,
    pub cache_bytes: usize,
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

    /// Where others reach this node, given what the directory says.
    pub(crate) fn own_address(&self, stored: Option<&String>) -> Result<Option<String>, String> {
        let Some(listen) = self.peer_listen else { return Ok(None) };
        let is_wildcard = listen.ip().is_unspecified();
        let stored = stored.filter(|stored| is_wildcard || self.peers.contains(stored));
        let address = self
            .advertise
            .as_ref()
            .or(stored)
            .cloned()
            .or((!is_wildcard).then(|| listen.to_string()));
        address.map(Some).ok_or("--peer-listen is a wildcard address, so give --advertise HOST:PORT, where others reach this node".into())
    }
}
