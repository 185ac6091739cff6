//! What a process presents when it connects, and demands of its peers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use linkraft_core::limits;
use linkraft_schema::version::ClusterVersion;

/// The cluster secret, and the cluster version that a peer must support. Clones share the version.
#[derive(Clone)]
pub struct Credentials {
    /// From the secret and, while it is being rotated, from the one before it.
    keys: Vec<[u8; 32]>,
    cluster_version: Arc<AtomicU8>,
}

impl Credentials {
    /// The error is a message for the operator.
    pub fn new(current: &str, old: Option<&str>) -> Result<Self, String> {
        let derive = |secret: &str| match secret.chars().count() {
            limits::CLUSTER_SECRET_MIN_CHARS.. => {
                Ok(blake3::derive_key("linkraft peer connections 1", secret.as_bytes()))
            }
            short => Err(format!(
                "a cluster secret needs {} characters or more, not {short}; make one with: openssl rand -hex 32",
                limits::CLUSTER_SECRET_MIN_CHARS
            )),
        };
        let keys = [current].into_iter().chain(old).map(derive).collect::<Result<_, _>>()?;
        Ok(Self { keys, ..Self::none() })
    }

    /// For a process that has no peers: it can open no connection.
    pub fn none() -> Self {
        let cluster_version = Arc::new(ClusterVersion::OLDEST_RUNNING.number().into());
        Self { keys: Vec::new(), cluster_version }
    }

    pub(crate) fn keys(&self) -> &[[u8; 32]] {
        &self.keys
    }

    pub fn cluster_version(&self) -> ClusterVersion {
        ClusterVersion::known(self.cluster_version.load(Ordering::Acquire))
    }

    /// From now on, refuses new connections with peers that do not support `version`.
    pub fn raise_cluster_version(&self, version: ClusterVersion) {
        self.cluster_version.fetch_max(version.number(), Ordering::AcqRel);
    }
}
