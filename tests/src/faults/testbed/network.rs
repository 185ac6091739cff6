//! The wires between the processes: a proxy before each node's peer port, which it advertises.
//!
//! A cut holds bytes back as a silent network does, and delivers them late once it heals. The proxy
//! tells callers apart by finding the other end of each connection in `/proc`, so it needs no root.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;
use std::{fs, io};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OnceCell, watch};
use tokio::task::JoinSet;

/// A process's place in the testbed.
pub type Slot = usize;

/// What happens on the way from one process to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// Nothing that it sends arrives, neither calls nor replies.
    Silence,
    /// Its own calls do not arrive, but its replies do, as behind a one-way firewall.
    BlockCalls,
    /// Its calls arrive, and now and then the connection breaks in place of the reply.
    LoseReplies,
    /// Now and then a bit flips in a large message.
    Garble,
    Delay(Duration),
}

#[derive(Default)]
struct Wiring {
    pids: BTreeMap<Slot, u32>,
    harms: BTreeMap<(Slot, Slot), Harm>,
}

#[derive(Default)]
pub struct Network {
    wiring: watch::Sender<Wiring>,
    proxies: JoinSet<()>,
}

impl Network {
    /// Opens a proxy for the node that will listen on `target`, and gives its address.
    pub async fn add_proxy(&mut self, callee: Slot, target: SocketAddr) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, wiring) = (listener.local_addr()?, self.wiring.subscribe());
        self.proxies.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (stream, from) = listener.accept().await.expect("the proxy accepts");
                while connections.try_join_next().is_some() {}
                let ends = (from.port(), address.port());
                let wire = Wire { wiring: wiring.clone(), callee, ends, caller: OnceCell::new() };
                // A broken connection is what the processes are meant to cope with.
                connections.spawn(async move { wire.carry(stream, target).await.ok() });
            }
        });
        Ok(address)
    }

    /// Says which process is in a slot. An empty slot's proxy connects to nothing.
    pub fn place(&self, slot: Slot, pid: Option<u32>) {
        self.wiring.send_modify(|wiring| {
            wiring.pids.remove(&slot);
            wiring.pids.extend(pid.map(|pid| (slot, pid)));
        });
    }

    pub fn harm(&self, from: Slot, to: Slot, harm: Harm) {
        self.wiring.send_modify(|wiring| wiring.harms.extend([((from, to), harm)]));
    }

    pub fn harm_both_ways(&self, one: Slot, other: Slot, harm: Harm) {
        self.harm(one, other, harm);
        self.harm(other, one, harm);
    }

    pub fn heal(&self) {
        self.wiring.send_modify(|wiring| wiring.harms.clear());
    }
}

/// One proxied connection.
struct Wire {
    wiring: watch::Receiver<Wiring>,
    callee: Slot,
    /// The caller's port and the proxy's.
    ends: (u16, u16),
    /// Looked up once there is any harm. `None` where the caller has hung up.
    caller: OnceCell<Option<Slot>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Calls,
    Replies,
}

impl Wire {
    async fn carry(&self, mut inbound: TcpStream, target: SocketAddr) -> io::Result<()> {
        // Without this, a silenced caller would learn that the callee is down.
        self.passage(Flow::Calls).await?;
        if !self.wiring.borrow().pids.contains_key(&self.callee) {
            return Ok(());
        }
        let mut outbound = TcpStream::connect(target).await?;
        inbound.set_nodelay(true)?;
        outbound.set_nodelay(true)?;
        let ((from_caller, to_caller), (from_callee, to_callee)) =
            (inbound.split(), outbound.split());
        tokio::try_join!(
            self.pump(from_caller, to_callee, Flow::Calls),
            self.pump(from_callee, to_caller, Flow::Replies),
        )
        .map(drop)
    }

    async fn pump(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        flow: Flow,
    ) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let read = from.read(&mut buffer).await;
            let harm = self.passage(flow).await?;
            let bytes = &mut buffer[..read?];
            match harm {
                _ if bytes.is_empty() => return to.shutdown().await,
                Some(Harm::LoseReplies) if rand::random_ratio(1, 12) => {
                    return Err(io::ErrorKind::ConnectionReset.into());
                }
                Some(Harm::Garble) if bytes.len() > 1024 && rand::random_ratio(1, 3) => {
                    bytes[rand::random_range(..bytes.len())] ^= 1;
                }
                Some(Harm::Delay(delay)) => tokio::time::sleep(delay).await,
                _ => {}
            }
            to.write_all(bytes).await?;
        }
    }

    /// Waits until bytes may pass, and gives the lesser harm that they meet.
    async fn passage(&self, flow: Flow) -> io::Result<Option<Harm>> {
        if self.wiring.borrow().harms.is_empty() {
            return Ok(None);
        }
        let caller = *self.caller.get_or_try_init(|| self.find_caller()).await?;
        let caller = caller.ok_or(io::ErrorKind::ConnectionAborted)?;
        let harm = |wiring: &Wiring| {
            let outward = wiring.harms.get(&(caller, self.callee)).copied();
            let back = wiring.harms.get(&(self.callee, caller)).copied();
            match (flow, outward) {
                (Flow::Calls, Some(Harm::LoseReplies)) => None,
                (Flow::Calls, _) | (Flow::Replies, Some(Harm::LoseReplies)) => outward,
                _ => back.filter(|back| !matches!(back, Harm::BlockCalls | Harm::LoseReplies)),
            }
        };
        let is_open = |now: &Wiring| !matches!(harm(now), Some(Harm::Silence | Harm::BlockCalls));
        let mut wiring = self.wiring.clone();
        let open = wiring.wait_for(is_open).await.map_err(io::Error::other)?;
        Ok(harm(&open))
    }

    async fn find_caller(&self) -> io::Result<Option<Slot>> {
        let (pids, ends) = (self.wiring.borrow().pids.clone(), self.ends);
        tokio::task::spawn_blocking(move || owner(ends, &pids)).await?
    }
}

/// Which of the processes holds the loopback socket between these ports.
fn owner((from, to): (u16, u16), pids: &BTreeMap<Slot, u32>) -> io::Result<Option<Slot>> {
    let table = fs::read_to_string("/proc/net/tcp")?;
    let ends = format!("0100007F:{from:04X} 0100007F:{to:04X}");
    let inode = table.split_once(&ends).and_then(|(_, row)| row.split_whitespace().nth(6));
    let Some(socket) = inode.map(|inode| format!("socket:[{inode}]")) else { return Ok(None) };
    // Processes end and files close during the search; neither is then the owner.
    let holds = |pid: &u32| {
        let mut files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        files.any(|file| fs::read_link(file.path()).is_ok_and(|to| to.as_os_str() == &*socket))
    };
    Ok(pids.iter().find(|(_, pid)| holds(pid)).map(|(slot, _)| *slot))
}
