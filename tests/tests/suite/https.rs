//! HTTPS, and renewing its certificate without a restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use linkraft_client::Client;
use linkraft_tests::links::url;
use linkraft_tests::{ADMIN_KEY, Lab, Server, raw, wait};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::lab;

/// Writes a new certificate and key where the server reads them, and returns a copy of the
/// certificate for clients to trust.
pub fn issue(lab: &Lab, name: &str) -> PathBuf {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    lab.write("cert.pem", issued.cert.pem());
    lab.write("key.pem", issued.signing_key.serialize_pem());
    lab.write(name, issued.cert.pem())
}

/// Whether a new connection that trusts this certificate can make a link.
async fn serves(server: &Server, trusted: &Path) -> bool {
    let client = Client::builder([server.url()], ADMIN_KEY).ca_file(trusted).fail_fast(true);
    let made = client.deadline(Duration::from_secs(20)).build().unwrap().shorten(url("page")).await;
    made.is_ok_and(|link| link.short_url.starts_with(&server.url()))
}

#[tokio::test]
async fn a_renewed_certificate_is_served_and_a_broken_one_is_not() {
    let lab = lab().await;
    let first = issue(&lab, "first.pem");
    let mut server = Server::new(&lab);
    server.set_flags(&[("tls-cert", "cert.pem"), ("tls-key", "key.pem")]).spawn();
    wait::until("HTTPS is served", async || serves(&server, &first).await).await;
    let plain = server.http.get("/-/live").try_send().await;
    assert!(!plain.is_ok_and(|answer| answer.status == 200));

    let second = issue(&lab, "second.pem");
    wait::until("the renewal is served", async || serves(&server, &second).await).await;
    assert!(!serves(&server, &first).await);

    lab.write("cert.pem", "half a certificate");
    server.logs("cert.pem").await;
    assert!(serves(&server, &second).await);
    server.stop().await;
    assert!(server.refuses_to_start().await.contains("cert.pem"));
}

#[tokio::test]
async fn a_client_may_ask_for_http_1_0_and_may_finish_sending_first() {
    let lab = lab().await;
    let trusted = issue(&lab, "trusted.pem");
    let mut server = Server::new(&lab);
    server.set_flags(&[("tls-cert", "cert.pem"), ("tls-key", "key.pem")]).spawn();
    wait::until("HTTPS is served", async || serves(&server, &trusted).await).await;

    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&trusted).unwrap()).unwrap();
    #[expect(deprecated, reason = "it is the provider that the workspace builds")]
    let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let versions =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let mut config = versions.unwrap().with_root_certificates(roots).with_no_client_auth();
    for (version, says_goodbye) in [("1.0", true), ("1.1", true), ("1.1", false)] {
        config.alpn_protocols = vec![format!("http/{version}").into()];
        let socket = TcpStream::connect(server.listen).await.unwrap();
        let connector = TlsConnector::from(Arc::new(config.clone()));
        let mut stream = connector.connect(server.listen.ip().into(), socket).await.unwrap();
        let request = format!(
            "GET /api/v1/links HTTP/{version}\r\nHost: a\r\nAuthorization: Bearer {ADMIN_KEY}\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        if says_goodbye {
            stream.shutdown().await.unwrap();
        } else {
            stream.get_mut().0.shutdown().await.unwrap();
        }
        let answers = raw::read_all(stream).await.unwrap();
        assert_eq!(answers[0].status_line, format!("HTTP/{version} 200 OK"));
    }
}
