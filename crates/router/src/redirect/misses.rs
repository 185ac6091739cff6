//! Limiting how fast one client can guess codes.
//!
//! Budgets live in a fixed table, at a keyed hash of the domain and the client's address. Nothing
//! is ever evicted, so a flood of new addresses cannot reset one; two clients that share a place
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

use super::Answer;
use crate::clock;

const PLACES: usize = 1 << 18;
const WAITING_ROOMS: usize = 256;
const WINDOW_SECS: u32 = 60;
/// So many forwarded requests in a row from one untrusted address look like a proxy.
const PROXY_STREAK: u32 = 10;
const PROXY_WARNING_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Place {
    window_ends_secs: u32,
    misses: u32,
    /// Look-ups under way, each of which may yet be a miss.
    pending: u32,
}

pub struct Misses {
    places: LazyLock<Box<[Mutex<Place>]>>,
    waiting_rooms: Box<[Notify]>,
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
    place: &'a Mutex<Place>,
    waiting_room: &'a Notify,
    limit: u32,
}

/// A look-up that holds one miss of the budget. Dropped without [`Turn::end`], it counts as one,
/// so that hanging up before a slow answer is no free guess.
pub struct Turn<'a> {
    budget: Budget<'a>,
    is_miss: bool,
}

fn now_secs() -> u32 {
    (clock::micros(Instant::now()) / 1_000_000) as u32
}

/// The rightmost address that is not a trusted proxy's. What stands left of it is hearsay.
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

impl Misses {
    pub fn new(trusted_proxies: Vec<IpNet>) -> Self {
        Self {
            places: LazyLock::new(|| (0..PLACES).map(|_| Mutex::default()).collect()),
            waiting_rooms: (0..WAITING_ROOMS).map(|_| Notify::new()).collect(),
            hasher: RandomState::new(),
            trusted_proxies,
            suspected_proxy: Mutex::default(),
        }
    }

    pub fn budget(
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
        let index = self.hasher.hash_one((domain.id, network)) as usize % PLACES;
        Budget {
            place: &self.places[index],
            waiting_room: &self.waiting_rooms[index % WAITING_ROOMS],
            limit: domain.miss_limit,
        }
    }

    fn suspect_proxy(&self, address: IpAddr) {
        // Another worker is looking at the same evidence.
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

impl Place {
    fn misses_at(&self, now_secs: u32) -> u32 {
        if now_secs < self.window_ends_secs { self.misses } else { 0 }
    }
}

impl<'a> Budget<'a> {
    pub fn has_room(&self) -> bool {
        let place = self.place.lock();
        place.misses_at(now_secs()).saturating_add(place.pending) < self.limit
    }

    /// Look-ups beyond what is left of the budget wait for those before them, so a burst can
    /// neither overrun it nor fail on links that exist.
    pub async fn wait_for_turn(self) -> Result<Turn<'a>, Answer> {
        let deadline = Instant::now() + limits::ANSWER_WAIT;
        loop {
            let turn_ended = self.waiting_room.notified();
            {
                let (mut place, now) = (self.place.lock(), now_secs());
                if place.misses_at(now) >= self.limit {
                    return Err(Answer::OverBudget {
                        retry_after_secs: place.window_ends_secs - now,
                    });
                } else if place.misses_at(now).saturating_add(place.pending) < self.limit {
                    place.pending += 1;
                    break;
                }
            }
            tokio::time::timeout_at(deadline, turn_ended).await.map_err(|_| Answer::Unavailable)?;
        }
        Ok(Turn { budget: self, is_miss: true })
    }
}

impl Turn<'_> {
    pub fn end(mut self, is_miss: bool) {
        self.is_miss = is_miss;
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (mut place, now) = (self.budget.place.lock(), now_secs());
        place.pending -= 1;
        if self.is_miss {
            if now >= place.window_ends_secs {
                (place.window_ends_secs, place.misses) = (now + WINDOW_SECS, 0);
            }
            place.misses = place.misses.saturating_add(1);
        }
        drop(place);
        self.budget.waiting_room.notify_waiters();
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
        let (misses, domain) =
            (Misses::new(Vec::new()), Domain::default_one(Preset::Private, "https://s.example"));
        let budget = |address: IpAddr| misses.budget(&domain, address, None);
        for host in 0..60 {
            budget(format!("2001:db8::{host}").parse().unwrap())
                .wait_for_turn()
                .await
                .unwrap()
                .end(true);
        }
        for address in 0..2 * PLACES as u32 {
            drop(budget(std::net::Ipv4Addr::from_bits(address).into()).wait_for_turn().await);
        }
        let refusal = budget("2001:db8::ffff".parse().unwrap()).wait_for_turn().await.err();
        assert!(matches!(refusal, Some(Answer::OverBudget { retry_after_secs: 1..=60 })));
    }
}
