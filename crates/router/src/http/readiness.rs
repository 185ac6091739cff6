//! What `/-/ready` tells a load balancer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::directory::DirectoryCopy;
use crate::shards::Reach;

pub struct Readiness {
    directory: Arc<DirectoryCopy>,
    reach: Arc<Reach>,
    is_stopping: AtomicBool,
}

impl Readiness {
    pub fn new(directory: Arc<DirectoryCopy>, reach: Arc<Reach>) -> Self {
        Self { directory, reach, is_stopping: AtomicBool::new(false) }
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
        } else {
            self.reach.check()
        }
    }
}
