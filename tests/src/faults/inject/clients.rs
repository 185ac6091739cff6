//! Clients that are slow, endless or too many.

use std::net::SocketAddr;

use futures_util::future::join_all;
use linkraft_core::limits;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::faults::round::Stage;
use crate::{ADMIN_KEY, wait};

const SLOW_CLIENTS: usize = 60;
/// More than the kernel buffers between two loopback sockets.
const BUFFERED_BYTES: usize = 32 << 20;
/// The lowest limit that a server starts with.
const DESCRIPTORS: usize = 1024;

fn post(path: &str, framing: &str) -> String {
    format!(
        "POST /api/v1{path} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {ADMIN_KEY}\r\n{framing}\r\n\r\n"
    )
}

async fn open(router: SocketAddr, opening: &str) -> TcpStream {
    let mut stream = TcpStream::connect(router).await.expect("the router accepts");
    stream.write_all(opening.as_bytes()).await.expect("the router reads");
    stream
}

/// Sends `piece` over and over. The router must refuse or hang up soon after `limit` bytes.
async fn endless(router: SocketAddr, opening: &str, piece: &str, limit: usize) {
    let mut stream = open(router, opening).await;
    let (mut reader, mut writer) = stream.split();
    let write = async {
        for _ in 0..(limit + BUFFERED_BYTES) / piece.len() {
            if writer.write_all(piece.as_bytes()).await.is_err() {
                return;
            }
        }
        panic!("the router took far more than {limit} bytes after {opening:?}");
    };
    let read = async {
        let mut status = [0; 12];
        if reader.read_exact(&mut status).await.is_ok() {
            let status = String::from_utf8_lossy(&status[9..]);
            assert!(["413", "431"].contains(&&*status), "{opening:?} without end got {status}");
        }
    };
    let either = async {
        tokio::select! { () = write => (), () = read => () }
    };
    timeout(wait::PATIENCE, either).await.expect("an endless request is ended");
}

pub async fn misbehave(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    let (http, router) = (stage.bed.cluster[victim].http.clone(), stage.bed.cluster[victim].listen);
    // Half a head, a large body that never comes, and many answers that nobody reads.
    let stalls = [
        "GET /abc HTTP/1.1\r\nhost: a\r\nx-slow: ".into(),
        post("/links/batch", &format!("content-length: {}", limits::BATCH_BODY_BYTES)),
        "GET /-/live HTTP/1.1\r\nhost: a\r\n\r\n".repeat(20),
    ];
    let slow = stalls.iter().cycle().take(SLOW_CLIENTS).map(|opening| open(router, opening));
    let _held = join_all(slow).await;

    let filler = "x".repeat(0x1000);
    let (header, chunk) = (format!("x-more: {filler}\r\n"), format!("1000\r\n{filler}\r\n"));
    let chunked = "transfer-encoding: chunked";
    endless(router, "GET / HTTP/1.1\r\n", &header, limits::HEADER_BYTES).await;
    endless(router, "GET / HTTP/1.1\r\nx-long: ", &filler, limits::HEADER_BYTES).await;
    endless(router, &post("/links", chunked), &chunk, limits::BODY_BYTES).await;
    endless(router, &post("/links/batch", chunked), &chunk, limits::BATCH_BODY_BYTES).await;

    // Sooner than the slow clients' time runs out, or it would prove nothing.
    let traffic = stage.traffic;
    let served = async || traffic.write_to_every_shard(&http).await.then_some(());
    wait::within(limits::CLIENT_WAIT / 2, served).await.expect("slow clients kept others out");
    stage.hold().await;
}

/// The node's stores need descriptors too, so it makes checkpoints meanwhile.
pub async fn use_up_descriptors(stage: &mut Stage<'_>) {
    rlimit::increase_nofile_limit(u64::MAX).expect("this process can raise its own limit");
    let victim = stage.leader();
    stage.bed.kill(victim);
    stage.bed.cluster[victim].wrapper = vec!["prlimit".into(), format!("--nofile={DESCRIPTORS}")];
    stage.bed.spawn(victim);
    stage.bed.cluster[victim].wrapper.clear();
    stage.bed.recover().await;

    let server = &stage.bed.cluster[victim];
    let ports = [server.listen].into_iter().chain(server.peer_listen);
    // Those beyond what the node accepts wait in its backlog, or are turned away.
    let connect = |port| timeout(limits::LEADER_WAIT, TcpStream::connect(port));
    let held = join_all(ports.cycle().take(DESCRIPTORS * 2).map(connect)).await;
    let opened = held.iter().flatten().flatten().count();
    assert!(opened > DESCRIPTORS, "only {opened} connections were opened");
    let others = stage.others(victim);
    stage.checkpoints(&others, 2).await;
    stage.hold().await;
    drop(held);

    let (traffic, http) = (stage.traffic, stage.bed.cluster[victim].http.clone());
    let served = async |_: &mut _| traffic.write_to_every_shard(&http).await.then_some(());
    stage.bed.until("the node serves again", served).await;
    // Later rounds get a node with its usual limit.
    stage.bed.kill(victim);
}
