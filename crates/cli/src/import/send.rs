//! Sending the links in batches, a few at a time, and reporting each row's fate in file order.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::thread::{self, JoinHandle};

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use linkraft_client::blocking::Client;
use linkraft_client::{Cause, Created, Error};

use super::convert::{Losses, Wanted};
use super::row::{Place, Record};
use super::spellings::{self, Outgoing};
use super::summary::Tally;
use super::write_back::{Echo, WriteBack};
use crate::output::{self, Output};

/// Both fit one of the client's batches, whose items the server decides in order.
const ROWS: usize = 2000;
const TEXT_BYTES: usize = 400 * 1024;
/// Bounds the rows that are kept for `--output` until their answers are in.
const ECHO_BYTES: usize = 8 << 20;
const IN_FLIGHT: usize = 4;

/// What is left to do for a row.
pub enum Work<'a> {
    Links(Vec<Wanted<'a>>),
    /// Nothing, and this short URL is its result.
    Done(String),
    Failed(String),
}

/// What is kept of a row until its answers are in.
struct Entry {
    place: Place,
    echo: Echo,
    /// The code of each link that was sent for it.
    sent: Vec<(Option<String>, Losses)>,
    short_urls: Vec<String>,
    cause: Option<String>,
}

#[derive(Default)]
struct Chunk {
    entries: Vec<Entry>,
    links: Vec<Outgoing>,
    text_bytes: usize,
    echo_bytes: usize,
    /// Hashes of the codes, or of what else decides which link a row gets.
    claims: HashSet<u64>,
}

type Answer = JoinHandle<Vec<Result<Created, Error>>>;

pub struct Sender<'a> {
    /// `None` in a dry run.
    client: Option<&'a Client>,
    /// Where to print each link, if anywhere.
    print: Option<&'a Output>,
    pub write_back: Option<WriteBack>,
    bar: &'a ProgressBar,
    hasher: RandomState,
    filling: Chunk,
    in_flight: VecDeque<(Chunk, Answer)>,
    pub tally: Tally,
}

impl<'a> Sender<'a> {
    pub fn new(
        client: Option<&'a Client>,
        print: Option<&'a Output>,
        write_back: Option<WriteBack>,
        bar: &'a ProgressBar,
    ) -> Self {
        let (hasher, filling, in_flight, tally) = Default::default();
        Self { client, print, write_back, bar, hasher, filling, in_flight, tally }
    }

    pub fn push(&mut self, record: &Record, work: Work) -> Result<()> {
        if self.client.is_none() {
            return self.rehearse(&record.place, work);
        }
        let echo = self.write_back.as_mut().map(|rows| rows.echo(record)).transpose()?;
        let (place, echo) = (record.place.clone(), echo.unwrap_or_default());
        let mut entry =
            Entry { place, echo, sent: Vec::new(), short_urls: Vec::new(), cause: None };
        let chunk = &mut self.filling;
        match work {
            Work::Links(links) => {
                for Wanted { link, spelled, losses, .. } in links {
                    let labels = link.title.iter().chain(link.tags.iter().flatten());
                    chunk.text_bytes += link.url.len() + labels.map(String::len).sum::<usize>();
                    let claim = (link.code.as_ref().unwrap_or(&link.url), &link.dedupe_key);
                    chunk.claims.insert(self.hasher.hash_one(claim));
                    entry.sent.push((link.code.clone(), losses));
                    chunk.links.push((link, spelled));
                }
            }
            Work::Done(short_url) => entry.short_urls.push(short_url),
            Work::Failed(cause) => entry.cause = Some(cause),
        }
        chunk.echo_bytes +=
            entry.echo.iter().map(|cell| size_of_val(cell) + cell.len()).sum::<usize>();
        chunk.entries.push(entry);
        if chunk.entries.len().max(chunk.links.len()) >= ROWS
            || chunk.text_bytes >= TEXT_BYTES
            || chunk.echo_bytes >= ECHO_BYTES
        {
            self.dispatch()?;
        }
        Ok(())
    }

    /// Sends what is left, and waits for every answer.
    pub fn finish(&mut self) -> Result<()> {
        self.dispatch()?;
        while self.collect()? {}
        Ok(())
    }

    fn rehearse(&mut self, place: &Place, work: Work) -> Result<()> {
        match work {
            Work::Links(links) => {
                for wanted in links {
                    if let Err(problem) = wanted.check() {
                        self.fail(place, wanted.link.code.as_deref(), &problem);
                        continue;
                    }
                    self.tally.succeed(true, wanted.losses);
                    if let Some(out) = self.print {
                        out.bytes(output::json_line(&wanted.link)?.as_bytes())?;
                    }
                }
            }
            Work::Done(_) => {}
            Work::Failed(cause) => _ = self.fail(place, None, &cause),
        }
        Ok(())
    }

    fn dispatch(&mut self) -> Result<()> {
        let Some(client) = self.client.cloned() else { return Ok(()) };
        let mut chunk = std::mem::take(&mut self.filling);
        // Of two rows with one code the earlier must win, so they may not race.
        while self.in_flight.len() >= IN_FLIGHT
            || self.in_flight.iter().any(|(earlier, _)| !earlier.claims.is_disjoint(&chunk.claims))
        {
            self.collect()?;
        }
        let links = std::mem::take(&mut chunk.links);
        self.in_flight.push_back((chunk, thread::spawn(move || spellings::import(&client, links))));
        Ok(())
    }

    /// Reports on the oldest batch. False if there is none.
    fn collect(&mut self) -> Result<bool> {
        let Some((chunk, answer)) = self.in_flight.pop_front() else { return Ok(false) };
        let results = answer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let (mut results, mut printed, mut fatal) = (results.into_iter(), String::new(), None);
        for Entry { place, echo, sent, mut short_urls, cause } in chunk.entries {
            let mut errors = Vec::from_iter(cause.map(|cause| self.fail(&place, None, &cause)));
            for (code, losses) in sent {
                match results.next().expect("the client answers for every link") {
                    Ok(Created { link, is_new, .. }) => {
                        self.tally.succeed(is_new, losses);
                        if self.print.is_some() {
                            printed += &output::json_line(&link)?;
                        }
                        short_urls.push(link.short_url);
                    }
                    Err(error) if concerns_every_row(&error) => {
                        fatal.get_or_insert((place.clone(), error));
                    }
                    Err(error) => errors.push(self.fail(&place, code.as_deref(), &error)),
                }
            }
            if let Some(rows) = &mut self.write_back {
                rows.write(echo, &short_urls, &errors)?;
            }
        }
        if let Some(out) = self.print {
            self.bar.suspend(|| out.bytes(printed.as_bytes()))?;
        }
        if let Some((place, error)) = fatal {
            bail!(
                "stopped at {place}: {error}\nRunning the import again is safe, and finishes it."
            );
        }
        Ok(true)
    }

    /// Reports a failure, and gives the report.
    fn fail(&mut self, place: &Place, code: Option<&str>, cause: &dyn std::fmt::Display) -> String {
        self.tally.failed += 1;
        let code = code.map(|code| format!(" ({code:.130})")).unwrap_or_default();
        let report = format!("{place}{code}: {cause}");
        self.bar.suspend(|| output::note(&report));
        report
    }
}

/// Whether the fault lies with the key or the cluster, so that going on is useless.
fn concerns_every_row(error: &Error) -> bool {
    match error {
        Error::Refused(problem) => {
            problem.status == 401 || error.is(Cause::Forbidden) && problem.field.is_none()
        }
        Error::NotApplied(_) => true,
        // A retried batch may hold a row that is simply bad.
        Error::Unknown(problem) => !matches!(problem.status, 409 | 422),
    }
}
