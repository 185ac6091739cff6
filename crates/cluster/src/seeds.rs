//! First contact with processes that are known only by address.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use linkraft_rpc::calls::{Introduce, Introduction};
use linkraft_rpc::{CallError, Credentials, Peer};
use linkraft_schema::directory::Directory;
use tokio::time::Instant;

const WAIT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(50);
const FIRST_NOTICE: Duration = Duration::from_secs(2);
const NOTICE_INTERVAL: Duration = Duration::from_secs(30);

/// The addresses of `--peers` or `--join`.
pub struct Seeds {
    peers: Vec<Peer>,
    next_notice: Instant,
}

impl Seeds {
    pub fn new(addresses: &[String], credentials: &Credentials) -> Self {
        let peers =
            addresses.iter().map(|address| Peer::new(address, credentials.clone())).collect();
        Self { peers, next_notice: Instant::now() + FIRST_NOTICE }
    }

    /// Each seed's answer, in order.
    pub async fn ask(&self) -> Vec<Result<Introduction, CallError>> {
        let ask = async |peer: &Peer| {
            tokio::time::timeout(WAIT, peer.call(None, Introduce))
                .await
                .unwrap_or(Err(CallError::TIMED_OUT))
        };
        join_all(self.peers.iter().map(ask)).await
    }

    /// Waits before the next round of asking, and now and then says what is being waited for.
    pub async fn pause(&mut self, purpose: &str, answers: &[Result<Introduction, CallError>]) {
        if Instant::now() >= self.next_notice {
            self.next_notice = Instant::now() + NOTICE_INTERVAL;
            tracing::warn!("waiting to {purpose}: {}", self.describe(answers));
        }
        tokio::time::sleep(PAUSE).await;
    }

    fn describe(&self, answers: &[Result<Introduction, CallError>]) -> String {
        let states = self.peers.iter().zip(answers).map(|(peer, answer)| match answer {
            Ok(Introduction { directory: None, .. }) => {
                format!("{} has no cluster yet", peer.address())
            }
            Ok(Introduction { directory: Some(held), .. }) => {
                format!("{} is in cluster {}", peer.address(), held.cluster)
            }
            Err(error) => format!("{} cannot be reached: {error}", peer.address()),
        });
        states.collect::<Vec<_>>().join("; ")
    }

    /// The newest directory among the answers. The error is a message for the operator.
    pub fn newest(
        &self,
        answers: &[Result<Introduction, CallError>],
    ) -> Result<Option<Arc<Directory>>, String> {
        let held = || answers.iter().flatten().filter_map(|answer| answer.directory.clone());
        let newest = held().max_by_key(|directory| directory.revision);
        if newest.as_ref().is_some_and(|newest| held().any(|other| other.cluster != newest.cluster))
        {
            return Err(format!(
                "the given peers belong to different clusters: {}",
                self.describe(answers)
            ));
        }
        Ok(newest)
    }

    /// Waits until a seed that is in a cluster answers, and gives its directory. Gives up where
    /// every seed turns this process away, since waiting will not mend that.
    pub async fn find_cluster(&mut self) -> Result<Arc<Directory>, String> {
        loop {
            let answers = self.ask().await;
            if let Some(directory) = self.newest(&answers)? {
                return Ok(directory);
            }
            let refused = |answer: &Result<_, _>| matches!(answer, Err(CallError::NotSent(error)) if error.is_lasting());
            if answers.iter().all(refused) {
                return Err(format!("cannot join: {}", self.describe(&answers)));
            }
            self.pause("join the cluster", &answers).await;
        }
    }
}
