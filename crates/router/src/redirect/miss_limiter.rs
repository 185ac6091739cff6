//! Limiting how fast one client can guess codes.
//!
//! Budgets live in a fixed table, at a keyed hash of the domain and the client's address. Nothing
//! is ever evicted, so a flood of new addresses cannot reset one; two clients that share a bucket
//! share a budget. A client that is over its budget is refused *every* code, since telling hits
//! from refusals would let it go on guessing.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use ipnet::IpNet;
use linkraft_core::domain::Domain;
use linkraft_core::limits;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::visit::{Answer, Visit};
use crate::clock;

const BUCKETS: usize = 1 << 18;
const NOTIFIERS: usize = 256;
const WINDOW_SECS: u32 = 60;
/// So many forwarded requests in a row from one untrusted address look like a proxy.
const PROXY_STREAK: u32 = 10;
const PROXY_WARNING_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Bucket {
    window_ends_secs: u32,
    misses: u32,
    /// Look-ups under way, each of which may yet be a miss.
    pending: u32,
}

pub struct MissLimiter {
    buckets: LazyLock<Box<[Mutex<Bucket>]>>,
    /// Each wakes the look-ups that wait on some of the buckets.
    notifiers: Box<[Notify]>,
    hasher: RandomState,
    trusted_proxies: Vec<IpNet>,
    suspected_proxy: Mutex<Suspect>,
}

#[derive(Default)]
struct Suspect {
    address: Option<IpAddr>,
    streak: u32,
    warned_at: Option<Instant>,
}

/// One client's budget in one domain.
pub struct Budget<'a> {
    bucket: &'a Mutex<Bucket>,
    notifier: &'a Notify,
    limit: u32,
}

/// One miss of a budget, set aside for a look-up that is under way. If it is dropped without
/// [`Reservation::settle`] it counts as a miss, so a client gains nothing by hanging up early.
pub struct Reservation<'a> {
    budget: Budget<'a>,
    is_miss: bool,
}

fn now_secs() -> u32 {
    (clock::micros(Instant::now()) / 1_000_000) as u32
}

/// The rightmost address that is not a trusted proxy's. The client could have written
/// any address to the left of that one.
fn client_of(trusted: &[IpNet], peer: IpAddr, forwarded_for: &[u8]) -> IpAddr {
    let mut client = peer.to_canonical();
    for hop in String::from_utf8_lossy(forwarded_for).rsplit(',').map(str::trim) {
        let address = hop
            .trim_matches(['[', ']'])
            .parse()
            .or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip()));
        match address {
            Ok(address) if trusted.iter().any(|proxy| proxy.contains(&client)) => {
                client = address.to_canonical()
            }
            _ => break,
        }
    }
    client
}

impl MissLimiter {
    pub fn new(trusted_proxies: Vec<IpNet>) -> Self {
        Self {
            buckets: LazyLock::new(|| (0..BUCKETS).map(|_| Mutex::default()).collect()),
            notifiers: (0..NOTIFIERS).map(|_| Notify::new()).collect(),
            hasher: RandomState::new(),
            trusted_proxies,
            suspected_proxy: Mutex::default(),
        }
    }

    /// The budget that a visit draws on, or `None` if its domain does not limit misses.
    pub fn budget(&self, domain: &Domain, visit: &Visit<'_>) -> Option<Budget<'_>> {
        (domain.miss_limit > 0)
            .then(|| self.client_budget(domain, visit.peer, visit.forwarded_for.as_deref()))
    }

    fn client_budget(
        &self,
        domain: &Domain,
        peer: IpAddr,
        forwarded_for: Option<&[u8]>,
    ) -> Budget<'_> {
        let client = client_of(&self.trusted_proxies, peer, forwarded_for.unwrap_or_default());
        if forwarded_for.is_some()
            && !self.trusted_proxies.iter().any(|proxy| proxy.contains(&peer.to_canonical()))
        {
            self.suspect_proxy(client);
        }
        let network = match client {
            IpAddr::V4(address) => (4, address.to_bits().into()),
            // One subscriber usually has a whole /64.
            IpAddr::V6(address) => (6, address.to_bits() >> 64),
        };
        let index = self.hasher.hash_one((domain.id, network)) as usize % BUCKETS;
        Budget {
            bucket: &self.buckets[index],
            notifier: &self.notifiers[index % NOTIFIERS],
            limit: domain.miss_limit,
        }
    }

    fn suspect_proxy(&self, address: IpAddr) {
        // This only leads to a warning, so it is skipped if another worker holds the lock.
        let Some(mut suspect) = self.suspected_proxy.try_lock() else { return };
        suspect.streak = if suspect.address.replace(address) == Some(address) {
            suspect.streak.saturating_add(1)
        } else {
            1
        };
        if suspect.streak >= PROXY_STREAK
            && suspect.warned_at.is_none_or(|at| at.elapsed() > PROXY_WARNING_INTERVAL)
        {
            suspect.warned_at = Some(Instant::now());
            tracing::warn!(
                "visits seem to come through a proxy at {address} that is not trusted, so all its visitors share one miss budget; \
                 if it is yours, add --trusted-proxy {address}"
            );
        }
    }
}

impl Bucket {
    fn misses_at(&self, now_secs: u32) -> u32 {
        if now_secs < self.window_ends_secs { self.misses } else { 0 }
    }
}

impl<'a> Budget<'a> {
    /// Whether a look-up could start now without waiting.
    pub fn is_available(&self) -> bool {
        let bucket = self.bucket.lock();
        bucket.misses_at(now_secs()).saturating_add(bucket.pending) < self.limit
    }

    /// Look-ups beyond what is left of the budget wait for those before them, so a burst can
    /// neither overrun it nor fail on links that exist.
    pub async fn reserve(self) -> Result<Reservation<'a>, Answer> {
        let deadline = Instant::now() + limits::ANSWER_WAIT;
        loop {
            let released = self.notifier.notified();
            {
                let (mut bucket, now) = (self.bucket.lock(), now_secs());
                if bucket.misses_at(now) >= self.limit {
                    return Err(Answer::OverBudget {
                        retry_after_secs: bucket.window_ends_secs - now,
                    });
                } else if bucket.misses_at(now).saturating_add(bucket.pending) < self.limit {
                    bucket.pending += 1;
                    break;
                }
            }
            tokio::time::timeout_at(deadline, released).await.map_err(|_| Answer::Unavailable)?;
        }
        Ok(Reservation { budget: self, is_miss: true })
    }
}

impl Reservation<'_> {
    pub fn settle(mut self, is_miss: bool) {
        self.is_miss = is_miss;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let (mut bucket, now) = (self.budget.bucket.lock(), now_secs());
        bucket.pending -= 1;
        if self.is_miss {
            if now >= bucket.window_ends_secs {
                (bucket.window_ends_secs, bucket.misses) = (now + WINDOW_SECS, 0);
            }
            bucket.misses = bucket.misses.saturating_add(1);
        }
        drop(bucket);
        self.budget.notifier.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use linkraft_core::preset::Preset;

    use super::*;

    #[test]
    fn only_trusted_proxies_are_believed() {
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        for (peer, header, client) in [
            ("192.0.2.1", "198.51.100.7", "192.0.2.1"),
            ("10.0.0.1", "203.0.113.9, 198.51.100.7, 10.0.0.2", "198.51.100.7"),
            ("::ffff:10.0.0.1", "[2001:db8::1]:443", "2001:db8::1"),
            ("10.0.0.1", "198.51.100.7, unknown", "10.0.0.1"),
            ("10.0.0.1", "", "10.0.0.1"),
        ] {
            assert_eq!(
                client_of(&trusted, peer.parse().unwrap(), header.as_bytes()).to_string(),
                client
            );
        }
    }

    #[tokio::test]
    async fn a_flood_of_new_addresses_does_not_reset_a_budget() {
        let (limiter, domain) = (
            MissLimiter::new(Vec::new()),
            Domain::default_one(Preset::Private, "https://s.example"),
        );
        let budget = |address: IpAddr| limiter.client_budget(&domain, address, None);
        for host in 0..60 {
            budget(format!("2001:db8::{host}").parse().unwrap())
                .reserve()
                .await
                .unwrap()
                .settle(true);
        }
        for address in 0..2 * BUCKETS as u32 {
            drop(budget(std::net::Ipv4Addr::from_bits(address).into()).reserve().await);
        }
        let refusal = budget("2001:db8::ffff".parse().unwrap()).reserve().await.err();
        assert!(matches!(refusal, Some(Answer::OverBudget { retry_after_secs: 1..=60 })));
    }
}
