//! `linkraft import`: other shorteners' exports, spreadsheets, lists of URLs and Linkraft's own.
//!
//! A [`source`] is read as a [`table`] or as [`json`] into rows, whose [`columns`] are known by
//! their names. The [`survey`] reads it through before anything is written. The last pass
//! [`convert`]s each row into requests and [`send`]s them. No pass holds the file in memory.

mod cells;
mod columns;
mod convert;
mod json;
mod routes;
mod send;
mod source;
mod survey;
mod table;
#[cfg(test)]
mod tests;
mod values;
mod window;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use linkraft_core::domain::DEFAULT_NAME;
use serde::Serialize;

use self::columns::Row;
use self::convert::{Converter, Guard};
use self::routes::Routes;
use self::send::{Sender, Tally};
use self::source::Source;
use crate::connect;
use crate::dates::Order;
use crate::hosts::Hosts;
use crate::output::{self, Output, counted, grouped, listed};

#[derive(clap::Args)]
pub struct Args {
    /// CSV, JSON or a list of URLs; - is standard input
    file: PathBuf,
    /// Where rows go whose own host is no domain here [default: the key's own, else the default domain]
    #[arg(long)]
    domain: Option<String>,
    /// Send an old host's links to a domain; repeat it for more
    #[arg(long, value_name = "OLD_HOST=DOMAIN", value_parser = mapping)]
    map: Vec<(String, String)>,
    /// Have every link pass the visitor's query on, as Shlink's do by default
    #[arg(long)]
    forward_query: bool,
    /// How to read 01/05/2024, where the file's other dates do not tell
    #[arg(long, value_name = "ORDER")]
    date_order: Option<Order>,
    /// The file's encoding, such as windows-1252 [default: UTF-8, or what its byte-order mark says]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// Check the file and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print each link as a line of JSON; the summary then goes to standard error
    #[arg(long)]
    print: bool,
}

fn mapping(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').map(|(old, new)| (old.trim(), new.trim()));
    let pair = pair.filter(|(old, new)| !old.is_empty() && !new.is_empty());
    pair.map(|(old, new)| (old.into(), new.into()))
        .ok_or("expected OLD_HOST=DOMAIN, such as bit.ly=default")
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected a name such as windows-1252, shift_jis or utf-16le")
}

#[derive(Serialize)]
struct Summary<'a> {
    dry_run: bool,
    #[serde(flatten)]
    tally: &'a Tally,
    unused_columns: &'a BTreeSet<String>,
}

pub fn run(args: &Args, out: &Output) -> Result<()> {
    let untouched = || format!("nothing was imported from {}", args.file.display());
    let source = Source::open(&args.file, args.encoding).with_context(untouched)?;
    let client = connect::client()?;
    let hosts = Hosts::new(client.domains()?);
    let fallback = if args.domain.is_some() { args.domain.clone() } else { client.me()?.domain };
    let routes = Routes::new(&hosts, &args.map, fallback.as_deref().unwrap_or(DEFAULT_NAME))?;
    let survey = survey::survey(&source, &routes, args.date_order).with_context(untouched)?;
    for (host, domain) in &survey.homeless {
        output::note(format!(
            "{host} is not a domain here, so its links go to the domain {domain}."
        ));
    }

    let converter =
        Converter { routes: &routes, order: survey.order, forward_query: args.forward_query };
    let bar = source.bar(if args.dry_run { "Rehearsing" } else { "Importing" });
    let mut sender =
        Sender::new((!args.dry_run).then_some(&client), args.print.then_some(out), &bar);
    let read = source.read(&bar, |line, row: Result<Row, String>| {
        sender.push(line, row.and_then(|row| converter.links(&row)))
    });
    let sent = read.and_then(|_| sender.finish());
    bar.finish_and_clear();

    let tally = &sender.tally;
    let summary = Summary { dry_run: args.dry_run, tally, unused_columns: &survey.unused_columns };
    let lines = summary.lines();
    if args.print {
        lines.iter().for_each(output::note);
    } else {
        out.show(&summary, || {
            lines.iter().map(|line| output::safe(line)).collect::<Vec<_>>().join("\n")
        })?;
    }
    sent?;
    if tally.failed > 0 {
        bail!(
            "{} failed; mend the lines above and run the import again",
            counted(tally.failed, "link")
        );
    }
    Ok(())
}

impl Summary<'_> {
    fn lines(&self) -> Vec<String> {
        let Tally { created, existing, failed, disabled } = self.tally;
        let (links, failed) = (counted(*created, "link"), grouped(*failed));
        let mut lines = vec![match self.dry_run {
            true => format!(
                "Dry run: {links} would be sent, {failed} failed. Codes that are taken show only in a real run."
            ),
            false => {
                format!("Imported {links}; {} already there, {failed} failed.", grouped(*existing))
            }
        }];
        lines.extend(disabled.iter().map(|(guard, &count)| {
            let cause = match guard {
                Guard::Password => "had a password, which Linkraft does not have",
                Guard::Banned => "had been banned",
                Guard::Inactive => "had been switched off",
            };
            format!(
                "Disabled: {} that {cause}. To open one: linkraft edit CODE --enable",
                counted(count, "link")
            )
        }));
        lines.extend(listed(self.unused_columns).map(|names| format!("Columns not used: {names}")));
        lines
    }
}
