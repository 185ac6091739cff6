//! What a node looks for in its own data folder: its size, and a recovered admin key.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::ApiKey;
use linkraft_storage::files::disk_bytes;
use linkraft_supervisor::Result;
use tokio::time::sleep;

use crate::control::Node;

const RECOVERED_KEY_POLL: Duration = Duration::from_secs(1);
const DISK_SIZE_INTERVAL: Duration = Duration::from_secs(5);

impl Node {
    pub async fn keep_measuring_disk(self: Arc<Self>) -> Result<()> {
        loop {
            let folder = self.folder.clone();
            self.disk_bytes.store(
                self.supervisor().on_disk(move || Ok(disk_bytes(folder.path())?)).await?,
                Ordering::Relaxed,
            );
            sleep(DISK_SIZE_INTERVAL).await;
        }
    }

    /// Makes valid the admin key that `linkraft key recover` left in the data folder.
    pub async fn watch_for_recovered_key(self: Arc<Self>) -> Result<()> {
        loop {
            let folder = self.folder.clone();
            if let Some(hash) = self.supervisor().on_disk(move || folder.recovered_key()).await? {
                match self
                    .cluster
                    .write_meta(MetaOp::AddKey(ApiKey::admin("recovered", hash)), None)
                    .await
                {
                    Ok(_) => {
                        tracing::warn!(
                            "added the admin key that `linkraft key recover` made; revoke the lost one"
                        );
                        let folder = self.folder.clone();
                        self.supervisor()
                            .on_disk(move || folder.forget_recovered_key(hash))
                            .await?;
                    }
                    Err(problem) => {
                        tracing::warn!("cannot add the recovered admin key yet: {problem}")
                    }
                }
            }
            sleep(RECOVERED_KEY_POLL).await;
        }
    }
}
