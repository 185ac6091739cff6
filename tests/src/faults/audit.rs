//! Reading the store back once it is whole again, when "cannot tell" is no longer an answer.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use linkraft_client::Client;
use linkraft_core::api::{Link, ListQuery, Verification};
use linkraft_core::limits;

use super::model::{DOMAINS, Key, Made, Seen};
use super::testbed::Testbed;
use super::traffic::Traffic;

const FOLLOWED_AT_ONCE: usize = 32;

/// Records each contested code's last state, and what each router then makes of it. A router that
/// disagrees is asked again once it has had its second, so that the model can hold it to that.
pub async fn read_contested_codes(bed: &mut Testbed, traffic: &Traffic, connected: Instant) {
    let keys: Vec<Key> = traffic.with_history(|history| history.contests.keys().cloned().collect());
    let mut behind = Vec::new();
    for key in &keys {
        let read =
            async |_: &mut _| traffic.read_contested(traffic.any_router(), key).await.definite();
        let expected = match bed.until("a contested code is read", read).await {
            Seen::Link(link) => Seen::Redirect(link.url),
            other => other,
        };
        let follow = async |slot| {
            let router = bed.cluster[slot].http.clone();
            (traffic.follow_contested(Some(router.clone()), key).await != expected)
                .then_some((key, router))
        };
        behind.extend(join_all(bed.regulars().into_iter().map(follow)).await.into_iter().flatten());
    }
    let due = Instant::now().max(connected) + limits::FRESH_FOR;
    for (key, router) in behind {
        tokio::time::sleep_until(due.into()).await;
        let follow =
            async |_: &mut _| traffic.follow_contested(Some(router.clone()), key).await.definite();
        bed.until("a contested code is followed", follow).await;
    }
}

/// Follows each link until it gives a definite answer, which goes on the record.
pub async fn follow_all(bed: &mut Testbed, traffic: &Traffic, links: Vec<Arc<Made>>) {
    for some in links.chunks(FOLLOWED_AT_ONCE) {
        let mut left = some.to_vec();
        bed.until("every acknowledged link resolves", async |_| {
            let follow = async |link: Arc<Made>| {
                (traffic.follow(traffic.any_router(), link.clone()).await == Seen::Nothing)
                    .then_some(link)
            };
            left = join_all(left.drain(..).map(follow)).await.into_iter().flatten().collect();
            left.is_empty().then_some(())
        })
        .await;
    }
}

/// Shows `see` each link that the query finds, deleted ones too.
pub async fn each_listed(client: &Client, query: ListQuery, mut see: impl FnMut(Link)) {
    let mut query = ListQuery { deleted: Some(true), limit: Some(limits::PAGE_LINKS), ..query };
    loop {
        let page = client.list(&query).await.expect("links are listed");
        page.links.into_iter().for_each(&mut see);
        query.cursor = page.next;
        if query.cursor.is_none() {
            return;
        }
    }
}

/// What the traffic's domains hold, from one round or from all.
pub async fn list(bed: &mut Testbed, round: Option<usize>) -> Vec<Link> {
    let (client, mut links) = (bed.cluster[0].client(), Vec::new());
    for domain in DOMAINS {
        let (domain, tag) = (Some(domain.host.into()), round.map(|round| round.to_string()));
        let query = ListQuery { domain, tag, ..ListQuery::default() };
        each_listed(&client, query, |link| links.push(link)).await;
    }
    links
}

/// One comparison of the replicas, if the router could make it.
pub async fn compare_replicas(bed: &Testbed) -> Option<Verification> {
    let answer = bed.witness().api("POST", "/cluster/verify").try_send().await.ok()?;
    (answer.status == 200).then(|| answer.parse())
}

/// The groups in which two replicas gave different hashes.
pub fn differences(verification: &Verification) -> Vec<String> {
    let differing = verification.groups.iter().filter(|group| {
        let mut digests = group.replicas.iter().filter_map(|replica| replica.digest.as_ref());
        digests.next().is_some_and(|first| digests.any(|other| other != first))
    });
    differing.map(|group| format!("replicas differ: {group:?}")).collect()
}

/// Compares the replicas, again and again until every one has answered.
pub async fn verify(bed: &mut Testbed) -> Vec<String> {
    let replicas = bed.nodes().len();
    bed.until("every replica is compared", async |bed| {
        let verification = compare_replicas(bed).await?;
        let differing = differences(&verification);
        let is_whole = verification.groups.iter().all(|group| group.replicas.len() == replicas);
        (!differing.is_empty() || (verification.ok && is_whole)).then_some(differing)
    })
    .await
}
