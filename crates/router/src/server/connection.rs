//! Serving one connection.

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

use super::activity::{Activity, Watched};
use super::direct;
use super::entrance::Entrance;

const TLS_HANDSHAKE_WAIT: Duration = Duration::from_secs(5);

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
    let speak = pin!(async {
        let mut stream = Watched { stream, activity, unread: Bytes::new() };
        if let Some(router) = entrance.router().filter(|router| router.serves_links) {
            let Some(unread) = direct::serve(&mut stream, peer, router, activity).await? else {
                return Ok(());
            };
            stream.unread = unread.into();
        }
        Box::pin(speak_through_hyper(stream, peer, entrance)).await
    });
    activity.unless_closed(speak).await.unwrap_or(Ok(()))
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
