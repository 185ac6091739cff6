//! Small requests whose answers together would be larger than a frame.

use serde_json::json;

use crate::faults::round::Stage;
use crate::{links, raw, shards};

const VISITS: usize = 600;

/// The link is in the default domain, which the model leaves out.
pub async fn visit_the_largest_link(stage: &mut Stage<'_>) {
    let code = format!("largest-{}", rand::random::<u32>());
    let leader = stage.bed.cluster.leader_of(shards::shard_of(&stage.before, 0, &code)).await;
    let follower = stage.others(leader)[0];
    let (http, mut link) = (stage.bed.cluster[follower].http.clone(), links::largest());
    (link["code"], link["max_visits"]) = (json!(code), json!(VISITS));
    let made = http.create(link.clone()).decided().await;
    assert!(matches!(made.status, 200 | 201), "{made:?}");

    let answers = raw::visit_at_once(&http, &mut stage.bed.cluster[leader], &code, VISITS).await;
    let is_redirect = |answer: &&raw::Response| answer.header("location") == link["url"].as_str();
    let redirects = answers.iter().filter(is_redirect).count();
    assert!(redirects > VISITS / 2, "only {redirects} of {VISITS} visitors were redirected");
    // A busy router may turn some away, but then their visits are still there.
    for _ in redirects..VISITS {
        http.visit(&code).becomes(302).await;
    }
    http.visit(&code).decided().await.is(410);
    stage.hold().await;
}
