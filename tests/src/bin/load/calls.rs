//! Timed calls other than creates and redirects, on links drawn uniformly.

use std::rc::Rc;

use anyhow::{Result, ensure};
use linkraft_client::{Client, LinkPatch, ListQuery};

use crate::http::{self, Connection};
use crate::links::Links;
use crate::pace::{Outcome, Pace};
use crate::summary::Summary;
use crate::urls::Urls;
use crate::{Endpoint, visitors};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Call {
    Get,
    /// Set a title and a tag
    Edit,
    Stats,
    /// Page through all links
    List,
    /// Page through the links that `edit` has tagged
    ListTag,
    /// Page through a search that matches nothing, which is its worst case
    Search,
    /// Visit a code that does not exist
    Miss,
}

const TAG: &str = "edited";

pub async fn run(
    endpoint: &Endpoint,
    call: Call,
    links: Rc<Links>,
    pace: &Pace,
) -> Result<Summary> {
    if call == Call::Miss {
        return misses(endpoint, pace).await;
    }
    let client = endpoint.client()?;
    let callers = (0..pace.connections).map(|_| {
        let (client, links) = (client.clone(), links.clone());
        let mut query = ListQuery {
            tag: (call == Call::ListTag).then(|| TAG.into()),
            q: (call == Call::Search).then(|| "no such text".into()),
            ..ListQuery::default()
        };
        async move |number| {
            once(&client, call, links.draw(number)?, &mut query).await?;
            Ok(Outcome::of_one(true))
        }
    });
    pace.run(callers).await
}

async fn once(
    client: &Client,
    call: Call,
    (code, url): (&str, &str),
    query: &mut ListQuery,
) -> Result<()> {
    match call {
        Call::Get => ensure!(client.get(code).await?.url == url, "{code} has the wrong URL"),
        Call::Edit => {
            let title = Some(format!("Title {}", rand::random::<u32>()));
            let tags = Some(Some(vec![TAG.into()]));
            let patch = LinkPatch { title: Some(title.clone()), tags, ..LinkPatch::default() };
            ensure!(client.edit(code, &patch).await?.title == title, "{code} kept its title");
        }
        Call::Stats => drop(client.stats(code).await?),
        _ => {
            let page = client.list(query).await?;
            let is_right = match call {
                Call::Search => page.links.is_empty(),
                _ => !page.links.is_empty() || query.cursor.is_some(),
            };
            ensure!(is_right, "a page has {} links", page.links.len());
            query.cursor = page.next;
        }
    }
    Ok(())
}

async fn misses(endpoint: &Endpoint, pace: &Pace) -> Result<Summary> {
    let callers = http::sockets(endpoint, pace.connections).await?.into_iter().map(|socket| {
        let (mut connection, mut urls) = (Connection::new(socket), Urls::new());
        async move |number| {
            let mut request = String::from("GET /");
            urls.append_id(8, &mut request);
            request.push_str(visitors::request_tail(number));
            Ok(Outcome::of_one(connection.exchange(&request).await?.status == 404))
        }
    });
    pace.run(callers).await
}
