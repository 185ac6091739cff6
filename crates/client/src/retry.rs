//! The attempts of one call: which router gets each, for how long, and the pauses between them.

use std::time::Duration;

use bytes::Bytes;
use linkraft_core::limits;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, sleep_until};

use crate::client::{DEFAULT_DEADLINE, Shared};
use crate::error::{Error, Result};
use crate::request::{self, Request};
use crate::routers::Router;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// Short, so that calls resume soon after an election.
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// The time that an attempt needs to hear that a shard has no leader.
const ROOM: Duration = limits::LEADER_WAIT.saturating_add(Duration::from_millis(500));

pub(crate) struct Attempts<'a> {
    shared: &'a Shared,
    deadline: Instant,
    /// No attempt starts after this, so that a call that may run long does not retry for as long.
    last_start: Instant,
    longest: Duration,
    made: u32,
    router: Option<usize>,
    /// How long the previous attempt took to end by itself.
    took: Duration,
}

impl<'a> Attempts<'a> {
    /// For a call that began at `began`, and whose deadline is `needs` at least.
    pub fn new(shared: &'a Shared, began: Instant, needs: Duration) -> Self {
        let span = shared.deadline.max(needs);
        let (deadline, longest) = (began + span, span / 2);
        let last_start = began + shared.deadline.max(needs.min(DEFAULT_DEADLINE));
        Self { shared, deadline, last_start, longest, made: 0, router: None, took: Duration::ZERO }
    }

    pub fn next_router(&mut self) -> &'a Router {
        let (place, router) = self.shared.routers.pick(self.router);
        self.router = Some(place);
        self.made += 1;
        router
    }

    /// Waits for `exchange` with `router`, unless that hangs or takes half the deadline.
    pub async fn watch<T>(
        &mut self,
        router: &Router,
        exchange: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let began = Instant::now();
        if began >= self.deadline {
            return Err(Error::not_applied("the deadline passed before the call could be sent"));
        }
        // With one router there is nowhere better to go, unless the wait would be endless.
        let may_leave = self.shared.routers.count() > 1 || self.longest > self.shared.deadline;
        self.took = Duration::ZERO;
        tokio::select! {
            biased;
            result = exchange => {
                self.took = began.elapsed();
                return result;
            }
            () = sleep_until(self.deadline.min(began + self.longest)) => {}
            // Boxed, because few calls get as far as a probe and all would carry its state.
            () = async { Box::pin(router.hangs()).await }, if may_leave => {}
        }
        Err(router.silent(began.elapsed()))
    }

    /// Sends the request once, and gives the body of a successful answer.
    pub async fn send(&mut self, request: &Request) -> Result<Bytes> {
        let router = self.next_router();
        self.watch(router, async { router.read(router.open(request).await?).await }).await
    }

    /// Waits until the next attempt is due, or says that there is to be none.
    pub async fn pause(&self) -> bool {
        let routers = &self.shared.routers;
        let rounds = self.made / routers.count() as u32;
        if rounds > 0 && self.shared.fail_fast && !routers.any_has_answered() {
            return false;
        }
        let ceiling = (FIRST_PAUSE * (1 << rounds.min(8))).min(LONGEST_PAUSE);
        let pause = ceiling.mul_f64(rand::random_range(0.25..1.0));
        // An attempt that the deadline cuts off would turn a sure "not applied" into "unknown".
        let room = ROOM.min(self.shared.deadline / 4).max(self.took * 3 / 2);
        if Instant::now() + pause + room > self.last_start {
            return false;
        }
        sleep(pause).await;
        true
    }
}

impl Shared {
    /// Sends a request until it succeeds, is refused, or runs out of time.
    pub async fn send(&self, request: &Request) -> Result<Bytes> {
        let mut attempts = Attempts::new(self, Instant::now(), request.needs);
        let mut earlier = None;
        loop {
            let error = match attempts.send(request).await {
                Ok(body) => return Ok(body),
                Err(error) if request.writes => error,
                Err(error) => error.of_read(),
            };
            let transient = error.is_transient();
            let error = error.after(earlier.as_ref());
            if !transient || !attempts.pause().await {
                return Err(error);
            }
            earlier = Some(error);
        }
    }

    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let answer = request::from_json(&self.send(&request).await?);
        answer.map_err(|error| if request.writes { error } else { error.of_read() })
    }

    /// A call whose answer says nothing but that it succeeded.
    pub async fn order(&self, request: Request) -> Result<()> {
        self.send(&request).await.map(drop)
    }
}
