//! Backing a cluster up.

use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use hyper::StatusCode;
use linkraft_cluster::Cluster;
use linkraft_core::api::Role;
use linkraft_core::backup::Manifest;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::ShardId;
use linkraft_rpc::calls::{Export, OpenExport};
use linkraft_schema::backup::Writer;
use linkraft_schema::directory::Group;
use tokio::sync::mpsc;

use super::Reply;
use super::caller::{Caller, NoQuery};
use super::reply::bytes;

const CHUNK_WAIT: Duration = Duration::from_secs(30);
const ATTEMPTS_PER_SHARD: u32 = 3;

struct Output {
    frames: mpsc::Sender<Result<Bytes, Problem>>,
}

impl Output {
    async fn write(&mut self, bytes: Bytes) -> Result<(), Problem> {
        self.frames
            .send(Ok(bytes))
            .await
            .map_err(|_| Cause::Unavailable.because("the client has gone"))
    }

    async fn write_shard(
        &mut self,
        writer: &mut Writer,
        cluster: &Cluster,
        shard: ShardId,
    ) -> Result<(), Problem> {
        let (node, view) = cluster.ask_named_leader(Group::of(shard), OpenExport { shard }).await?;
        let failed = |error| {
            Cause::Unavailable.because(format!("cannot read shard {shard} on node {node}: {error}"))
        };
        while let Some(chunk) =
            cluster.call_within(node, Export { view }, CHUNK_WAIT).await.map_err(failed)?
        {
            self.write(writer.records(chunk)).await?;
        }
        Ok(())
    }

    async fn write_all(&mut self, cluster: &Cluster, manifest: Manifest) -> Result<(), Problem> {
        let (mut writer, start) = Writer::start(manifest);
        self.write(start).await?;
        for shard in 0..cluster.directory().shards.count() {
            // A shard whose node dies half-way is read again; restoring takes each link once.
            for attempt in 1.. {
                match self.write_shard(&mut writer, cluster, shard).await {
                    Err(problem) if attempt < ATTEMPTS_PER_SHARD && !self.frames.is_closed() => {
                        tracing::info!("a backup starts a shard again: {problem}")
                    }
                    Err(problem) => return Err(problem),
                    Ok(()) => break,
                }
            }
        }
        // Last, so that it has the domain, key and counter range of every link above.
        let counters = cluster.refresh().await?;
        self.write(writer.finish(&cluster.directory(), counters)).await
    }
}

/// Download a backup
#[utoipa::path(get, path = "/api/v1/backup", operation_id = "getBackup", responses(
    (status = 200, description = "Every write acknowledged before the call, streamed", content(("application/octet-stream"))),
))]
pub async fn save(caller: Caller) -> Reply {
    let NoQuery {} = caller.needs_untied(Role::Admin)?;
    let manifest = Manifest::new(caller.router.totals().await?.all_links());
    let (frames, mut queue) = mpsc::channel(4);
    caller.router.cluster.supervisor().clone().spawn("backup", async move {
        let mut output = Output { frames };
        if let Err(problem) = output.write_all(&caller.router.cluster, manifest).await {
            tracing::warn!("a backup failed: {problem}");
            // Breaks the response off, unless the client has already gone.
            output.frames.send(Err(problem)).await.ok();
        }
    });
    let stream = futures_util::stream::poll_fn(move |context| queue.poll_recv(context));
    Ok(bytes(StatusCode::OK, "application/octet-stream", Body::from_stream(stream)))
}
