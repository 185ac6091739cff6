//! What `/-/ready` tells a load balancer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::directory::DirectoryCopy;

pub struct Readiness {
    directory: Arc<DirectoryCopy>,
    is_stopping: AtomicBool,
}

impl Readiness {
    pub fn new(directory: Arc<DirectoryCopy>) -> Self {
        Self { directory, is_stopping: AtomicBool::new(false) }
    }

    pub fn begin_stopping(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    /// The error says why this process should be sent no traffic.
    pub fn check(&self) -> Result<(), &'static str> {
        if self.is_stopping.load(Ordering::Relaxed) {
            Err("stopping")
        } else if self.directory.load().directory.is_restoring() {
            Err("a restore is under way")
        } else if !self.directory.was_ever_confirmed() {
            // A router that loses the quorum later still redirects, so it stays ready then.
            Err("waiting for a quorum")
        } else {
            Ok(())
        }
    }
}
