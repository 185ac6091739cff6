//! Steady creates and reads, while a test does something to the cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use linkraft_client::{Client, Link};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::{links, wait};

const CALLERS: usize = 2;
/// Leaves most of the machine to whatever is being tested.
const PAUSE: Duration = Duration::from_millis(20);
const LINKS_OF_PROGRESS: usize = 10;

/// Callers that each make a link and read it back, over and over. No call may fail.
pub struct Traffic {
    callers: JoinSet<()>,
    made: Arc<Mutex<Vec<Link>>>,
    stopping: Arc<AtomicBool>,
}

impl Traffic {
    pub fn start(client: &Client) -> Self {
        let mut traffic =
            Self { callers: JoinSet::new(), made: Arc::default(), stopping: Arc::default() };
        for _ in 0..CALLERS {
            let (client, made) = (client.clone(), traffic.made.clone());
            let stopping = traffic.stopping.clone();
            traffic.callers.spawn(async move {
                while !stopping.load(Ordering::Relaxed) {
                    let url = links::url(format_args!("traffic/{}", rand::random::<u64>()));
                    let link = client.shorten(&url).await.expect("a create under way");
                    made.lock().push(link.clone());
                    assert_eq!(client.get(&link.code).await.expect("a read under way").url, url);
                    tokio::time::sleep(PAUSE).await;
                }
            });
        }
        traffic
    }

    /// The links acknowledged so far.
    pub fn made(&self) -> Vec<Link> {
        self.made.lock().clone()
    }

    /// Waits until some more links are made.
    pub async fn goes_on(&mut self) {
        let goal = self.made.lock().len() + LINKS_OF_PROGRESS;
        wait::until("the traffic goes on", async || {
            assert!(self.callers.try_join_next().is_none(), "a call failed");
            self.made.lock().len() >= goal
        })
        .await;
    }

    /// Stops the callers, and returns every link that they made.
    pub async fn finish(mut self) -> Vec<Link> {
        self.goes_on().await;
        self.stopping.store(true, Ordering::Relaxed);
        self.callers.join_all().await;
        std::mem::take(&mut self.made.lock())
    }
}
