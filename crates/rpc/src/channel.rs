//! Frames over an encrypted stream.
//!
//! The plain stream is frames, each behind a 4-byte length. It is cut into Noise messages, each
//! behind a 2-byte length, wherever it suits the writer: frames that are ready together share one
//! message and one system call.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::StatelessTransportState;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc;

use linkraft_schema::codec;

const FRAME_BYTES: usize = 32 << 20;
const TAG_BYTES: usize = 16;
const PLAIN_MESSAGE_BYTES: usize = u16::MAX as usize - TAG_BYTES;
const WRITE_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 128 << 10;
/// Frames waiting for the socket. Their senders wait when it is full.
const QUEUED_FRAMES: usize = 1024;

/// An encoded frame, with its length.
pub struct Frame(Vec<u8>);

impl Frame {
    pub fn of(value: &impl Serialize) -> Self {
        let mut bytes = Vec::with_capacity(512);
        bytes.extend([0; 4]);
        codec::write(value, &mut bytes);
        let length = u32::try_from(bytes.len() - 4).unwrap_or(u32::MAX);
        bytes[..4].copy_from_slice(&length.to_be_bytes());
        Self(bytes)
    }
}

pub fn split(
    stream: TcpStream,
    keys: StatelessTransportState,
) -> (Reader, Writer, mpsc::Sender<Frame>) {
    let (keys, (input, output)) = (Arc::new(keys), stream.into_split());
    let (sender, queue) = mpsc::channel(QUEUED_FRAMES);
    let reader = Reader {
        input,
        keys: keys.clone(),
        nonce: 0,
        sealed: BytesMut::new(),
        plain: BytesMut::new(),
    };
    (reader, Writer { output, keys, queue }, sender)
}

pub struct Writer {
    output: OwnedWriteHalf,
    keys: Arc<StatelessTransportState>,
    queue: mpsc::Receiver<Frame>,
}

impl Writer {
    /// Writes queued frames until the last sender is gone.
    pub async fn run(mut self) -> io::Result<()> {
        let (mut nonce, mut sealed) = (0, Vec::new());
        while let Some(Frame(mut plain)) = self.queue.recv().await {
            // Lets the tasks that are ready add their frames, so that they share the write.
            tokio::task::yield_now().await;
            while plain.len() < WRITE_BYTES
                && let Ok(Frame(next)) = self.queue.try_recv()
            {
                plain.extend_from_slice(&next);
            }
            for burst in plain.chunks(4 * PLAIN_MESSAGE_BYTES) {
                sealed.clear();
                for piece in burst.chunks(PLAIN_MESSAGE_BYTES) {
                    let length = piece.len() + TAG_BYTES;
                    sealed.extend((length as u16).to_be_bytes());
                    let start = sealed.len();
                    sealed.resize(start + length, 0);
                    self.keys
                        .write_message(nonce, piece, &mut sealed[start..])
                        .map_err(io::Error::other)?;
                    nonce += 1;
                }
                self.output.write_all(&sealed).await?;
            }
        }
        Ok(())
    }
}

pub struct Reader {
    input: OwnedReadHalf,
    keys: Arc<StatelessTransportState>,
    nonce: u64,
    sealed: BytesMut,
    plain: BytesMut,
}

impl Reader {
    /// The next frame. Fails once the peer has sent nothing for `timeout`.
    pub async fn next<T: DeserializeOwned>(&mut self, timeout: Duration) -> io::Result<T> {
        loop {
            if let Some(length) =
                self.plain.first_chunk().map(|&length| u32::from_be_bytes(length) as usize)
            {
                if length > FRAME_BYTES {
                    return Err(io::Error::other(format!(
                        "a frame of {length} bytes is over the limit"
                    )));
                }
                if let Some(frame) = self.plain.get(4..4 + length) {
                    let value = codec::from_bytes(frame).map_err(io::Error::other)?;
                    self.plain.advance(4 + length);
                    return Ok(value);
                }
            }
            if !self.open_message()? {
                self.sealed.reserve(READ_BYTES);
                let read =
                    tokio::time::timeout(timeout, self.input.read_buf(&mut self.sealed)).await;
                let silent = |_| io::Error::new(io::ErrorKind::TimedOut, "it has gone silent");
                if read.map_err(silent)?? == 0 {
                    return Err(io::Error::new(
                        io::ErrorKind::UnexpectedEof,
                        "it closed the connection",
                    ));
                }
            }
        }
    }

    /// Decrypts one message, if a whole one has arrived.
    fn open_message(&mut self) -> io::Result<bool> {
        let length =
            self.sealed.first_chunk().map(|&length| usize::from(u16::from_be_bytes(length)));
        let Some(message) = length.and_then(|length| self.sealed.get(2..2 + length)) else {
            return Ok(false);
        };
        let (start, length) = (self.plain.len(), message.len());
        self.plain.resize(start + length, 0);
        let opened = self
            .keys
            .read_message(self.nonce, message, &mut self.plain[start..])
            .map_err(io::Error::other)?;
        self.plain.truncate(start + opened);
        self.sealed.advance(2 + length);
        self.nonce += 1;
        Ok(true)
    }
}
