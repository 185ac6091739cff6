//! Deciding when a follower is sent its next entries, and when it hears that they are committed.
//!
//! One request is under way at a time, so that entries gather while the last ones travel. No commit
//! waits for a follower to apply, so followers hear of commits a little late, and apply many at once.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::stream::{self, Fuse, Stream, StreamExt};
use openraft::RaftNetworkV2;
use openraft::errors::RPCError;
use openraft::network::RPCOption;
use openraft::raft::{AppendEntriesRequest, AppendResult};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::network::ReplicaClient;
use crate::fault_injection::crash_point;
use crate::raft_types::{LogId, Types, weight};

/// How long news of a commit waits for entries to carry it.
const COMMIT_NOTICE_DELAY: Duration = Duration::from_millis(25);
/// How often a follower hears of commits under steady writes, and how often a spare gets entries.
const GATHERING: Duration = Duration::from_millis(10);
/// A request of this size gains nothing from gathering more.
const LARGE_REQUEST_BYTES: usize = 256 << 10;

type Request = AppendEntriesRequest<Types>;
pub type Answer = Result<AppendResult<Types>, RPCError<Types>>;

struct Appends<'a, S> {
    client: &'a mut ReplicaClient,
    requests: Fuse<S>,
    option: RPCOption,
    /// The commit index that the follower was last told, and when. `None` before the first request.
    told: Option<(Option<LogId>, Instant)>,
    not_before: Option<Instant>,
}

/// All groups' spares are sent to at the same moments, so that they share a message and an fsync.
fn next_turn_of_spares() -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let into_turn = START.elapsed().as_nanos() % GATHERING.as_nanos();
    Instant::now() + GATHERING - Duration::from_nanos(into_turn as u64)
}

/// Sends `requests` until one is not stored whole, and gives their answers.
pub fn send_all<'a>(
    client: &'a mut ReplicaClient,
    requests: impl Stream<Item = Request> + Send + Unpin + 'static,
    option: RPCOption,
) -> impl Stream<Item = Answer> + Send + 'a {
    let first = Appends { client, requests: requests.fuse(), option, told: None, not_before: None };
    stream::unfold(Some(first), async |appends| {
        let mut appends = appends?;
        let request = appends.next_request().await?;
        let (answer, is_stored) = appends.send(request).await;
        Some((answer, is_stored.then_some(appends)))
    })
}

impl<S: Stream<Item = Request> + Unpin> Appends<'_, S> {
    async fn next_request(&mut self) -> Option<Request> {
        if let Some(due) = self.not_before.take() {
            sleep_until(due).await;
        }
        let mut request = self.requests.next().await?;
        // After the first, a request without entries only passes on the commit index. The next one
        // does that too, and its answer covers both.
        let deadline = Instant::now() + COMMIT_NOTICE_DELAY;
        while self.told.is_some()
            && request.entries.is_empty()
            && let Ok(Some(next)) = timeout_at(deadline, self.requests.next()).await
        {
            request = next;
        }
        // A commit index can be held back only if another request is sure to follow, as one does when
        // these entries are committed.
        let has_uncommitted =
            request.entries.last().map(|last| last.log_id) > request.leader_commit;
        match self.told {
            Some((told, at)) if has_uncommitted && at.elapsed() < GATHERING => {
                request.leader_commit = told;
            }
            _ => self.told = Some((request.leader_commit, Instant::now())),
        }
        Some(request)
    }

    /// Also says whether the follower has stored all of it.
    async fn send(&mut self, request: Request) -> (Answer, bool) {
        let last = request.entries.last().map(|entry| entry.log_id).or(request.prev_log_id);
        let (to, bytes) = (self.client.to, request.entries.iter().map(weight).sum::<usize>());
        crash_point("raft-replicate");
        if bytes > 0 {
            self.client.network.spares.note_sent(to);
        }
        let answer = self.client.append_entries(request, self.option.clone()).await;
        let is_stored = matches!(answer, Ok(Ok(held)) if held == last);
        if is_stored && bytes > 0 {
            let is_spare = self.client.network.spares.note_stored(to);
            self.not_before = (is_spare && bytes < LARGE_REQUEST_BYTES).then(next_turn_of_spares);
        }
        (answer, is_stored)
    }
}
