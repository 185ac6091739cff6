//! `linkraft shorten`: URLs from the command line or standard input, a short URL for each.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use linkraft_client::{Cause, Error, Link, NewLink};
use linkraft_core::limits;
use serde_json::json;

use super::link::Settings;
use crate::output::{self, Output, counted};
use crate::{Usage, connect};

/// Lines that are sent together, where that many are waiting.
const LINES: usize = 8000;

#[derive(clap::Args)]
pub struct Args {
    /// The destinations; - reads them from standard input, one a line
    #[arg(required = true, value_name = "URL")]
    urls: Vec<String>,
    /// A code of your own, for one URL
    #[arg(long)]
    code: Option<String>,
    /// The links' domain [default: the key's own, else the default domain]
    #[arg(long)]
    domain: Option<String>,
    /// Reuse the link to this URL if there is one, whatever its labels [default: in a hash domain, a plain link unless the title or tags differ]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dedupe: Option<bool>,
    #[command(flatten)]
    settings: Settings,
}

/// A URL and its line of standard input, if it came from there.
struct Given {
    line: Option<u64>,
    url: Result<String, &'static str>,
}

pub fn run(args: Args, out: &Output) -> Result<()> {
    let Args { urls, code, domain, dedupe, settings } = args;
    let several = urls.len() > 1 || urls[0] == "-";
    if code.is_some() && several {
        bail!(Usage("--code names one link, so give it one URL, on the command line".into()));
    }
    let Settings { title, tags, starts_at, expires_at, .. } = settings;
    let Settings { max_visits, confirm, redirect_status, forward_query, disabled, .. } = settings;
    let labelled = NewLink { code, domain, dedupe, title, tags, ..NewLink::default() };
    let timed = NewLink { starts_at, expires_at, max_visits, confirm, ..labelled };
    let model = NewLink { redirect_status, forward_query, disabled, ..timed };
    let client = connect::client()?;

    let (sender, given) = mpsc::sync_channel(LINES);
    let reader = thread::spawn(move || read(urls, |one| sender.send(one).is_ok()));
    let (mut failed, mut existing, mut total) = (0, 0, 0);
    // Whatever has arrived goes at once, so a program can talk to this one line by line.
    while let Ok(first) = given.recv() {
        let batch: Vec<Given> = [first].into_iter().chain(given.try_iter()).take(LINES).collect();
        let urls = batch.iter().filter_map(|one| one.url.clone().ok());
        let mut links =
            client.create_many(urls.map(|url| NewLink { url, ..model.clone() })).into_iter();
        let (mut text, mut fatal) = (String::new(), None);
        for one in &batch {
            let result = match one.url {
                Ok(_) => links.next().context("a URL got no result")?,
                Err(cause) => Err(Error::Refused(Cause::InvalidUrl.because(cause))),
            };
            if result.as_ref().is_ok_and(|created| !created.is_new) {
                existing += 1;
            }
            let result = result.map(|created| created.link);
            text += &line_for(one, &result, out)?;
            total += 1;
            let Err(error) = result else { continue };
            failed += 1;
            if !several || concerns_every_link(&error) {
                fatal.get_or_insert((error, one.place()));
            } else {
                output::note(format!("{}: {error}", one.place()));
            }
        }
        out.bytes(text.as_bytes())?;
        match fatal {
            Some((error, place)) if several => bail!("stopped at {place}: {error}"),
            Some((error, _)) if error.is(Cause::CodeDeleted) => {
                bail!("{error}\nFrom the command line, that is: linkraft undelete CODE")
            }
            Some((error, _)) => bail!(error),
            None if out.is_closed() && several => bail!("stopped, because the output was closed"),
            None => {}
        }
    }
    let read = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    read.context("cannot read standard input")?;
    if existing > 0 {
        let which = match several {
            true => {
                format!("The links for {} of {}", output::grouped(existing), counted(total, "URL"))
            }
            false => "This link".into(),
        };
        let advice = if model.code.is_none() {
            ", and may be in use. For a separate link, add --dedupe=false"
        } else {
            ""
        };
        output::note(format!("{which} existed already{advice}"));
    }
    if failed > 0 {
        bail!("{} of {} failed", output::grouped(failed), counted(total, "URL"));
    }
    Ok(())
}

/// Whether the fault lies with the key, the flags or the cluster, so that going on is useless.
fn concerns_every_link(error: &Error) -> bool {
    !error.is(Cause::InvalidUrl) && !error.is(Cause::TooLarge)
}

/// A failed URL leaves an empty line, so that the output stays in step with the input.
fn line_for(given: &Given, result: &Result<Link, Error>, out: &Output) -> Result<String> {
    Ok(match (result, out.json) {
        (Ok(link), true) => output::json_line(link)?,
        (Ok(link), false) => format!("{}\n", output::safe(&link.short_url)),
        (Err(error), true) => {
            let url = given.url.as_ref().ok();
            output::json_line(&json!({"url": url, "error": error.problem()}))?
        }
        (Err(_), false) => given.line.map_or("", |_| "\n").into(),
    })
}

impl Given {
    fn place(&self) -> String {
        match (self.line, &self.url) {
            (Some(line), _) => format!("line {line}"),
            (None, url) => url.as_deref().unwrap_or_default().chars().take(100).collect(),
        }
    }
}

/// Passes on each URL until `send` returns false.
fn read(urls: Vec<String>, mut send: impl FnMut(Given) -> bool) -> io::Result<()> {
    for url in urls {
        if url == "-" {
            read_lines(io::stdin(), &mut send)?;
        } else if !send(Given { line: None, url: Ok(url) }) {
            break;
        }
    }
    Ok(())
}

fn read_lines(input: impl Read, send: &mut impl FnMut(Given) -> bool) -> io::Result<()> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let (mut text, longest) = (BufReader::new(text), 2 * limits::URL_BYTES);
    for line in 1.. {
        let mut bytes = Vec::new();
        let url = match (&mut text).take(longest as u64).read_until(b'\n', &mut bytes)? {
            0 => break,
            length if length == longest && !bytes.ends_with(b"\n") => {
                text.skip_until(b'\n')?;
                Err("the line is longer than any URL may be")
            }
            _ => str::from_utf8(&bytes).map(str::trim).map_err(|_| "the line is not UTF-8"),
        };
        if url != Ok("") && !send(Given { line: Some(line), url: url.map(String::from) }) {
            break;
        }
    }
    Ok(())
}
