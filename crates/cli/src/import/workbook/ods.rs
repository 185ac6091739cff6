//! OpenDocument spreadsheets, read a row at a time.
//!
//! calamine's reader for them drops hyperlinks and the zeros that a format adds, and it expands
//! repeated cells in memory before any limit can be checked.

use std::collections::HashSet;
use std::io::{BufReader, Read};

use anyhow::{Context, Result, bail};
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};

use super::cell::{Form, SheetCell, hyperlink_in};
use super::spool::{self, Spooler};

/// Spools the sheets of a document's `content.xml`.
pub fn read(content: impl Read, spooler: &mut Spooler) -> Result<()> {
    let mut xml = quick_xml::Reader::from_reader(BufReader::new(content));
    xml.config_mut().expand_empty_elements = true;
    let (mut document, mut buffer) = (Document::default(), Vec::new());
    loop {
        buffer.clear();
        let event = xml.read_event_into(&mut buffer);
        match event.context("the workbook is damaged, or has a password")? {
            Event::Start(element) => document.open(&element, spooler)?,
            Event::End(element) => match element.local_name().as_ref() {
                _ if document.skipped_depth > 0 => document.skipped_depth -= 1,
                "spreadsheet" => return Ok(()),
                name => document.close(name, spooler)?,
            },
            Event::Text(text) => document.write(&text.xml10_content())?,
            Event::CData(text) => document.write(&text.xml10_content())?,
            Event::GeneralRef(name) => match name.resolve_char_ref()? {
                Some(character) => document.write(character.encode_utf8(&mut [0; 4]))?,
                None => document
                    .write(resolve_predefined_entity(&name).context("the workbook is damaged")?)?,
            },
            Event::Eof => bail!("it is a document, but not a whole spreadsheet"),
            _ => {}
        }
    }
}

/// Where the reader is.
#[derive(Default)]
struct Document {
    /// The style that is being defined, and those that hide a sheet.
    style: String,
    hiding_styles: HashSet<String>,
    /// How deep it is inside an element whose contents are of no use.
    skipped_depth: usize,
    /// How many rows of the sheet are behind it, and how often the open one is repeated.
    rows: u64,
    row_repeats: u64,
    row: Vec<SheetCell>,
    row_bytes: usize,
    column: usize,
    cell: Option<OpenCell>,
}

#[derive(Default)]
struct OpenCell {
    repeats: usize,
    merged_rows: u64,
    number: Option<f64>,
    /// A date, a span of time or a truth value.
    value: Option<String>,
    /// A text that is stored apart from what is shown.
    stored: Option<String>,
    formula: Option<String>,
    has_type: bool,
    /// The text that the spreadsheet shows.
    shown: String,
    paragraphs: usize,
    in_paragraph: bool,
    targets: Vec<String>,
}

fn attribute(element: &BytesStart, name: &str) -> Result<Option<String>> {
    for attribute in element.attributes() {
        let attribute = attribute?;
        if attribute.key.local_name().as_ref() == name {
            return Ok(Some(attribute.normalized_value(XmlVersion::Implicit1_0)?.into()));
        }
    }
    Ok(None)
}

/// A count of repeats, which is 1 where it is left out.
fn count(text: Option<&str>) -> Result<u32> {
    text.map_or(Ok(1), str::parse).context("the workbook is damaged")
}

impl Document {
    fn open(&mut self, element: &BytesStart, spooler: &mut Spooler) -> Result<()> {
        let get = |name| attribute(element, name);
        let repeats = |name| count(get(name)?.as_deref());
        match (element.local_name().as_ref(), &mut self.cell) {
            _ if self.skipped_depth > 0 => self.skipped_depth += 1,
            ("p" | "h", Some(cell)) => {
                (cell.paragraphs, cell.in_paragraph) = (cell.paragraphs + 1, true);
                if cell.paragraphs > 1 {
                    self.write("\n")?;
                }
            }
            // Comments and pictures have paragraphs of their own.
            (_, Some(cell)) if !cell.in_paragraph => self.skipped_depth = 1,
            ("a", Some(cell)) => {
                cell.targets.extend(get("href")?.filter(|to| !to.starts_with('#')))
            }
            ("s", Some(_)) => {
                let spaces = repeats("c")? as usize;
                spool::check_row(spaces)?;
                self.write(&" ".repeat(spaces))?;
            }
            ("tab", Some(_)) => self.write("\t")?,
            ("line-break", Some(_)) => self.write("\n")?,
            ("style", None) => self.style = get("name")?.unwrap_or_default(),
            ("table-properties", None) if get("display")?.as_deref() == Some("false") => {
                self.hiding_styles.insert(self.style.clone());
            }
            ("table", None) => {
                let is_hidden = get("style-name")?.is_some_and(|s| self.hiding_styles.contains(&s));
                let is_wanted = spooler.begin(&get("name")?.unwrap_or_default(), is_hidden);
                (self.rows, self.skipped_depth) = (0, usize::from(!is_wanted));
            }
            ("table-row", None) => {
                self.row_repeats = repeats("number-rows-repeated")?.into();
                (self.column, self.row_bytes) = (0, 0);
            }
            ("table-cell", None) => self.cell = Some(OpenCell::new(element)?),
            // It lies under a merged cell, so whatever it holds cannot be seen.
            ("covered-table-cell", None) => {
                self.column += repeats("number-columns-repeated")? as usize;
                self.skipped_depth = 1;
            }
            // These hold tables that are no sheets.
            ("shapes" | "tracked-changes" | "dde-links", None) => self.skipped_depth = 1,
            _ => {}
        }
        Ok(())
    }

    fn write(&mut self, text: &str) -> Result<()> {
        match &mut self.cell {
            Some(cell) if cell.in_paragraph && self.skipped_depth == 0 => {
                cell.shown += text;
                spool::check_row(cell.shown.len())
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, name: &str, spooler: &mut Spooler) -> Result<()> {
        match name {
            "p" | "h" => self.cell.iter_mut().for_each(|cell| cell.in_paragraph = false),
            "table-cell" => {
                let Some(open) = self.cell.take() else { return Ok(()) };
                let columns = self.column..self.column + open.repeats;
                self.column = columns.end;
                let cell = open.finish();
                // A sheet ends in empty cells and rows that are repeated to its edge.
                if !cell.is_empty() {
                    self.row_bytes += columns.len() * spool::weight(&cell);
                    spool::check_row(self.row_bytes)?;
                    self.row.extend(columns.map(|column| SheetCell { column, ..cell.clone() }));
                }
            }
            "table-row" => {
                let (cells, first) = (std::mem::take(&mut self.row), self.rows + 1);
                self.rows += self.row_repeats;
                if !cells.is_empty() {
                    spooler.check_room(self.row_repeats * self.row_bytes as u64)?;
                    let rows = std::iter::repeat_n(cells, self.row_repeats as usize);
                    (first..).zip(rows).try_for_each(|(row, cells)| spooler.push(row, cells))?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl OpenCell {
    fn new(element: &BytesStart) -> Result<Self> {
        let mut cell = Self { repeats: 1, ..Self::default() };
        for attribute in element.attributes() {
            let attribute = attribute?;
            let text = || attribute.normalized_value(XmlVersion::Implicit1_0);
            match attribute.key.local_name().as_ref() {
                "number-columns-repeated" => cell.repeats = count(Some(&text()?))? as usize,
                "number-rows-spanned" => {
                    cell.merged_rows = count(Some(&text()?))?.saturating_sub(1).into();
                }
                "value" => cell.number = Some(text()?.parse().context("the workbook is damaged")?),
                "date-value" => cell.value = Some(text()?.replace('T', " ")),
                "time-value" | "boolean-value" => cell.value = Some(text()?.into()),
                "string-value" if !attribute.value.is_empty() => {
                    cell.stored = Some(text()?.into());
                }
                "formula" => cell.formula = Some(text()?.into()),
                "value-type" => cell.has_type = true,
                _ => {}
            }
        }
        Ok(cell)
    }

    fn finish(mut self) -> SheetCell {
        let cell = match (self.number, self.value) {
            (Some(number), _) => {
                let shows_digits = self.shown.bytes().all(|byte| byte.is_ascii_digit());
                let is_padded = self.shown.starts_with('0');
                let digits = if is_padded { self.shown.len() } else { 1 };
                SheetCell::number(number, shows_digits.then_some(digits))
            }
            (None, Some(value)) => SheetCell::new(value, Form::Value),
            _ if self.formula.is_some() && !self.has_type && self.paragraphs == 0 => {
                SheetCell::new("", Form::Uncalculated)
            }
            _ => SheetCell::new(self.stored.unwrap_or(self.shown), Form::Text),
        };
        // A text with several hyperlinks stands for none of them.
        self.targets.dedup();
        let target = self.targets.pop().filter(|_| self.targets.is_empty());
        let target = target.or_else(|| hyperlink_in(self.formula.as_deref()?));
        SheetCell { target, merged_rows: self.merged_rows, ..cell }
    }
}
