//! Reading workbooks: .xlsx, .ods and .xls.
//!
//! A workbook is unpacked once, by the reader of its format, into a [`spool`] of rows on disk. The
//! passes of the import read that, so a damaged or outsized workbook is refused before anything is
//! written. What a [`cell`] means is decided in one place for all formats.

mod cell;
mod excel;
mod ods;
mod spool;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use zip::ZipArchive;

use self::cell::SheetRow;
use self::spool::{Sheet, Spool, Spooler};
use super::columns::Layout;
use super::list;
use super::row::{Cells, Findings, Place, Record, Visit};
use crate::Usage;
use crate::output::{counted, listed};

/// The most that a workbook's parts may unpack to, and the most text that its cells may hold.
const UNPACKED_BYTES: u64 = 512 << 20;

fn too_large() -> anyhow::Error {
    anyhow::anyhow!(
        "the workbook unpacks to more than {} MiB; save it as CSV, which has no such limit",
        UNPACKED_BYTES >> 20
    )
}

#[derive(Clone, Copy)]
pub enum Kind {
    Zip,
    /// The container of .xls files, and of .xlsx files that have a password.
    Compound,
}

impl Kind {
    /// The kind of workbook whose file starts so.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Self::Compound),
            _ => None,
        }
    }
}

pub struct Workbook {
    spool: Spool,
    sheets: Vec<Sheet>,
    notes: Vec<String>,
}

impl Workbook {
    /// Reads the sheets that are `named`, or with none named, the visible ones that hold links.
    pub fn unpack(file: File, kind: Kind, named: &[String]) -> Result<Self> {
        let mut spooler = Spooler::new(named)?;
        match kind {
            Kind::Compound => excel::read_xls(file, &mut spooler)?,
            Kind::Zip => {
                let mut archive = ZipArchive::new(BufReader::new(file))
                    .context("it starts like a workbook, but is damaged or cut off")?;
                check_size(&mut archive)?;
                let has = |name: &str| archive.index_for_name(name).is_some();
                if has("content.xml") {
                    ods::read(archive.by_name("content.xml")?, &mut spooler)?;
                } else if has("[Content_Types].xml") && !has("xl/workbook.bin") {
                    excel::read_xlsx(archive.into_inner(), &mut spooler)?;
                } else {
                    bail!(
                        "it is an archive, but no .xlsx or .ods workbook that opens without a password; unpack it, or save it as one of those"
                    );
                }
            }
        }
        let (spool, mut sheets) = spooler.finish()?;
        let notes = choose(&mut sheets, named)?;
        Ok(Self { spool, sheets, notes })
    }

    /// How much one pass reads.
    pub fn bytes(&self) -> u64 {
        self.spool.bytes
    }

    pub fn read(&self, bar: &ProgressBar, visit: &mut impl Visit) -> Result<Findings> {
        let mut findings =
            Findings { notes: self.notes.clone(), needs_mark: true, ..Findings::default() };
        let (mut rows, mut numbers) = (self.spool.rows(bar)?, 0);
        let unnamed = Layout::of(["url"]);
        for sheet in &self.sheets {
            let (header_row, layout) =
                sheet.header.as_ref().map_or((0, &unnamed), |(row, layout)| (*row, layout));
            if sheet.is_chosen {
                findings.see(layout);
            }
            for _ in 0..sheet.rows {
                let (number, mut cells) = rows.next()?;
                if !sheet.is_chosen || number <= header_row {
                    continue;
                }
                let mut alone = Ok(());
                if sheet.header.is_none() {
                    // The one column of a list need not be the sheet's first.
                    cells[0].column = 0;
                    match &cells[0] {
                        cell if cell.target.is_some() => {}
                        cell if cell.text.starts_with("# ") => continue,
                        cell => alone = list::check_line(&cell.text),
                    }
                }
                let row = SheetRow { cells, layout };
                if row.is_filler() {
                    continue;
                }
                numbers += u64::from(row.has_number_for_code());
                let place = Place::Row(sheet.name.clone(), number);
                visit(Record { place, layout, cells: alone.map(|()| &row as &dyn Cells) })?;
            }
        }
        if numbers > 0 {
            findings.notes.push(format!(
                "Stored as numbers: {}. A spreadsheet drops their leading zeros, so if the workbook was made from a CSV file, import that too.",
                counted(numbers, "code")
            ));
        }
        Ok(findings)
    }
}

/// Refuses an archive that unpacks to more than the limit, whatever sizes it claims.
fn check_size(archive: &mut ZipArchive<impl Read + Seek>) -> Result<()> {
    if archive.decompressed_size().is_some_and(|claimed| claimed > UNPACKED_BYTES.into()) {
        return Err(too_large());
    }
    let mut left = UNPACKED_BYTES;
    for index in 0..archive.len() {
        let damaged = "the workbook is damaged, or has a password";
        let part = archive.by_index(index).context(damaged)?;
        let bytes = io::copy(&mut part.take(left + 1), &mut io::sink()).context(damaged)?;
        left = left.checked_sub(bytes).ok_or_else(too_large)?;
    }
    Ok(())
}

/// Marks the sheets to import, and says which others there are.
fn choose(sheets: &mut [Sheet], named: &[String]) -> Result<Vec<String>> {
    let names = |wanted: &dyn Fn(&Sheet) -> bool| {
        listed(sheets.iter().filter(|sheet| wanted(sheet)).map(|sheet| format!("{:?}", sheet.name)))
    };
    if let Some(name) = named.iter().find(|name| !sheets.iter().any(|sheet| sheet.is_named(name))) {
        let known = names(&|_| true).unwrap_or_default();
        bail!(Usage(format!("the workbook has no sheet {name:?}; it has {known}")));
    }
    // Beside a table of links, a sheet that only mentions a URL is someone's notes.
    let has_table = sheets.iter().any(|sheet| sheet.header.is_some());
    let is_chosen = |sheet: &Sheet| {
        let takes_lists = !has_table || !named.is_empty();
        sheet.header.is_some() || takes_lists && sheet.rows > 0 && sheet.check_list().is_ok()
    };
    let has_any = sheets.iter().any(is_chosen);
    let mut passed_over = sheets.iter().filter(|sheet| sheet.rows > 0 && !is_chosen(sheet));
    if let Some(sheet) = passed_over.next().filter(|_| !has_any || !named.is_empty()) {
        let refusal = sheet.check_list().map_err(anyhow::Error::msg);
        refusal.with_context(|| format!("sheet {:?}", sheet.name))?;
    }
    let hidden = names(&|sheet| sheet.is_skipped && named.is_empty())
        .map(|names| format!("Hidden sheets were not read: {names}. To import one: --sheet NAME"));
    if !has_any {
        bail!("it is empty{}", hidden.map(|note| format!(". {note}")).unwrap_or_default());
    }
    let read = names(&is_chosen)
        .filter(|_| sheets.iter().filter(|sheet| sheet.rows > 0).count() > 1)
        .map(|names| format!("Sheets read: {names}"));
    let headless = names(&|sheet| sheet.rows > 0 && !is_chosen(sheet))
        .map(|names| format!("Sheets not read, because no column is named \"url\": {names}"));
    sheets.iter_mut().for_each(|sheet| sheet.is_chosen = is_chosen(sheet));
    Ok([read, headless, hidden].into_iter().flatten().collect())
}
