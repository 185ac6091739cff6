//! Looking in the data folder for an admin key that an operator has recovered.

use std::sync::Arc;
use std::time::Duration;

use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::ApiKey;
use linkraft_supervisor::Result;
use tokio::time::sleep;

use crate::control::Node;

const RECOVERED_KEY_POLL: Duration = Duration::from_secs(1);

impl Node {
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
