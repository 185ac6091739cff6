//! The callers: a paced mix of creates, contested edits, reads and redirects, all recorded.
//!
//! Calls start on a clock and do not wait for one another, so a stalled router cannot stop them.

mod bulk;
mod contests;
mod creates;
mod http;
mod looks;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rand::prelude::*;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::MissedTickBehavior;

pub use self::bulk::{Bulk, BulkFlow};
pub use self::http::{Ask, Outcome, PATIENCE};
use super::model::{History, Made};
use crate::{Answer, Http};

const PACE: Duration = Duration::from_millis(28);
const BACKLOG_CALLS: usize = 16;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// After this long, a write in doubt is left in doubt.
const RETRY_FOR: Duration = Duration::from_secs(60);

/// How the callers treat their own writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Temper {
    #[default]
    Patient,
    /// They lose every other reply.
    Deaf,
    /// They hang up on every other request while it is under way.
    Hasty,
}

#[derive(Default)]
struct State {
    round: usize,
    temper: Temper,
    history: History,
    /// Every link so far that may be followed at will, oldest first.
    known: Vec<Arc<Made>>,
    /// Acknowledged creates that may be sent again.
    repeatable: Vec<creates::Order>,
    contests: Vec<Arc<contests::Contested>>,
}

pub struct Traffic {
    /// Those that are running.
    routers: Mutex<Vec<Http>>,
    rng: Mutex<StdRng>,
    state: Mutex<State>,
    serial: AtomicU64,
    /// Requests sent to a running router.
    sent: AtomicU64,
    acknowledged: AtomicU64,
}

/// A write's last answer.
struct Ending {
    answer: Outcome,
    /// Whether an earlier attempt may have taken effect.
    after_doubt: bool,
    last_sent: Instant,
}

/// One round's flow of calls.
pub struct Flow {
    stop: oneshot::Sender<()>,
    pacer: JoinHandle<()>,
}

impl Flow {
    /// Starts no more calls, and waits for those under way.
    pub async fn finish(self) {
        drop(self.stop);
        self.pacer.await.expect("no call panics");
    }
}

impl Traffic {
    pub fn new(seed: u64) -> Arc<Self> {
        Arc::new(Self {
            routers: Mutex::default(),
            rng: Mutex::new(StdRng::seed_from_u64(seed)),
            state: Mutex::default(),
            serial: AtomicU64::new(0),
            sent: AtomicU64::new(0),
            acknowledged: AtomicU64::new(0),
        })
    }

    /// Starts the next round.
    pub fn start(self: &Arc<Self>) -> Flow {
        self.state.lock().round += 1;
        let (traffic, (stop, mut stopped)) = (self.clone(), oneshot::channel());
        let pacer = tokio::spawn(async move {
            let (mut calls, mut clock) = (JoinSet::new(), tokio::time::interval(PACE));
            clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                tokio::select! {
                    _ = &mut stopped => break,
                    _ = clock.tick() => drop(calls.spawn(traffic.clone().one_call())),
                }
                while let Some(ended) = calls.try_join_next() {
                    ended.expect("no call panics");
                }
                // Gives a starved cluster room to recover. The calls slow down, and never stop.
                if calls.len() > BACKLOG_CALLS {
                    tokio::time::sleep(PACE * (calls.len() / BACKLOG_CALLS) as u32).await;
                }
            }
            calls.join_all().await;
        });
        Flow { stop, pacer }
    }

    async fn one_call(self: Arc<Self>) {
        match self.below(100) {
            0..18 => self.create_one().await,
            18..20 => self.race_for_one_url().await,
            20..23 => self.repeat_a_create().await,
            23..24 => self.create_batch().await,
            24..25 => self.create_through_the_library().await,
            25..27 => self.use_up_a_limited_link().await,
            27..55 => self.contest().await,
            55..75 => self.follow_a_contested_code().await,
            _ => self.look_at_a_known_link().await,
        }
    }

    /// Ends a round's record. Contested codes do not outlive their round.
    pub fn take_history(&self) -> History {
        let mut state = self.state.lock();
        state.contests.clear();
        std::mem::take(&mut state.history)
    }

    /// Reads the round's record so far.
    pub fn with_history<T>(&self, read: impl FnOnce(&History) -> T) -> T {
        read(&self.state.lock().history)
    }

    /// Counted from 1. Each link has its round's number as a tag.
    pub fn round(&self) -> usize {
        self.state.lock().round
    }

    pub fn set_routers(&self, routers: Vec<Http>) {
        *self.routers.lock() = routers;
    }

    pub fn set_temper(&self, temper: Temper) {
        self.state.lock().temper = temper;
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    /// Writes that were acknowledged.
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(Relaxed)
    }

    fn below(&self, bound: usize) -> usize {
        self.rng.lock().random_range(..bound)
    }

    /// An index into a growing list: as often among its last few as anywhere.
    fn lately(&self, length: usize) -> usize {
        let among = if self.below(2) == 0 { length.min(20) } else { length };
        length - 1 - self.below(among)
    }

    fn pick<T: Clone>(&self, among: &[T]) -> Option<T> {
        among.choose(&mut *self.rng.lock()).cloned()
    }

    pub fn any_router(&self) -> Option<Http> {
        self.pick(&self.routers.lock())
    }

    fn serial(&self) -> u64 {
        self.serial.fetch_add(1, Relaxed)
    }

    fn new_url(&self) -> String {
        format!("https://example.com/page/{}", self.serial())
    }

    async fn send(&self, router: Option<Http>, ask: &Ask) -> Outcome {
        let Some(router) = router else { return Outcome::NotApplied };
        self.sent.fetch_add(1, Relaxed);
        let temper = self.state.lock().temper;
        match temper {
            Temper::Deaf if self.below(2) == 0 => {
                ask.send(&router, PATIENCE).await;
                Outcome::Unknown
            }
            Temper::Hasty if self.below(2) == 0 => {
                ask.send(&router, Duration::from_millis(self.below(8) as u64)).await
            }
            _ => ask.send(&router, PATIENCE).await,
        }
    }

    /// Sends a write. One that is `safe_to_repeat` is sent to other routers while it is in doubt.
    async fn write(&self, ask: &Ask, safe_to_repeat: bool) -> Ending {
        let (began, mut after_doubt) = (Instant::now(), false);
        loop {
            let last_sent = Instant::now();
            let answer = match self.send(self.any_router(), ask).await {
                Outcome::NotApplied if after_doubt => Outcome::Unknown,
                answer => answer,
            };
            if matches!(answer, Outcome::Definite(Answer { status: ..300, .. })) {
                self.acknowledged.fetch_add(1, Relaxed);
            }
            if !(safe_to_repeat
                && matches!(answer, Outcome::Unknown)
                && began.elapsed() < RETRY_FOR)
            {
                return Ending { answer, after_doubt, last_sent };
            }
            // The first retry is at once, to race with the attempt that it repeats.
            if std::mem::replace(&mut after_doubt, true) {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    fn surprise(&self, ask: &Ask, answer: &dyn std::fmt::Debug) {
        self.state.lock().history.surprises.push(format!("{ask:?} got {answer:?}"));
    }

    /// The body of a success. Anything else is a surprise.
    fn body<T: DeserializeOwned>(&self, ask: &Ask, reply: &Answer) -> Option<T> {
        let body = serde_json::from_slice(&reply.body).ok().filter(|_| reply.status < 300);
        if body.is_none() {
            self.surprise(ask, reply);
        }
        body
    }
}
