//! A survivor that is restarted while the other nodes are gone.

use std::time::Duration;

use futures_util::future::join_all;
use linkraft_core::api::Link;
use rand::prelude::*;
use serde_json::json;

use super::clock;
use crate::faults::model::{HASH, PRINT, PRIVATE, Seen};
use crate::faults::round::Stage;
use crate::faults::testbed::{Harm, Slot, Testbed, view};
use crate::links::url;

/// Twice the time within which a process saves its contacts and its commit indexes.
const SAVED_WITHIN: Duration = Duration::from_secs(1);
/// So many that some are in a shard which the survivor does not lead.
const EDITED_LINKS: usize = 12;

/// Makes links in the default domain, which the model leaves out, and gives their codes and host once
/// the survivor has applied them. The traffic rests until the next kill, because a survivor does not
/// serve a link whose edit it has heard of and its replica lacks.
async fn make_links<const N: usize>(
    stage: &mut Stage<'_>,
    survivor: Slot,
) -> ([String; N], String) {
    stage.traffic.set_routers(Vec::new());
    let codes: [String; N] = std::array::from_fn(|_| format!("lone-{}", stage.rng.random::<u32>()));
    let router = stage.bed.witness();
    let create = |code| router.create(json!({"code": code, "url": url(code)})).decided();
    let link: Link = join_all(codes.iter().map(create)).await[0].parse();
    stage.catches_up(survivor).await;
    let host = link.short_url.split('/').nth(2).expect("a short URL has a host");
    (codes, host.into())
}

fn kill_others(stage: &mut Stage<'_>, survivor: Slot) {
    let others = stage.others(survivor);
    others.iter().for_each(|&slot| stage.bed.cluster[slot].pause());
    others.into_iter().for_each(|slot| stage.bed.kill(slot));
}

/// Restarts the survivor, and waits until it answers.
async fn reboot(stage: &mut Stage<'_>, survivor: Slot, variables: &[(&str, &str)]) {
    stage.bed.kill(survivor);
    stage.bed.spawn_with(survivor, variables);
    let answers = async |bed: &mut Testbed| view(&bed.cluster[survivor].http).await;
    stage.bed.until("the survivor answers", answers).await;
}

async fn links_in_status(bed: &Testbed, slot: Slot) -> u64 {
    let status = view(&bed.cluster[slot].http).await.expect("a status without a quorum");
    status.shards.iter().map(|shard| shard.links).sum()
}

/// It redirects what it holds, for the domains that allow that, and nothing else.
pub async fn serves_what_it_holds(stage: &mut Stage<'_>) {
    let (traffic, survivor) = (stage.traffic, stage.leader());
    let known = traffic.newest_links(60);
    let ([code], host) = make_links(stage, survivor).await;
    kill_others(stage, survivor);
    stage.hold_for(SAVED_WITHIN + PRINT.serve_stale).await;
    let links = links_in_status(stage.bed, survivor).await;

    reboot(stage, survivor, &[]).await;
    assert_eq!(links_in_status(stage.bed, survivor).await, links, "the status lost links");
    let router = stage.bed.cluster[survivor].http.clone();
    let follow = known.iter().map(|link| traffic.follow(Some(router.clone()), link.clone()));
    let (seen, other_host, unknown) = tokio::join!(
        join_all(follow),
        router.visit(&code).host("unlisted.test"),
        router.visit("never-made").host(HASH.host),
    );
    for (link, seen) in known.iter().zip(seen) {
        let is_due = ![&PRINT, &PRIVATE].contains(&link.key.domain) && link.max_visits.is_none();
        assert_eq!(seen != Seen::Nothing, is_due, "{} gave {seen:?} after the reboot", link.key);
    }
    router.visit(&code).host(&host).await.leads_to(&url(&code));
    other_host.is(503);
    unknown.is(503);
    stage.bed.greet(survivor).await;
}

/// It is killed the moment that it has served an edit, which its own replica may not have yet.
pub async fn never_goes_back(stage: &mut Stage<'_>) {
    let survivor = stage.leader();
    let ([code], host) = make_links(stage, survivor).await;
    let (router, new_url) = (stage.bed.cluster[survivor].http.clone(), url("edited"));
    tokio::time::sleep(SAVED_WITHIN).await;
    router.edit(&code, json!({"url": new_url})).decided().await.is(200);
    let shows_edit = async |_: &mut Testbed| {
        (router.visit(&code).host(&host).await.location() == Some(&new_url)).then_some(())
    };
    stage.bed.until("the edit is served", shows_edit).await;
    stage.bed.cluster[survivor].pause();
    kill_others(stage, survivor);

    reboot(stage, survivor, &[]).await;
    let answer = stage.bed.cluster[survivor].http.visit(&code).host(&host).await;
    stage.figures.push(format!("the edited link gave {}", answer.status));
    if answer.status != 503 {
        answer.leads_to(&new_url);
    }
    stage.hold().await;
}

/// It has served edits that never reach its replicas. Only those links are lost to it.
pub async fn with_replicas_behind(stage: &mut Stage<'_>) {
    let survivor = stage.follower();
    let (codes, host) = make_links::<{ 2 * EDITED_LINKS }>(stage, survivor).await;
    let (edited, untouched) = codes.split_at(EDITED_LINKS);
    for other in stage.others(survivor) {
        stage.bed.network.harm(other, survivor, Harm::BlockCalls);
    }
    let (router, new_url) = (stage.bed.cluster[survivor].http.clone(), url("edited"));
    for code in edited {
        router.edit(code, json!({"url": new_url})).decided().await.is(200);
        router.visit(code).host(&host).decided().await.leads_to(&new_url);
    }
    tokio::time::sleep(SAVED_WITHIN).await;
    kill_others(stage, survivor);

    reboot(stage, survivor, &[]).await;
    let visit = async |code: &String| router.visit(code).host(&host).await;
    for code in untouched {
        visit(code).await.leads_to(&url(code));
    }
    let answers = join_all(edited.iter().map(visit)).await;
    let (refused, served): (Vec<_>, Vec<_>) = answers.into_iter().partition(|it| it.status == 503);
    served.into_iter().for_each(|answer| drop(answer.leads_to(&new_url)));
    assert!(!refused.is_empty(), "the survivor's replicas got every edit");
    stage.bed.greet(survivor).await;
    stage.hold().await;
}

/// Its wall clock reads earlier than its last contact, or later than the stale limit allows.
pub async fn with_a_wrong_clock(stage: &mut Stage<'_>) {
    let survivor = stage.leader();
    let ([code], host) = make_links(stage, survivor).await;
    kill_others(stage, survivor);
    stage.hold_for(SAVED_WITHIN).await;

    let library = clock::library().expect("libfaketime is installed");
    for (offset, status) in [("-600", 503), ("+3700", 503), ("+3000", 302)] {
        let variables = [
            ("LD_PRELOAD", &*library.to_string_lossy()),
            ("FAKETIME", offset),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ];
        reboot(stage, survivor, &variables).await;
        let answer = stage.bed.cluster[survivor].http.visit(&code).host(&host).await;
        assert_eq!(answer.status, status, "with the clock at {offset} s");
    }
    stage.bed.kill(survivor);
}
