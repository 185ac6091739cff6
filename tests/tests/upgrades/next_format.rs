//! The server of the test-only next format. It has one more cluster version, which brings a link
//! field `note` and an operation that sets it.

use std::path::PathBuf;

use linkraft_tests::links::url;
use linkraft_tests::{Call, Cluster, Http, wait};
use serde_json::{Value, json};

pub const CURRENT_VERSION: u64 = 2;
pub const NEXT_VERSION: u64 = 3;

/// Which server a process runs.
#[derive(Clone, Copy)]
pub enum Build {
    Current,
    Next,
}

impl Build {
    pub fn binary(self) -> PathBuf {
        crate::binary(match self {
            Self::Current => "UPGRADES_CURRENT",
            Self::Next => "UPGRADES_NEXT",
        })
    }
}

/// Restarts one process with SIGTERM, as an operator does, and waits until the cluster has settled.
pub async fn restart_as(cluster: &mut Cluster, place: usize, build: Build) {
    cluster.settled().await;
    cluster[place].stop().await;
    cluster[place].binary = build.binary();
    cluster.start_all().await;
}

/// The cluster's version, and the newest that each node supports.
pub async fn versions(router: &Http) -> (u64, Vec<u64>) {
    let status = router.api("GET", "/cluster").await.is(200).json();
    let number = |field: &Value| field.as_u64().unwrap_or_else(|| panic!("{status}"));
    let nodes = status["nodes"].as_array().unwrap().iter();
    (
        number(&status["cluster_version"]),
        nodes.map(|node| number(&node["supports_version"])).collect(),
    )
}

pub async fn until_version_rises(cluster: &Cluster) {
    for server in &cluster.servers {
        let has_risen = async || versions(&server.http).await.0 == NEXT_VERSION;
        wait::until("the cluster version rises", has_risen).await;
    }
}

pub fn create_with_note(router: &Http, code: &str, note: &str) -> Call {
    router.create(json!({"code": code, "url": url(code), "note": note}))
}

pub fn set_note(router: &Http, code: &str, note: &str) -> Call {
    router.api("PUT", &format!("/links/{code}/note")).json(json!({"note": note}))
}

pub async fn note_of(router: &Http, code: &str) -> Value {
    router.api("GET", &format!("/links/{code}")).decided().await.is(200).json()["note"].take()
}

/// Asserts that a router of the next format refuses the new field and the new operation, stores
/// neither, and names exactly these nodes as behind. The link `plain` must exist.
pub async fn assert_notes_are_refused(router: &Http, behind: &[u32]) {
    for call in [create_with_note(router, "too-soon", "no"), set_note(router, "plain", "no")] {
        let detail = call.decided().await.is_problem(409, "not_upgraded");
        assert_eq!(named_nodes(&detail), behind, "{detail}");
    }
    router.api("GET", "/links/too-soon").decided().await.is(404);
    assert_eq!(note_of(router, "plain").await, Value::Null);
}

/// The numbers that follow the word `node` or `nodes`, as in "nodes [2, 3]".
fn named_nodes(detail: &str) -> Vec<u32> {
    let list = |after: &str| -> Vec<u32> {
        let words = after.trim_start_matches('s').split(|c: char| !c.is_alphanumeric());
        words.filter(|word| !["", "and"].contains(word)).map_while(|id| id.parse().ok()).collect()
    };
    detail.split("node").skip(1).flat_map(list).collect()
}

pub async fn assert_verifies(cluster: &Cluster) {
    let verification = cluster.client().verify().await.unwrap();
    assert!(verification.ok, "{verification:?}");
}
