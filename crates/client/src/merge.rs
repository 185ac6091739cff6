//! Merging concurrent creates into batches.
//!
//! A few batches travel at a time, each in a *lane*. A create joins the batch that is waiting for
//! a lane, or starts one. So a lone create leaves at once, and batches grow with the load. Each
//! batch has a task of its own, which no caller's cancellation can stop.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use crate::batch::{Batch, Created};
use crate::client::Shared;
use crate::error::{Error, Result};

const LANES: usize = 4;
/// A batch that takes longer gives up its lane, so that one dead shard or router does not hold
/// back the creates that would succeed.
const LANE_HOLD: Duration = Duration::from_millis(250);
/// Batches that wait or travel. Beyond it, callers wait with their own requests.
const BATCHES: usize = 128;

type Reply = oneshot::Sender<Result<Created>>;
/// `None` once the batch has left.
type Boarding = Mutex<Option<Batch<Reply>>>;

pub(crate) struct Merger {
    /// Weak, so that a batch whose runtime has shut down cannot be joined.
    boarding: Mutex<Weak<Boarding>>,
    lanes: Semaphore,
    batches: Arc<Semaphore>,
}

impl Merger {
    pub fn new() -> Self {
        let batches = Arc::new(Semaphore::new(BATCHES));
        Self { boarding: Mutex::default(), lanes: Semaphore::new(LANES), batches }
    }

    /// Adds a create to the waiting batch, or hands it back.
    fn join(&self, json: Vec<u8>, reply: Reply) -> Option<(Vec<u8>, Reply)> {
        let boarding = self.boarding.lock().upgrade();
        match boarding.as_ref().map(|boarding| boarding.lock()).as_deref_mut() {
            Some(Some(batch)) if batch.has_room_for(&json) => {
                batch.push(json, reply);
                None
            }
            _ => Some((json, reply)),
        }
    }
}

pub(crate) async fn create(shared: &Arc<Shared>, json: Vec<u8>) -> Result<Created> {
    let (reply, result) = oneshot::channel();
    if let Some((json, reply)) = shared.merger.join(json, reply) {
        Box::pin(start_batch(shared, json, reply)).await?;
    }
    result.await.unwrap_or_else(|_| Err(Error::unknown("the runtime that sent it shut down")))
}

async fn start_batch(shared: &Arc<Shared>, json: Vec<u8>, reply: Reply) -> Result<()> {
    let began = Instant::now();
    let room = timeout_at(began + shared.deadline, shared.merger.batches.clone().acquire_owned());
    let Ok(Ok(room)) = room.await else {
        return Err(Error::not_applied("the client's queue stayed full until the deadline"));
    };
    // Another caller may have started one during the wait.
    let Some((json, reply)) = shared.merger.join(json, reply) else { return Ok(()) };
    let mut batch = Batch::new();
    batch.push(json, reply);
    let boarding = Arc::new(Mutex::new(Some(batch)));
    *shared.merger.boarding.lock() = Arc::downgrade(&boarding);
    let shared = shared.clone();
    tokio::spawn(async move {
        travel(&shared, &boarding, began).await;
        drop(room);
    });
    Ok(())
}

async fn travel(shared: &Shared, boarding: &Boarding, began: Instant) {
    // Without a lane by the deadline, sending fails at once and tells the callers so.
    let lane = timeout_at(began + shared.deadline, shared.merger.lanes.acquire()).await;
    // Lets in the callers that are ready to run, such as those that the last answer woke.
    tokio::task::yield_now().await;
    let Some(batch) = boarding.lock().take() else { return };
    // A caller that has gone needs no answer.
    let deliver = |reply: Reply, result| drop(reply.send(result));
    let mut sending = pin!(batch.send(shared, began, |reply| !reply.is_closed(), deliver));
    if timeout(LANE_HOLD, &mut sending).await.is_err() {
        drop(lane);
        sending.await;
    }
}
