//! Which releases have lately watched this node.
//!
//! Routers are not members, so the directory does not say what they support. But every running
//! process watches every node, and says so each time.

use std::collections::BTreeMap;

use linkraft_core::limits::DIRECTORY_LAPSE;
use parking_lot::Mutex;
use tokio::time::Instant;

pub struct Watchers {
    started: Instant,
    /// When each highest supported cluster version was last heard.
    heard: Mutex<BTreeMap<u8, Instant>>,
}

impl Watchers {
    pub fn new() -> Self {
        Self { started: Instant::now(), heard: Mutex::default() }
    }

    pub fn note(&self, supports: u8) {
        self.heard.lock().insert(supports, Instant::now());
    }

    /// The highest cluster version that all watchers support. A router that has been silent for
    /// longer than its lease no longer counts. `None` until this node has listened for that long.
    pub fn all_support(&self) -> Option<u8> {
        let heard = self.heard.lock();
        let (&lowest, _) = heard.iter().find(|(_, at)| at.elapsed() < DIRECTORY_LAPSE)?;
        (self.started.elapsed() >= DIRECTORY_LAPSE).then_some(lowest)
    }
}
