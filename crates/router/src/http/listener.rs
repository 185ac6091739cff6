//! Accepting connections, bounding them, and ending them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use linkraft_core::limits;
use linkraft_supervisor::panics::isolated;
use linkraft_supervisor::{Supervisor, memory};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{Instant, MissedTickBehavior};

use super::activity::Activity;
use super::connection;
use super::startup_gate::StartupGate;
use super::tls::Tls;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long a connection may sit idle while the server cannot accept any more.
const IDLE_TIMEOUT_WHEN_FULL: Duration = Duration::from_secs(2);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);
/// File descriptors that are left to the store and the peers, which must never run out.
const RESERVED_FILES: u64 = 1024;

pub struct Server {
    pub gate: Arc<StartupGate>,
    pub listener: TcpListener,
    pub tls: Option<Tls>,
    /// How many files the process may have open.
    pub file_limit: u64,
    pub supervisor: Supervisor,
}

impl Server {
    /// Serves until `stop`, then finishes the requests under way.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { gate, listener, tls, file_limit, supervisor } = self;
        let spare_files = file_limit - RESERVED_FILES.min(file_limit / 4 * 3);
        let max_connections = memory::scaled(limits::CONNECTIONS).min(spare_files as usize);
        let slots = Arc::new(Semaphore::new(max_connections));
        let acceptor = tls.map(|tls| tls.start(&supervisor));
        let mut open: Vec<Weak<Activity>> = Vec::new();
        let mut sweeps = tokio::time::interval(SWEEP_INTERVAL);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut is_short_of_files = false;
        tokio::pin!(stop);
        loop {
            let accept = async { (slots.clone().acquire_owned().await, listener.accept().await) };
            tokio::select! {
                () = &mut stop => break,
                now = sweeps.tick() => {
                    let is_full = std::mem::take(&mut is_short_of_files) || slots.available_permits() == 0;
                    sweep(&mut open, now, if is_full { IDLE_TIMEOUT_WHEN_FULL } else { limits::CLIENT_WAIT });
                }
                (slot, accepted) = accept, if !is_short_of_files => match accepted {
                    Ok((stream, peer)) => {
                        let activity = Arc::new(Activity::default());
                        open.push(Arc::downgrade(&activity));
                        let serve = connection::serve(stream, peer.ip(), acceptor.clone(), gate.clone(), activity);
                        // A panic while serving one connection ends only that connection.
                        tokio::spawn(isolated(async move {
                            if let Err(error) = serve.await {
                                tracing::debug!("a connection ended: {error}");
                            }
                            drop(slot);
                        }));
                    }
                    Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        is_short_of_files = true;
                    }
                },
            }
        }
        drop(listener);
        open.iter().filter_map(Weak::upgrade).for_each(|activity| activity.ask_to_finish());
        if tokio::time::timeout(DRAIN_TIMEOUT, slots.acquire_many(max_connections as u32))
            .await
            .is_err()
        {
            tracing::warn!(
                "stopping with {} connections still open",
                max_connections - slots.available_permits()
            );
        }
    }
}

/// Closes the idle connections. A timer for each request would do the same, but every redirect
/// would pay for it.
fn sweep(open: &mut Vec<Weak<Activity>>, now: Instant, idle_timeout: Duration) {
    open.retain(|activity| {
        activity.upgrade().inspect(|activity| activity.close_if_idle(now, idle_timeout)).is_some()
    });
}
