//! The answering side of connections.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::Instant;

use crate::calls::{Refusal, Request, Response};
use crate::channel::{self, Frame, Reader};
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

    async fn dispatch(&self, mut reader: Reader, frames: mpsc::Sender<Frame>) -> io::Result<()> {
        let places = Arc::new(Semaphore::new(CALLS_PER_CONNECTION));
        loop {
            let (number, to, request): (u64, Addressee, Request) = reader.next(SILENCE).await?;
            let Ok(place) = places.clone().try_acquire_owned() else {
                let busy = Frame::of(&(number, Response::Err(Refusal::Busy)));
                frames.send(busy).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
                continue;
            };
            let (answer, frames) = (self.handler.clone().handle(to, request), frames.clone());
            tokio::spawn(async move {
                // If the connection is gone, its caller has already been told so.
                frames.send(Frame::of(&(number, answer.await))).await.ok();
                drop(place);
            });
        }
    }
}
