//! Small requests whose answers together would be larger than a frame.

use linkraft_core::shard::{LinkKey, ShardMap};
use serde_json::json;

use crate::faults::round::Stage;
use crate::{links, raw};

const VISITS: usize = 600;

/// The link is in the default domain, which the model leaves out.
pub async fn visit_the_largest_link(stage: &mut Stage<'_>) {
    let key = LinkKey { domain: 0, code: format!("largest-{}", rand::random::<u32>()).into() };
    let shard = ShardMap::even(stage.before.shards.len() as u16).shard_of(key.point());
    let leader = stage.bed.cluster.leader_of(shard.into()).await;
    let follower = stage.others(leader)[0];
    let (http, mut link) = (stage.bed.cluster[follower].http.clone(), links::largest());
    (link["code"], link["max_visits"]) = (json!(key.code), json!(VISITS));
    let made = http.create(link.clone()).decided().await;
    assert!(matches!(made.status, 200 | 201), "{made:?}");

    let answers =
        raw::visit_at_once(&http, &mut stage.bed.cluster[leader], &key.code, VISITS).await;
    let is_redirect = |answer: &&raw::Response| answer.header("location") == link["url"].as_str();
    let redirects = answers.iter().filter(is_redirect).count();
    assert!(redirects > VISITS / 2, "only {redirects} of {VISITS} visitors were redirected");
    // A busy router may turn some away, but then their visits are still there.
    for _ in redirects..VISITS {
        http.visit(&key.code).becomes(302).await;
    }
    http.visit(&key.code).decided().await.is(410);
    stage.hold().await;
}
