//! One large shard on three nodes becomes eight on five, under steady calls through the client library.

use std::sync::Arc;
use std::time::{Duration, Instant};

use linkraft_client::{Client, ClusterStatus, Link, LinkPatch, NewLink};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::catch_up::COPY_TIME_A_LINK;
use crate::faults::round::Stage;
use crate::faults::traffic::Bulk;
use crate::links::{shorten_all, url, urls};
use crate::{Cluster, wait};

const LINKS: usize = 5_000_000;
const URL_BYTES: usize = 100;
const FOUNDERS: usize = 3;
const NODES: usize = 5;
const SHARDS: usize = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Each caller makes a link, edits one and follows one, and then rests until this time is up.
const CALLERS: usize = 8;
const CALL_EVERY: Duration = Duration::from_millis(20);
/// Each caller edits so many links of its own, which lie in every shard.
const EDITED_LINKS: usize = 100;

/// What one caller did.
#[derive(Default)]
struct Record {
    made: Vec<Link>,
    /// As the last edit of each left them.
    edited: Vec<Link>,
    /// When each create or edit began, and how long it took. A shard that takes no writes holds up
    /// the next one that is sent to it, so the longest of these is the longest pause.
    writes: Vec<(Instant, Duration)>,
}

impl Record {
    async fn timed<T>(&mut self, write: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let answer = write.await;
        self.writes.push((began, began.elapsed()));
        answer
    }
}

/// Calls until `stopped` closes, and panics at the first call that fails.
async fn call(
    client: Client,
    bulk: Arc<Bulk>,
    edited: Vec<Link>,
    mut stopped: watch::Receiver<()>,
) -> Record {
    let (mut record, mut due) = (Record { edited, ..Record::default() }, Instant::now());
    for turn in 0.. {
        if tokio::time::timeout_at(due.into(), stopped.changed()).await.is_ok() {
            break;
        }
        due = Instant::now() + CALL_EVERY;
        let made = record.timed(bulk.create_one(&client)).await.expect("a create");
        record.made.push(made);

        let old = record.edited[turn % EDITED_LINKS].clone();
        let target = url(format_args!("edited/{}/{turn}", old.code));
        let patch = LinkPatch { url: Some(target.clone()), ..LinkPatch::default() };
        let new = record.timed(client.edit(&old.code, &patch)).await.expect("an edit");
        assert_eq!((&new.url, new.version), (&target, old.version + 1), "an edit of {}", old.code);
        record.edited[turn % EDITED_LINKS] = new;

        bulk.follow_any().await;
    }
    record
}

/// Adds the nodes, which brings the first split, and then halves every shard until there are enough.
async fn grow(cluster: &mut Cluster, engine: &str, patience: Duration) -> ClusterStatus {
    for _ in FOUNDERS..NODES {
        cluster.add_node().flag("engine", engine).spawn();
    }
    let (client, mut shards) = (cluster[0].client(), 2);
    loop {
        let is_there = |status: &ClusterStatus| {
            status.settled && status.nodes.len() == NODES && status.shards.len() == shards
        };
        let status = wait::within(patience, async || client.cluster().await.ok().filter(is_there));
        let Some(status) = status.await else {
            panic!("gave up waiting for {shards} shards: {:?}", client.cluster().await);
        };
        if shards == SHARDS {
            return status;
        }
        for shard in &status.shards {
            client.split_shard(shard.id).await.expect("the split is asked for");
        }
        shards *= 2;
    }
}

pub async fn under_steady_calls(stage: &mut Stage<'_>) {
    // The round's own cluster would only compete for the machine. It is started again afterwards.
    stage.hold().await;
    stage.bed.regulars().into_iter().for_each(|slot| stage.bed.kill(slot));

    let (engine, links) =
        (stage.bed.cluster[0].flags["engine"].clone(), stage.links.unwrap_or(LINKS));
    let flags = [("shards", "1"), ("engine", &engine)];
    let mut cluster = Cluster::start(stage.bed.lab(), FOUNDERS, &flags).await;
    let client = cluster.client();
    let own = |page| NewLink { dedupe: Some(false), ..NewLink::new(page) };
    let to_edit =
        shorten_all(&client, urls("first", CALLERS * EDITED_LINKS).into_iter().map(own)).await;
    let routers: Vec<_> = cluster.servers.iter().map(|server| server.http.clone()).collect();
    let router = move || Some(routers[rand::random_range(..FOUNDERS)].clone());
    let bulk = Bulk::load(&client, router, links, URL_BYTES).await;
    stage.figures.push(format!("loading: {}", bulk.take_figures()));
    cluster.settled().await;

    let (stop, began) = (watch::Sender::new(()), Instant::now());
    let caller = |own: &[Link]| call(client.clone(), bulk.clone(), own.to_vec(), stop.subscribe());
    let mut callers: JoinSet<_> = to_edit.chunks(EDITED_LINKS).map(caller).collect();
    let patience = wait::PATIENCE + COPY_TIME_A_LINK * links as u32;
    let status = tokio::select! {
        status = grow(&mut cluster, &engine, patience) => status,
        Some(Err(failure)) = callers.join_next() => panic!("a call failed: {failure}"),
    };
    let took = began.elapsed();
    drop(stop);
    let (records, visits) = (callers.join_all().await, bulk.take_figures());

    let writes = || records.iter().flat_map(|record| &record.writes);
    let &(paused_at, pause) = writes().max_by_key(|(_, took)| took).expect("there were writes");
    let replicas: Vec<_> = status.nodes.iter().map(|node| node.replicas).collect();
    stage.figures.push(format!(
        "{SHARDS} shards after {took:.1?}, with {replicas:?} replicas on the nodes; {} creates and \
         edits, none failed; {} of {} redirects failed, and the slowest took {:.0?}",
        writes().count(),
        visits.failed_calls,
        visits.calls,
        visits.slowest_call,
    ));
    stage.figures.push(format!(
        "the longest pause of writes was {pause:.0?}, and began after {:.1?}",
        paused_at - began
    ));

    let findings = bulk.check_all(&client).await;
    assert!(findings.is_empty(), "{findings:#?}");
    for Record { made, edited, .. } in &records {
        cluster[NODES - 1].http.assert_redirects(made).await;
        for link in edited {
            assert_eq!(&client.get(&link.code).await.expect("an edited link"), link);
        }
    }
    let verification = client.verify().await.expect("the replicas are compared");
    assert!(verification.ok, "replicas differ: {verification:?}");
    stage
        .figures
        .push(format!("all {} links read back, and the replicas agree", bulk.acknowledged()));

    let is_even = status.shards.iter().all(|shard| shard.share * SHARDS as f64 == 1.0);
    let is_unharmed = visits.failed_calls == 0 && pause <= LONGEST_PAUSE;
    assert!(is_even && !replicas.contains(&0) && is_unharmed, "{:#?}", stage.figures);
}
