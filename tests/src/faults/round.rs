//! A run's course: warm up, do a fault, recover, read back, judge, and again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use linkraft_core::api::ClusterStatus;
use rand::prelude::*;

use super::inject::Split;
use super::model::{self, History, Ledger, Timeline};
use super::testbed::{Testbed, view};
use super::traffic::{Bulk, BulkFlow, Temper, Traffic};
use super::{Need, Plan, Report, Round, Turn, audit};
use crate::{Lab, wait};

/// A fault that strikes an idle cluster, or that nobody meets, proves nothing.
const WRITES_BEFORE_FAULT: u64 = 8;
pub const REQUESTS_DURING_FAULT: u64 = 30;
/// The traffic goes on while the cluster recovers, but not for so long that it starves a busy machine.
const TRAFFIC_AFTER_FAULT: Duration = Duration::from_secs(1);
/// Comparing replicas reads every link, and a difference lasts, so it is not done in every round.
const ROUNDS_A_VERIFICATION: usize = 10;
/// What a heavy run loads first. With the smallest cache, the engine has 2 MiB for these 20 MB.
const HEAVY_LINKS: usize = 40_000;
const HEAVY_URL_BYTES: usize = 500;
const HEAVY_LINKS_BEFORE_FAULT: usize = 2000;

/// What a scenario works with.
pub struct Stage<'a> {
    pub bed: &'a mut Testbed,
    pub traffic: &'a Arc<Traffic>,
    pub rng: &'a mut StdRng,
    /// The cluster just before the fault.
    pub before: ClusterStatus,
    /// See [`Plan::links`].
    pub links: Option<usize>,
    /// See [`Turn::case`].
    pub case: usize,
    pub figures: Vec<String>,
}

struct Run {
    bed: Testbed,
    traffic: Arc<Traffic>,
    /// The writers of a heavy run.
    bulk: Option<Arc<Bulk>>,
    links: Option<usize>,
    rng: StdRng,
    ledger: Ledger,
    timeline: Timeline,
    report: Report,
}

/// Runs the plan until its end or its first finding. `progress` hears of each round that passes.
pub async fn run(lab: &Lab, plan: &Plan, mut progress: impl FnMut(&Round)) -> Report {
    let traffic = Traffic::new(plan.seed);
    let own_disks = plan.rounds.iter().any(|turn| turn.scenario.needs.contains(&Need::Root));
    let mut run = Run {
        bed: Testbed::new(lab, plan, traffic.clone(), own_disks).await,
        traffic,
        bulk: None,
        links: plan.links,
        rng: StdRng::seed_from_u64(!plan.seed),
        ledger: Ledger::default(),
        timeline: Timeline { began: Instant::now(), connected: None },
        report: Report { seed: plan.seed, ..Report::default() },
    };
    let mut place = String::from("founding");
    let course = async {
        run.bed.found().await;
        if plan.heavy {
            run.load().await;
        }
        for (index, &turn) in plan.rounds.iter().enumerate() {
            place = format!("round {} ({turn})", index + 1);
            let round = run.round(turn).await;
            if !run.report.passed() {
                return;
            }
            progress(run.report.rounds.push_mut(round));
        }
        place = "the last audit".into();
        run.audit_everything().await;
    };
    // The kit panics where it cannot go on. What was recorded until then may show the cause.
    if let Err(panic) = AssertUnwindSafe(course).catch_unwind().await {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref().copied()).unwrap_or("a panic");
        let last_view = view(&run.bed.witness()).await.map(|status| serde_json::json!(status));
        run.report.findings.push(format!("stopped: {text}\n    {}", last_view.unwrap_or_default()));
        run.judge(&run.traffic.take_history().without_contests());
    }
    let logs =
        run.bed.cluster.servers.iter().map(|server| (server.name.clone(), server.whole_log()));
    Report {
        stopped_in: (!run.report.passed()).then_some(place),
        logs: logs.collect(),
        ..run.report
    }
}

impl Run {
    async fn load(&mut self) {
        let (client, traffic) = (self.bed.cluster[0].client(), self.traffic.clone());
        let (router, links) = (move || traffic.any_router(), self.links.unwrap_or(HEAVY_LINKS));
        self.bulk = Some(Bulk::load(&client, router, links, HEAVY_URL_BYTES).await);
    }

    async fn round(&mut self, turn: Turn) -> Round {
        let Turn { scenario, with_split, case } = turn;
        let (bed, traffic, began) = (&mut self.bed, &self.traffic.clone(), Instant::now());
        let (sent, acknowledged) = (traffic.sent(), traffic.acknowledged());
        self.timeline = Timeline { began, connected: None };
        let (before, flow) = (bed.settled().await, traffic.start());
        let bulk = self.bulk.as_ref();
        let bulk_flow = bulk.map(Bulk::start);
        let is_warm = || {
            traffic.acknowledged() >= acknowledged + WRITES_BEFORE_FAULT
                && bulk.is_none_or(|bulk| bulk.figures().acknowledged >= HEAVY_LINKS_BEFORE_FAULT)
        };
        bed.until("writes are acknowledged", async |_| is_warm().then_some(())).await;

        let sent_before = traffic.sent();
        let (rng, links) = (&mut self.rng, self.links);
        let mut stage = Stage { bed, traffic, rng, before, links, case, figures: Vec::new() };
        let split = OptionFuture::from(with_split.then(|| Split::beside_a_fault(&mut stage))).await;
        (scenario.fault)(&mut stage).await;
        let (mut figures, requests_during_fault) = (stage.figures, traffic.sent() - sent_before);
        assert!(requests_during_fault >= REQUESTS_DURING_FAULT, "too little traffic met the fault");

        traffic.set_temper(Temper::Patient);
        bed.heal().await;
        wait::within(TRAFFIC_AFTER_FAULT, async || bed.settled_view().await).await;
        let (_, bulk_serials) =
            tokio::join!(flow.finish(), OptionFuture::from(bulk_flow.map(BulkFlow::finish)));
        figures.extend(bulk.map(|bulk| bulk.figures().to_string()));
        match split {
            Some(split) => split.finish(bed, scenario.fills_disks()).await,
            None => drop(bed.settled().await),
        }
        let connected = Instant::now();
        self.timeline.connected = Some(connected);

        let number = traffic.round();
        audit::read_contested_codes(bed, traffic, connected).await;
        audit::follow_all(bed, traffic, traffic.with_history(History::links)).await;
        let listed = audit::list(bed, Some(number)).await;
        if let Some((bulk, serials)) = bulk.zip(bulk_serials) {
            self.report.findings.extend(bulk.check_flow(&bed.cluster[0].client(), serials).await);
        }
        if number % ROUNDS_A_VERIFICATION == 0 {
            self.report.findings.extend(audit::verify(bed).await);
        }
        self.judge(&traffic.take_history());
        let promised = self.ledger.links().filter(|link| link.round == number);
        self.report.findings.extend(self.ledger.compare(&listed, promised));
        Round {
            number,
            scenario: turn.to_string(),
            took: began.elapsed(),
            requests: traffic.sent() - sent,
            requests_during_fault,
            acknowledged: traffic.acknowledged() - acknowledged,
            figures,
        }
    }

    fn judge(&mut self, history: &History) {
        self.report.findings.extend(model::check(history, &mut self.ledger, self.timeline));
    }

    /// Whether a later fault harmed an earlier round's links.
    async fn audit_everything(&mut self) {
        self.report.findings.extend(audit::verify(&mut self.bed).await);
        let listed = audit::list(&mut self.bed, None).await;
        self.report.findings.extend(self.ledger.compare(&listed, self.ledger.links()));
        // A limited link's visits were counted in its own round.
        let unlimited = self.ledger.links().filter(|link| link.max_visits.is_none());
        audit::follow_all(&mut self.bed, &self.traffic, unlimited.cloned().collect()).await;
        self.judge(&self.traffic.take_history());
        self.report.links_checked = self.ledger.links().count();
        if let Some(bulk) = &self.bulk {
            self.report.findings.extend(bulk.check_all(&self.bed.cluster[0].client()).await);
            self.report.links_checked += bulk.acknowledged();
        }
    }
}
