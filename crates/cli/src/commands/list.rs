//! `linkraft list`.

use anyhow::Result;
use linkraft_client::{KeyId, Link, ListQuery, Time};
use linkraft_core::limits;

use super::link::hindrance;
use crate::output::{self, Output, listed};
use crate::{connect, pages};

/// Which links a command is about.
#[derive(clap::Args)]
pub struct Filter {
    /// Only this domain's links [default: all that the key can see]
    #[arg(long)]
    domain: Option<String>,
    /// Only links with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only links with this text in their code, URL, title or tags
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Only links made by the key with this id
    #[arg(long, value_name = "ID")]
    key: Option<KeyId>,
}

impl Filter {
    pub fn query(self, deleted: bool) -> ListQuery {
        let Self { domain, tag, search, key } = self;
        ListQuery { domain, tag, q: search, key, deleted: Some(deleted), ..ListQuery::default() }
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// Include deleted links
    #[arg(long)]
    deleted: bool,
    /// Show this many links at most
    #[arg(long, value_name = "N", default_value_t = limits::DEFAULT_PAGE_LINKS as u32, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Show every link
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

pub fn run(args: Args, out: &Output) -> Result<()> {
    let most = if args.all { usize::MAX } else { args.limit as usize };
    let mut header = ["SHORT URL", "CREATED", "CLICKS", "STATE", "TAGS", "URL"].as_slice();
    let mut shown = 0;
    let more = pages::walk(&connect::client()?, args.filter.query(args.deleted), most, |links| {
        let text: String = match links.as_slice() {
            [] => return Ok(true),
            links if out.json => links.iter().map(output::json_line).collect::<Result<_>>()?,
            links => output::table(std::mem::take(&mut header), links.iter().map(row)) + "\n",
        };
        shown += links.len();
        out.bytes(text.as_bytes())?;
        Ok(!out.is_closed())
    })?;
    if shown == 0 {
        output::note("No links found.");
    } else if more && !out.is_closed() {
        output::note(format!("These are the newest {shown}; --all shows any others."));
    }
    Ok(())
}

fn row(link: &Link) -> [String; 6] {
    [
        link.short_url.clone(),
        Time::date_of_day(link.created_at.day()),
        output::grouped(link.clicks),
        hindrance(link).unwrap_or("live").into(),
        listed(&link.tags).unwrap_or_else(|| "-".into()),
        link.url.clone(),
    ]
}
