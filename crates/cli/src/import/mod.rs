//! `linkraft import`: other shorteners' exports, spreadsheets, lists of URLs and Linkraft's own.
//!
//! A [`source`] is read as a [`table`], as [`json`] or as a [`workbook`] into [`row`]s, whose
//! [`columns`] are known by their names. The [`survey`] reads it through before anything is written.
//! The last pass [`convert`]s each row into requests and [`send`]s them. No pass holds the file in
//! memory.

mod campaign;
mod cells;
mod clashes;
mod columns;
mod convert;
mod dialect;
mod domains;
mod identity;
mod json;
mod list;
mod routes;
mod row;
mod send;
mod source;
mod spellings;
mod summary;
mod survey;
mod table;
#[cfg(test)]
mod tests;
mod values;
mod window;
mod workbook;
mod write_back;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use linkraft_client::Role;

use self::convert::{Converter, Wish};
use self::domains::Domains;
use self::identity::Identities;
use self::routes::Routes;
use self::row::Record;
use self::send::{Sender, Work};
use self::source::Source;
use self::summary::Summary;
use self::write_back::{Columns, Target, WriteBack};
use crate::dates::Order;
use crate::hosts::Hosts;
use crate::output::{self, Output, counted};
use crate::{Usage, connect};

#[derive(clap::Args)]
pub struct Args {
    /// CSV, JSON, a workbook (.xlsx, .ods, .xls) or a list of URLs; - is standard input
    file: PathBuf,
    /// Where rows go whose own host is no domain here [default: the key's own, else the default domain]
    #[arg(long)]
    domain: Option<String>,
    /// Send an old host's links to a domain; repeat it for more
    #[arg(long, value_name = "OLD_HOST=DOMAIN", value_parser = mapping)]
    map: Vec<(String, String)>,
    /// Whether links pass the visitor's query on [default: as each row says, else true for Shlink's and Dub's]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    forward_query: Option<bool>,
    /// For rows without a code: false gives each its own link, true gives a URL one link whatever its labels [default: rows that ask for the same share a link]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dedupe: Option<bool>,
    /// A workbook's sheet to read; repeat it for more [default: every visible one that holds links]
    #[arg(long, value_name = "NAME")]
    sheet: Vec<String>,
    /// Write the rows back as CSV, with their short URLs; - is standard output
    #[arg(long, short, value_name = "FILE", conflicts_with = "dry_run")]
    output: Option<PathBuf>,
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

pub fn run(args: &Args, out: &Output) -> Result<()> {
    let untouched = || format!("nothing was imported from {}", args.file.display());
    let file = source::open(&args.file).with_context(untouched)?;
    let target = args.output.as_deref().map(|path| Target::new(path, &file)).transpose()?;
    let prints_rows = matches!(target, Some(Target::StandardOutput));
    if prints_rows && args.print {
        bail!(Usage("--print and --output - cannot both have standard output".into()));
    }
    let options = source::Options { encoding: args.encoding, sheets: &args.sheet };
    let source = Source::new(file, options).with_context(untouched)?;
    let client = connect::client()?;
    let (hosts, key) = (Hosts::new(client.domains()?), client.me()?);
    let mut routes = Routes::new(&hosts, &args.map, args.domain.as_deref(), key.domain.as_deref())?;
    let mut columns = Columns::default();
    let wanted_columns = target.is_some().then_some(&mut columns);
    let survey = survey::survey(&source, &mut routes, args.date_order, wanted_columns)
        .with_context(untouched)?;
    let write_back = target.map(|to| WriteBack::new(to, columns, &survey.findings)).transpose()?;

    let writer = (!args.dry_run).then_some(&client);
    let mut domains = Domains::new(writer, &hosts, key.role);
    domains.record_hosts(&survey.old_hosts).with_context(untouched)?;
    let mut converter = Converter {
        routes: &routes,
        order: survey.order,
        forward_query: args.forward_query,
        may_purge: key.role == Role::Admin,
        identities: Identities::new(args.dedupe),
    };
    let bar = source.bar(if args.dry_run { "Rehearsing" } else { "Importing" });
    let mut sender = Sender::new(writer, args.print.then_some(out), write_back, &bar);
    let read = source.read(&bar, |record: Record| {
        let work = match record.row().and_then(|row| converter.wish(&row)) {
            Ok(Wish::Links(links)) => Work::Links(links),
            Ok(Wish::Root(domain, url)) => {
                domains.set_root(domain, &url).map_or_else(Work::Failed, Work::Done)
            }
            Err(cause) => Work::Failed(cause),
        };
        sender.push(&record, work)
    });
    let sent = read.and_then(|_| sender.finish());
    bar.finish_and_clear();
    let sent = sent.and_then(|()| sender.write_back.take().map_or(Ok(()), |rows| rows.commit(out)));

    let mut notes = [domains.notes, survey.findings.notes].concat();
    if let Some(path) = args.output.as_ref().filter(|_| !prints_rows) {
        notes.push(match sent {
            Ok(()) => format!("Wrote the rows with their short URLs to {}", path.display()),
            Err(_) => format!("{} was not written.", path.display()),
        });
    }
    let (tally, unused_columns) = (&sender.tally, &survey.findings.unused_columns);
    let summary = Summary { dry_run: args.dry_run, tally, unused_columns, notes };
    let lines = summary.lines();
    if args.print || prints_rows {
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
