//! Walking through a list of links, with the next page fetched while one is being used.

use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use linkraft_client::blocking::Client;
use linkraft_client::{Link, ListQuery};
use linkraft_core::limits;

/// Gives `each` the first `most` links that match, a page at a time, until it returns false.
/// Says whether there may be more.
pub fn walk(
    client: &Client,
    mut query: ListQuery,
    most: usize,
    mut each: impl FnMut(Vec<Link>) -> Result<bool>,
) -> Result<bool> {
    let (sender, pages) = mpsc::sync_channel(1);
    let client = client.clone();
    let fetcher = thread::spawn(move || {
        let mut wanted = most;
        loop {
            query.limit = Some(wanted.min(limits::PAGE_LINKS));
            let page = client.list(&query)?;
            wanted = wanted.saturating_sub(page.links.len());
            query.cursor = page.next;
            if sender.send(page.links).is_err() || query.cursor.is_none() || wanted == 0 {
                return Ok(query.cursor.is_some());
            }
        }
    });
    for page in pages {
        if !each(page)? {
            return Ok(true);
        }
    }
    fetcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
