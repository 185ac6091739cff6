//! HTTPS, with a certificate that can be renewed while the server runs.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use linkraft_supervisor::Supervisor;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

pub struct Tls {
    certificate: Arc<Certificate>,
    config: ServerConfig,
}

#[derive(Debug)]
struct Certificate {
    chain_file: PathBuf,
    key_file: PathBuf,
    current: ArcSwap<CertifiedKey>,
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.load_full())
    }
}

#[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

async fn read(chain_file: &Path, key_file: &Path) -> Result<CertifiedKey, String> {
    let chain = async {
        Ok(CertificateDer::pem_slice_iter(&tokio::fs::read(chain_file).await?)
            .collect::<Result<Vec<_>, _>>()?)
    };
    let key = async { Ok(PrivateKeyDer::from_pem_slice(&tokio::fs::read(key_file).await?)?) };
    let unreadable = |file: &Path, error: Box<dyn Error + Send + Sync>| {
        format!("cannot read {} as PEM: {error}", file.display())
    };
    let chain = chain.await.map_err(|error| unreadable(chain_file, error))?;
    let key = key.await.map_err(|error| unreadable(key_file, error))?;
    CertifiedKey::from_der(chain, key, &provider()).map_err(|error| {
        format!("cannot use {} with the key {}: {error}", chain_file.display(), key_file.display())
    })
}

impl Tls {
    /// The error is a message for the operator.
    pub async fn load(chain_file: PathBuf, key_file: PathBuf) -> Result<Self, String> {
        let current = ArcSwap::from_pointee(read(&chain_file, &key_file).await?);
        let certificate = Arc::new(Certificate { chain_file, key_file, current });
        let versions = ServerConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions();
        let mut config = versions
            .map_err(|error| error.to_string())?
            .with_no_client_auth()
            .with_cert_resolver(certificate.clone());
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Ok(Self { certificate, config })
    }

    pub(super) fn start(self, supervisor: &Supervisor) -> TlsAcceptor {
        supervisor.spawn("reload_certificate", self.certificate.reload_periodically());
        Arc::new(self.config).into()
    }
}

impl Certificate {
    /// A renewal writes two files, so a pair that does not match leaves the old one in use.
    async fn reload_periodically(self: Arc<Self>) {
        let mut last_failure = None;
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let read = read(&self.chain_file, &self.key_file).await;
            let failure = read.as_ref().err().cloned();
            match read {
                Ok(renewed) if renewed.cert != self.current.load().cert => {
                    self.current.store(Arc::new(renewed));
                    tracing::info!(
                        "loaded a renewed certificate from {}",
                        self.chain_file.display()
                    );
                }
                Err(message) if failure != last_failure => {
                    tracing::warn!("keeping the current certificate: {message}")
                }
                _ => {}
            }
            last_failure = failure;
        }
    }
}
