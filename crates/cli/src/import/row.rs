//! What every reader gives: records, which are a file's rows with their cells not yet interpreted.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::rc::Rc;

use super::columns::{FIELDS, Field, Layout};
use crate::spreadsheet;

/// How many unused columns are named to the user.
const UNUSED_NAMED: usize = 20;

/// Where a row is, as its owner would look for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Line(u64),
    /// A sheet's name and a row of it.
    Row(Rc<str>, u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Row(sheet, row) => write!(f, "row {row} of {sheet:?}"),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub enum Cell<'a> {
    #[default]
    Empty,
    /// Trimmed, and not empty.
    Text(Cow<'a, str>),
    List(Vec<String>),
}

impl<'a> Cell<'a> {
    pub fn text(text: &'a str) -> Self {
        Some(text.trim())
            .filter(|text| !text.is_empty())
            .map_or(Self::Empty, |text| Self::Text(text.into()))
    }

    /// A table's cell, which may spell a missing value or have a guard against formulas.
    pub fn of_table(text: &'a str) -> Self {
        let text = text.trim();
        let is_null = spreadsheet::NULLS.contains(&text);
        if is_null { Self::Empty } else { Self::text(spreadsheet::unguarded(text)) }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Empty | Self::List(_) => None,
        }
    }
}

/// One row's cells, by their column.
pub trait Cells {
    /// The cell as a value for `field`, or why it cannot be one.
    fn cell(&self, column: usize, field: Field) -> Result<Cell<'_>, String>;

    /// The cell as a CSV file would hold it.
    fn spelled(&self, column: usize) -> Cow<'_, [u8]>;
}

pub struct Record<'a> {
    pub place: Place,
    pub layout: &'a Layout,
    /// The cells, or why the row could not be split into them.
    pub cells: Result<&'a dyn Cells, String>,
}

impl<'a> Record<'a> {
    pub fn row(&self) -> Result<Row<'a>, String> {
        let (layout, source) = (self.layout, self.cells.clone()?);
        let mut row = Row { cells: Default::default(), layout, source };
        for (field, column) in layout.fields() {
            row.cells[field as usize] = source.cell(column, field)?;
        }
        Ok(row)
    }
}

/// One link of a file, with its cells by their meaning.
pub struct Row<'a> {
    cells: [Cell<'a>; FIELDS],
    pub layout: &'a Layout,
    pub source: &'a dyn Cells,
}

impl Row<'_> {
    pub fn cell(&self, field: Field) -> &Cell<'_> {
        &self.cells[field as usize]
    }

    pub fn text(&self, field: Field) -> Option<&str> {
        self.cell(field).as_text()
    }

    /// What `read` makes of the field's text, if it has any. A refusal names the column.
    pub fn parse<T>(
        &self,
        field: Field,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let Some((text, column)) = self.text(field).zip(self.layout.place(field)) else {
            return Ok(None);
        };
        read(text).map(Some).map_err(|cause| format!("{}: {cause}", self.layout.names[column]))
    }
}

/// Takes each record of a file.
pub trait Visit: FnMut(Record<'_>) -> anyhow::Result<()> {}

impl<F: FnMut(Record<'_>) -> anyhow::Result<()>> Visit for F {}

/// What a reader learned about its file as a whole.
#[derive(Debug, Default)]
pub struct Findings {
    pub unused_columns: BTreeSet<String>,
    /// Sentences for the summary.
    pub notes: Vec<String>,
    /// Whether it is a table with semicolons, which its owner's spreadsheet then expects.
    pub has_semicolons: bool,
    /// Whether it came from a program that needs a byte-order mark to read UTF-8.
    pub needs_mark: bool,
}

impl Findings {
    pub fn see(&mut self, layout: &Layout) {
        for name in layout.unused.iter().map(|&column| &layout.names[column]) {
            if self.unused_columns.len() < UNUSED_NAMED && !name.is_empty() {
                self.unused_columns.insert(name.chars().take(40).collect());
            }
        }
    }
}
