//! Splitting shards, and working out which shard holds a code.

use std::ops::Range;

use linkraft_client::{Client, ClusterStatus};
use linkraft_core::domain::DomainId;
use linkraft_core::shard::point;

use crate::wait;

/// How many points there are.
pub const POINTS: u128 = 1 << 64;

/// Each shard's points, by its id. They are worked out from the rule that a new shard takes the
/// upper half of its parent's, so they do not depend on the server's own map.
pub fn ranges(status: &ClusterStatus) -> Vec<Range<u128>> {
    let founders = status.shards.iter().filter(|shard| shard.parent.is_none()).count() as u128;
    let mut ranges: Vec<_> = (0..founders).map(|index| slice(index, founders)).collect();
    for parent in status.shards.iter().filter_map(|shard| shard.parent) {
        let [lower, upper] = halves(&ranges[usize::from(parent)]);
        ranges[usize::from(parent)] = lower;
        ranges.push(upper);
    }
    ranges
}

/// One of `count` equal parts of all points.
pub fn slice(index: u128, count: u128) -> Range<u128> {
    index * POINTS / count..(index + 1) * POINTS / count
}

pub fn halves(range: &Range<u128>) -> [Range<u128>; 2] {
    // Stored keys hold only the first four bytes of a point.
    let middle = range.start.midpoint(range.end) >> 32 << 32;
    [range.start..middle, middle..range.end]
}

/// The id of the shard that holds a code.
pub fn shard_of(status: &ClusterStatus, domain: DomainId, code: &str) -> usize {
    let point = point(domain, code).into();
    ranges(status).iter().position(|range| range.contains(&point)).expect("a shard has the point")
}

/// A code that starts with `stem`, and whose point in this domain lies in `range`.
pub fn code_in(range: &Range<u128>, domain: DomainId, stem: &str) -> String {
    let mut codes = (0_u64..).map(|n| format!("{stem}-{n}"));
    codes.find(|code| range.contains(&point(domain, code).into())).expect("the range has points")
}

/// Whether a split is waiting or under way.
pub fn is_splitting(status: &ClusterStatus) -> bool {
    status.shards.iter().any(|shard| shard.split.is_some())
}

/// Splits these shards, and waits until that is done. A node may be down meanwhile.
pub async fn split(client: &Client, ids: impl IntoIterator<Item = u16>) -> ClusterStatus {
    let mut count = client.cluster().await.expect("a status").shards.len();
    for id in ids {
        client.split_shard(id).await.expect("the split is asked for");
        count += 1;
    }
    wait::value(&format!("{count} shards"), async || {
        client
            .cluster()
            .await
            .ok()
            .filter(|status| status.shards.len() >= count && !is_splitting(status))
    })
    .await
}

/// Splits every shard once.
pub async fn split_all(client: &Client) -> ClusterStatus {
    let shards = client.cluster().await.expect("a status").shards;
    split(client, shards.iter().map(|shard| shard.id)).await
}
