//! Running calls flat out or at a fixed rate, and reporting their rate and latency.
//!
//! At a fixed rate, a call's latency runs from when it was due, not from when it was sent. So a
//! stall is charged to every call that it held back.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{JoinSet, LocalSet};

use crate::summary::Summary;

/// A server that takes longer over one call has hung.
const HUNG: Duration = Duration::from_secs(60);

#[derive(Clone, Default, clap::Args)]
pub struct Pace {
    /// Calls in flight
    #[arg(long, default_value_t = 64)]
    pub connections: usize,
    #[arg(long, default_value_t = 10.0)]
    seconds: f64,
    /// Stop after this many calls, however long they take
    #[arg(long)]
    count: Option<u64>,
    /// Calls a second; flat out if left out
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Report after every so many seconds, and not only at the end
    #[arg(long)]
    every: Option<u64>,
    /// Where those reports go, if they are not to be printed.
    #[arg(skip)]
    reports: Option<mpsc::Sender<Summary>>,
}

/// How many of a call's items got the expected status, and how many another.
pub struct Outcome {
    pub done: u64,
    pub failed: u64,
}

impl Outcome {
    pub fn of_one(expected: bool) -> Self {
        Self { done: expected.into(), failed: (!expected).into() }
    }
}

/// What has happened since the last report.
struct Span {
    began: Instant,
    done: u64,
    failed: u64,
    latencies: Vec<Duration>,
    last_success: Instant,
    longest_gap: Duration,
}

impl Span {
    fn new() -> Self {
        let (began, latencies, longest_gap) = (Instant::now(), Vec::new(), Duration::ZERO);
        Self { began, done: 0, failed: 0, latencies, last_success: began, longest_gap }
    }

    fn add(&mut self, outcome: &Outcome, due: Instant) {
        let now = Instant::now();
        self.done += outcome.done;
        self.failed += outcome.failed;
        self.latencies.push(now - due);
        self.longest_gap = self.longest_gap.max(now - self.last_success);
        if outcome.done > 0 {
            self.last_success = now;
        }
    }

    /// Sums this span up, and begins the next.
    fn close(&mut self) -> Summary {
        let span = std::mem::replace(self, Self::new());
        let summary = Summary::new(span.done, span.failed, span.began.elapsed(), span.latencies);
        Summary { gap: Some(span.longest_gap.as_secs_f64() * 1e3), ..summary }
    }
}

struct Run {
    pace: Pace,
    began: Instant,
    /// At a fixed rate, one permit for each call that is due.
    due: Arc<Semaphore>,
    next: Cell<u64>,
    span: RefCell<Span>,
}

impl Pace {
    pub fn flat_out(connections: usize, seconds: u64) -> Self {
        Self { connections, seconds: seconds as f64, ..Self::default() }
    }

    pub fn fixed(connections: usize, seconds: u64, rate: u32) -> Self {
        Self { rate: Some(rate), ..Self::flat_out(connections, seconds) }
    }

    pub fn counted(connections: usize, count: u64) -> Self {
        Self { connections, count: Some(count), ..Self::default() }
    }

    pub fn reporting(self, every: u64, reports: mpsc::Sender<Summary>) -> Self {
        Self { every: Some(every), reports: Some(reports), ..self }
    }

    /// Keeps each of `callers` busy with one call at a time. A call is given its serial number.
    /// The result covers the time since the last report, which without `every` is the whole run.
    pub async fn run(
        &self,
        callers: impl IntoIterator<Item = impl AsyncFnMut(u64) -> Result<Outcome> + 'static>,
    ) -> Result<Summary> {
        let (due, began) = (Arc::new(Semaphore::new(0)), Instant::now());
        if let Some(rate) = self.rate {
            let due = Arc::downgrade(&due);
            // A thread of its own, because tokio's timers are a millisecond coarse.
            std::thread::spawn(move || {
                for number in 0.. {
                    let at = due_at(began, rate, number);
                    std::thread::sleep(at.saturating_duration_since(Instant::now()));
                    let Some(due) = due.upgrade() else { return };
                    due.add_permits(1);
                }
            });
        }
        let span = RefCell::new(Span::new());
        let run = Rc::new(Run { pace: self.clone(), began, due, next: Cell::new(0), span });
        let (local, mut tasks) = (LocalSet::new(), JoinSet::new());
        for caller in callers {
            tasks.spawn_local_on(run.clone().drive(caller), &local);
        }
        let watch = async {
            while !tasks.is_empty() {
                let before = run.next.get();
                match tokio::time::timeout(HUNG, tasks.join_next()).await {
                    Ok(ended) => ended.transpose()?.transpose().map(drop)?,
                    Err(_) => ensure!(run.next.get() > before, "no answer for {HUNG:?}"),
                }
            }
            anyhow::Ok(())
        };
        local.run_until(watch).await?;
        Ok(run.span.borrow_mut().close())
    }

    fn is_over(&self, number: u64, elapsed: Duration) -> bool {
        self.count.map_or(elapsed.as_secs_f64() >= self.seconds, |count| number >= count)
    }
}

fn due_at(began: Instant, rate: u32, number: u64) -> Instant {
    began + Duration::from_secs(number) / rate
}

impl Run {
    async fn drive(
        self: Rc<Self>,
        mut call: impl AsyncFnMut(u64) -> Result<Outcome>,
    ) -> Result<()> {
        loop {
            if self.pace.rate.is_some() {
                let Ok(permit) = self.due.acquire().await else { return Ok(()) };
                permit.forget();
            }
            let number = self.next.replace(self.next.get() + 1);
            let due =
                self.pace.rate.map_or_else(Instant::now, |rate| due_at(self.began, rate, number));
            if self.pace.is_over(number, due - self.began) {
                self.due.close();
                return Ok(());
            }
            let outcome = call(number).await?;
            let mut span = self.span.borrow_mut();
            span.add(&outcome, due);
            let is_last = |every| self.pace.is_over(number, due - self.began + every / 2);
            if let Some(every) = self.pace.every.map(Duration::from_secs)
                && span.began.elapsed() >= every
                && !is_last(every)
            {
                match &self.pace.reports {
                    Some(reports) => reports.try_send(span.close())?,
                    None => span.close().print()?,
                }
            }
        }
    }
}
