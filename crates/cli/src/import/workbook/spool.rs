//! A workbook's rows in a temporary file, and what is learned about each sheet on the way there.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Seek;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressBarIter};

use super::cell::{Form, SheetCell};
use super::{UNPACKED_BYTES, too_large};
use crate::import::columns::{HEADER_WITHIN, Layout};
use crate::import::list::{self, Shapes};
use crate::import::window::ROW_BYTES;

/// The size of a sheet in Excel and LibreOffice.
const ROWS: u64 = 1 << 20;
const COLUMNS: usize = 1 << 14;
/// What a cell counts for beside its text, so that the limit also bounds the number of cells.
const CELL_BYTES: usize = 16;
const FORMS: [Form; 4] = [Form::Text, Form::Number, Form::Value, Form::Uncalculated];

#[derive(Default)]
pub struct Sheet {
    pub name: Rc<str>,
    /// It is hidden, or others were named.
    pub is_skipped: bool,
    /// It is imported, which is settled once all sheets are known.
    pub is_chosen: bool,
    /// How many rows of it the spool has.
    pub rows: u64,
    /// The header's row, and its columns.
    pub header: Option<(u64, Layout)>,
    /// The number of columns up to the last that has a cell.
    width: usize,
    /// Whether any row has more than one cell.
    is_table: bool,
    shapes: Shapes,
}

impl Sheet {
    pub fn is_named(&self, name: &str) -> bool {
        self.name.trim().to_lowercase() == name.trim().to_lowercase()
    }

    /// Refuses a sheet without a header, unless it is one column of URLs.
    pub fn check_list(&self) -> Result<(), String> {
        if self.is_table { Err(list::no_header()) } else { self.shapes.check() }
    }

    fn see(&mut self, number: u64, cells: &[SheetCell]) {
        let width = cells.last().map_or(0, |cell| cell.column + 1);
        (self.rows, self.width) = (self.rows + 1, self.width.max(width));
        self.is_table |= cells.len() > 1;
        if let [cell] = cells {
            self.shapes.see(cell.destination().unwrap_or(&cell.text));
        }
        // A label such as "Link" with a hyperlink is a row, and no header.
        let is_row = matches!(cells, [SheetCell { target: Some(_), .. }]);
        if self.rows > HEADER_WITHIN as u64 || is_row {
            return;
        }
        let mut names = vec![""; width];
        cells.iter().for_each(|cell| names[cell.column] = cell.text.trim());
        let layout = Layout::of(names);
        let known = |layout: &Layout| layout.merit().map(|(known, _)| known);
        if known(&layout) > self.header.as_ref().and_then(|(_, best)| known(best)) {
            self.header = Some((number, layout));
        }
    }
}

/// Takes the rows of each sheet in turn.
pub struct Spooler<'a> {
    named: &'a [String],
    file: csv::Writer<File>,
    sheets: Vec<Sheet>,
    /// The merged cells that reach into later rows, by column, each with its last row.
    merged: BTreeMap<usize, (u64, SheetCell)>,
    bytes: u64,
}

impl<'a> Spooler<'a> {
    pub fn new(named: &'a [String]) -> Result<Self> {
        let file = csv::WriterBuilder::new().flexible(true).from_writer(tempfile::tempfile()?);
        Ok(Self { named, file, sheets: Vec::new(), merged: BTreeMap::new(), bytes: 0 })
    }

    /// Starts a sheet, and says whether its rows are wanted.
    pub fn begin(&mut self, name: &str, is_hidden: bool) -> bool {
        let sheet = Sheet { name: name.into(), ..Sheet::default() };
        let is_named = self.named.iter().any(|name| sheet.is_named(name));
        let is_wanted = is_named || self.named.is_empty() && !is_hidden;
        self.sheets.push(Sheet { is_skipped: !is_wanted, ..sheet });
        self.merged.clear();
        is_wanted
    }

    /// Refuses at once rows of this weight that would pass the limit.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        if self.bytes.saturating_add(bytes) > UNPACKED_BYTES { Err(too_large()) } else { Ok(()) }
    }

    /// Adds a row of the current sheet. Rows count from 1.
    pub fn push(&mut self, number: u64, mut cells: Vec<SheetCell>) -> Result<()> {
        cells.retain(|cell| !cell.is_empty());
        if cells.is_empty() {
            return Ok(());
        }
        if number > ROWS || cells.iter().any(|cell| cell.column >= COLUMNS) {
            bail!("a sheet has more than {ROWS} rows or {COLUMNS} columns");
        }
        // A cell that is merged over several rows speaks for each of them.
        self.merged.retain(|_, (last, _)| *last >= number);
        cells.splice(..0, self.merged.values().map(|(_, cell)| cell.clone()));
        cells.sort_by_key(|cell| cell.column);
        cells.dedup_by_key(|cell| cell.column);
        for cell in cells.iter().filter(|cell| cell.merged_rows > 0) {
            let last = number.saturating_add(cell.merged_rows);
            self.merged.entry(cell.column).or_insert_with(|| (last, cell.clone()));
        }

        let bytes: usize = cells.iter().map(weight).sum();
        check_row(bytes)?;
        // The empty cells between the others become columns of a header, and of `--output`.
        let gaps = cells.last().map_or(0, |last| last.column + 1 - cells.len());
        let bytes = bytes + gaps * CELL_BYTES;
        self.check_room(bytes as u64)?;
        self.bytes += bytes as u64;
        self.sheets
            .last_mut()
            .context("the workbook has a row outside its sheets")?
            .see(number, &cells);
        self.file.write_field(number.to_be_bytes())?;
        for cell in &cells {
            let [low, high] = (cell.column as u16).to_le_bytes();
            self.file.write_field([low, high, cell.form as u8])?;
            self.file.write_field(&cell.text)?;
            self.file.write_field(cell.target.as_deref().unwrap_or_default())?;
        }
        Ok(self.file.write_record(None::<&[u8]>)?)
    }

    pub fn finish(mut self) -> Result<(Spool, Vec<Sheet>)> {
        for sheet in &mut self.sheets {
            // Cells beyond the header's last name are columns too, which `--output` must keep.
            if let Some((_, layout)) = &mut sheet.header {
                layout.names.resize(sheet.width, String::new());
                *layout = Layout::of(&layout.names);
            }
        }
        let file = self.file.into_inner()?;
        Ok((Spool { bytes: file.metadata()?.len(), file }, self.sheets))
    }
}

/// What a cell counts for towards the limits.
pub fn weight(cell: &SheetCell) -> usize {
    CELL_BYTES + cell.text.len() + cell.target.as_ref().map_or(0, String::len)
}

/// Readers call this as a row grows, since a few bytes of a workbook can repeat a long text.
pub fn check_row(bytes: usize) -> Result<()> {
    if bytes > ROW_BYTES {
        bail!("a row of the workbook holds more than {} KiB", ROW_BYTES >> 10);
    }
    Ok(())
}

pub struct Spool {
    file: File,
    pub bytes: u64,
}

impl Spool {
    pub fn rows(&self, bar: &ProgressBar) -> Result<Rows<'_>> {
        (&self.file).rewind()?;
        let bytes = bar.wrap_read(&self.file);
        let file = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(bytes);
        Ok(Rows { file, record: csv::ByteRecord::new() })
    }
}

pub struct Rows<'a> {
    file: csv::Reader<ProgressBarIter<&'a File>>,
    record: csv::ByteRecord,
}

impl Rows<'_> {
    /// The next row's number and cells, of which there is at least one.
    pub fn next(&mut self) -> Result<(u64, Vec<SheetCell>)> {
        let is_there = self.file.read_byte_record(&mut self.record)?;
        is_there.then(|| decode(&self.record)).flatten().context("a temporary file is damaged")
    }
}

fn decode(record: &csv::ByteRecord) -> Option<(u64, Vec<SheetCell>)> {
    let mut fields = record.iter();
    let number = u64::from_be_bytes(fields.next()?.try_into().ok()?);
    let mut cells = Vec::with_capacity(record.len() / 3);
    while let Some(&[low, high, form]) = fields.next() {
        let mut text = || str::from_utf8(fields.next()?).ok();
        let cell = SheetCell::new(text()?, *FORMS.get(usize::from(form))?);
        let target = Some(text()?).filter(|target| !target.is_empty()).map(String::from);
        cells.push(SheetCell { column: u16::from_le_bytes([low, high]).into(), target, ..cell });
    }
    Some((number, cells))
}
