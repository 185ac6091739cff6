//! Accepting connections, bounding them, and ending them.

mod activity;
mod connection;
mod direct;
mod dispatch;
mod entrance;
mod tls;

use std::sync::{Arc, Weak};
use std::time::Duration;

use activity::Activity;
pub use entrance::Entrance;
use linkraft_core::limits;
use linkraft_supervisor::Supervisor;
use linkraft_supervisor::panics::isolated;
pub use tls::Tls;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{Instant, MissedTickBehavior};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long a connection may sit idle while others are waiting for its place.
const CROWDED_WAIT: Duration = Duration::from_secs(2);
const DRAIN_WAIT: Duration = Duration::from_secs(15);
/// File descriptors that are left to the store and the peers, which must never run out.
const RESERVED_FILES: u64 = 1024;

pub struct Server {
    pub entrance: Arc<Entrance>,
    pub listener: TcpListener,
    pub tls: Option<Tls>,
    /// How many files the process may have open.
    pub file_limit: u64,
    pub supervisor: Supervisor,
}

impl Server {
    /// Serves until `stop`, then finishes the requests under way.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { entrance, listener, tls, file_limit, supervisor } = self;
        let spare_files = file_limit - RESERVED_FILES.min(file_limit / 4 * 3);
        let most = limits::CONNECTIONS.min(spare_files as usize);
        let places = Arc::new(Semaphore::new(most));
        let acceptor = tls.map(|tls| tls.start(&supervisor));
        let mut open: Vec<Weak<Activity>> = Vec::new();
        let mut sweeps = tokio::time::interval(SWEEP_INTERVAL);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut is_short_of_files = false;
        tokio::pin!(stop);
        loop {
            let accept = async { (places.clone().acquire_owned().await, listener.accept().await) };
            tokio::select! {
                () = &mut stop => break,
                now = sweeps.tick() => {
                    let is_crowded = std::mem::take(&mut is_short_of_files) || places.available_permits() == 0;
                    sweep(&mut open, now, if is_crowded { CROWDED_WAIT } else { limits::CLIENT_WAIT });
                }
                (place, accepted) = accept, if !is_short_of_files => match accepted {
                    Ok((stream, peer)) => {
                        let activity = Arc::new(Activity::default());
                        open.push(Arc::downgrade(&activity));
                        let serve = connection::serve(stream, peer.ip(), acceptor.clone(), entrance.clone(), activity);
                        tokio::spawn(isolated(async move {
                            if let Err(error) = serve.await {
                                tracing::debug!("a connection ended: {error}");
                            }
                            drop(place);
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
        if tokio::time::timeout(DRAIN_WAIT, places.acquire_many(most as u32)).await.is_err() {
            tracing::warn!(
                "stopping with {} connections still open",
                most - places.available_permits()
            );
        }
    }
}

/// One sweep in place of a timer for each request, which would cost every redirect.
fn sweep(open: &mut Vec<Weak<Activity>>, now: Instant, patience: Duration) {
    open.retain(|activity| {
        activity.upgrade().inspect(|activity| activity.close_if_idle(now, patience)).is_some()
    });
}
