//! Reading tables and plain lists of URLs out of text.

use std::borrow::Cow;

use anyhow::{Error, Result};

use super::columns::{Field, HEADER_WITHIN, Layout};
use super::row::{Cell, Cells, Findings, Place, Record, Visit};
use super::window::{ROW_BYTES, Window, ends_line, first_line, is_remark};
use super::{cells, list};
use crate::spreadsheet;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
const NOT_UTF8: &str = "the text is not UTF-8; save the file as CSV UTF-8, or name its encoding, such as --encoding windows-1252";

struct Header {
    /// Where in the file it ends.
    end: usize,
    separator: u8,
    layout: Layout,
}

impl Cells for Vec<Cow<'_, [u8]>> {
    fn cell(&self, column: usize, field: Field) -> Result<Cell<'_>, String> {
        let Some(bytes) = self.get(column) else { return Ok(Cell::Empty) };
        let text = str::from_utf8(bytes).map_err(|_| NOT_UTF8)?;
        Ok(Cell::of_table(if field == Field::Code { spreadsheet::unmarked(text) } else { text }))
    }

    fn spelled(&self, column: usize) -> Cow<'_, [u8]> {
        self.get(column).map_or(&[][..], |bytes| bytes).into()
    }
}

/// The lines that are not blank, each with where it starts.
fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = text
        .split(|&byte| ends_line(byte))
        .scan(0, |next, line| Some((std::mem::replace(next, *next + line.len() + 1), line)));
    lines.filter(|(_, line)| !line.trim_ascii().is_empty())
}

/// The line and separator that give the most known columns, a destination among them.
fn find_header(text: &[u8]) -> Option<Header> {
    let candidates = lines(text).take(HEADER_WITHIN).flat_map(|(start, _)| {
        SEPARATORS.into_iter().filter_map(move |separator| {
            // A name in quotes may go on over a line end.
            let (cells, length) = cells::split(&text[start..], separator)?;
            let names = cells.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned());
            let layout = Layout::of(names);
            Some((layout.merit()?, Header { end: start + length, separator, layout }))
        })
    });
    candidates.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|best| best.1)
}

/// Visits each row.
pub fn read(window: &mut Window, visit: &mut impl Visit) -> Result<Findings> {
    let view = window.view()?;
    let mut findings = Findings::default();
    let Some(header) = find_header(view) else {
        let mut shapes = list::Shapes::default();
        lines(view).for_each(|(_, line)| shapes.see(&String::from_utf8_lossy(line)));
        shapes.check().map_err(Error::msg)?;
        read_list(window, None, visit)?;
        return Ok(findings);
    };
    window.advance(header.end);
    findings.see(&header.layout);
    findings.has_semicolons = header.separator == b';';
    // In a single column, a comma is part of the URL.
    if header.layout.names.len() == 1 {
        read_list(window, Some(&header.layout), visit)?;
    } else {
        read_rows(window, &header, visit)?;
    }
    Ok(findings)
}

fn read_rows(window: &mut Window, header: &Header, visit: &mut impl Visit) -> Result<()> {
    let layout = &header.layout;
    while window.skip_while(ends_line)?.is_some() {
        let place = Place::Line(window.line());
        let view = window.view()?;
        let Some((cells, length)) =
            cells::split(view, header.separator).filter(|(_, length)| *length < ROW_BYTES)
        else {
            let too_long = first_line(view).len() == ROW_BYTES;
            let cause = if too_long { "the row is too long" } else { "a quote is never closed" };
            visit(Record { place, layout, cells: Err(cause.into()) })?;
            window.skip_line()?;
            continue;
        };
        if !is_remark(view) && !layout.is_filler(cells.iter().map(|cell| &**cell)) {
            let whole = check_length(header, cells.len(), length == view.len());
            visit(Record { place, layout, cells: whole.map(|()| &cells as &dyn Cells) })?;
        }
        window.advance(length);
    }
    Ok(())
}

/// A row of the wrong length may have had its URL cut short, and would lead to the wrong page.
fn check_length(header: &Header, found: usize, ends_file: bool) -> Result<(), String> {
    let expected = header.layout.names.len();
    if found > expected {
        let separator = char::from(header.separator);
        return Err(format!(
            "the row has {found} cells and the header {expected}; put quotes around a cell that holds {separator:?}"
        ));
    }
    if found < expected && ends_file {
        return Err(format!(
            "the file ends after {found} of this row's {expected} cells; it may be cut off"
        ));
    }
    Ok(())
}

fn read_list(window: &mut Window, header: Option<&Layout>, visit: &mut impl Visit) -> Result<()> {
    let unnamed = Layout::of(["url"]);
    let layout = header.unwrap_or(&unnamed);
    while let Some(first) = window.skip_while(|byte| byte.is_ascii_whitespace())? {
        let place = Place::Line(window.line());
        let line = first_line(window.view()?);
        // A spreadsheet puts quotes around a URL that holds its separator.
        let quoted = cells::split(line, b'\n').filter(|_| first == b'"');
        let cells = quoted.map_or_else(|| vec![line.into()], |(cells, _)| cells);
        let is_blank = cells[0].iter().all(|byte| SEPARATORS.contains(byte));
        let is_filler = is_blank || layout.is_filler([&*cells[0]].into_iter());
        if first != b'#' && !is_remark(line) && !is_filler {
            let alone = match header {
                Some(_) => Ok(()),
                None => list::check_line(&String::from_utf8_lossy(line)),
            };
            visit(Record { place, layout, cells: alone.map(|()| &cells as &dyn Cells) })?;
        }
        window.skip_line()?;
    }
    Ok(())
}
