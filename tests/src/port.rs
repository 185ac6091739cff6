//! Loopback ports that stay ours while the server on them is down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use tokio::net::TcpSocket;

/// Below the ports that Linux and macOS give to outgoing connections and to listeners on port 0.
const RANGE: Range<u16> = 12_000..32_000;
const ATTEMPTS: usize = 1000;

/// A TCP port on 127.0.0.1 that no other test, in this process or another, gets until it is dropped.
#[derive(Debug)]
pub struct Port {
    addr: SocketAddr,
    /// The UDP port of the same number is the lock, so the kernel frees it however we end.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let draw = |_| {
            let addr = SocketAddr::from((Ipv4Addr::LOCALHOST, rand::random_range(RANGE)));
            let lock = UdpSocket::bind(addr).ok()?;
            // The probe never listens: a copy of it in a child that another thread is spawning
            // just now would keep the server out.
            let probe = TcpSocket::new_v4().ok()?;
            probe.set_reuseaddr(true).and_then(|()| probe.bind(addr)).ok()?;
            Some(Self { addr, _lock: lock })
        };
        (0..ATTEMPTS).find_map(draw).expect("no loopback port is free")
    }

    pub fn addr(&self) -> SocketAddr {
        self.addr
    }
}
