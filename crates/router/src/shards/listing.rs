//! One page of links, merged from every shard's index.
//!
//! A cursor is a position in the order of all links, newest first. New links come before it, so it
//! stays right while they are added. A split changes no link's position.

use std::collections::VecDeque;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::future::try_join_all;
use linkraft_cluster::Cluster;
use linkraft_core::limits;
use linkraft_core::problem::Problem;
use linkraft_core::shard::ShardRange;
use linkraft_rpc::calls::{Filter, List, Position};
use linkraft_schema::codec;
use linkraft_schema::directory::{Directory, Group};
use linkraft_schema::outcome::Stored;

const PAGE_BYTES: usize = 8 << 20;

pub fn encode_cursor(position: &Position) -> String {
    URL_SAFE_NO_PAD.encode(codec::encode(position))
}

pub fn decode_cursor(cursor: &str) -> Result<Position, Problem> {
    let decoded = URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|bytes| codec::decode(&bytes).ok());
    decoded.ok_or_else(|| {
        Problem::invalid("cursor", "the cursor is not the `next` of an earlier page")
    })
}

/// What has been fetched from one shard and not yet put on the page.
struct ShardBuffer {
    links: VecDeque<(Position, Stored)>,
    examined: usize,
    /// How far the shard has been searched. It is `None` once the search has reached the end.
    reached: Option<Position>,
}

/// Links, and where the next page starts.
type Page = (Vec<(Position, Stored)>, Option<Position>);

/// The links after `after`.
pub async fn list_page(
    cluster: &Cluster,
    filter: &Filter,
    after: Option<Position>,
    limit: usize,
) -> Result<Page, Problem> {
    let merge = |directory: Arc<Directory>| {
        merge(cluster, directory.shards.ranges().collect(), filter, after.clone(), limit)
    };
    cluster.across_splits(merge).await
}

async fn merge(
    cluster: &Cluster,
    ranges: Vec<ShardRange>,
    filter: &Filter,
    after: Option<Position>,
    limit: usize,
) -> Result<Page, Problem> {
    // Each shard is asked for a little over its share, so that few have to be asked twice.
    let fetch =
        async |range: ShardRange, after: Option<Position>| -> Result<ShardBuffer, Problem> {
            let share = |count: usize| (count as f64 * range.share()) as usize;
            let wanted = (share(limit * 5 / 4) + 4).min(limit + 1);
            let budget = share(limits::PAGE_EXAMINED_LINKS);
            let listed = cluster
                .ask_leader(
                    Group::of(range.shard),
                    List { range, filter: filter.clone(), after, wanted, budget },
                )
                .await?;
            Ok(ShardBuffer {
                links: listed.links.into(),
                examined: listed.examined,
                reached: listed.reached,
            })
        };
    let mut buffers = try_join_all(ranges.iter().map(|&range| fetch(range, after.clone()))).await?;
    let mut examined: usize = buffers.iter().map(|buffer| buffer.examined).sum();
    let (mut links, mut bytes) = (Vec::<(Position, Stored)>::new(), 0);
    loop {
        // The next link comes from the shard with the earliest position. If that shard's buffer is
        // empty, it has to be asked again first.
        let fronts = buffers.iter().enumerate().filter_map(|(shard, buffer)| {
            Some((
                buffer.links.front().map(|(position, _)| position).or(buffer.reached.as_ref())?,
                shard,
            ))
        });
        let Some((_, shard)) = fronts.min() else { return Ok((links, None)) };
        if links.len() >= limit || bytes >= PAGE_BYTES {
            let last = links.last().map(|(position, _)| position.clone());
            return Ok((links, last));
        }
        let buffer = &mut buffers[shard];
        if let Some(link) = buffer.links.pop_front() {
            bytes += link.1.record.text_bytes();
            links.push(link);
        } else if examined >= limits::PAGE_EXAMINED_LINKS {
            return Ok((links, buffer.reached.take()));
        } else {
            *buffer = fetch(ranges[shard], buffer.reached.take()).await?;
            examined += buffer.examined;
        }
    }
}
