//! Sending the links in batches, a few at a time, and reporting each row's fate in file order.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::thread::{self, JoinHandle};

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use linkraft_client::blocking::Client;
use linkraft_client::{Cause, Created, Error, NewLink};
use serde::Serialize;

use super::convert::{Guard, Wanted};
use crate::output::{self, Output};

/// Both fit one of the client's batches, whose items the server decides in order.
const ROWS: usize = 2000;
const TEXT_BYTES: usize = 400 * 1024;
const IN_FLIGHT: usize = 4;

#[derive(Default, Serialize)]
pub struct Tally {
    /// In a dry run, the links that would be sent.
    pub created: u64,
    pub existing: u64,
    pub failed: u64,
    /// Of those created or existing, the ones that are disabled for a cause in the other shortener.
    pub disabled: BTreeMap<Guard, u64>,
}

/// What is kept of a row until its answer is in.
enum Entry {
    Sent { line: u64, code: Option<String>, guard: Option<Guard> },
    Bad { line: u64, cause: String },
}

#[derive(Default)]
struct Chunk {
    entries: Vec<Entry>,
    links: Vec<NewLink>,
    bytes: usize,
    /// Hashes of the codes, or of the URLs of links without one.
    claims: HashSet<u64>,
}

type Answer = JoinHandle<Vec<Result<Created, Error>>>;

pub struct Sender<'a> {
    /// `None` in a dry run.
    client: Option<&'a Client>,
    /// Where to print each link, if anywhere.
    print: Option<&'a Output>,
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
        bar: &'a ProgressBar,
    ) -> Self {
        let (filling, in_flight, tally) = Default::default();
        Self { client, print, bar, hasher: RandomState::new(), filling, in_flight, tally }
    }

    pub fn push(&mut self, line: u64, links: Result<Vec<Wanted>, String>) -> Result<()> {
        match links {
            Err(cause) if self.client.is_none() => self.fail(line, None, &cause),
            Err(cause) => self.filling.entries.push(Entry::Bad { line, cause }),
            Ok(links) if self.client.is_none() => {
                links.iter().try_for_each(|one| self.rehearse(line, one))?
            }
            Ok(links) => links.into_iter().for_each(|one| self.add(line, one)),
        }
        if self.filling.entries.len() >= ROWS || self.filling.bytes >= TEXT_BYTES {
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

    fn rehearse(&mut self, line: u64, wanted: &Wanted) -> Result<()> {
        if let Err(problem) = wanted.check() {
            self.fail(line, wanted.link.code.as_deref(), &problem);
            return Ok(());
        }
        self.succeed(true, wanted.guard);
        self.print.map_or(Ok(()), |out| out.bytes(output::json_line(&wanted.link)?.as_bytes()))
    }

    fn add(&mut self, line: u64, Wanted { link, guard, .. }: Wanted) {
        let chunk = &mut self.filling;
        let labels = link.title.iter().chain(link.tags.iter().flatten());
        chunk.bytes += link.url.len() + labels.map(String::len).sum::<usize>();
        chunk.claims.insert(self.hasher.hash_one(link.code.as_ref().unwrap_or(&link.url)));
        chunk.entries.push(Entry::Sent { line, code: link.code.clone(), guard });
        chunk.links.push(link);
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
        self.in_flight.push_back((chunk, thread::spawn(move || client.import_many(links))));
        Ok(())
    }

    /// Reports on the oldest batch. False if there is none.
    fn collect(&mut self) -> Result<bool> {
        let Some((chunk, answer)) = self.in_flight.pop_front() else { return Ok(false) };
        let results = answer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let (mut results, mut printed, mut fatal) = (results.into_iter(), String::new(), None);
        for entry in chunk.entries {
            let (line, code, guard) = match entry {
                Entry::Sent { line, code, guard } => (line, code, guard),
                Entry::Bad { line, cause } => {
                    self.fail(line, None, &cause);
                    continue;
                }
            };
            match results.next().expect("the client answers for every link") {
                Ok(Created { link, is_new }) => {
                    self.succeed(is_new, guard);
                    if self.print.is_some() {
                        printed += &output::json_line(&link)?;
                    }
                }
                Err(error) if concerns_every_row(&error) => _ = fatal.get_or_insert((line, error)),
                Err(error) => self.fail(line, code.as_deref(), &error),
            }
        }
        if let Some(out) = self.print {
            self.bar.suspend(|| out.bytes(printed.as_bytes()))?;
        }
        if let Some((line, error)) = fatal {
            bail!(
                "stopped at line {line}: {error}\nRunning the import again is safe, and finishes it."
            );
        }
        Ok(true)
    }

    fn succeed(&mut self, is_new: bool, guard: Option<Guard>) {
        *if is_new { &mut self.tally.created } else { &mut self.tally.existing } += 1;
        if let Some(guard) = guard {
            *self.tally.disabled.entry(guard).or_default() += 1;
        }
    }

    fn fail(&mut self, line: u64, code: Option<&str>, cause: &dyn std::fmt::Display) {
        self.tally.failed += 1;
        let code = code.map(|code| format!(" ({code:.130})")).unwrap_or_default();
        self.bar.suspend(|| output::note(format!("line {line}{code}: {cause}")));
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
