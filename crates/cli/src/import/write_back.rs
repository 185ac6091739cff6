//! `--output`: the input's rows as CSV, each with its short URL or the cause of its failure.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use linkraft_storage::files::AtomicFile;

use super::columns::{
    Field, IMPORT_ERROR, Layout, MORE_SHORT_URLS, NEW_SHORT_URL, SHORT_URL, plain_name,
};
use super::row::{Findings, Record};
use super::source;
use crate::output::Output;
use crate::{Usage, private_file, spreadsheet};

/// As many as a spreadsheet has.
const MOST_COLUMNS: usize = 1 << 14;
/// Names that promise another format than CSV.
const OTHER_FORMATS: [&str; 6] = ["xlsx", "xlsm", "xls", "ods", "json", "jsonl"];

/// Where the rows go.
pub enum Target {
    StandardOutput,
    File(PathBuf),
}

impl Target {
    /// Refuses, before anything is imported, a path that cannot or must not be written.
    pub fn new(path: &Path, input: &File) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::StandardOutput);
        }
        let input = input.metadata()?;
        if fs::metadata(path).is_ok_and(|output| source::is_same_file(&output, &input)) {
            bail!(Usage(format!("{} is the input; give --output another name", path.display())));
        }
        if OTHER_FORMATS.iter().any(|format| has_extension(path, format)) {
            let name = path.with_extension("csv");
            bail!(Usage(format!("--output writes CSV, so name it {}", name.display())));
        }
        AtomicFile::create(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self::File(path.into()))
    }
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// What makes columns of different sheets the same column.
#[derive(PartialEq, Eq, Hash)]
enum Meaning {
    Field(Field),
    /// A plain name, and how many columns before it have that name too.
    Other(String, usize),
}

/// The columns of all of a file's rows. Sheets, and links in JSON, need not have the same.
#[derive(Default)]
pub struct Columns {
    names: Vec<String>,
    places: HashMap<Meaning, usize>,
    /// The names of the latest row, and their places here. Most rows have the same.
    latest: (Vec<String>, Vec<usize>),
    has_custom_names: bool,
}

impl Columns {
    /// Where each of the layout's columns goes. Those that are new are added.
    pub fn place_all(&mut self, layout: &Layout) -> Result<&[usize]> {
        if self.latest.0 != layout.names {
            let mut repeats = HashMap::new();
            let places = layout.names.iter().enumerate().map(|(column, name)| {
                let meaning = match layout.fields().find(|&(_, place)| place == column) {
                    Some((field, _)) => Meaning::Field(field),
                    None => {
                        let repeat =
                            repeats.entry(plain_name(name)).and_modify(|count| *count += 1);
                        Meaning::Other(plain_name(name), *repeat.or_insert(0))
                    }
                };
                *self.places.entry(meaning).or_insert_with(|| {
                    self.names.push(name.clone());
                    self.names.len() - 1
                })
            });
            self.latest = (layout.names.clone(), places.collect());
            self.has_custom_names |= layout.place(Field::Custom).is_some();
        }
        if self.names.len() > MOST_COLUMNS {
            bail!("its rows have more than {MOST_COLUMNS} columns, too many for --output");
        }
        Ok(&self.latest.1)
    }

    /// The place of a column that `--output` adds, which the input may have from an earlier run.
    fn added(&mut self, name: &str) -> usize {
        self.names.iter().position(|own| own == name).unwrap_or_else(|| {
            self.names.push(name.into());
            self.names.len() - 1
        })
    }

    /// The name for the short URLs. A file that was written back has it already, and any other
    /// keeps what its own column of that name holds.
    fn short_url_name(&self) -> &'static str {
        let has = |wanted: &str| self.names.iter().any(|name| name == wanted);
        let is_taken = self.names.iter().any(|name| plain_name(name) == plain_name(SHORT_URL));
        let is_ours = has(IMPORT_ERROR) && has(SHORT_URL) && !has(NEW_SHORT_URL);
        if is_taken && !is_ours { NEW_SHORT_URL } else { SHORT_URL }
    }
}

/// A row's cells, in the order of the output's columns.
pub type Echo = Vec<Vec<u8>>;

/// Gathers the rows in a nameless file, so that an import that is stopped leaves nothing behind.
pub struct WriteBack {
    target: Target,
    table: csv::Writer<File>,
    columns: Columns,
    short_url: usize,
    more_short_urls: Option<usize>,
    error: usize,
}

impl WriteBack {
    pub fn new(target: Target, mut columns: Columns, input: &Findings) -> Result<Self> {
        let short_url = columns.added(columns.short_url_name());
        let more_short_urls = columns.has_custom_names.then(|| columns.added(MORE_SHORT_URLS));
        let error = columns.added(IMPORT_ERROR);
        let mut file = tempfile::tempfile()?;
        let separator = match &target {
            Target::File(path) if has_extension(path, "tsv") => b'\t',
            _ if input.has_semicolons => b';',
            _ => b',',
        };
        if input.needs_mark && matches!(target, Target::File(_)) {
            file.write_all("\u{feff}".as_bytes())?;
        }
        // A spreadsheet that expects another separator must not split a cell and find a formula.
        let mut settings = csv::WriterBuilder::new();
        let mut table =
            settings.delimiter(separator).quote_style(csv::QuoteStyle::Always).from_writer(file);
        table
            .write_record(columns.names.iter().map(|name| spreadsheet::defused(name.as_bytes())))?;
        Ok(Self { target, table, columns, short_url, more_short_urls, error })
    }

    /// A row that could not be split into cells gets none, so that importing it again cannot
    /// take a piece of it for a URL.
    pub fn echo(&mut self, record: &Record) -> Result<Echo> {
        let mut echo = vec![Vec::new(); self.columns.names.len()];
        let Ok(cells) = record.cells else { return Ok(echo) };
        for (column, &place) in self.columns.place_all(record.layout)?.iter().enumerate() {
            let slot = echo.get_mut(place).context("the file changed during the import")?;
            *slot = cells.spelled(column).into_owned();
        }
        Ok(echo)
    }

    pub fn write(
        &mut self,
        mut echo: Echo,
        short_urls: &[String],
        errors: &[String],
    ) -> Result<()> {
        if let Some((first, more)) = short_urls.split_first() {
            echo[self.short_url] = first.clone().into();
            if let Some(place) = self.more_short_urls {
                echo[place] = more.join(" ").into();
            }
        }
        echo[self.error] = errors.join("; ").into();
        let written = self.table.write_record(echo.iter().map(|cell| spreadsheet::defused(cell)));
        written.context("cannot write a temporary file for --output")
    }

    pub fn commit(self, out: &Output) -> Result<()> {
        let mut rows = self.table.into_inner()?;
        rows.rewind()?;
        if let Target::File(path) = &self.target {
            return private_file::write(path, |file| {
                let copied = io::copy(&mut rows, file);
                copied.map(drop).with_context(|| format!("cannot write {}", path.display()))
            });
        }
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = rows.read(&mut buffer)? {
            out.bytes(&buffer[..count])?;
        }
        Ok(())
    }
}
