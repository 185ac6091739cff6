//! Opening a connection: cluster versions, then a Noise handshake keyed by the cluster secret.
//!
//! The caller sends a preamble (magic, and the range of cluster versions that it can work at)
//! and the first Noise message. The callee answers with its own preamble, a verdict, and the
//! second message. The caller's preamble is the Noise prologue and the callee's is repeated inside
//! its message, so neither can be altered. Each connection has fresh ephemeral keys.

use std::io;

use linkraft_schema::version::ClusterVersion;
use snow::{Builder, HandshakeState, StatelessTransportState};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Credentials;

const PATTERN: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
const MAGIC: &[u8; 4] = b"LKRF";
/// An ephemeral key and an authentication tag.
const MESSAGE_BYTES: usize = 48;
const ACCEPTED: u8 = 0;
const REFUSED: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectError {
    #[error("{0}")]
    Io(String),
    #[error(
        "it does not speak Linkraft's peer protocol; peers use the --peer-listen address, not the --listen one"
    )]
    NotLinkraft,
    #[error(
        "it runs Linkraft 0.1.0, which cannot work beside a later release; stop every process of the cluster, and upgrade them together"
    )]
    FirstRelease,
    #[error(
        "it supports cluster versions up to {supports}, and this cluster is at version {needed}; upgrade it"
    )]
    PeerTooOld { supports: u8, needed: u8 },
    #[error(
        "it needs cluster version {needed}, and this release supports up to version {}; upgrade this process",
        ClusterVersion::NEWEST
    )]
    PeerTooNew { needed: u8 },
    #[error(
        "it has another cluster secret; LINKRAFT_CLUSTER_SECRET must be the same on every process"
    )]
    WrongSecret,
}

impl ConnectError {
    /// Whether trying again is useless until an operator has changed something.
    pub fn is_lasting(&self) -> bool {
        !matches!(self, Self::Io(_))
    }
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

/// The magic, and the lowest and the highest cluster version that a process can work at.
type Preamble = [u8; 6];

fn preamble(credentials: &Credentials) -> Preamble {
    let [l, k, r, f] = *MAGIC;
    [l, k, r, f, credentials.cluster_version().number(), ClusterVersion::NEWEST.number()]
}

fn check_preamble(ours: Preamble, theirs: Preamble) -> Result<(), ConnectError> {
    let ([.., our_lowest, our_highest], [magic @ .., lowest, highest]) = (ours, theirs);
    if magic != *MAGIC {
        Err(ConnectError::NotLinkraft)
    } else if highest == ClusterVersion::FIRST.number() {
        Err(ConnectError::FirstRelease)
    } else if highest < our_lowest {
        Err(ConnectError::PeerTooOld { supports: highest, needed: our_lowest })
    } else if lowest > our_highest {
        Err(ConnectError::PeerTooNew { needed: lowest })
    } else {
        Ok(())
    }
}

async fn read_array<const N: usize>(stream: &mut TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}

/// Connects with the first secret that the peer accepts.
pub async fn connect(
    address: &str,
    credentials: &Credentials,
) -> Result<(TcpStream, StatelessTransportState), ConnectError> {
    let ours = preamble(credentials);
    for key in credentials.keys() {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let mut noise = builder(key, &ours)?.build_initiator()?;
        let mut message = [0; 2 * MESSAGE_BYTES];
        let length = noise.write_message(&[], &mut message)?;
        // The blank line makes an HTTP server answer at once, instead of waiting for more.
        stream.write_all(&[&ours, &message[..length], b"\r\n\r\n"].concat()).await?;

        let theirs = read_array(&mut stream).await?;
        check_preamble(ours, theirs)?;
        if stream.read_u8().await? == ACCEPTED {
            let answer: [u8; MESSAGE_BYTES + size_of::<Preamble>()] =
                read_array(&mut stream).await?;
            let length = noise.read_message(&answer, &mut message)?;
            if message[..length] != theirs {
                return Err(ConnectError::Io("its versions were altered on the way".into()));
            }
            return Ok((stream, noise.into_stateless_transport_mode()?));
        }
    }
    Err(ConnectError::WrongSecret)
}

pub async fn accept(
    stream: &mut TcpStream,
    credentials: &Credentials,
) -> Result<StatelessTransportState, ConnectError> {
    stream.set_nodelay(true)?;
    let theirs = read_array(stream).await?;
    if theirs[..4] != *MAGIC {
        return Err(ConnectError::NotLinkraft);
    }
    let message: [u8; MESSAGE_BYTES + 4] = read_array(stream).await?;
    let opens = |key| -> Result<HandshakeState, snow::Error> {
        let mut noise = builder(key, &theirs)?.build_responder()?;
        noise.read_message(&message[..MESSAGE_BYTES], &mut []).map(|_| noise)
    };
    let ours = preamble(credentials);
    let verdict = check_preamble(ours, theirs).and_then(|()| {
        credentials.keys().iter().find_map(|key| opens(key).ok()).ok_or(ConnectError::WrongSecret)
    });
    match verdict {
        Ok(mut noise) => {
            let mut answer = [0; 2 * MESSAGE_BYTES];
            let length = noise.write_message(&ours, &mut answer)?;
            stream.write_all(&[&ours[..], &[ACCEPTED], &answer[..length]].concat()).await?;
            Ok(noise.into_stateless_transport_mode()?)
        }
        Err(error) => {
            stream.write_all(&[&ours[..], &[REFUSED]].concat()).await?;
            Err(error)
        }
    }
}
