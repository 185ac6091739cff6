//! Turning an API key's secret into a principal.

use linkraft_core::problem::{Cause, Problem};
use linkraft_schema::directory::KeyHash;
use tokio::time::Instant;

use super::{Action, Principal, Service};

pub const NOT_A_ROUTER: &str =
    "this process runs with --role node and serves no links; ask a router";

impl Service {
    /// The principal for one request, if `secret` is that of a key which may do `action`.
    pub async fn authenticate(&self, secret: &str, action: Action) -> Result<Principal, Problem> {
        if !self.serves_links && action != Action::Diagnose {
            return Err(Cause::Unavailable.because(NOT_A_ROUTER));
        }
        // A lapsed copy may hold a key that is revoked, and any copy may lack a key that is new.
        let hash = KeyHash::of(secret);
        let is_lapsed =
            !action.works_without_quorum() && !self.directory.is_confirmed(Instant::now());
        let must_refresh = is_lapsed || self.directory.load().key(&hash).is_none();
        if must_refresh {
            Box::pin(self.directory.refresh()).await?;
        }
        let index = self.directory.snapshot();
        let unknown =
            || Cause::Unauthorized.because("the API key is unknown here, or has been revoked");
        let key = index.key(&hash).ok_or_else(unknown)?.clone();
        let principal =
            Principal { key, secret: secret.into(), index, is_index_current: must_refresh };
        principal.authorize(action)?;
        Ok(principal)
    }
}
