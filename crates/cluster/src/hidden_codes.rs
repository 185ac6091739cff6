//! Searching a domain for a code that a new base path would hide. Both an edit and `--public-url`
//! can change that path.

use linkraft_core::domain::Domain;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::ShardMap;
use linkraft_core::{code, labels, limits};
use linkraft_rpc::calls::{Filter, List};
use linkraft_schema::directory::Group;

use crate::Cluster;

impl Cluster {
    /// Refuses a change from `old` to `new` after which a short URL would name another code. It
    /// reads no link unless one of the domain's paths then lies within another.
    pub async fn check_no_code_is_hidden(&self, old: &Domain, new: &Domain) -> Result<(), Problem> {
        self.across_splits(async |directory| {
            self.search_for_hidden(&directory.shards, old, new).await
        })
        .await
    }

    async fn search_for_hidden(
        &self,
        shards: &ShardMap,
        old: &Domain,
        new: &Domain,
    ) -> Result<(), Problem> {
        let refuse = |detail: String| Err(Cause::Conflict.because(detail).at("base_url"));
        let refused_already: Vec<String> = old.shadowed_prefixes().collect();
        let mut prefixes: Vec<String> = new.shadowed_prefixes().collect();
        prefixes.retain(|prefix| !refused_already.contains(prefix));
        for prefix in prefixes {
            let text = code::normalize(&prefix).map(|prefix| labels::folded(&prefix));
            let filter =
                Filter { domain: Some(old.id), text, with_deleted: true, ..Filter::default() };
            let (mut ranges, mut after, mut examined) = (shards.ranges().peekable(), None, 0);
            while let Some(&range) = ranges.peek() {
                if examined > limits::BASE_PATH_CHECKED_LINKS {
                    return refuse(format!(
                        "this path would hide any code that begins with {prefix}, and the domain has too many links to search for one; add another domain"
                    ));
                }
                let (wanted, budget) = (limits::PAGE_LINKS, limits::PAGE_EXAMINED_LINKS);
                let list = List { range, filter: filter.clone(), after, wanted, budget };
                let listed = self.ask_leader(Group::of(range.shard), list).await?;
                if listed.links.iter().any(|(_, link)| new.check_not_shadowed(&link.code).is_err())
                {
                    return refuse(format!(
                        "a code begins with {prefix}, and with this path its short URL would name another code; choose another path"
                    ));
                }
                examined += listed.examined;
                after = listed.reached;
                ranges.next_if(|_| after.is_none());
            }
        }
        Ok(())
    }
}
