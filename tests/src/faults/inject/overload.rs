//! Ten times the creates that the cluster can take.
//!
//! The flood is batches, which cost the harness little and the cluster much. It goes to the default
//! domain, while the recorded traffic goes on beside it.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use linkraft_core::api::{Batch, NewLink};
use serde::Deserialize;
use tokio::task::JoinSet;

use super::small_memory::peak_bytes;
use crate::Http;
use crate::faults::model::{HASH, Seen};
use crate::faults::round::Stage;
use crate::faults::testbed::Testbed;
use crate::faults::traffic::{Ask, Outcome};

const BATCH_LINKS: usize = 200;
const FACTOR: f64 = 10.0;
const CALIBRATION: Duration = Duration::from_secs(4);
const FLOOD: Duration = Duration::from_secs(30);
/// Queues fill in the first half. In the second, only the caches and the store's index may grow.
const GROWTH_MIB: u64 = 64;
/// What the documentation allows beyond `--cache-mb`.
const CEILING_MIB: u64 = 512;

/// Links by how their create ended.
#[derive(Debug, Default)]
struct Tally {
    made: usize,
    shed: usize,
    unknown: usize,
}

impl Tally {
    fn plus(self, other: Self) -> Self {
        let Self { made, shed, unknown } = other;
        Self { made: self.made + made, shed: self.shed + shed, unknown: self.unknown + unknown }
    }
}

async fn send(batch: Ask, router: Http) -> Tally {
    #[derive(Deserialize)]
    struct Results {
        results: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Item {
        status: u16,
    }
    let results = match batch.send(&router, crate::wait::PATIENCE).await {
        Outcome::NotApplied => return Tally { shed: BATCH_LINKS, ..Tally::default() },
        Outcome::Unknown => return Tally { unknown: BATCH_LINKS, ..Tally::default() },
        Outcome::Definite(answer) => answer.is(200).parse::<Results>().results,
    };
    let count = |status| results.iter().filter(|item| item.status == status).count();
    let tally = Tally { made: count(201), shed: count(503), unknown: count(504) };
    assert_eq!(tally.made + tally.shed + tally.unknown, BATCH_LINKS, "an item got another status");
    tally
}

/// The most memory that each process has had so far.
fn peaks_mib(bed: &Testbed) -> Vec<u64> {
    let peak = |slot| peak_bytes(&bed.cluster[slot]).expect("the process lives") >> 20;
    bed.regulars().into_iter().map(peak).collect()
}

async fn elections(bed: &mut Testbed) -> f64 {
    let mut sum = 0.0;
    for slot in bed.nodes() {
        sum +=
            bed.until("metrics", async |bed| bed.metric(slot, "raft_elections_total").await).await;
    }
    sum
}

pub async fn tenfold(stage: &mut Stage<'_>) {
    let link =
        NewLink { dedupe: Some(false), ..NewLink::new(format!("https://example.com/{:0>80}", 0)) };
    let batch = Ask::api("POST", "/links/batch").json(&Batch { links: vec![link; BATCH_LINKS] });
    let routers: Vec<Http> =
        stage.bed.regulars().iter().map(|&slot| stage.bed.cluster[slot].http.clone()).collect();

    let began = Instant::now();
    let keep_busy = async |router: &Http| {
        let mut made = 0;
        while began.elapsed() < CALIBRATION {
            made += send(batch.clone(), router.clone()).await.made;
        }
        made
    };
    let made: usize = join_all(routers.iter().cycle().take(8).map(keep_busy)).await.iter().sum();
    let sustainable = made as f64 / began.elapsed().as_secs_f64();
    assert!(made > 0, "no batch was acknowledged before the flood");

    let (elections_before, began) = (elections(stage.bed).await, Instant::now());
    let mut clock =
        tokio::time::interval(Duration::from_secs_f64(BATCH_LINKS as f64 / sustainable / FACTOR));
    let (mut batches, mut halfway) = (JoinSet::new(), None);
    for router in routers.iter().cycle().take_while(|_| began.elapsed() < FLOOD) {
        clock.tick().await;
        batches.spawn(send(batch.clone(), router.clone()));
        if began.elapsed() > FLOOD / 2 {
            halfway.get_or_insert_with(|| peaks_mib(stage.bed));
        }
    }
    let offered = (batches.len() * BATCH_LINKS) as f64 / FLOOD.as_secs_f64();
    let tally = batches.join_all().await.into_iter().fold(Tally::default(), Tally::plus);
    let (halfway, peaks) = (halfway.expect("the flood had a second half"), peaks_mib(stage.bed));
    let elections = elections(stage.bed).await - elections_before;

    // A link with a visit limit needs a write, and a short stale limit a quick leader.
    let (redirects, failed) = stage.traffic.with_history(|history| {
        let during =
            history.looks.iter().filter(|look| look.span.start > began && look.is_redirect);
        let plain = during.filter(|look| {
            look.link.max_visits.is_none() && look.link.key.domain.serve_stale == HASH.serve_stale
        });
        plain.fold((0, 0), |(all, failed), look| {
            (all + 1, failed + usize::from(look.seen == Seen::Nothing))
        })
    });
    let figures = format!(
        "{sustainable:.0} links a second are sustainable and {offered:.0} were offered: {tally:?}; \
         peak MiB {halfway:?} halfway and {peaks:?} at the end; {failed} of {redirects} redirects \
         failed; {elections} elections"
    );
    assert!(offered > 0.9 * FACTOR * sustainable, "the harness fell behind: {figures}");
    assert!(
        tally.made > 0 && tally.shed > 10 * tally.unknown,
        "the surplus did not get 503: {figures}"
    );
    let is_flat = |(half, end): (&u64, &u64)| *end <= half + GROWTH_MIB && *end <= CEILING_MIB;
    assert!(halfway.iter().zip(&peaks).all(is_flat), "memory grew: {figures}");
    assert!(redirects > 0 && failed == 0, "redirects did not go on: {figures}");
    assert!(elections == 0.0, "load caused elections: {figures}");
    stage.figures.push(figures);
}
