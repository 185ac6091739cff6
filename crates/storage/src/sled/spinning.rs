//! Noticing a read that will never end.
//!
//! Where its metadata lacks a leaf, sled looks for that leaf in a busy loop for ever. Release 0.1.0
//! could leave a database so after a failed read. The loop cannot be interrupted, so the work runs on
//! a thread that can be abandoned. It is judged by processor time, which a slow disk does not use.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use linkraft_supervisor::{Fatal, Result};
use rustix::time::{ClockId, clock_gettime};

/// Opening the largest volume takes a small part of this.
const MOST_CPU_SECS_PER_STEP: i64 = 10;
const POLL: Duration = Duration::from_millis(100);

fn cpu_secs() -> i64 {
    clock_gettime(ClockId::ProcessCPUTime).tv_sec
}

/// Runs `work`, which calls its argument after each step. The process must have no other work to speak
/// of, and must end after an error.
pub fn unless_spinning<T: Send + 'static>(
    work: impl FnOnce(&dyn Fn()) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (steps, stepped) = mpsc::sync_channel(1);
    // A full channel already tells of progress.
    let worker = std::thread::Builder::new().spawn(move || work(&|| _ = steps.try_send(())))?;
    let mut last_step = cpu_secs();
    loop {
        match stepped.recv_timeout(POLL) {
            Ok(()) => last_step = cpu_secs(),
            Err(RecvTimeoutError::Timeout) if cpu_secs() - last_step <= MOST_CPU_SECS_PER_STEP => {}
            Err(RecvTimeoutError::Timeout) => {
                return Err(Fatal::damage("sled's metadata has lost track of some of its leaves"));
            }
            Err(RecvTimeoutError::Disconnected) => {
                return worker.join().map_err(|_| Fatal::bug("reading a sled volume panicked"))?;
            }
        }
    }
}
