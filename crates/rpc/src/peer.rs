//! The calling side of a connection.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::calls::{Call, Refusal, Request, Response};
use crate::channel::{self, Frame, Outbox, Reader, Received};
use crate::handshake::{self, ConnectError};
use crate::{Addressee, Credentials};

const CONNECT_WAIT: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
/// Every process watches every node several times a second, so a connection this silent is dead.
/// Dropping it ends the wait for TCP's own back-off once a partition heals.
const SILENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// The request never left.
    #[error(transparent)]
    NotSent(#[from] ConnectError),
    /// The request may have arrived.
    #[error("{0}")]
    Lost(&'static str),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl CallError {
    pub const TIMED_OUT: Self = Self::Lost("it did not answer in time");

    /// Whether a write that ended like this may still have taken effect.
    pub fn may_have_applied(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Refused(Refusal::Undecided))
    }
}

/// Picks a call's own reply out of a response.
pub fn reply_to<C: Call>(response: Response) -> Result<C::Reply, CallError> {
    C::take_reply(response?).ok_or(CallError::Lost("it answered another kind of request"))
}

/// Another process, connected to on demand.
pub struct Peer {
    address: String,
    credentials: Credentials,
    connection: ArcSwapOption<Connection>,
    /// Held while connecting. It keeps the last failure, so that waiting callers share it.
    connecting: tokio::sync::Mutex<Option<(Instant, ConnectError)>>,
}

struct Connection {
    frames: Outbox,
    next_call: AtomicU64,
    waiting: Arc<Waiting>,
}

/// The calls without a reply yet; `None` once the connection has ended.
type Waiting = Mutex<Option<HashMap<u64, oneshot::Sender<Result<Response, CallError>>>>>;

impl Peer {
    pub fn new(address: &str, credentials: Credentials) -> Self {
        Self {
            address: address.into(),
            credentials,
            connection: ArcSwapOption::empty(),
            connecting: Default::default(),
        }
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// Waits for as long as the connection lives; callers bring their own deadline.
    pub async fn call<C: Call>(&self, to: Addressee, call: C) -> Result<C::Reply, CallError> {
        reply_to::<C>(self.send(to, call.into()).await?)
    }

    async fn send(&self, to: Addressee, request: Request) -> Result<Response, CallError> {
        let connection = match self.live() {
            Some(connection) => connection,
            None => Box::pin(self.connect()).await?,
        };
        let closed = || ConnectError::Io("the connection has just closed".into());
        let number = connection.next_call.fetch_add(1, Ordering::Relaxed);
        let frame = Frame::of(number, &(to, request)).map_err(Refusal::failed)?;
        let (answer, answered) = oneshot::channel();
        connection.waiting.lock().as_mut().ok_or_else(closed)?.insert(number, answer);
        let _forget = Forget { waiting: &connection.waiting, number };
        connection.frames.send(frame).await.map_err(|_| closed())?;
        answered.await.map_err(|_| CallError::Lost("the connection broke before it answered"))?
    }

    fn live(&self) -> Option<Arc<Connection>> {
        self.connection.load_full().filter(|connection| !connection.frames.is_closed())
    }

    async fn connect(&self) -> Result<Arc<Connection>, ConnectError> {
        let mut failure = self.connecting.lock().await;
        if let Some(connection) = self.live() {
            return Ok(connection);
        }
        if let Some((_, error)) = failure.as_ref().filter(|(at, _)| at.elapsed() < RECONNECT_PAUSE)
        {
            return Err(error.clone());
        }
        let attempt = tokio::time::timeout(
            CONNECT_WAIT,
            handshake::connect(&self.address, &self.credentials),
        )
        .await;
        let (stream, keys) = attempt
            .unwrap_or_else(|_| Err(ConnectError::Io("connecting timed out".into())))
            .inspect_err(|error| *failure = Some((Instant::now(), error.clone())))?;

        let (reader, writer, frames) = channel::split(stream, keys);
        let waiting = Arc::new(Mutex::new(Some(HashMap::default())));
        let connection =
            Arc::new(Connection { frames, next_call: AtomicU64::new(0), waiting: waiting.clone() });
        let address = self.address.clone();
        tokio::spawn(async move {
            let ended = tokio::select! {
                ended = writer.run() => ended,
                ended = deliver(reader, &waiting) => ended,
            };
            waiting.lock().take();
            tracing::debug!(peer = address, ?ended, "a connection to a peer ended");
        });
        self.connection.store(Some(connection.clone()));
        Ok(connection)
    }
}

async fn deliver(mut reader: Reader, waiting: &Waiting) -> io::Result<()> {
    loop {
        let Received { number, value, .. } = reader.next(SILENCE).await?;
        let response = value.map_err(|error| {
            tracing::warn!("cannot read a peer's answer: {error}");
            CallError::Lost("its answer does not decode")
        });
        if let Some(caller) = waiting.lock().as_mut().and_then(|waiting| waiting.remove(&number)) {
            // A caller that has just given up wants nothing more.
            caller.send(response).ok();
        }
    }
}

/// Takes a call off the waiting list however its future ends.
struct Forget<'a> {
    waiting: &'a Waiting,
    number: u64,
}

impl Drop for Forget<'_> {
    fn drop(&mut self) {
        if let Some(waiting) = self.waiting.lock().as_mut() {
            waiting.remove(&self.number);
        }
    }
}
