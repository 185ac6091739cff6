//! Frames over an encrypted stream.
//!
//! The plain stream is frames, each behind a 4-byte length. It is cut into Noise messages, each
//! behind a 2-byte length, wherever it suits the writer: frames that are ready together share one
//! message and one system call.
//!
//! Every frame starts with the number of its call. So a value that is too large to send, or that does
//! not decode, fails its own call and leaves the connection to the others.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use linkraft_schema::codec;
use linkraft_schema::command::LARGEST_COMMAND_BYTES;
use serde::Serialize;
use serde::de::DeserializeOwned;
use snow::StatelessTransportState;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

pub const FRAME_BYTES: usize = 32 << 20;
const _: () = assert!(LARGEST_COMMAND_BYTES / 2 * 3 <= FRAME_BYTES);
const TAG_BYTES: usize = 16;
const PLAIN_MESSAGE_BYTES: usize = u16::MAX as usize - TAG_BYTES;
const WRITE_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 128 << 10;
/// The buffer that a larger frame needed is freed after it.
const KEPT_BUFFER_BYTES: usize = 2 << 20;
/// Frames waiting for the socket. Their senders wait when it is full.
const QUEUED_FRAMES: usize = 1024;
/// What a [`Budget`] allows: the largest frame, and as much again.
const BUDGET_BYTES: usize = 2 * FRAME_BYTES;
/// Frames up to this size are bounded by their number alone, so large ones cannot shut heartbeats out.
const UNCOUNTED_BYTES: usize = 4 << 10;

/// An encoded frame, with its length.
pub struct Frame(Vec<u8>);

#[derive(Debug, thiserror::Error)]
#[error("a message of {0} bytes is over the limit of {FRAME_BYTES}")]
pub struct TooLarge(usize);

impl Frame {
    pub fn of(number: u64, value: &impl Serialize) -> Result<Self, TooLarge> {
        let mut bytes = Vec::with_capacity(512);
        bytes.extend([0; 4]);
        codec::write(&(number, value), &mut bytes);
        let length = bytes.len() - 4;
        if length > FRAME_BYTES {
            return Err(TooLarge(length));
        }
        bytes[..4].copy_from_slice(&(length as u32).to_be_bytes());
        Ok(Self(bytes))
    }
}

/// Bounds the bytes of the frames that are held at one time.
#[derive(Clone)]
pub struct Budget(Arc<Semaphore>);

/// A frame's part of a [`Budget`], which is given back when this is dropped.
pub type Share = Option<OwnedSemaphorePermit>;

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }
}

impl Budget {
    /// `None` means that there is no room.
    pub fn try_take(&self, bytes: usize) -> Option<Share> {
        if bytes <= UNCOUNTED_BYTES {
            return Some(None);
        }
        self.0.clone().try_acquire_many_owned(bytes as u32).ok().map(Some)
    }
}

/// The queue of frames for a [`Writer`], bounded in number and in bytes.
#[derive(Clone)]
pub struct Outbox {
    frames: mpsc::Sender<(Frame, Share)>,
    budget: Budget,
}

pub enum Unsent {
    Full,
    Closed,
}

impl Outbox {
    /// Waits for room.
    pub async fn send(&self, frame: Frame) -> Result<(), Unsent> {
        let share = match self.budget.try_take(frame.0.len()) {
            Some(share) => share,
            None => self.budget.0.clone().acquire_many_owned(frame.0.len() as u32).await.ok(),
        };
        self.frames.send((frame, share)).await.map_err(|_| Unsent::Closed)
    }

    /// Drops a frame for whose bytes there is no room, so that waiting senders hold little.
    pub async fn send_unless_full(&self, frame: Frame) -> Result<(), Unsent> {
        let share = self.budget.try_take(frame.0.len()).ok_or(Unsent::Full)?;
        self.frames.send((frame, share)).await.map_err(|_| Unsent::Closed)
    }

    pub fn is_closed(&self) -> bool {
        self.frames.is_closed()
    }
}

pub fn split(stream: TcpStream, keys: StatelessTransportState) -> (Reader, Writer, Outbox) {
    let (keys, (input, output)) = (Arc::new(keys), stream.into_split());
    let (sender, queue) = mpsc::channel(QUEUED_FRAMES);
    let reader = Reader {
        input,
        keys: keys.clone(),
        nonce: 0,
        sealed: BytesMut::new(),
        plain: BytesMut::new(),
    };
    (reader, Writer { output, keys, queue }, Outbox { frames: sender, budget: Budget::default() })
}

pub struct Writer {
    output: OwnedWriteHalf,
    keys: Arc<StatelessTransportState>,
    queue: mpsc::Receiver<(Frame, Share)>,
}

impl Writer {
    /// Writes queued frames until the last sender is gone.
    pub async fn run(mut self) -> io::Result<()> {
        let (mut nonce, mut sealed) = (0, Vec::new());
        while let Some((Frame(mut plain), _share)) = self.queue.recv().await {
            // Lets the tasks that are ready add their frames, so that they share the write.
            tokio::task::yield_now().await;
            let mut _last_share = None;
            while plain.len() < WRITE_BYTES
                && let Ok((Frame(next), share)) = self.queue.try_recv()
            {
                // Only the last frame of a write can be large, and its bytes count until they are sent.
                _last_share = share;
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

pub struct Received<T> {
    /// The number of the call.
    pub number: u64,
    pub value: Result<T, codec::Error>,
    pub bytes: usize,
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
    pub async fn next<T: DeserializeOwned>(
        &mut self,
        timeout: Duration,
    ) -> io::Result<Received<T>> {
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
                    let (number, value) = match codec::from_bytes(frame) {
                        Ok((number, value)) => (number, Ok(value)),
                        Err(error) => {
                            (codec::leading_number(frame).map_err(io::Error::other)?, Err(error))
                        }
                    };
                    self.plain.advance(4 + length);
                    if length > KEPT_BUFFER_BYTES {
                        self.plain = BytesMut::from(&self.plain[..]);
                    }
                    return Ok(Received { number, value, bytes: length });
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
