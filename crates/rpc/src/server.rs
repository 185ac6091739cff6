//! The answering side of connections.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::calls::{Refusal, Request, Response};
use crate::channel::{self, Budget, Frame, Outbox, Reader, Received, Unsent};
use crate::handshake::{self, ConnectError};
use crate::{Addressee, Credentials, Handler};

const CONNECTIONS: usize = 2048;
/// Anyone can start a handshake, so few enough that they cannot use up the file descriptors.
const HANDSHAKES: usize = 16;
const CALLS_PER_CONNECTION: usize = 4096;
const HANDSHAKE_WAIT: Duration = Duration::from_secs(3);
const SILENCE: Duration = Duration::from_secs(15);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

struct Server {
    credentials: Credentials,
    handler: Arc<dyn Handler>,
    last_warning: Mutex<Option<Instant>>,
}

/// Answers peers until the future is dropped.
pub async fn serve(listener: TcpListener, credentials: Credentials, handler: Arc<dyn Handler>) {
    let server = Arc::new(Server { credentials, handler, last_warning: Mutex::new(None) });
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    let handshakes = Arc::new(Semaphore::new(HANDSHAKES));
    while let Ok(place) = places.clone().acquire_owned().await
        && let Ok(handshaking) = handshakes.clone().acquire_owned().await
    {
        match listener.accept().await {
            Ok((stream, from)) => {
                let server = server.clone();
                tokio::spawn(async move {
                    match server.converse(stream, handshaking).await {
                        Err(error) if error.is_lasting() && error != ConnectError::NotLinkraft => {
                            server.warn(format_args!("refused a peer at {}: {error}", from.ip()));
                        }
                        ended => tracing::debug!(%from, ?ended, "a connection from a peer ended"),
                    }
                    drop(place);
                });
            }
            // Running out of file descriptors passes once other connections close.
            Err(error) => {
                server.warn(format_args!("cannot accept a peer's connection: {error}"));
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

impl Server {
    /// A refused peer comes back many times a second.
    fn warn(&self, message: std::fmt::Arguments<'_>) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("{message}");
        }
    }

    async fn converse(
        &self,
        mut stream: TcpStream,
        handshaking: OwnedSemaphorePermit,
    ) -> Result<(), ConnectError> {
        let handshake =
            tokio::time::timeout(HANDSHAKE_WAIT, handshake::accept(&mut stream, &self.credentials));
        let keys = handshake.await.map_err(io::Error::from)??;
        drop(handshaking);
        let (reader, writer, frames) = channel::split(stream, keys);
        Ok(tokio::select! {
            ended = writer.run() => ended,
            ended = self.dispatch(reader, frames) => ended,
        }?)
    }

    async fn dispatch(&self, mut reader: Reader, frames: Outbox) -> io::Result<()> {
        let (places, budget) = (Arc::new(Semaphore::new(CALLS_PER_CONNECTION)), Budget::default());
        loop {
            let Received { number, value, bytes } = reader.next(SILENCE).await?;
            let room = places.clone().try_acquire_owned().ok().zip(budget.try_take(bytes));
            let admitted = value
                .map_err(Refusal::failed)
                .and_then(|call: (Addressee, Request)| Ok((call, room.ok_or(Refusal::Busy)?)));
            let ((to, request), room) = match admitted {
                Ok(admitted) => admitted,
                Err(refusal) => {
                    reply(&frames, number, Err(refusal), false).await;
                    continue;
                }
            };
            let is_write = matches!(request, Request::Propose(_));
            let (answer, frames) = (self.handler.clone().handle(to, request), frames.clone());
            tokio::spawn(async move {
                reply(&frames, number, answer.await, is_write).await;
                drop(room);
            });
        }
    }
}

/// Sends a response, or a refusal in its place if it does not fit. If the connection is gone, its
/// caller has already been told so.
async fn reply(frames: &Outbox, number: u64, response: Response, is_write: bool) {
    let frame = Frame::of(number, &response);
    drop(response);
    let refusal = match frame {
        Ok(frame) => match frames.send_unless_full(frame).await {
            Ok(()) | Err(Unsent::Closed) => return,
            Err(Unsent::Full) => Refusal::Busy,
        },
        Err(too_large) => {
            tracing::warn!("cannot answer a peer: {too_large}");
            Refusal::failed(too_large)
        }
    };
    // Any other refusal would say that the write was not applied. Its caller sends it again, and
    // gets the answer that the group remembers.
    let refusal = if is_write { Refusal::Undecided } else { refusal };
    if let Ok(frame) = Frame::of(number, &Response::Err(refusal)) {
        frames.send(frame).await.ok();
    }
}
