//! Opening a port to listen on.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::anyhow;
use tokio::net::{TcpListener, TcpSocket};

use crate::Usage;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
const BACKLOG: u32 = 4096;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Gives the listener and the address that it has. `flag` is the setting that `address` came from.
pub async fn listen(flag: &str, address: &str) -> anyhow::Result<(TcpListener, SocketAddr)> {
    if !is_well_formed(address) {
        return Err(Usage(format!(
            "{flag} takes an address and port of this machine, such as {DEFAULT_ADDRESS}, not {address:?}"
        ))
        .into());
    }
    let look_up = async || {
        let first = tokio::net::lookup_host(address).await?.next();
        first.ok_or_else(|| io::Error::other("the name has no address"))
    };
    let resolved = until_resolved(&format!("{flag} {address}"), look_up).await;
    let socket = if resolved.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    let listener = socket.bind(resolved).and_then(|()| socket.listen(BACKLOG));
    let listener = listener.map_err(|error| {
        anyhow!("cannot listen on {address}: {error}; give {flag} another address or port")
    })?;
    let bound = listener.local_addr()?;
    Ok((listener, bound))
}

/// Whether it is an IP address or could be a host's name, with a port.
fn is_well_formed(address: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let is_name = |host: &str| {
        // Digits and dots alone are a mistyped IP address.
        host.strip_suffix('.').unwrap_or(host).split('.').all(is_label)
            && !host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    address.rsplit_once(':').is_some_and(|(host, port)| {
        let is_ip = address.parse::<SocketAddr>().is_ok() || host.parse::<IpAddr>().is_ok();
        port.parse::<u16>().is_ok() && (is_ip || is_name(host))
    })
}

/// At boot the resolver may not be up yet, or may not know this machine's name yet. Ending the
/// process for that would look like a mistake in its settings, which no supervisor retries.
async fn until_resolved(
    setting: &str,
    mut look_up: impl AsyncFnMut() -> io::Result<SocketAddr>,
) -> SocketAddr {
    let mut pause = FIRST_PAUSE;
    loop {
        match look_up().await {
            Ok(resolved) => return resolved,
            Err(error) => tracing::warn!("cannot look up {setting}, and will try again: {error}"),
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_told_from_a_mistake() {
        for good in ["127.0.0.1:0", "[::1]:80", "::1:80", "localhost:80", "db-1.example.:8080"] {
            assert!(is_well_formed(good), "{good}");
        }
        for bad in ["", "8080", ":80", "a", "a:", "a:65536", "a b:1", "http://a:80", "1.2.3.999:80"]
        {
            assert!(!is_well_formed(bad), "{bad}");
        }
    }

    #[tokio::test]
    async fn a_look_up_is_repeated_until_it_succeeds() {
        let address = SocketAddr::from(([127, 0, 0, 1], 80));
        let not_yet = || Err(io::Error::other("not yet"));
        let mut results = vec![Ok(address), not_yet(), not_yet()];
        assert_eq!(until_resolved("a name", async || results.pop().unwrap()).await, address);
    }
}
