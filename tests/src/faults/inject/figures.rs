//! How well the cluster serves while nodes are gone.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use linkraft_core::api::NewLink;

use super::stage::PAST_FRESHNESS;
use crate::faults::model::{HASH, History, Seen};
use crate::faults::round::Stage;
use crate::faults::testbed::ROUTER;

const FAILOVERS: usize = 10;
const FAILOVER_TARGET: Duration = Duration::from_secs(1);

/// From the kill until one batch is acknowledged by every shard.
pub async fn failover(stage: &mut Stage<'_>) {
    let (mut times, mut looks) = (Vec::new(), 0);
    for _ in 0..FAILOVERS {
        let leader = stage.before.nodes.iter().max_by_key(|node| node.leaders).expect("a node");
        let victim = stage.bed.cluster.place_of(&stage.before, leader.id);
        let (address, killed) = (stage.bed.cluster[victim].listen, Instant::now());
        stage.bed.kill(victim);
        stage.writes_resume().await;
        times.push(killed.elapsed());
        stage.hold_for(PAST_FRESHNESS).await;
        stage.traffic.with_history(|history: &History| {
            let after = history.looks.iter().filter(|look| look.span.end > killed);
            for look in after.filter(|look| look.router != Some(address)) {
                assert!(look.seen != Seen::Nothing, "a surviving router failed {look:?}");
                looks += 1;
            }
        });
        stage.bed.recover().await;
        stage.hold().await;
        stage.before = stage.bed.settled().await;
    }
    times.sort();
    let median = (times[FAILOVERS / 2 - 1] + times[FAILOVERS / 2]) / 2;
    let (least, most) = (times[0], times[FAILOVERS - 1]);
    assert!(median < FAILOVER_TARGET, "creates resumed too slowly: {times:.2?}");
    stage.figures.push(format!(
        "creates resumed after a median of {median:.0?} ({least:.0?} to {most:.0?}); \
         none of {looks} redirects and reads through surviving routers failed"
    ));
}

pub async fn quorum_loss(stage: &mut Stage<'_>) {
    let (traffic, survivor) = (stage.traffic, stage.leader());
    let mut known = traffic.newest_links(60);
    known.retain(|link| link.key.domain.serve_stale == HASH.serve_stale);
    stage.catches_up(survivor).await;
    stage.others(survivor).into_iter().for_each(|slot| stage.bed.kill(slot));
    stage.hold_for(PAST_FRESHNESS).await;

    let check = async |slot| {
        let router = &stage.bed.cluster[slot].http;
        let follow = known.iter().map(|link| traffic.follow(Some(router.clone()), link.clone()));
        let failed = join_all(follow).await.iter().filter(|&seen| *seen == Seen::Nothing).count();
        assert!(failed == 0, "{failed} of {} known links did not redirect", known.len());

        router.visit("never-made").host(HASH.host).await.is(503);
        let asked = Instant::now();
        let refusal = router.api("POST", "/links").json(NewLink::new("https://example.com/")).await;
        let (took, detail) = (asked.elapsed(), refusal.is_problem(503, "unavailable"));
        assert!(detail.contains("quorum"), "the refusal does not name its cause: {detail}");
        took
    };
    let slowest = join_all([survivor, ROUTER].map(check)).await.into_iter().max().expect("two");
    stage.figures.push(format!(
        "{} known links redirected through both routers, an unknown code got 503, \
         and a create got 503 in {slowest:.0?}",
        known.len()
    ));
}
