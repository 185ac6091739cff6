//! Noticing that a connection has stalled, and asking it to end.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::time::Instant;

/// The state that a connection shares with the listener's sweep for idle connections. Only answers
/// count as progress, so a client that trickles an endless request is idle.
#[derive(Default)]
pub struct Activity {
    has_written: AtomicBool,
    is_answering: AtomicBool,
    idle_since: Mutex<Option<Instant>>,
    should_finish: AtomicBool,
    should_close: AtomicBool,
    waker: AtomicWaker,
}

impl Activity {
    /// Ends the connection after the request under way.
    pub fn ask_to_finish(&self) {
        self.should_finish.store(true, Ordering::Release);
        self.waker.wake();
    }

    pub fn should_finish(&self) -> bool {
        self.should_finish.load(Ordering::Acquire)
    }

    /// This registers no waker, so it works only inside [`Self::unless_closed`], which does.
    pub async fn asked_to_finish(&self) {
        poll_fn(|_| if self.should_finish() { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// The connection is not idle while the server itself is working on its request.
    pub fn answering<F: Future>(&self, answer: F) -> impl Future<Output = F::Output> {
        self.is_answering.store(true, Ordering::Relaxed);
        answer.inspect(|_| self.is_answering.store(false, Ordering::Relaxed))
    }

    pub fn is_answering(&self) -> bool {
        self.is_answering.load(Ordering::Relaxed)
    }

    pub fn note_write(&self) {
        self.has_written.store(true, Ordering::Relaxed);
    }

    /// Runs the connection's work, unless the sweep closes it first.
    pub async fn unless_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.waker.register(context.waker());
            if self.should_close.load(Ordering::Acquire) {
                return Poll::Ready(None);
            }
            work.as_mut().poll(context).map(Some)
        })
        .await
    }

    pub fn close_if_idle(&self, now: Instant, idle_timeout: Duration) {
        let mut idle_since = self.idle_since.lock();
        if self.has_written.swap(false, Ordering::Relaxed) || self.is_answering() {
            *idle_since = None;
        } else if now.duration_since(*idle_since.get_or_insert(now)) >= idle_timeout {
            self.should_close.store(true, Ordering::Release);
            self.waker.wake();
        }
    }
}
