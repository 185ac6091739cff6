//! Create-if-absent on etcd, as its own client does it: gRPC calls that share a few connections.
//! Its JSON gateway would cost it much of its speed.
//!
//! The field numbers are those of `etcdserverpb` in etcd's rpc.proto.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{BufMut, Bytes};
use h2::client::SendRequest;
use tokio::time::timeout;

use crate::pace::{Outcome, Pace};
use crate::summary::Summary;
use crate::urls::Urls;
use crate::{Endpoint, http};

const CALLS_PER_CONNECTION: usize = 64;
/// `Compare.target = CREATE` and `Compare.create_revision = 0`.
const NEVER_CREATED: [u8; 4] = [2 << 3, 1, 5 << 3, 0];
/// `TxnResponse.succeeded = true`.
const SUCCEEDED: [u8; 2] = [2 << 3, 1];
/// A gRPC message follows a compression flag and its length.
const PREFIX_BYTES: usize = 5;

/// A call that has no answer after `patience` counts as failed.
pub async fn run(
    endpoint: &Endpoint,
    batch: u64,
    patience: Option<Duration>,
    pace: &Pace,
) -> Result<Summary> {
    let mut channels = Vec::new();
    for socket in http::sockets(endpoint, pace.connections.div_ceil(CALLS_PER_CONNECTION)).await? {
        let (channel, connection) = h2::client::handshake(socket).await?;
        // Its failure reaches every call on the channel.
        tokio::spawn(connection);
        channels.push(channel);
    }
    let callers = channels.iter().cycle().take(pace.connections).map(|channel| {
        let (channel, mut urls) = (channel.clone(), Urls::new());
        async move |_| {
            let message = transaction(&mut urls, batch);
            let answer = call(channel.clone(), &message);
            let answer = match patience {
                Some(patience) => timeout(patience, answer).await.unwrap_or(Ok(Vec::new()))?,
                None => answer.await?,
            };
            let done = if succeeded(&answer) { batch } else { 0 };
            Ok(Outcome { done, failed: batch - done })
        }
    });
    pace.run(callers).await
}

fn transaction(urls: &mut Urls, batch: u64) -> Vec<u8> {
    let mut message = Vec::new();
    for _ in 0..batch {
        let mut code = String::new();
        urls.append_id(7, &mut code);
        message.extend(field(1, &[&field(3, code.as_bytes()), &NEVER_CREATED[..]].concat()));
        let put = [field(1, code.as_bytes()), field(2, urls.fresh().as_bytes())].concat();
        message.extend(field(2, &field(2, &put)));
    }
    message
}

/// A length-delimited protobuf field.
fn field(number: u8, value: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(value.len() + 3);
    bytes.push(number << 3 | 2);
    let mut length = value.len();
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes.extend(value);
    bytes
}

/// The flag follows the response's header, which is short enough for a one-byte length.
fn succeeded(answer: &[u8]) -> bool {
    let Some([_, header_bytes, rest @ ..]) = answer.get(PREFIX_BYTES..) else { return false };
    rest.get(usize::from(*header_bytes)..).is_some_and(|rest| rest.starts_with(&SUCCEEDED))
}

async fn call(channel: SendRequest<Bytes>, message: &[u8]) -> Result<Vec<u8>> {
    let request = hyper::Request::post("http://localhost/etcdserverpb.KV/Txn")
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(())?;
    let mut framed = Vec::with_capacity(PREFIX_BYTES + message.len());
    framed.put_u8(0);
    framed.put_u32(message.len().try_into()?);
    framed.extend(message);
    let (response, mut sending) = channel.ready().await?.send_request(request, false)?;
    sending.send_data(framed.into(), true)?;

    let response = response.await.context("calling etcd")?;
    ensure!(response.status() == 200, "etcd answered {}", response.status());
    let (mut body, mut answer) = (response.into_body(), Vec::new());
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        answer.extend(chunk);
    }
    Ok(answer)
}
