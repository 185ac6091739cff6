//! Reading tables and plain lists of URLs.

use std::borrow::Cow;
use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::cells;
use super::columns::{Cell, Field, Layout, Row, Visit};
use super::window::{ROW_BYTES, Window, ends_line, first_line, is_remark};
use crate::spreadsheet;

const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];
/// How many lines of titles and notes may stand above the header.
const HEADER_WITHIN: usize = 50;
const NOT_UTF8: &str = "the text is not UTF-8; save the file as CSV UTF-8, or name its encoding, such as --encoding windows-1252";

struct Header {
    /// Where in the file it ends.
    end: usize,
    separator: u8,
    names: Vec<String>,
    layout: Layout,
}

/// The first lines that are not blank, each with where it starts.
fn opening_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = text
        .split(|&byte| ends_line(byte))
        .scan(0, |next, line| Some((std::mem::replace(next, *next + line.len() + 1), line)));
    lines.filter(|(_, line)| !line.trim_ascii().is_empty()).take(HEADER_WITHIN)
}

/// The line and separator that give the most known columns, a destination among them.
fn find_header(text: &[u8]) -> Option<Header> {
    let candidates = opening_lines(text).flat_map(|(start, line)| {
        SEPARATORS.into_iter().filter_map(move |separator| {
            let (cells, length) = cells::split(line, separator)?;
            let names: Vec<String> =
                cells.iter().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect();
            let layout = Layout::of(names.iter().map(String::as_str));
            Some(Header { end: start + length, separator, names, layout })
        })
    });
    // A row whose title is "URL" is no header.
    let is_header = |one: &Header| {
        one.layout.has(Field::Url) && !one.names.iter().any(|name| name.contains("://"))
    };
    let merit = |one: &Header| (one.layout.known(), one.names.len());
    candidates
        .filter(is_header)
        .reduce(|best, next| if merit(&next) > merit(&best) { next } else { best })
}

/// Whether a line is one URL, and not a table's row that starts with one.
fn is_lone_url(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    let Some((scheme, rest)) = line.trim().trim_matches('"').split_once("://") else {
        return false;
    };
    let goes_on =
        [",http", ";http", ",\"", ";\"", ", ", "; ", "\t"].iter().any(|mark| rest.contains(mark));
    scheme.chars().all(|c| c.is_ascii_alphanumeric()) && !goes_on
}

/// Visits each row, and gives the names of the columns that were not used.
pub fn read(window: &mut Window, visit: &mut impl Visit) -> Result<BTreeSet<String>> {
    let view = window.view()?;
    let mut unused = BTreeSet::new();
    match find_header(view) {
        Some(header) => {
            window.advance(header.end);
            header.layout.note_unused(header.names.iter().map(String::as_str), &mut unused);
            // In a single column, a comma is part of the URL.
            if header.names.len() == 1 {
                read_list(window, visit)
            } else {
                read_rows(window, &header, visit)
            }?
        }
        None if opening_lines(view).any(|(_, line)| is_lone_url(line)) => read_list(window, visit)?,
        None if view.starts_with(b"PK\x03\x04") => {
            bail!("it is a workbook or an archive; save it as CSV")
        }
        None => bail!(
            "it is not a list of URLs, and none of its first {HEADER_WITHIN} lines is a header; \
             name the column of destinations \"url\", and that of codes \"code\""
        ),
    }
    Ok(unused)
}

fn read_rows(window: &mut Window, header: &Header, visit: &mut impl Visit) -> Result<()> {
    while window.skip_while(ends_line)?.is_some() {
        let line = window.line();
        let view = window.view()?;
        let Some((cells, length)) =
            cells::split(view, header.separator).filter(|(_, length)| *length < ROW_BYTES)
        else {
            let too_long = first_line(view).len() == ROW_BYTES;
            let cause = if too_long { "the row is too long" } else { "a quote is never closed" };
            visit(line, Err(cause.into()))?;
            window.skip_line()?;
            continue;
        };
        let trimmed = || cells.iter().map(|cell| cell.trim_ascii());
        let is_blank = trimmed().all(<[u8]>::is_empty);
        // Exports that were joined end to end repeat their header.
        let is_header = trimmed().eq(header.names.iter().map(String::as_bytes));
        if !is_blank && !is_header && !is_remark(view) && !is_total(&cells) {
            visit(line, row(header, &cells, length == view.len()))?;
        }
        window.advance(length);
    }
    Ok(())
}

fn row<'a>(header: &Header, cells: &'a [Cow<[u8]>], ends_file: bool) -> Result<Row<'a>, String> {
    let (found, expected) = (cells.len(), header.names.len());
    // Either may have cut a URL short, which would then lead to the wrong page.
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
    header.layout.row(|place| cells.get(place).map_or(Ok(Cell::Empty), |bytes| cell(bytes)))
}

fn cell(bytes: &[u8]) -> Result<Cell<'_>, String> {
    let text = str::from_utf8(bytes).map_err(|_| NOT_UTF8)?.trim();
    let is_null = spreadsheet::NULLS.contains(&text);
    Ok(if is_null { Cell::Empty } else { Cell::text(spreadsheet::unguarded(text)) })
}

/// Whether a row is the sum that a spreadsheet's user put under the links.
fn is_total(cells: &[Cow<[u8]>]) -> bool {
    let mut filled = cells.iter().map(|cell| cell.trim_ascii()).filter(|cell| !cell.is_empty());
    let is_label = |cell: &[u8]| cell.eq_ignore_ascii_case(b"total");
    let is_number = |cell: &[u8]| !cell.iter().any(u8::is_ascii_alphabetic);
    filled.clone().any(is_label) && filled.all(|cell| is_label(cell) || is_number(cell))
}

fn read_list(window: &mut Window, visit: &mut impl Visit) -> Result<()> {
    let layout = Layout::of(["url"]);
    while let Some(first) = window.skip_while(|byte| byte.is_ascii_whitespace())? {
        let number = window.line();
        let line = first_line(window.view()?);
        // A spreadsheet puts quotes around a URL that holds its separator.
        let quoted = cells::split(line, b'\n').filter(|_| first == b'"');
        let url = quoted.as_ref().map_or(line, |(cells, _)| &cells[0]);
        if first != b'#' && !is_remark(line) && !url.iter().all(|byte| SEPARATORS.contains(byte)) {
            visit(number, layout.row(|_| cell(url)))?;
        }
        window.skip_line()?;
    }
    Ok(())
}
