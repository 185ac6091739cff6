//! The views of shards that backups are reading.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use linkraft_core::shard::ShardRange;
use linkraft_rpc::calls::Refusal;
use linkraft_schema::backup::Chunk;
use linkraft_supervisor::Supervisor;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::raft::Replica;
use crate::state_machine::View;

const OPEN_EXPORTS: usize = 16;
const EXPORT_IDLE: Duration = Duration::from_secs(90);

/// Each view by its id, with the time of its last use.
#[derive(Default)]
pub struct Exports(Mutex<BTreeMap<u64, (Instant, View)>>);

impl Exports {
    pub async fn open(&self, replica: Arc<Replica>, range: ShardRange) -> Result<u64, Refusal> {
        if self.0.lock().len() >= OPEN_EXPORTS {
            return Err(Refusal::Busy);
        }
        let state = replica.state.clone();
        let view = replica.on_disk(move || state.view()).await?.ok_or(Refusal::NotHere)?;
        // Checked after the view is open, so that no split can come between the two.
        replica.read_within(Some(range.points()), |_| Ok(())).await?;
        let id = rand::random();
        self.0.lock().insert(id, (Instant::now(), view));
        Ok(id)
    }

    /// A view is out of the table while it is read, so a call that is repeated or lost ends the
    /// export with an error and can never skip a part.
    pub async fn next(&self, id: u64, supervisor: &Supervisor) -> Result<Option<Chunk>, Refusal> {
        let taken = self.0.lock().remove(&id);
        let (_, mut view) =
            taken.ok_or_else(|| Refusal::failed("the backup was idle for too long"))?;
        let read = supervisor.on_disk(move || Ok((view.next_chunk()?, view)));
        let (chunk, view) = read.await.map_err(Refusal::failed)?;
        if chunk.is_some() {
            self.0.lock().insert(id, (Instant::now(), view));
        }
        Ok(chunk)
    }

    pub fn drop_abandoned(&self) {
        self.0.lock().retain(|_, (used_at, _)| used_at.elapsed() < EXPORT_IDLE);
    }
}
