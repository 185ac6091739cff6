//! Counting clicks off the redirect path.
//!
//! Each worker sums its own. Every few seconds the sums go to the shards as numbered commands,
//! which are sent again until they are acknowledged and so count exactly once.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use linkraft_cluster::{Cluster, Session};
use linkraft_core::shard::LinkKey;
use linkraft_core::time::Time;
use linkraft_schema::clicks::{Agent, ClickBatch, DIRECT, OTHER_REFERRERS, Row};
use linkraft_schema::command::Op;
use linkraft_supervisor::memory;
use tokio::sync::{Notify, mpsc};

use super::visit::{Method, Visit};
use super::visitor;
use crate::per_worker::PerWorker;
use crate::shards::Lanes;

const FLUSH_INTERVAL: Duration = Duration::from_secs(5);
const FINISH_TIMEOUT: Duration = Duration::from_secs(5);
const FINISH_POLL: Duration = Duration::from_millis(10);
/// The most rows that all workers together hold. A worker with half of its share flushes early.
const SUMMED_ROWS: usize = 1 << 20;
/// The most rows, and batches for each shard, that wait while shards cannot be reached. That many
/// batches last for well over an hour.
const UNSENT_ROWS: usize = 1 << 21;
const UNSENT_BATCHES: usize = 1024;
const REFERRERS: usize = 16_384;
const CACHED_AGENTS: usize = 4096;

#[derive(Default)]
struct Sums {
    /// The number of a referring host is its index in `referrers`, plus [`FIRST_HOST`].
    counts: HashMap<(LinkKey, u16, Agent), u32>,
    referrers: Vec<String>,
    referrer_numbers: HashMap<String, u16>,
}

const DIRECT_NUMBER: u16 = 0;
const OTHER_NUMBER: u16 = 1;
const FIRST_HOST: u16 = 2;

impl Sums {
    fn number_of(&mut self, referrer: &[u8]) -> u16 {
        if referrer.is_empty() {
            return DIRECT_NUMBER;
        }
        let Some(host) = visitor::referrer_host(referrer) else { return OTHER_NUMBER };
        match self.referrer_numbers.get(host) {
            Some(&number) => number,
            None if self.referrers.len() >= REFERRERS => OTHER_NUMBER,
            None => {
                let number = FIRST_HOST + self.referrers.len() as u16;
                self.referrers.push(host.to_ascii_lowercase());
                self.referrer_numbers.insert(host.into(), number);
                number
            }
        }
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.counts.iter().map(|((key, referrer, agent), &count)| {
            let referrer = match *referrer {
                DIRECT_NUMBER => DIRECT,
                OTHER_NUMBER => OTHER_REFERRERS,
                host => &self.referrers[usize::from(host - FIRST_HOST)],
            };
            Row {
                point: key.point(),
                domain: key.domain,
                code: &key.code,
                referrer,
                agent: *agent,
                count,
            }
        })
    }
}

#[derive(Default)]
struct Worker {
    sums: Sums,
    /// The kinds of agent, cached by a hash of the header. A few agents make most visits, and
    /// classifying one is slow.
    agents: HashMap<u64, Agent>,
}

impl Worker {
    fn agent_of(&mut self, user_agent: &[u8]) -> Agent {
        if self.agents.len() >= CACHED_AGENTS {
            self.agents.clear();
        }
        let hash = self.agents.hasher().hash_one(user_agent);
        *self.agents.entry(hash).or_insert_with(|| visitor::agent_of(user_agent))
    }
}

pub struct Clicks {
    workers: PerWorker<Worker>,
    rows_per_worker: usize,
    cluster: Arc<Cluster>,
    lanes: Lanes<ClickBatch>,
    unsent_rows: Arc<AtomicUsize>,
    dropped: AtomicU64,
    is_filling: Notify,
    /// This is held during a flush, so that `finish` sees the rows of one that is under way.
    flushing: tokio::sync::Mutex<()>,
}

impl Clicks {
    pub fn start(cluster: &Arc<Cluster>) -> Arc<Self> {
        let (unsent_rows, workers) = (Arc::<AtomicUsize>::default(), PerWorker::default());
        let lanes = {
            let (cluster, unsent_rows) = (cluster.clone(), unsent_rows.clone());
            Lanes::new(UNSENT_BATCHES, move |_, queue| {
                let lane = run_lane(cluster.clone(), queue, unsent_rows.clone());
                cluster.supervisor().spawn("click_lane", lane);
            })
        };
        let rows_per_worker = memory::scaled(SUMMED_ROWS) / workers.each().len();
        let (dropped, is_filling, flushing) = Default::default();
        let clicks = Arc::new(Self {
            workers,
            rows_per_worker,
            cluster: cluster.clone(),
            lanes,
            unsent_rows,
            dropped,
            is_filling,
            flushing,
        });
        tokio::task::spawn_blocking(visitor::load_bot_list);
        cluster.supervisor().spawn("flush_clicks", clicks.clone().flush_periodically());
        clicks
    }

    async fn flush_periodically(self: Arc<Self>) {
        loop {
            tokio::time::timeout(FLUSH_INTERVAL, self.is_filling.notified()).await.ok();
            self.flush().await;
        }
    }

    pub fn agent_of(&self, visit: &Visit<'_>) -> Agent {
        self.workers.local().agent_of(visit.user_agent)
    }

    pub fn count(&self, key: LinkKey, visit: &Visit<'_>) {
        if visit.method == Method::Head {
            return;
        }
        let mut worker = self.workers.local();
        let agent = worker.agent_of(visit.user_agent);
        let sums = &mut worker.sums;
        if sums.counts.len() >= self.rows_per_worker {
            self.dropped.fetch_add(1, Ordering::Relaxed);
            return;
        }
        let referrer =
            if agent == Agent::Bot { DIRECT_NUMBER } else { sums.number_of(visit.referrer) };
        let count = sums.counts.entry((key, referrer, agent)).or_default();
        *count = count.saturating_add(1);
        if *count == 1 && sums.counts.len() == self.rows_per_worker / 2 {
            self.is_filling.notify_one();
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    async fn flush(self: &Arc<Self>) {
        let (_guard, clicks) = (self.flushing.lock().await, self.clone());
        if let Err(error) = tokio::task::spawn_blocking(move || clicks.queue_batches()).await {
            tracing::error!("lost some clicks: {error}");
        }
    }

    fn queue_batches(&self) {
        let take = |mut worker: parking_lot::MutexGuard<'_, Worker>| {
            // The next few seconds will be like these, and growing a map costs the redirect path.
            let counts =
                HashMap::with_capacity_and_hasher(worker.sums.counts.len(), Default::default());
            std::mem::replace(&mut worker.sums, Sums { counts, ..Sums::default() })
        };
        let sums: Vec<Sums> = self.workers.each().map(take).collect();
        let mut rows: Vec<Row<'_>> = sums.iter().flat_map(Sums::rows).collect();
        rows.sort_unstable_by_key(|row| row.point);
        let (day, directory) = (Time::now().day(), self.cluster.directory());
        let shard_of = |row: &Row<'_>| directory.shards.shard_of(row.point);
        for rows in rows
            .chunk_by(|a, b| shard_of(a) == shard_of(b))
            .flat_map(|rows| rows.chunks(ClickBatch::ROWS))
        {
            let fits = self.unsent_rows.fetch_add(rows.len(), Ordering::AcqRel)
                < memory::scaled(UNSENT_ROWS);
            let lane = self.lanes.of(shard_of(&rows[0]));
            if !fits || lane.try_send(ClickBatch::new(day, rows.iter().copied())).is_err() {
                self.unsent_rows.fetch_sub(rows.len(), Ordering::AcqRel);
                self.dropped.fetch_add(
                    rows.iter().map(|row| u64::from(row.count)).sum(),
                    Ordering::Relaxed,
                );
            }
        }
    }

    pub async fn finish(self: &Arc<Self>) {
        self.flush().await;
        let sent = async {
            while self.unsent_rows.load(Ordering::Acquire) > 0 {
                tokio::time::sleep(FINISH_POLL).await;
            }
        };
        if tokio::time::timeout(FINISH_TIMEOUT, sent).await.is_err() {
            tracing::warn!(
                "stopping with clicks that could not be stored, because their shards have no leader or no room"
            );
        }
    }
}

async fn run_lane(
    cluster: Arc<Cluster>,
    mut queue: mpsc::Receiver<ClickBatch>,
    unsent_rows: Arc<AtomicUsize>,
) {
    let mut session = Session::default();
    while let Some(batch) = queue.recv().await {
        let rows = batch.row_count();
        cluster.deliver(&mut session, vec![Op::Clicks(batch)]).await;
        unsent_rows.fetch_sub(rows, Ordering::AcqRel);
    }
}
