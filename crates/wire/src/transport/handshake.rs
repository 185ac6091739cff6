//! Opening a connection: protocol versions, then a Noise handshake keyed by the cluster secret.
//!
//! The caller sends a preamble (magic, and the oldest and newest protocol version that it speaks)
//! and the first Noise message. The callee answers with its own preamble, a verdict, and the
//! second message. The caller's preamble is the Noise prologue and the callee's is repeated inside
//! its message, so neither can be altered. Each connection has fresh ephemeral keys.

use std::io;

use linkraft_core::limits;
use snow::{Builder, HandshakeState, StatelessTransportState};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const PATTERN: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
const OLDEST_PROTOCOL: u8 = 1;
const NEWEST_PROTOCOL: u8 = 1;
const PREAMBLE: [u8; 6] = [b'L', b'K', b'R', b'F', OLDEST_PROTOCOL, NEWEST_PROTOCOL];
/// An ephemeral key and an authentication tag.
const MESSAGE_BYTES: usize = 48;
const ACCEPTED: u8 = 0;
const REFUSED: u8 = 1;

/// The cluster secret and, while it is being rotated, the one before it.
#[derive(Clone)]
pub struct Secrets(Vec<[u8; 32]>);

impl Secrets {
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
        [current].into_iter().chain(old).map(derive).collect::<Result<_, _>>().map(Self)
    }

    /// For a process that has no peers: it can open no connection.
    pub fn none() -> Self {
        Self(Vec::new())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectError {
    #[error("{0}")]
    Io(String),
    #[error(
        "it does not speak Linkraft's peer protocol; peers use the --peer-listen address, not the --listen one"
    )]
    NotLinkraft,
    #[error(
        "it speaks peer protocol versions {0} to {1}, and this release {OLDEST_PROTOCOL} to {NEWEST_PROTOCOL}; upgrade the older one"
    )]
    Version(u8, u8),
    #[error(
        "it has another cluster secret; LINKRAFT_CLUSTER_SECRET must be the same on every process"
    )]
    WrongSecret,
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        Self::Io(error.to_string())
    }
}

impl From<snow::Error> for ConnectError {
    fn from(error: snow::Error) -> Self {
        match error {
            snow::Error::Decrypt => Self::WrongSecret,
            other => Self::Io(format!("the handshake failed: {other}")),
        }
    }
}

fn builder<'a>(key: &'a [u8; 32], prologue: &'a [u8]) -> Result<Builder<'a>, snow::Error> {
    Builder::new(PATTERN.parse()?).psk(0, key)?.prologue(prologue)
}

fn check_preamble(theirs: [u8; 6]) -> Result<(), ConnectError> {
    let [magic @ .., oldest, newest] = theirs;
    if magic != PREAMBLE[..4] {
        return Err(ConnectError::NotLinkraft);
    }
    if oldest > NEWEST_PROTOCOL || newest < OLDEST_PROTOCOL {
        return Err(ConnectError::Version(oldest, newest));
    }
    Ok(())
}

async fn read_array<const N: usize>(stream: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}

/// Connects with the first secret that the peer accepts.
pub async fn connect(
    address: &str,
    secrets: &Secrets,
) -> Result<(TcpStream, StatelessTransportState), ConnectError> {
    for key in &secrets.0 {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let mut noise = builder(key, &PREAMBLE)?.build_initiator()?;
        let mut message = [0; 2 * MESSAGE_BYTES];
        let length = noise.write_message(&[], &mut message)?;
        // The blank line makes an HTTP server answer at once, instead of waiting for more.
        stream.write_all(&[&PREAMBLE, &message[..length], b"\r\n\r\n"].concat()).await?;

        let theirs = read_array(&mut stream).await?;
        check_preamble(theirs)?;
        if stream.read_u8().await? == ACCEPTED {
            let answer: [u8; MESSAGE_BYTES + PREAMBLE.len()] = read_array(&mut stream).await?;
            let length = noise.read_message(&answer, &mut message)?;
            if message[..length] != theirs {
                return Err(ConnectError::Io(
                    "its protocol versions were altered on the way".into(),
                ));
            }
            return Ok((stream, noise.into_stateless_transport_mode()?));
        }
    }
    Err(ConnectError::WrongSecret)
}

pub async fn accept(
    stream: &mut TcpStream,
    secrets: &Secrets,
) -> Result<StatelessTransportState, ConnectError> {
    stream.set_nodelay(true)?;
    let theirs = read_array(stream).await?;
    if theirs[..4] != PREAMBLE[..4] {
        return Err(ConnectError::NotLinkraft);
    }
    let message: [u8; MESSAGE_BYTES + 4] = read_array(stream).await?;
    let opens = |key| -> Result<HandshakeState, snow::Error> {
        let mut noise = builder(key, &theirs)?.build_responder()?;
        noise.read_message(&message[..MESSAGE_BYTES], &mut []).map(|_| noise)
    };
    let verdict = check_preamble(theirs).and_then(|()| {
        secrets.0.iter().find_map(|key| opens(key).ok()).ok_or(ConnectError::WrongSecret)
    });
    match verdict {
        Ok(mut noise) => {
            let mut answer = [0; 2 * MESSAGE_BYTES];
            let length = noise.write_message(&PREAMBLE, &mut answer)?;
            stream.write_all(&[&PREAMBLE[..], &[ACCEPTED], &answer[..length]].concat()).await?;
            Ok(noise.into_stateless_transport_mode()?)
        }
        Err(error) => {
            stream.write_all(&[&PREAMBLE[..], &[REFUSED]].concat()).await?;
            Err(error)
        }
    }
}
