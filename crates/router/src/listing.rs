//! One page of links, merged from every shard's index.
//!
//! A cursor is a place in the order of all links, newest first. New links come before it, so it
//! stays right while they are added.

use std::collections::VecDeque;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures_util::future::try_join_all;
use linkraft_cluster::Cluster;
use linkraft_core::limits;
use linkraft_core::problem::Problem;
use linkraft_core::shard::ShardId;
use linkraft_rpc::calls::{Filter, List, Position};
use linkraft_schema::codec;
use linkraft_schema::directory::Group;
use linkraft_schema::outcome::Stored;

const PAGE_BYTES: usize = 8 << 20;

pub fn cursor_of(position: &Position) -> String {
    URL_SAFE_NO_PAD.encode(codec::encode(position))
}

pub fn position_of(cursor: &str) -> Result<Position, Problem> {
    let decoded = URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|bytes| codec::decode(&bytes).ok());
    decoded.ok_or_else(|| {
        Problem::invalid("cursor", "the cursor is not the `next` of an earlier page")
    })
}

/// What has been fetched from one shard and not yet put on the page.
struct Head {
    links: VecDeque<(Position, Stored)>,
    examined: usize,
    /// The shard has nothing else up to here. `None` where it has nothing else at all.
    reached: Option<Position>,
}

/// The links after `after`, and where the next page starts.
pub async fn page(
    cluster: &Cluster,
    filter: &Filter,
    after: Option<Position>,
    limit: usize,
) -> Result<(Vec<(Position, Stored)>, Option<Position>), Problem> {
    let shards = cluster.directory().shards.count();
    // A little over a fair share, so that few shards have to be asked twice.
    let wanted = (limit * 5 / 4 / usize::from(shards) + 4).min(limit + 1);
    let budget = limits::PAGE_EXAMINED_LINKS / usize::from(shards);
    let fetch = async |shard: ShardId, after: Option<Position>| -> Result<Head, Problem> {
        let listed = cluster
            .ask_leader(
                Group::of(shard),
                List { shard, filter: filter.clone(), after, wanted, budget },
            )
            .await?;
        Ok(Head { links: listed.links.into(), examined: listed.examined, reached: listed.reached })
    };
    let mut heads = try_join_all((0..shards).map(|shard| fetch(shard, after.clone()))).await?;
    let mut examined: usize = heads.iter().map(|head| head.examined).sum();
    let (mut links, mut bytes) = (Vec::<(Position, Stored)>::new(), 0);
    loop {
        // The shard whose next link is first, or that has to be asked again before that is known.
        let fronts = heads.iter().enumerate().filter_map(|(shard, head)| {
            Some((
                head.links.front().map(|(position, _)| position).or(head.reached.as_ref())?,
                shard,
            ))
        });
        let Some((_, shard)) = fronts.min() else { return Ok((links, None)) };
        if links.len() >= limit || bytes >= PAGE_BYTES {
            let last = links.last().map(|(position, _)| position.clone());
            return Ok((links, last));
        }
        let head = &mut heads[shard];
        if let Some(link) = head.links.pop_front() {
            bytes += link.1.record.text_bytes();
            links.push(link);
        } else if examined >= limits::PAGE_EXAMINED_LINKS {
            return Ok((links, head.reached.take()));
        } else {
            *head = fetch(shard as ShardId, head.reached.take()).await?;
            examined += head.examined;
        }
    }
}
