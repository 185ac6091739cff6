//! The leases that this node has granted on routers' copies of the directory.
//!
//! When the meta leader tells a router that its copy is current, the router acts on that copy for a
//! fixed time without asking again. So a change that every router must know of, such as a new
//! domain, waits here until each router has the change or its lease has expired.

use std::collections::BTreeMap;
use std::time::Duration;

use linkraft_core::limits::DIRECTORY_LAPSE;
use parking_lot::Mutex;
use tokio::time::Instant;

const POLL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct DirectoryLeases(Mutex<Granted>);

#[derive(Default)]
struct Granted {
    /// The revision that each router has shown, and when its lease was last renewed.
    routers: BTreeMap<u64, (u64, Instant)>,
    /// The meta term that this node last proved its lead in, and when it first did.
    lead: Option<(u64, Instant)>,
}

impl DirectoryLeases {
    /// Must come before reading the directory for any answer that confirms a router's copy.
    pub fn grant(&self, router: u64, revision: u64) {
        let routers = &mut self.0.lock().routers;
        routers.retain(|_, (_, at)| at.elapsed() < DIRECTORY_LAPSE);
        routers.insert(router, (revision, Instant::now()));
    }

    /// Takes in a watch. `meta_term` is set where the answer to it confirms the router's copy.
    pub fn note(&self, router: u64, revision: u64, meta_term: Option<u64>) {
        if let Some(term) = meta_term {
            self.grant(router, revision);
            let lead = &mut self.0.lock().lead;
            *lead = lead.filter(|lead| lead.0 == term).or(Some((term, Instant::now())));
        } else if let Some(known) = self.0.lock().routers.get_mut(&router) {
            known.0 = revision;
        }
    }

    /// Whether all leases granted by earlier meta leaders have expired, where this node leads in `term`.
    pub fn is_sole_grantor(&self, term: u64) -> bool {
        self.0
            .lock()
            .lead
            .is_some_and(|(led, since)| led == term && since.elapsed() >= DIRECTORY_LAPSE)
    }

    pub async fn wait_for(&self, revision: u64) {
        let is_behind =
            |&(shown, at): &(u64, Instant)| shown < revision && at.elapsed() < DIRECTORY_LAPSE;
        // A router that gets a lease from now on is given the new revision in the same answer.
        let deadline = Instant::now() + DIRECTORY_LAPSE;
        while Instant::now() < deadline && self.0.lock().routers.values().any(is_behind) {
            tokio::time::sleep(POLL).await;
        }
    }
}
