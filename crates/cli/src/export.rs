//! `linkraft export`: every link as JSON Lines or CSV, in the form that `import` reads back.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use linkraft_client::{Link, ListQuery};

use crate::commands::list::Filter;
use crate::output::{self, Output, counted};
use crate::{connect, pages, private_file, progress, spreadsheet};

#[derive(clap::Args)]
pub struct Args {
    /// [default: csv for a file whose name ends so, else jsonl]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write to this file, which appears only once it is whole
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Jsonl,
    Csv,
}

/// A column's name, and how to fill it.
type Column = (&'static str, fn(&Link) -> String);

const COLUMNS: [Column; 22] = [
    ("code", |link| link.code.clone()),
    ("domain", |link| link.domain.clone()),
    ("short_url", |link| link.short_url.clone()),
    ("url", |link| link.url.clone()),
    ("title", |link| optional(link.title.as_ref())),
    ("tags", |link| tags(&link.tags)),
    ("clicks", |link| link.clicks.to_string()),
    ("created_at", |link| link.created_at.to_string()),
    ("created_by", |link| link.created_by.to_string()),
    ("updated_at", |link| link.updated_at.to_string()),
    ("version", |link| link.version.to_string()),
    ("starts_at", |link| optional(link.starts_at)),
    ("expires_at", |link| optional(link.expires_at)),
    ("max_visits", |link| optional(link.max_visits)),
    // Other shorteners call their clicks "visits".
    ("visits_used", |link| optional(link.visits)),
    ("redirect_status", |link| optional(link.redirect_status)),
    ("forward_query", |link| link.forward_query.to_string()),
    ("disabled", |link| link.disabled.to_string()),
    ("shared", |link| link.shared.to_string()),
    ("deleted_at", |link| optional(link.deleted_at)),
    ("purged", |link| link.purged.to_string()),
    ("confirm", |link| optional(link.confirm)),
];

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// With commas between, or as JSON where that would not split back into the same tags.
fn tags(tags: &[String]) -> String {
    if tags.iter().any(|tag| tag.contains([',', '|', '['])) {
        return serde_json::Value::from(tags).to_string();
    }
    tags.join(", ")
}

pub fn run(args: Args, out: &Output) -> Result<()> {
    let extension = args.output.as_ref().and_then(|file| file.extension());
    let named_csv = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
    let format = args.format.unwrap_or(if named_csv { Format::Csv } else { Format::Jsonl });
    let query = args.filter.query(true);
    let Some(path) = &args.output else {
        let on_terminal = io::stdout().is_terminal();
        let print = |bytes: &[u8]| out.bytes(bytes).map(|()| !out.is_closed());
        return export(query, format, on_terminal, print).map(drop);
    };
    let links = private_file::write(path, |file| {
        export(query, format, false, |bytes| {
            file.write_all(bytes).with_context(|| format!("cannot write {}", path.display()))?;
            Ok(true)
        })
    })?;
    let said = format!("Saved {} to {}", counted(links, "link"), path.display());
    out.show(&serde_json::json!({"links": links}), || output::safe(&said).into())
}

/// Passes the file to `write` a page at a time, until that returns false. Counts the links.
fn export(
    query: ListQuery,
    format: Format,
    on_terminal: bool,
    mut write: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<u64> {
    let bar =
        if on_terminal { indicatif::ProgressBar::hidden() } else { progress::counter("Exporting") };
    let mut header = Some(COLUMNS.map(|(name, _)| name));
    let walked = pages::walk(&connect::client()?, query, usize::MAX, |links| {
        bar.inc(links.len() as u64);
        if format == Format::Jsonl {
            return write(
                links.iter().map(output::json_line).collect::<Result<String>>()?.as_bytes(),
            );
        }
        let mut table = csv::Writer::from_writer(Vec::new());
        if let Some(header) = header.take() {
            table.write_record(header)?;
        }
        for link in &links {
            for (_, fill) in COLUMNS {
                let text = fill(link);
                let text = if on_terminal { output::safe(&text) } else { text.as_str().into() };
                table.write_field(&*spreadsheet::guarded(&text))?;
            }
            table.write_record(None::<&[u8]>)?;
        }
        write(&table.into_inner()?)
    });
    match (walked, bar.position()) {
        (Err(error), links @ 1..) => {
            Err(error.context(format!("the export broke off after {}", counted(links, "link"))))
        }
        (walked, links) => walked.map(|_| links),
    }
}
