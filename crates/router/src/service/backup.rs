//! Backing a cluster up.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::Stream;
use linkraft_cluster::Cluster;
use linkraft_core::backup::Manifest;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::{Point, ShardRange};
use linkraft_rpc::calls::{Export, OpenExport};
use linkraft_schema::backup::Writer;
use linkraft_schema::directory::Group;
use tokio::sync::mpsc;

use super::{Action, Principal, Service};
use crate::shards::Totals;

const CHUNK_TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPTS_PER_SHARD: u32 = 3;

/// Sends the bytes of one backup to its client as they are read.
struct Download {
    cluster: Arc<Cluster>,
    output: mpsc::Sender<Result<Bytes, Problem>>,
}

impl Download {
    async fn send(&self, bytes: Bytes) -> Result<(), Problem> {
        self.output
            .send(Ok(bytes))
            .await
            .map_err(|_| Cause::Unavailable.because("the client has gone"))
    }

    async fn send_shard(&self, writer: &mut Writer, range: ShardRange) -> Result<(), Problem> {
        let (cluster, shard) = (&self.cluster, range.shard);
        let (node, view) = cluster.ask_named_leader(Group::of(shard), OpenExport { range }).await?;
        let failed = |error| {
            Cause::Unavailable.because(format!("cannot read shard {shard} on node {node}: {error}"))
        };
        while let Some(chunk) =
            cluster.call_within(node, Export { view }, CHUNK_TIMEOUT).await.map_err(failed)?
        {
            self.send(writer.records(chunk)).await?;
        }
        Ok(())
    }

    async fn send_all(&self, manifest: Manifest) -> Result<(), Problem> {
        let (mut writer, start) = Writer::start(manifest);
        self.send(start).await?;
        let (mut next, mut attempts) = (Some(Point::MIN), 0);
        while let Some(first) = next {
            let range_now = || self.cluster.directory().shards.range_at(first);
            let range = range_now();
            attempts += 1;
            match self.send_shard(&mut writer, range).await {
                Ok(()) => (next, attempts) = (range.last.checked_add(1), 0),
                // It has been split, so its halves are read instead.
                Err(_) if range_now() != range => attempts = 0,
                // A shard whose node dies half-way is read again; restoring takes each link once.
                Err(problem) if attempts < ATTEMPTS_PER_SHARD && !self.output.is_closed() => {
                    tracing::info!("a backup starts a shard again: {problem}")
                }
                Err(problem) => return Err(problem),
            }
        }
        // The directory comes last, so that it has the domain, key and counter range of every link.
        let counters = self.cluster.refresh().await?;
        self.send(writer.finish(&self.cluster.directory(), counters)).await
    }
}

impl Service {
    /// The bytes of a backup that holds every write acknowledged before this call. If the backup
    /// fails on the way, the stream ends with the error.
    pub async fn backup(
        &self,
        principal: &Principal,
    ) -> Result<impl Stream<Item = Result<Bytes, Problem>> + use<>, Problem> {
        principal.authorize(Action::Backup)?;
        let manifest = Manifest::new(Totals::fetch(&self.cluster).await?.all_links());
        let (output, mut queue) = mpsc::channel(4);
        let download = Download { cluster: self.cluster.clone(), output };
        self.cluster.supervisor().spawn("backup", async move {
            if let Err(problem) = download.send_all(manifest).await {
                tracing::warn!("a backup failed: {problem}");
                // Sending fails only if the client has gone already.
                download.output.send(Err(problem)).await.ok();
            }
        });
        Ok(futures_util::stream::poll_fn(move |context| queue.poll_recv(context)))
    }
}
