//! Which routers this node has told that their directory is current.
//!
//! A router trusts that word until its copy lapses. So a change that every router must know of,
//! such as a new domain, waits here until each has the change or has lapsed.

use std::collections::BTreeMap;
use std::time::Duration;

use linkraft_core::limits::DIRECTORY_LAPSE;
use parking_lot::Mutex;
use tokio::time::Instant;

const POLL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Vouching(Mutex<Vouched>);

#[derive(Default)]
struct Vouched {
    /// The version that each router has shown, and when it was last vouched for.
    routers: BTreeMap<u64, (u64, Instant)>,
    /// The meta term that this node last proved its lead in, and when it first did.
    lead: Option<(u64, Instant)>,
}

impl Vouching {
    /// Must come before reading the directory for any answer that confirms a router's copy.
    pub fn vouch(&self, router: u64, version: u64) {
        let routers = &mut self.0.lock().routers;
        routers.retain(|_, (_, at)| at.elapsed() < DIRECTORY_LAPSE);
        routers.insert(router, (version, Instant::now()));
    }

    /// Takes in a watch. `meta_term` is set where the answer to it confirms the router's copy.
    pub fn note(&self, router: u64, version: u64, meta_term: Option<u64>) {
        if let Some(term) = meta_term {
            self.vouch(router, version);
            let lead = &mut self.0.lock().lead;
            *lead = lead.filter(|lead| lead.0 == term).or(Some((term, Instant::now())));
        } else if let Some(known) = self.0.lock().routers.get_mut(&router) {
            known.0 = version;
        }
    }

    /// Whether every other node's word has lapsed since this one took the lead in `term`.
    pub fn has_long_led(&self, term: u64) -> bool {
        self.0
            .lock()
            .lead
            .is_some_and(|(led, since)| led == term && since.elapsed() >= DIRECTORY_LAPSE)
    }

    pub async fn wait_for(&self, version: u64) {
        let is_behind =
            |&(shown, at): &(u64, Instant)| shown < version && at.elapsed() < DIRECTORY_LAPSE;
        // Whoever is vouched for from now on is given the new version in the same answer.
        let deadline = Instant::now() + DIRECTORY_LAPSE;
        while Instant::now() < deadline && self.0.lock().routers.values().any(is_behind) {
            tokio::time::sleep(POLL).await;
        }
    }
}
