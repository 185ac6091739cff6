//! The client and its settings.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use url::Url;

use crate::error::ConfigError;
use crate::merge::Merger;
use crate::routers::Routers;

/// How long a call goes on retrying, unless [`Builder::deadline`] says otherwise.
pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(30);
/// Stands for "for ever", and cannot overflow an instant.
pub(crate) const LONGEST_DEADLINE: Duration = Duration::from_secs(365 * 86_400);

/// A connection to a cluster. Clones share their connections and batches.
///
/// Calls must be made inside a tokio runtime. Dropping a call's future is safe for every other
/// call; the dropped write itself may still take effect.
#[derive(Clone)]
pub struct Client {
    pub(crate) shared: Arc<Shared>,
    pub(crate) domain: Option<Arc<str>>,
}

pub(crate) struct Shared {
    pub routers: Routers,
    pub merger: Merger,
    pub deadline: Duration,
    pub fail_fast: bool,
}

impl Client {
    /// A client for the routers at `urls`, with default settings. It connects on first use.
    ///
    /// ```
    /// use linkraft_client::Client;
    ///
    /// assert!(Client::new(["http://127.0.0.1:8080"], "a-key").is_ok());
    /// assert!(Client::new(["127.0.0.1:8080"], "a-key").is_err());
    /// ```
    pub fn new(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        key: impl AsRef<str>,
    ) -> Result<Self, ConfigError> {
        Self::builder(urls, key).build()
    }

    pub fn builder(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        key: impl AsRef<str>,
    ) -> Builder {
        Builder {
            urls: urls.into_iter().map(|url| url.as_ref().into()).collect(),
            key: key.as_ref().trim().into(),
            deadline: DEFAULT_DEADLINE,
            ca_file: None,
            fail_fast: false,
        }
    }

    /// A clone whose calls on links are about `domain`, unless a request names its own.
    pub fn in_domain(&self, domain: &str) -> Self {
        Self { shared: self.shared.clone(), domain: Some(domain.into()) }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let routers: Vec<&str> = self.shared.routers.urls().collect();
        f.debug_struct("Client").field("routers", &routers).field("domain", &self.domain).finish()
    }
}

/// The settings of a [`Client`].
#[derive(Clone)]
pub struct Builder {
    urls: Vec<String>,
    key: String,
    deadline: Duration,
    ca_file: Option<PathBuf>,
    fail_fast: bool,
}

impl Builder {
    /// How long a call may take, with all its retries. Adding a domain gets 30 seconds at least;
    /// verifying and backing up may run for as long as their router lives.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: deadline.min(LONGEST_DEADLINE), ..self }
    }

    /// Trusts the certificates in this PEM file besides the system's.
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }

    /// Until some router has answered, gives up as soon as none can be connected to. It suits
    /// interactive tools, where a wrong address is likelier than a restart.
    pub fn fail_fast(self, fail_fast: bool) -> Self {
        Self { fail_fast, ..self }
    }

    pub fn build(self) -> Result<Client, ConfigError> {
        let urls: Vec<String> =
            self.urls.iter().map(|url| router_url(url)).collect::<Result<_, _>>()?;
        if urls.is_empty() {
            return Err(ConfigError::NoRouters);
        }
        let mut roots = RootCertStore::empty();
        if urls.iter().any(|url| url.starts_with("https:")) {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            if let Some(path) = self.ca_file {
                add_ca_file(&mut roots, &path)
                    .map_err(|cause| ConfigError::CaFile { path, cause: cause.to_string() })?;
            }
            if roots.is_empty() {
                return Err(ConfigError::NoRoots);
            }
        }
        // ring has no post-quantum key exchange, but builds with a C compiler alone.
        #[allow(deprecated)]
        let provider = rustls::crypto::ring::default_provider();
        let tls = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(ConfigError::Tls)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let shared = Shared {
            routers: Routers::new(urls, &self.key, tls)?,
            merger: Merger::new(),
            deadline: self.deadline,
            fail_fast: self.fail_fast,
        };
        Ok(Client { shared: shared.into(), domain: None })
    }
}

/// A router's URL without a trailing slash. It may have a path, for a router behind a proxy.
fn router_url(text: &str) -> Result<String, ConfigError> {
    linkraft_core::domain::parse_base_url(text).map_err(|_| {
        // A password in the URL is one cause of refusal, and must not reach a log.
        let hidden = Url::parse(text).ok().filter(|url| url.password().is_some());
        let hidden = hidden.and_then(|mut url| url.set_password(Some("-")).ok().map(|()| url));
        ConfigError::Url(hidden.map_or_else(|| text.into(), String::from))
    })
}

fn add_ca_file(roots: &mut RootCertStore, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let before = roots.len();
    for certificate in CertificateDer::pem_file_iter(path)? {
        roots.add(certificate?)?;
    }
    if roots.len() == before { Err("it holds no PEM certificate".into()) } else { Ok(()) }
}
