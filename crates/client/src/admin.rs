//! The calls on domains, keys and the cluster.

use hyper::Method;
use linkraft_core::api::{
    ClusterStatus, CreatedKey, DomainInfo, DomainPatch, Domains, ImportedHosts, KeyId, KeyInfo,
    Keys, NewDomain, NewKey, NodeId, Verification,
};
use linkraft_core::{code, limits};

use crate::client::{Client, LONGEST_DEADLINE};
use crate::error::Result;
use crate::request::Request;

/// A change to a domain waits until every router has it or has lapsed, and one attempt gets half
/// of a deadline.
pub(crate) const DIRECTORY_CHANGE: std::time::Duration = limits::DIRECTORY_LAPSE.saturating_mul(3);

with_blocking_twin!(
    impl Client {
        /// The domains that the key may see.
        pub async fn domains(&self) -> Result<Vec<DomainInfo>> {
            self.shared.call(Request::read("/domains")).await.map(|all: Domains| all.domains)
        }

        /// One domain, by its host or as `default`.
        pub async fn domain(&self, host: &str) -> Result<DomainInfo> {
            self.shared.call(Request::read(domain_path(host))).await
        }

        /// Adds a domain, and returns once every router knows it.
        pub async fn add_domain(&self, domain: &NewDomain) -> Result<DomainInfo> {
            let request = Request::write(Method::POST, "/domains").json(domain);
            self.shared.call(request.needing(DIRECTORY_CHANGE)).await
        }

        pub async fn edit_domain(&self, host: &str, patch: &DomainPatch) -> Result<DomainInfo> {
            let request = Request::write(Method::PATCH, domain_path(host)).json(patch);
            self.shared.call(request.needing(DIRECTORY_CHANGE)).await
        }

        /// Removes a domain that has never had a link, and revokes the keys that are tied to it.
        pub async fn remove_domain(&self, host: &str) -> Result<()> {
            let request = Request::write(Method::DELETE, domain_path(host));
            self.shared.order(request.needing(DIRECTORY_CHANGE)).await
        }

        /// Makes the hosts that imported links had reach `domain`, and keeps other domains from
        /// taking them. Call it before importing the links. It is safe to repeat.
        pub async fn record_imported_hosts(
            &self,
            domain: &str,
            hosts: impl IntoIterator<Item = impl AsRef<str>>,
        ) -> Result<DomainInfo> {
            let hosts = hosts.into_iter().map(|host| host.as_ref().into()).collect();
            let path = format!("{}/imported-hosts", domain_path(domain));
            let request = Request::write(Method::POST, path).json(&ImportedHosts { hosts });
            self.shared.call(request.needing(DIRECTORY_CHANGE)).await
        }

        /// Frees a recorded host. Without `force`, `domain` must never have had a link.
        pub async fn release_imported_host(&self, domain: &str, host: &str, force: bool) -> Result<()> {
            let path = format!("{}/imported-hosts/{}", domain_path(domain), code::in_api_path(host));
            let request = Request::write(Method::DELETE, path).query([("force", force)]);
            self.shared.order(request.needing(DIRECTORY_CHANGE)).await
        }

        pub async fn keys(&self) -> Result<Vec<KeyInfo>> {
            self.shared.call(Request::read("/keys")).await.map(|all: Keys| all.keys)
        }

        /// Makes a key. Its secret is shown only here.
        pub async fn add_key(&self, key: &NewKey) -> Result<CreatedKey> {
            self.shared.call(Request::write(Method::POST, "/keys").json(key)).await
        }

        pub async fn revoke_key(&self, id: KeyId) -> Result<()> {
            self.shared.order(Request::write(Method::DELETE, format!("/keys/{id}"))).await
        }

        /// The key that this client uses.
        pub async fn me(&self) -> Result<KeyInfo> {
            self.shared.call(Request::read("/me")).await
        }

        pub async fn cluster(&self) -> Result<ClusterStatus> {
            self.shared.call(Request::read("/cluster")).await
        }

        /// Starts draining a node. It leaves [`cluster`](Self::cluster) once that is done.
        pub async fn remove_node(&self, id: NodeId) -> Result<()> {
            self.shared.order(Request::write(Method::DELETE, format!("/cluster/nodes/{id}"))).await
        }

        /// Asks for a shard to be split in two. [`cluster`](Self::cluster) shows the shard's `split`
        /// until that is done, and then a new shard with this one as its `parent`.
        pub async fn split_shard(&self, id: u16) -> Result<()> {
            let path = format!("/cluster/shards/{id}/split");
            self.shared.order(Request::write(Method::POST, path)).await
        }

        /// Compares the contents of every group's replicas. It reads every link, so it may run long.
        pub async fn verify(&self) -> Result<Verification> {
            let request = Request { method: Method::POST, ..Request::read("/cluster/verify") };
            self.shared.call(request.needing(LONGEST_DEADLINE)).await
        }

        /// One router's metrics, in Prometheus's text format.
        pub async fn metrics(&self) -> Result<String> {
            let text = self.shared.send(&Request::at(Method::GET, "/-/metrics".into())).await?;
            Ok(String::from_utf8_lossy(&text).into())
        }
    }
);

fn domain_path(host: &str) -> String {
    format!("/domains/{}", code::in_api_path(host))
}
