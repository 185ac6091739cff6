//! A client's byte stream, which notices when the client has gone and closes without losing an
//! answer.
//!
//! A client that has closed its socket looks just like one that has only finished sending and still
//! waits for its answer: each sends a FIN. They differ in that a closed socket resets the connection
//! when data reaches it. So where a FIN arrives before the answer is ready, the answer's first byte,
//! which is always the `H` of `HTTP/1.x`, is sent ahead of the rest.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use linkraft_core::limits;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep, timeout};
use tokio_rustls::server::TlsStream;

use super::activity::Activity;

const FIRST_BYTE: &[u8] = b"H";
/// A socket with unread input is always ready, so it cannot wake anyone and has to be polled.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// How long a closing connection waits for more of a request that was answered early.
const LINGER_SILENCE: Duration = Duration::from_secs(5);
/// This is shorter because an idle client may not notice the close, and would hold up the stop.
const LINGER_SILENCE_WHEN_STOPPING: Duration = Duration::from_millis(200);
const DISCARD_BUFFER_BYTES: usize = 16 << 10;

/// TCP, with or without TLS.
pub trait Transport: AsyncRead + AsyncWrite + Unpin {
    fn socket(&self) -> &TcpStream;
}

impl Transport for TcpStream {
    fn socket(&self) -> &TcpStream {
        self
    }
}

impl Transport for TlsStream<TcpStream> {
    fn socket(&self) -> &TcpStream {
        self.get_ref().0
    }
}

pub struct ClientStream<'a, S> {
    transport: S,
    pub activity: &'a Activity,
    /// Bytes that were read from the transport earlier, and are to be read again.
    pub unread: Bytes,
    /// Whether [`FIRST_BYTE`] has been sent, and so must be left out of the next write.
    is_byte_ahead: bool,
    next_check: Option<Pin<Box<Sleep>>>,
}

impl<'a, S: Transport> ClientStream<'a, S> {
    pub fn new(transport: S, activity: &'a Activity) -> Self {
        Self { transport, activity, unread: Bytes::new(), is_byte_ahead: false, next_check: None }
    }

    /// Waits for `answer`, but drops it and fails if the client goes first.
    pub async fn answering<T>(&mut self, answer: impl Future<Output = T>) -> io::Result<T> {
        tokio::select! {
            biased;
            answer = self.activity.answering(answer) => Ok(answer),
            error = poll_fn(|context| self.poll_gone(context)) => Err(error),
        }
    }

    /// Ready once the client has gone. Every earlier answer must have been written, and no part of
    /// the next.
    fn poll_gone(&mut self, context: &mut Context<'_>) -> Poll<io::Error> {
        loop {
            let checked = ready!(self.transport.socket().poll_read_ready(context));
            if let Err(error) = checked.and_then(|()| self.probe(context)) {
                return Poll::Ready(error);
            }
            let timer = self.next_check.get_or_insert_with(|| Box::pin(sleep(CHECK_INTERVAL)));
            ready!(timer.poll_unpin(context));
            self.next_check = None;
        }
    }

    /// Fails if the client has reset the connection. A client that has sent a FIN is made to show
    /// whether it would.
    fn probe(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        let state = self.transport.socket().ready(Interest::READABLE).now_or_never().transpose()?;
        if !state.is_some_and(|state| state.is_read_closed()) {
            return Ok(());
        }
        // Whatever is pending here is tried again at the next check.
        let mut transport = Pin::new(&mut self.transport);
        if !self.is_byte_ahead {
            self.is_byte_ahead =
                transport.as_mut().poll_write(context, FIRST_BYTE)? == Poll::Ready(1);
        }
        _ = transport.poll_flush(context)?;
        self.transport.socket().take_error()?.map_or(Ok(()), Err)
    }

    /// Ends the output, and discards input until the client closes too. Closing a socket that has
    /// unread input resets the connection, which can destroy an answer that the client has not read
    /// yet (RFC 9112, 9.6).
    pub async fn close(&mut self) -> io::Result<()> {
        let linger = async {
            self.shutdown().await?;
            let (mut buffer, mut discarded) = (vec![0; DISCARD_BUFFER_BYTES], 0);
            while discarded < limits::DISCARDED_BYTES {
                let is_stopping = self.activity.should_finish();
                let silence =
                    if is_stopping { LINGER_SILENCE_WHEN_STOPPING } else { LINGER_SILENCE };
                match timeout(silence, self.read(&mut buffer)).await?? {
                    0 => break,
                    count => discarded += count,
                }
            }
            Ok(())
        };
        timeout(limits::DISCARD_WAIT, linger).await?
    }

    fn record<T>(&self, written: Poll<T>) -> Poll<T> {
        if written.is_ready() {
            self.activity.note_write();
        }
        written
    }
}

impl<S: Transport> AsyncRead for ClientStream<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.unread.is_empty() {
            let count = self.unread.len().min(buffer.remaining());
            buffer.put_slice(&self.unread.split_to(count));
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.transport).poll_read(context, buffer).map(|read| match read {
            // This is a FIN without TLS's own closing message. A request that it cuts short is
            // still noticed, because every request says how long it is.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}

impl<S: Transport> AsyncWrite for ClientStream<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if !bytes.is_empty() && std::mem::take(&mut self.is_byte_ahead) {
            return Poll::Ready(Ok(FIRST_BYTE.len()));
        }
        let written = Pin::new(&mut self.transport).poll_write(context, bytes);
        self.record(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.is_byte_ahead
            && let Some(first) = parts.iter().find(|part| !part.is_empty())
        {
            return self.poll_write(context, first);
        }
        let written = Pin::new(&mut self.transport).poll_write_vectored(context, parts);
        self.record(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    /// hyper flushes each time that it is polled, once it has written all that it holds. While it
    /// waits for an answer, this is therefore the place to tell it that the client has gone.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.activity.is_answering()
            && let Poll::Ready(error) = self.poll_gone(context)
        {
            return Poll::Ready(Err(error));
        }
        Pin::new(&mut self.transport).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(context)
    }
}
