//! Serving one connection, and noticing when it has stalled.

use std::convert::Infallible;
use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use futures_util::task::AtomicWaker;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use linkraft_core::limits;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use super::direct;
use super::entrance::Entrance;

const TLS_HANDSHAKE_WAIT: Duration = Duration::from_secs(5);

/// What a connection and the sweep tell each other. Only answers count as progress, so a client
/// that trickles an endless request makes none.
#[derive(Default)]
pub struct Activity {
    has_written: AtomicBool,
    is_answering: AtomicBool,
    idle_since: Mutex<Option<Instant>>,
    should_finish: AtomicBool,
    should_close: AtomicBool,
    waker: AtomicWaker,
}

impl Activity {
    /// Ends the connection after the request under way.
    pub fn ask_to_finish(&self) {
        self.should_finish.store(true, Ordering::Release);
        self.waker.wake();
    }

    pub fn should_finish(&self) -> bool {
        self.should_finish.load(Ordering::Acquire)
    }

    /// Only for the connection's own task, whose waker is always registered.
    pub async fn asked_to_finish(&self) {
        poll_fn(|_| if self.should_finish() { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// The connection is not idle while the server itself is working on its request.
    pub fn answering<F: Future>(&self, answer: F) -> impl Future<Output = F::Output> {
        self.is_answering.store(true, Ordering::Relaxed);
        answer.inspect(|_| self.is_answering.store(false, Ordering::Relaxed))
    }

    pub fn close_if_idle(&self, now: Instant, patience: Duration) {
        let mut idle_since = self.idle_since.lock();
        if self.has_written.swap(false, Ordering::Relaxed)
            || self.is_answering.load(Ordering::Relaxed)
        {
            *idle_since = None;
        } else if now.duration_since(*idle_since.get_or_insert(now)) >= patience {
            self.should_close.store(true, Ordering::Release);
            self.waker.wake();
        }
    }
}

pub async fn serve(
    stream: TcpStream,
    peer: IpAddr,
    tls: Option<TlsAcceptor>,
    entrance: Arc<Entrance>,
    activity: Arc<Activity>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    stream.set_nodelay(true)?;
    match tls {
        None => speak_http(stream, peer, &entrance, &activity).await,
        Some(tls) => {
            let stream = tokio::time::timeout(TLS_HANDSHAKE_WAIT, tls.accept(stream)).await??;
            Box::pin(speak_http(stream, peer, &entrance, &activity)).await
        }
    }
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: IpAddr,
    entrance: &Entrance,
    activity: &Activity,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut speak = pin!(async {
        let mut stream = Watched { stream, activity, unread: Bytes::new() };
        if let Some(router) = entrance.router().filter(|router| router.serves_links) {
            let Some(unread) = direct::serve(&mut stream, peer, router, activity).await? else {
                return Ok(());
            };
            stream.unread = unread.into();
        }
        Box::pin(speak_through_hyper(stream, peer, entrance)).await
    });
    poll_fn(|context| {
        activity.waker.register(context.waker());
        if activity.should_close.load(Ordering::Acquire) {
            return Poll::Ready(Ok(()));
        }
        speak.as_mut().poll(context)
    })
    .await
}

async fn speak_through_hyper(
    stream: Watched<'_, impl AsyncRead + AsyncWrite + Unpin>,
    peer: IpAddr,
    entrance: &Entrance,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let activity = stream.activity;
    let service = service_fn(|request| {
        let started = Instant::now();
        match entrance.dispatcher().and_then(|open| open.answer_at_once(&request, peer, started)) {
            Some(response) => Either::Left(ready(Ok::<_, Infallible>(response))),
            None => Either::Right(Box::pin(
                activity.answering(entrance.answer(request, peer, started)).map(Ok),
            )),
        }
    });
    let mut builder = http1::Builder::new();
    builder.header_read_timeout(None).max_buf_size(limits::HEADER_BYTES).writev(false);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // The connection goes first, so that a request which has arrived is answered.
    tokio::select! {
        biased;
        ended = &mut connection => return Ok(ended?),
        () = activity.asked_to_finish() => connection.as_mut().graceful_shutdown(),
    }
    Ok(connection.await?)
}

/// A stream that notes its writes, and starts with bytes that were read from it earlier.
struct Watched<'a, S> {
    stream: S,
    activity: &'a Activity,
    unread: Bytes,
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(context, buffer);
        }
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        if written.is_ready() {
            self.activity.has_written.store(true, Ordering::Relaxed);
        }
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
