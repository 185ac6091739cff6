//! Serving one connection: on the fast path for as long as it can be, and then through hyper.

use std::convert::Infallible;
use std::error::Error;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use linkraft_core::limits;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use super::activity::{Activity, TrackedStream};
use super::dispatch::Dispatcher;
use super::fast_path;
use super::startup_gate::StartupGate;

const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn serve(
    stream: TcpStream,
    peer: IpAddr,
    tls: Option<TlsAcceptor>,
    gate: Arc<StartupGate>,
    activity: Arc<Activity>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    stream.set_nodelay(true)?;
    match tls {
        None => serve_http(stream, peer, &gate, &activity).await,
        Some(tls) => {
            let stream = tokio::time::timeout(TLS_HANDSHAKE_TIMEOUT, tls.accept(stream)).await??;
            Box::pin(serve_http(stream, peer, &gate, &activity)).await
        }
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: IpAddr,
    gate: &StartupGate,
    activity: &Activity,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let serve = pin!(async {
        let mut stream = TrackedStream { stream, activity, unread: Bytes::new() };
        if let Some((redirector, metrics)) = gate.dispatcher().and_then(Dispatcher::fast_path) {
            let Some(unread) =
                fast_path::serve(&mut stream, peer, redirector, metrics, activity).await?
            else {
                return Ok(());
            };
            stream.unread = unread.into();
        }
        Box::pin(serve_with_hyper(stream, peer, gate)).await
    });
    activity.unless_closed(serve).await.unwrap_or(Ok(()))
}

async fn serve_with_hyper(
    stream: TrackedStream<'_, impl AsyncRead + AsyncWrite + Unpin>,
    peer: IpAddr,
    gate: &StartupGate,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let activity = stream.activity;
    let service = service_fn(|request| {
        let started = Instant::now();
        match gate.dispatcher().and_then(|open| open.answer_from_cache(&request, peer, started)) {
            Some(response) => Either::Left(ready(Ok::<_, Infallible>(response))),
            None => Either::Right(Box::pin(
                activity.answering(gate.answer(request, peer, started)).map(Ok),
            )),
        }
    });
    let mut builder = http1::Builder::new();
    // Without `writev`, hyper copies each answer into a buffer that the connection then keeps.
    builder.header_read_timeout(None).max_buf_size(limits::HEADER_BYTES).writev(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // The connection goes first, so that a request which has arrived is answered.
    tokio::select! {
        biased;
        ended = &mut connection => return Ok(ended?),
        () = activity.asked_to_finish() => connection.as_mut().graceful_shutdown(),
    }
    Ok(connection.await?)
}
