//! Large bodies that are refused before they are read.

use futures_util::future::join_all;

use crate::faults::round::Stage;
use crate::{ADMIN_KEY, raw};

const BODY_BYTES: usize = 8 << 20;

/// Each client sends its whole body before it reads, as most libraries and proxies do.
pub async fn of_large_bodies(stage: &mut Stage<'_>) {
    let victim = stage.leader();
    let router = stage.bed.cluster[victim].listen;
    let body = "x".repeat(BODY_BYTES);
    let send = async |path: &str, key: &str, status: u16| {
        let answers = raw::exchange(router, raw::post_head(path, key, BODY_BYTES) + &body).await;
        let answers = answers.unwrap_or_else(|error| panic!("no {status} could be read: {error}"));
        assert_eq!(raw::statuses(&answers), [status], "{answers:?}");
    };
    let refusals = [("/links/batch", "not-a-key", 401), ("/links", ADMIN_KEY, 413)];
    join_all(refusals.repeat(4).into_iter().map(|(path, key, status)| send(path, key, status)))
        .await;

    // Without a quorum, a router cannot know that a key is not a new one.
    let others = stage.others(victim);
    if !others.is_empty() {
        others.iter().for_each(|&slot| stage.bed.kill(slot));
        send("/links/batch", "not-a-key", 503).await;
    }
    stage.hold().await;
}
