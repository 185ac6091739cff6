//! Excel's formats, through calamine. An .xlsx sheet is read a cell at a time, and an .xls whole.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::BufReader;

use anyhow::{Context, Result, anyhow};
use calamine::{
    Data, DataRef, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Xls, XlsError,
    XlsOptions, Xlsx,
};

use super::cell::{Form, SheetCell, hyperlink_in};
use super::spool::{self, Spooler};
use crate::output::grouped;

/// The most that an .xls file may have, counting the empty cells between those in use. Each takes
/// 32 bytes of memory, twice.
const XLS_CELLS: usize = 4_000_000;
const XLS_BYTES: u64 = 128 << 20;

type Book = Xlsx<BufReader<File>>;
/// A row and a column, both from 0.
type Position = (u32, u32);

/// Calls `read` for each worksheet that the spooler wants.
fn each_sheet<B: Reader<BufReader<File>>>(
    book: &mut B,
    spooler: &mut Spooler,
    read: impl Fn(&mut B, &str, &mut Spooler) -> Result<()>,
) -> Result<()> {
    for sheet in book.sheets_metadata().to_vec() {
        let is_hidden = sheet.visible != SheetVisible::Visible;
        if sheet.typ == SheetType::WorkSheet && spooler.begin(&sheet.name, is_hidden) {
            read(book, &sheet.name, spooler).with_context(|| format!("sheet {:?}", sheet.name))?;
        }
    }
    Ok(())
}

pub fn read_xlsx(file: BufReader<File>, spooler: &mut Spooler) -> Result<()> {
    let mut book = Xlsx::new(file).context("it is not an .xlsx workbook that can be read")?;
    each_sheet(&mut book, spooler, |book, name, spooler| {
        let merged = merged_rows(book.merge_cells_by_sheet_name(name)?);
        let mut links = Hyperlinks::of(book, name)?;
        let uncalculated = read_formulas(book, name, &mut links)?;
        let mut reader = book.worksheet_cells_reader(name)?;
        let formats = reader.styles().iter().map(|style| style.number_format.as_ref());
        let digits: Vec<_> =
            formats.map(|format| format.map_or(Some(1), |one| digits(&one.format_code))).collect();

        let (mut current, mut cells, mut bytes) = (0, Vec::new(), 0);
        while let Some((found, style)) = reader.next_cell_with_style_id()? {
            let position @ (row, column) = found.get_position();
            if row != current {
                spooler.push(u64::from(current) + 1, std::mem::take(&mut cells))?;
                (current, bytes) = (row, 0);
            }
            let mut cell = match found.get_value() {
                _ if uncalculated.contains(&position) => SheetCell::new("", Form::Uncalculated),
                DataRef::Empty => continue,
                value => cell_of(value.clone().into(), digits.get(style).map_or(Some(1), |d| *d)),
            };
            cell.column = column as usize;
            cell.target = links.at(position).map(String::from);
            cell.merged_rows = merged.get(&position).copied().unwrap_or_default();
            bytes += spool::weight(&cell);
            spool::check_row(bytes)?;
            cells.push(cell);
        }
        spooler.push(u64::from(current) + 1, cells)
    })
}

/// calamine gives neither the hyperlinks nor the number formats of an .xls file.
pub fn read_xls(file: File, spooler: &mut Spooler) -> Result<()> {
    let too_large = || {
        let (size, cells) = (XLS_BYTES >> 20, grouped(XLS_CELLS as u64));
        anyhow!("an .xls workbook may have {size} MiB and {cells} cells; save it as .xlsx or CSV")
    };
    if file.metadata()?.len() > XLS_BYTES {
        return Err(too_large());
    }
    let mut options = XlsOptions::default();
    options.max_cells = XLS_CELLS;
    let mut book = match Xls::new_with_options(BufReader::new(file), options) {
        Err(XlsError::CellLimitExceeded { .. }) => return Err(too_large()),
        opened => opened.context(
            "it is not an .xls workbook that can be read, or it has a password; save it as .xlsx or CSV, without one",
        )?,
    };
    each_sheet(&mut book, spooler, |book, name, spooler| {
        let merged = merged_rows(book.merge_cells_by_sheet_name(name)?);
        let range = book.worksheet_range(name)?;
        let (top, left) = range.start().unwrap_or_default();
        for (values, row) in range.rows().zip(top..) {
            let cells = values.iter().zip(left..).map(|(value, column)| SheetCell {
                column: column as usize,
                merged_rows: merged.get(&(row, column)).copied().unwrap_or_default(),
                ..cell_of(value.clone(), Some(1))
            });
            spooler.push(u64::from(row) + 1, cells.collect())?;
        }
        Ok(())
    })
}

fn merged_rows(regions: Vec<Dimensions>) -> HashMap<Position, u64> {
    let below = |region: &Dimensions| region.end.0.saturating_sub(region.start.0).into();
    regions.iter().map(|region| (region.start, below(region))).collect()
}

/// The least number of digits that a number format shows, if it shows nothing else.
fn digits(format: &str) -> Option<usize> {
    if ["general", "@", ""].iter().any(|plain| format.eq_ignore_ascii_case(plain)) {
        return Some(1);
    }
    format.bytes().all(|byte| byte == b'0').then_some(format.len())
}

fn cell_of(value: Data, digits: Option<usize>) -> SheetCell {
    match value {
        Data::Empty => SheetCell::default(),
        Data::String(text) => SheetCell::new(text, Form::Text),
        Data::Int(number) => SheetCell::number(number as f64, digits),
        Data::Float(number) => SheetCell::number(number, digits),
        Data::DateTime(time) => SheetCell::new(date(time), Form::Value),
        Data::Error(error) => SheetCell::new(error.to_string(), Form::Text),
        other => SheetCell::new(other.to_string(), Form::Value),
    }
}

/// A date as `2024-05-31 12:00:00`. What is no day of the calendar stays a number.
fn date(time: ExcelDateTime) -> String {
    const LAST_DAY: f64 = 2_958_466.0;
    if !time.is_datetime() || !(1.0..LAST_DAY).contains(&time.as_f64()) {
        return time.as_f64().to_string();
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let day = format!("{year:04}-{month:02}-{day:02}");
    match (hour, minute, second, milli) {
        (0, 0, 0, 0) => day,
        (_, _, _, 0) => format!("{day} {hour:02}:{minute:02}:{second:02}"),
        _ => format!("{day} {hour:02}:{minute:02}:{second:02}.{milli:03}"),
    }
}

/// A sheet's hyperlinks by column and first row, each with its last row.
struct Hyperlinks(BTreeMap<(u32, u32), (u32, String)>);

impl Hyperlinks {
    fn of(book: &mut Book, sheet: &str) -> Result<Self> {
        let links = book.hyperlinks_by_sheet_name(sheet)?.into_iter().filter_map(|link| {
            // One without a target leads to a place in the workbook. Excel keeps a fragment apart.
            let fragment = link.location.map(|location| format!("#{location}"));
            let target = link.target? + &fragment.unwrap_or_default();
            Some(((link.range.start.1, link.range.start.0), (link.range.end.0, target)))
        });
        Ok(Self(links.collect()))
    }

    fn at(&self, (row, column): Position) -> Option<&str> {
        let (_, (last, target)) = self.0.range((column, 0)..=(column, row)).next_back()?;
        (row <= *last).then_some(target)
    }
}

/// Adds the hyperlinks that formulas make, and gives the formulas that have no result.
fn read_formulas(
    book: &mut Book,
    sheet: &str,
    links: &mut Hyperlinks,
) -> Result<HashSet<Position>> {
    let mut reader = book.worksheet_cells_reader(sheet)?;
    let mut uncalculated = HashSet::new();
    while let Some(cell) = reader.next_cell_with_formula()? {
        let (Some(formula), (row, column)) = (&cell.formula, cell.pos) else { continue };
        if let Some(target) = hyperlink_in(formula) {
            links.0.insert((column, row), (row, target));
        }
        if cell.value == DataRef::Empty {
            uncalculated.insert(cell.pos);
        }
    }
    Ok(uncalculated)
}
