//! Timed creates, over plain HTTP or through the client library. A sample of the links is read
//! back after the run.

use std::cell::RefCell;
use std::fmt::Write;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use linkraft_client::{BatchResults, Link};
use serde::Deserialize;

use crate::Endpoint;
use crate::http::{self, Connection};
use crate::pace::{Outcome, Pace};
use crate::summary::Summary;
use crate::urls::Urls;

/// One call in this many is sampled, up to `SAMPLES`.
const SAMPLE_EVERY: u64 = 97;
const SAMPLES: usize = 500;

/// How links are asked for. The default is one in each HTTP request, without a key.
#[derive(Clone, Default, clap::Args)]
pub struct Way {
    /// Call the client library's `shorten`, which always sends an idempotency key
    #[arg(long, conflicts_with_all = ["batch", "keyed"])]
    pub client: bool,
    /// Use the batch call, with this many links in each
    #[arg(long)]
    pub batch: Option<u64>,
    /// Send an Idempotency-Key
    #[arg(long)]
    pub keyed: bool,
    #[arg(long)]
    pub domain: Option<String>,
}

/// Links as they were answered, each with the URL that was sent for it.
#[derive(Clone, Default)]
struct Samples(Rc<RefCell<Vec<(Link, String)>>>);

impl Samples {
    fn wants(&self, number: u64) -> bool {
        number.is_multiple_of(SAMPLE_EVERY) && self.0.borrow().len() < SAMPLES
    }

    fn add(&self, link: Link, url: &str) {
        self.0.borrow_mut().push((link, url.into()));
    }
}

pub async fn run(endpoint: &Endpoint, way: &Way, pace: &Pace) -> Result<Summary> {
    let samples = Samples::default();
    let summary = if way.client {
        through_client(endpoint, way, pace, &samples).await?
    } else {
        over_http(endpoint, way, pace, &samples).await?
    };
    let (client, samples) = (endpoint.client()?, samples.0.take());
    ensure!(!samples.is_empty(), "no sampled create succeeded");
    for (link, url) in samples {
        let stored = client.in_domain(&link.domain).get(&link.code).await?;
        ensure!(stored.url == url, "{} leads to {}, not to {url}", link.code, stored.url);
    }
    Ok(summary)
}

async fn through_client(
    endpoint: &Endpoint,
    way: &Way,
    pace: &Pace,
    samples: &Samples,
) -> Result<Summary> {
    let client = endpoint.client()?;
    let client = way.domain.as_ref().map_or(client.clone(), |domain| client.in_domain(domain));
    let callers = (0..pace.connections).map(|_| {
        let (client, samples, mut urls) = (client.clone(), samples.clone(), Urls::new());
        async move |number| {
            let url = urls.fresh();
            let Ok(link) = client.shorten(&url).await else { return Ok(Outcome::of_one(false)) };
            if samples.wants(number) {
                samples.add(link, &url);
            }
            Ok(Outcome::of_one(true))
        }
    });
    pace.run(callers).await
}

/// A batch's answer, less what only sampled calls need.
#[derive(Deserialize)]
struct Statuses {
    results: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    status: u16,
}

async fn over_http(
    endpoint: &Endpoint,
    way: &Way,
    pace: &Pace,
    samples: &Samples,
) -> Result<Summary> {
    let Way { batch, keyed, .. } = *way;
    let (path, open, close) =
        if batch.is_some() { ("/batch", r#"{"links":["#, "]}") } else { ("", "", "") };
    let head = format!(
        "POST /api/v1/links{path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\
         Content-Type: application/json\r\n",
        endpoint.key
    );
    let item_end = match &way.domain {
        Some(domain) => format!(r#"","domain":"{domain}"}},"#),
        None => r#""},"#.into(),
    };
    let callers = http::sockets(endpoint, pace.connections).await?.into_iter().map(|socket| {
        let (mut connection, mut urls) = (Connection::new(socket), Urls::new());
        let (head, item_end, samples) = (head.clone(), item_end.clone(), samples.clone());
        let (mut request, mut body) = (String::new(), String::new());
        async move |number| {
            body.replace_range(.., open);
            let mut last_url = 0..0;
            for _ in 0..batch.unwrap_or(1) {
                body.push_str(r#"{"url":""#);
                last_url.start = body.len();
                urls.append(&mut body);
                last_url.end = body.len();
                body.push_str(&item_end);
            }
            body.pop();
            body.push_str(close);

            request.clone_from(&head);
            if keyed {
                request.push_str("Idempotency-Key: ");
                urls.append_id(22, &mut request);
                request.push_str("\r\n");
            }
            write!(request, "Content-Length: {}\r\n\r\n{body}", body.len())?;
            let answer = connection.exchange(&request).await?;
            ensure!(
                !(400..500).contains(&answer.status),
                "refused: {}",
                String::from_utf8_lossy(answer.body)
            );

            let outcome = match batch {
                None => Outcome::of_one(answer.status == 201),
                Some(size) if answer.status != 200 => Outcome { done: 0, failed: size },
                Some(size) => {
                    let Statuses { results } = serde_json::from_slice(answer.body)?;
                    let done = results.iter().filter(|one| one.status == 201).count() as u64;
                    Outcome { done, failed: size - done }
                }
            };
            if outcome.failed == 0 && samples.wants(number) {
                samples.add(last_link(answer.body, batch.is_some())?, &body[last_url]);
            }
            Ok(outcome)
        }
    });
    pace.run(callers).await
}

fn last_link(body: &[u8], is_batch: bool) -> Result<Link> {
    if !is_batch {
        return Ok(serde_json::from_slice(body)?);
    }
    let BatchResults { mut results } = serde_json::from_slice(body)?;
    results.pop().and_then(|result| result.link).context("a result of 201 has no link")
}
