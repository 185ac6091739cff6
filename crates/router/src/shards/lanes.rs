//! A queue for each shard, whose task starts with its first job. So a shard that a split adds needs no
//! setting up, and one that this router does not use costs it nothing.

use std::sync::OnceLock;

use linkraft_core::limits;
use linkraft_core::shard::ShardId;
use tokio::sync::mpsc;

type Start<T> = Box<dyn Fn(ShardId, mpsc::Receiver<T>) + Send + Sync>;

pub struct Lanes<T> {
    queues: Box<[OnceLock<mpsc::Sender<T>>]>,
    capacity: usize,
    start: Start<T>,
}

impl<T> Lanes<T> {
    /// `start` spawns the task that takes a shard's jobs, of which `capacity` can wait.
    pub fn new(
        capacity: usize,
        start: impl Fn(ShardId, mpsc::Receiver<T>) + Send + Sync + 'static,
    ) -> Self {
        let queues = (0..limits::SHARDS).map(|_| OnceLock::new()).collect();
        Self { queues, capacity, start: Box::new(start) }
    }

    pub fn of(&self, shard: ShardId) -> &mpsc::Sender<T> {
        self.queues[usize::from(shard)].get_or_init(|| {
            let (jobs, queue) = mpsc::channel(self.capacity);
            (self.start)(shard, queue);
            jobs
        })
    }
}
