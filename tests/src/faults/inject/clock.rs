//! A wall clock that steps, while the monotonic clock runs on.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use linkraft_core::api::NewLink;
use linkraft_core::time::Time;
use rand::prelude::*;

use crate::faults::model::SNOWFLAKE;
use crate::faults::round::Stage;
use crate::faults::testbed::Slot;

const HOUR: i64 = 3600;

/// Where Debian puts libfaketime.
pub fn library() -> Option<PathBuf> {
    let folders = fs::read_dir("/usr/lib").ok()?.flatten();
    folders
        .map(|folder| folder.path().join("faketime/libfaketimeMT.so.1"))
        .find(|path| path.exists())
}

/// Two days is past the life of an idempotency key. Two seconds back repeats recent milliseconds.
pub async fn step(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    let (library, lab) = (library().expect("libfaketime is installed"), stage.bed.lab().clone());
    let offset = lab.write("clock", "+0");
    let variables = [
        ("LD_PRELOAD", &*library.to_string_lossy()),
        ("FAKETIME_TIMESTAMP_FILE", &*offset.to_string_lossy()),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ];
    stage.bed.kill(victim);
    stage.bed.spawn_with(victim, &variables);
    stage.bed.recover().await;

    let mut steps = [-2, -HOUR, 48 * HOUR];
    steps.shuffle(stage.rng);
    for seconds in steps.into_iter().chain([0]) {
        fs::rename(lab.write("clock.new", format!("{seconds:+}")), &offset)
            .expect("a scratch file");
        let router = stage.bed.cluster[victim].http.clone();
        let create = |_| {
            stage.traffic.create_through(&router, &SNOWFLAKE, stage.traffic.new_link(&SNOWFLAKE))
        };
        join_all((0..8).map(create)).await;
        visit_a_link_about_to_expire(stage, victim, seconds).await;
    }
    stage.hold().await;
    let differing = crate::faults::audit::verify(stage.bed).await;
    assert!(differing.is_empty(), "{differing:?}");
    stage.bed.kill(victim);
}

/// Each replica applies the visits by its own clock's time or by the command's, and only the latter
/// keeps them alike. The link's date also shows that the step has taken.
async fn visit_a_link_about_to_expire(stage: &mut Stage<'_>, victim: Slot, offset: i64) {
    let link = NewLink {
        expires_at: Some(Time::now().plus(Duration::from_secs(72 * HOUR as u64))),
        ..NewLink::new("https://example.com/stepped")
    };
    let dated = stage.bed.cluster[victim].client().shorten(link.clone()).await.expect("a link");
    let skew = (dated.created_at.millis() - Time::now().millis()) / 1000;
    assert!((skew - offset).abs() < HOUR / 2, "the clock is off by {skew} s, not {offset} s");

    let expires_at = Some(Time::now().plus(Duration::from_secs(HOUR as u64)));
    let link = NewLink { expires_at, max_visits: Some(100), ..link };
    let routers = stage.bed.regulars();
    let maker = routers.iter().find(|&&slot| slot != victim || offset <= 0);
    let Some(&maker) = maker else { return };
    let link = stage.bed.cluster[maker].client().shorten(link).await.expect("a link");
    for slot in routers {
        let expected = if slot == victim && offset > HOUR { 410 } else { 302 };
        let visit = stage.bed.cluster[slot].http.visit(&link.code);
        let answer =
            async |_: &mut _| Some(visit.clone().await).filter(|answer| answer.status != 503);
        stage.bed.until("a visit is answered", answer).await.is(expected);
    }
}
