//! Heavy writes: batches of new links in a domain of their own, and the check that all are stored.
//!
//! Each batch is sent once. After it, its writer follows one of the links acknowledged so far.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use linkraft_client::Client;
use linkraft_core::api::{Batch, BatchResults, Link, ListQuery, NewDomain, NewLink};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Ask, Outcome, PATIENCE};
use crate::Http;
use crate::faults::audit;
use crate::faults::model::{BULK, BulkComparison, BulkLedger, Key};

const WRITERS: usize = 4;
const STEADY_BATCH_LINKS: usize = 250;
/// Together the writers offer 4,000 links a second.
const STEADY_INTERVAL: Duration = Duration::from_millis(250);
const LOADING_BATCH_LINKS: usize = 1000;
/// Loading gives up after this many failed calls for each writer.
const LOADING_FAILURES: usize = 10;

pub struct Bulk {
    /// Picks a router for each call.
    router: Box<dyn Fn() -> Option<Http> + Send + Sync>,
    ledger: Mutex<BulkLedger>,
    figures: Mutex<BulkFigures>,
    findings: Mutex<Vec<String>>,
}

/// What the writers have met since the figures were last taken.
#[derive(Clone, Debug)]
pub struct BulkFigures {
    since: Instant,
    pub acknowledged: usize,
    pub calls: usize,
    /// Those that were refused or left in doubt, in whole or in part.
    pub failed_calls: usize,
    pub slowest_call: Duration,
}

/// Steady writes that are under way.
pub struct BulkFlow {
    bulk: Arc<Bulk>,
    first_serial: usize,
    stop: watch::Sender<()>,
    writers: JoinSet<()>,
}

impl BulkFigures {
    fn new() -> Self {
        let (acknowledged, calls, failed_calls, slowest_call) = Default::default();
        Self { since: Instant::now(), acknowledged, calls, failed_calls, slowest_call }
    }
}

impl fmt::Display for BulkFigures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { since, acknowledged, calls, failed_calls, slowest_call } = self;
        let rate = *acknowledged as f64 / since.elapsed().as_secs_f64();
        write!(f, "{acknowledged} links in batches, {rate:.0} a second; ")?;
        write!(f, "{failed_calls} of {calls} calls failed, and the slowest took {slowest_call:.2?}")
    }
}

/// The links of one flow are tagged with its first serial number, so they can be listed alone.
fn tag(first_serial: usize) -> String {
    format!("bulk-{first_serial}")
}

impl Bulk {
    /// Adds the domain, and writes at least `links` links to it as fast as they are taken.
    pub async fn load(
        client: &Client,
        router: impl Fn() -> Option<Http> + Send + Sync + 'static,
        links: usize,
        url_bytes: usize,
    ) -> Arc<Self> {
        let domain = NewDomain::new(BULK.host, BULK.preset);
        client.add_domain(&domain).await.expect("a domain is added");
        let bulk = Arc::new(Self {
            router: Box::new(router),
            ledger: Mutex::new(BulkLedger::new(url_bytes)),
            figures: Mutex::new(BulkFigures::new()),
            findings: Mutex::default(),
        });
        let write = async |_| {
            while bulk.figures().acknowledged < links {
                bulk.write_batch(LOADING_BATCH_LINKS, None).await;
                let figures = bulk.figures();
                assert!(figures.failed_calls < LOADING_FAILURES * WRITERS, "loading: {figures}");
            }
        };
        join_all((0..WRITERS).map(write)).await;
        bulk
    }

    /// Starts steady writes, and the figures afresh.
    pub fn start(self: &Arc<Self>) -> BulkFlow {
        self.take_figures();
        let (first_serial, stop) = (self.ledger.lock().issued(), watch::Sender::new(()));
        let write = |place: usize| {
            let (bulk, mut stopped) = (self.clone(), stop.subscribe());
            async move {
                let mut due = Instant::now() + STEADY_INTERVAL * place as u32 / WRITERS as u32;
                while tokio::time::timeout_at(due.into(), stopped.changed()).await.is_err() {
                    due = Instant::now() + STEADY_INTERVAL;
                    bulk.write_batch(STEADY_BATCH_LINKS, Some(tag(first_serial))).await;
                    bulk.follow_any().await;
                }
            }
        };
        let writers = (0..WRITERS).map(write).collect();
        BulkFlow { bulk: self.clone(), first_serial, stop, writers }
    }

    pub fn figures(&self) -> BulkFigures {
        self.figures.lock().clone()
    }

    pub fn take_figures(&self) -> BulkFigures {
        std::mem::replace(&mut self.figures.lock(), BulkFigures::new())
    }

    /// How many links have been acknowledged in all.
    pub fn acknowledged(&self) -> usize {
        self.ledger.lock().acknowledged()
    }

    async fn send(&self, ask: &Ask) -> Outcome {
        let Some(router) = (self.router)() else { return Outcome::NotApplied };
        let sent = Instant::now();
        let outcome = ask.send(&router, PATIENCE).await;
        let mut figures = self.figures.lock();
        figures.calls += 1;
        figures.failed_calls += usize::from(outcome.status().is_none_or(|status| status >= 400));
        figures.slowest_call = figures.slowest_call.max(sent.elapsed());
        outcome
    }

    fn link(&self, serial: usize) -> NewLink {
        let url = self.ledger.lock().url(serial);
        NewLink { domain: Some(BULK.host.into()), dedupe: Some(false), ..NewLink::new(url) }
    }

    /// Makes one more link, through the client library.
    pub async fn create_one(&self, client: &Client) -> linkraft_client::Result<Link> {
        let serial = self.ledger.lock().issue(1).start;
        let link = client.shorten(self.link(serial)).await?;
        self.ledger.lock().acknowledge(serial, &link.code);
        Ok(link)
    }

    async fn write_batch(&self, count: usize, tag: Option<String>) {
        let serials = self.ledger.lock().issue(count);
        let link = |serial| NewLink { tags: tag.clone().map(|tag| vec![tag]), ..self.link(serial) };
        let batch = Batch { links: serials.clone().map(link).collect() };
        let outcome = self.send(&Ask::api("POST", "/links/batch").json(&batch)).await;
        let Outcome::Definite(answer) = outcome else { return };
        if answer.status != 200 {
            return;
        }
        let (results, mut made) = (answer.parse::<BatchResults>().results, 0);
        for (serial, result) in serials.zip(results) {
            if let Some(link) = result.link {
                self.ledger.lock().acknowledge(serial, &link.code);
                made += 1;
            }
        }
        let mut figures = self.figures.lock();
        figures.acknowledged += made;
        figures.failed_calls += usize::from(made < count);
    }

    /// Follows one of the links that are acknowledged, with no second attempt.
    pub async fn follow_any(&self) {
        let (key, url) = {
            let ledger = self.ledger.lock();
            let serial = rand::random_range(..ledger.issued());
            let Some(code) = ledger.code(serial) else { return };
            (Key { domain: &BULK, code: code.into() }, ledger.url(serial))
        };
        if let Outcome::Definite(answer) = self.send(&Ask::redirect(&key)).await
            && answer.location() != Some(&url)
        {
            let kind = if answer.status == 404 { "false 404" } else { "wrong link" };
            self.findings.lock().push(format!("{kind}: {key} gave {answer:?}"));
        }
    }

    async fn check(
        &self,
        client: &Client,
        serials: Range<usize>,
        tag: Option<String>,
    ) -> Vec<String> {
        let mut comparison = BulkComparison::of(serials);
        let query = ListQuery { domain: Some(BULK.host.into()), tag, ..ListQuery::default() };
        audit::each_listed(client, query, |link| comparison.see(&self.ledger.lock(), &link)).await;
        let mut findings = comparison.findings(&self.ledger.lock());
        findings.append(&mut self.findings.lock());
        findings
    }

    /// Reads back the links of the last flow, whose serial numbers these are.
    pub async fn check_flow(&self, client: &Client, serials: Range<usize>) -> Vec<String> {
        self.check(client, serials.clone(), Some(tag(serials.start))).await
    }

    /// Reads every link back.
    pub async fn check_all(&self, client: &Client) -> Vec<String> {
        let issued = self.ledger.lock().issued();
        self.check(client, 0..issued, None).await
    }
}

impl BulkFlow {
    /// Starts no more calls, waits for those under way, and gives the flow's serial numbers.
    pub async fn finish(self) -> Range<usize> {
        drop(self.stop);
        self.writers.join_all().await;
        self.first_serial..self.bulk.ledger.lock().issued()
    }
}
