use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use linkraft_schema::directory::Group;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::calls::{Export, Propose, Raft, RaftReply, Refusal, Reply};
use crate::channel::{FRAME_BYTES, Frame};

const NEW: &str = "the new secret, of 32 characters";
const OLD: &str = "the old secret, of 32 characters";

/// Sends a message back after as many milliseconds as it is addressed to.
struct Echo;

impl Handler for Echo {
    fn handle(self: Arc<Self>, _: Addressee, request: Request) -> BoxFuture<'static, Response> {
        Box::pin(async move {
            let Request::Raft(Raft { to, message, .. }) = request else {
                return Err(Refusal::NotHere);
            };
            tokio::time::sleep(Duration::from_millis(to)).await;
            Ok(Reply::Raft(RaftReply { progress: Default::default(), answer: message }))
        })
    }
}

async fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

async fn echo_server(current: &str, old: Option<&str>) -> String {
    let (listener, address) = listener().await;
    tokio::spawn(serve(listener, Credentials::new(current, old).unwrap(), Arc::new(Echo)));
    address
}

fn peer(address: &str, current: &str, old: Option<&str>) -> Peer {
    Peer::new(address, Credentials::new(current, old).unwrap())
}

async fn echo(peer: &Peer, millis: u64, message: impl Into<Bytes>) -> Result<Bytes, CallError> {
    let (to_run, from) = Default::default();
    let call = Raft { group: Group::META, to: millis, to_run, from, message: message.into() };
    peer.call(None, call).await.map(|reply| reply.answer)
}

#[tokio::test]
async fn each_caller_gets_its_own_reply_while_others_cancel() {
    let peer = &peer(&echo_server(NEW, None).await, NEW, None);
    echo(peer, 0, "connect").await.unwrap();
    join_all((0..300_u64).map(|n| async move {
        let message = vec![n as u8; (n * n * 3) as usize];
        if n % 3 == 0 {
            let cancelled =
                tokio::time::timeout(Duration::from_millis(1), echo(peer, 20, message.clone()));
            assert!(cancelled.await.map_or(true, |reply| reply.unwrap() == message));
        }
        assert_eq!(echo(peer, n % 40, message.clone()).await.unwrap(), message);
    }))
    .await;
}

#[tokio::test]
async fn a_wrong_secret_is_named() {
    let error = echo(&peer(&echo_server(NEW, None).await, OLD, None), 0, "x").await.unwrap_err();
    assert_eq!(error, CallError::NotSent(ConnectError::WrongSecret));
}

#[tokio::test]
async fn neighbouring_steps_of_a_rotation_can_talk_both_ways() {
    let steps = [(OLD, None), (NEW, Some(OLD)), (NEW, None)];
    for (caller, callee) in [(0, 1), (1, 0), (1, 2), (2, 1)].map(|(a, b)| (steps[a], steps[b])) {
        let address = echo_server(callee.0, callee.1).await;
        assert_eq!(echo(&peer(&address, caller.0, caller.1), 0, "x").await.unwrap(), "x");
    }
}

#[tokio::test]
async fn another_protocol_or_version_is_named() {
    let answers: [(&[u8], _); 3] = [
        (b"LKRF\x07\x09\x01", ConnectError::PeerTooNew { needed: 7 }),
        (b"LKRF\x01\x01\x01", ConnectError::FirstRelease),
        (b"HTTP/1.1 400", ConnectError::NotLinkraft),
    ];
    for (answer, expected) in answers {
        let (listener, address) = listener().await;
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.write_all(answer).await.unwrap();
            stream.read_to_end(&mut Vec::new()).await.ok();
        });
        assert_eq!(
            echo(&peer(&address, NEW, None), 0, "x").await.unwrap_err(),
            CallError::NotSent(expected)
        );
    }
}

#[tokio::test]
async fn a_message_cannot_be_read_on_the_way() {
    let (server, (tap, address)) = (echo_server(NEW, None).await, listener().await);
    let seen = tokio::spawn(async move {
        let (mut from_caller, mut to_caller) = tap.accept().await.unwrap().0.into_split();
        let (mut from_callee, mut to_callee) =
            TcpStream::connect(server).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_callee, &mut to_caller).await });
        let mut seen = Vec::new();
        while let Ok(count @ 1..) = from_caller.read_buf(&mut seen).await {
            to_callee.write_all(&seen[seen.len() - count..]).await.unwrap();
        }
        seen
    });
    let message = "https://example.com/private".repeat(10);
    assert_eq!(echo(&peer(&address, NEW, None), 0, message.clone()).await.unwrap(), message);
    let seen = seen.await.unwrap();
    assert!(seen.len() > message.len() && !seen.windows(7).any(|bytes| bytes == b"example"));
}

/// Answers an export with as many bytes as its number says, and a write with more than a frame holds.
struct Inflate;

impl Handler for Inflate {
    fn handle(self: Arc<Self>, to: Addressee, request: Request) -> BoxFuture<'static, Response> {
        let response = match request {
            Request::Export(Export { view }) => Err(Refusal::Stranger("x".repeat(view as usize))),
            Request::Propose(_) => Ok(Reply::Propose(vec![0; FRAME_BYTES].into())),
            other => return Arc::new(Echo).handle(to, other),
        };
        Box::pin(std::future::ready(response))
    }
}

async fn inflating_server() -> (String, Credentials) {
    let ((listener, address), credentials) =
        (listener().await, Credentials::new(NEW, None).unwrap());
    tokio::spawn(serve(listener, credentials.clone(), Arc::new(Inflate)));
    (address, credentials)
}

#[tokio::test]
async fn a_frame_over_the_limit_fails_its_own_call_and_no_other() {
    let peer = &peer(&inflating_server().await.0, NEW, None);
    echo(peer, 0, "connect").await.unwrap();
    let too_large = async {
        let request = echo(peer, 0, vec![0; FRAME_BYTES]).await.unwrap_err();
        let reply = peer.call(None, Export { view: FRAME_BYTES as u64 }).await.unwrap_err();
        for error in [request, reply] {
            assert!(error.to_string().contains("over the limit"), "{error}");
            assert!(!error.may_have_applied());
        }
        let write = Propose { group: Group::META, command: Bytes::new() };
        assert!(peer.call(None, write).await.unwrap_err().may_have_applied());
    };
    let (bystander, ()) = tokio::join!(echo(peer, 1000, "bystander"), too_large);
    assert_eq!(bystander.unwrap(), "bystander");
}

#[tokio::test]
async fn replies_beyond_the_queue_and_a_request_that_does_not_decode_are_refused() {
    const REPLY_BYTES: u64 = 8 << 20;
    const CALLS: u64 = 16;
    let (address, credentials) = inflating_server().await;
    let (stream, keys) = handshake::connect(&address, &credentials).await.unwrap();
    let (mut reader, writer, frames) = channel::split(stream, keys);
    let export = (Addressee::None, Request::from(Export { view: REPLY_BYTES }));
    assert!(frames.send(Frame::of(CALLS, &"no request").unwrap()).await.is_ok());
    for number in 0..CALLS {
        assert!(frames.send(Frame::of(number, &export).unwrap()).await.is_ok());
    }
    tokio::spawn(writer.run());

    let (mut sent, mut refused, mut undecoded) = (0, 0, Vec::new());
    for _ in 0..=CALLS {
        let reply = reader.next::<Response>(Duration::from_secs(60)).await.unwrap();
        match reply.value.unwrap() {
            Err(Refusal::Stranger(_)) => sent += 1,
            Err(Refusal::Busy) => refused += 1,
            _ => undecoded.push(reply.number),
        }
    }
    assert_eq!(undecoded, [CALLS]);
    // The replies are all ready at once, and are twice what the queue may hold.
    assert!(sent > 0 && refused >= CALLS / 2, "{sent} were sent and {refused} refused");
}
