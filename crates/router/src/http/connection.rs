//! Serving one connection: on the fast path for as long as it can be, and then through hyper.

use std::convert::Infallible;
use std::error::Error;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use hyper::Request;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use linkraft_core::limits;
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use super::activity::Activity;
use super::dispatch::Dispatcher;
use super::response::problem;
use super::startup_gate::StartupGate;
use super::stream::{ClientStream, Transport};
use super::unread_body::BodyWatch;
use super::{fast_path, host};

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
    stream: impl Transport,
    peer: IpAddr,
    gate: &StartupGate,
    activity: &Activity,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let serve = pin!(async {
        let mut stream = ClientStream::new(stream, activity);
        if let Some((redirector, metrics)) = gate.dispatcher().and_then(Dispatcher::fast_path) {
            let Some(unread) = fast_path::serve(&mut stream, peer, redirector, metrics).await?
            else {
                return Ok(());
            };
            stream.unread = unread.into();
        }
        // hyper answers a malformed request before it fails, so that answer needs the close too.
        let served = Box::pin(serve_with_hyper(&mut stream, peer, gate)).await;
        let closed = Box::pin(stream.close()).await;
        served?;
        Ok(closed?)
    });
    activity.unless_closed(serve).await.unwrap_or(Ok(()))
}

async fn serve_with_hyper(
    stream: &mut ClientStream<'_, impl Transport>,
    peer: IpAddr,
    gate: &StartupGate,
) -> hyper::Result<()> {
    let activity = stream.activity;
    let service = service_fn(|request| {
        let started = Instant::now();
        let at_once = match host::check(&request) {
            Ok(()) => {
                gate.dispatcher().and_then(|open| open.answer_from_cache(&request, peer, started))
            }
            Err(fault) => Some(problem(&fault)),
        };
        let (head, body) = request.into_parts();
        let (watch, body) = BodyWatch::new(body);
        match at_once {
            Some(response) => {
                Either::Left(ready(Ok::<_, Infallible>(watch.close_if_unread(response))))
            }
            None => {
                let answer = gate.answer(Request::from_parts(head, body), peer, started);
                let answer = answer.map(|response| Ok(watch.close_if_unread(response)));
                Either::Right(Box::pin(activity.answering(answer)))
            }
        }
    });
    let mut builder = http1::Builder::new();
    // Without `writev`, hyper copies each answer into a buffer that the connection then keeps.
    builder.header_read_timeout(None).max_buf_size(limits::HEADER_BYTES).writev(true);
    // The stream tells a client that has gone from one that has only finished sending.
    builder.half_close(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // The connection goes first, so that a request which has arrived is answered.
    tokio::select! {
        biased;
        ended = &mut connection => return ended,
        () = activity.asked_to_finish() => connection.as_mut().graceful_shutdown(),
    }
    connection.await
}
