//! The client for programs without an async runtime.
//!
//! ```no_run
//! let client = linkraft_client::blocking::Client::new(["http://127.0.0.1:8080"], "a-key")?;
//! println!("{}", client.shorten("https://example.com/a/long/page")?.short_url);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::sync::Arc;

use tokio::runtime::Runtime;

use crate::{Builder, ConfigError};

/// [`crate::Client`] with calls that block. Clones share one background thread, and creates from
/// several threads travel together. It must not be used or dropped inside an async runtime.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) client: crate::Client,
    pub(crate) runtime: Arc<Runtime>,
}

impl Client {
    /// A client with default settings; [`Builder::build_blocking`] takes others.
    pub fn new(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        key: impl AsRef<str>,
    ) -> Result<Self, ConfigError> {
        crate::Client::builder(urls, key).build_blocking()
    }

    /// A clone whose calls on links are about `domain`, unless a request names its own.
    pub fn in_domain(&self, domain: &str) -> Self {
        Self { client: self.client.in_domain(domain), runtime: self.runtime.clone() }
    }
}

impl Builder {
    pub fn build_blocking(self) -> Result<Client, ConfigError> {
        let client = self.build()?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("linkraft-client")
            .enable_all()
            .build();
        Ok(Client { client, runtime: runtime.map_err(ConfigError::Runtime)?.into() })
    }
}
