//! A workbook's cells, and what each means in the column where it stands.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::hosts::ShortUrl;
use crate::import::columns::{Field, Layout};
use crate::import::row::{Cell, Cells};
use crate::import::values::quoted;
use crate::spreadsheet;

/// A spreadsheet keeps 15 digits of a number.
const EXACT_BELOW: f64 = 1e15;

/// How far a cell's text is what was typed into it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Text,
    /// A whole number that is shown as its digits.
    Number,
    /// A date, a truth value or another number. Its value is known, but not how it was spelled.
    Value,
    /// A formula whose result the file does not hold.
    Uncalculated,
}

#[derive(Clone, Debug, Default)]
pub struct SheetCell {
    pub column: usize,
    pub text: String,
    pub form: Form,
    /// Where its hyperlink leads.
    pub target: Option<String>,
    /// How many rows below it are merged with it.
    pub merged_rows: u64,
}

impl SheetCell {
    pub fn new(text: impl Into<String>, form: Form) -> Self {
        Self { text: text.into(), form, ..Self::default() }
    }

    /// `digits` is the least number of digits that its format shows, if it shows nothing else.
    pub fn number(value: f64, digits: Option<usize>) -> Self {
        let is_whole = value.fract() == 0.0 && value.abs() < EXACT_BELOW;
        match digits.filter(|_| is_whole) {
            // Zeros that the format adds make it the code that its owner sees.
            Some(width @ 2..=32) => Self::new(format!("{value:0width$}"), Form::Text),
            Some(_) => Self::new(value.to_string(), Form::Number),
            None => Self::new(value.to_string(), Form::Value),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.target.is_none() && self.form != Form::Uncalculated
    }

    /// The page that the cell stands for: its text where that is a URL, else its hyperlink's.
    pub fn destination(&self) -> Result<&str, String> {
        let text = self.text.trim();
        let Some(target) = self.target.as_deref() else { return Ok(text) };
        let is_address = !text.contains(' ') && text.contains('/') && text.contains('.');
        let is_cut = text.ends_with('…') || text.ends_with("...");
        if is_same_page(text, target) {
            Ok(if text.contains("://") { text } else { target })
        } else if is_cut || !is_address && !text.contains("://") {
            Ok(target)
        } else {
            // Typing over a cell leaves its old hyperlink, and editing a hyperlink its old text.
            Err(format!(
                "the cell shows {} but its hyperlink leads to {}; make them agree, or remove the hyperlink",
                quoted(text),
                quoted(target)
            ))
        }
    }
}

/// The target of a formula such as `HYPERLINK("https://example.com", "Home")`, unless it is computed.
pub fn hyperlink_in(formula: &str) -> Option<String> {
    let (function, arguments) = formula.trim_start_matches("of:").split_once('(')?;
    let (target, rest) = arguments.trim_start().strip_prefix('"')?.split_once('"')?;
    let is_hyperlink = function.trim_start_matches('=').trim().eq_ignore_ascii_case("hyperlink");
    let is_whole = rest.trim_start().starts_with([',', ';', ')']);
    (is_hyperlink && is_whole && !target.starts_with('#')).then(|| target.into())
}

/// Whether two URLs differ by no more than a spreadsheet changes when it makes a hyperlink.
fn is_same_page(one: &str, other: &str) -> bool {
    let plain = |url: &str| {
        let parsed = url::Url::parse(url).map(String::from);
        let url = parsed.as_deref().unwrap_or(url);
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        percent_decode_str(rest.trim_end_matches('/')).decode_utf8_lossy().to_lowercase()
    };
    one == other || plain(one) == plain(other)
}

pub struct SheetRow<'a> {
    /// The cells that are not empty, from left to right.
    pub cells: Vec<SheetCell>,
    pub layout: &'a Layout,
}

impl SheetRow<'_> {
    fn at(&self, column: usize) -> Option<&SheetCell> {
        let found = self.cells.binary_search_by_key(&column, |cell| cell.column);
        found.ok().map(|index| &self.cells[index])
    }

    fn of(&self, field: Field) -> Option<&SheetCell> {
        self.at(self.layout.place(field)?)
    }

    /// See [`Layout::is_filler`]. A destination need not be in its cell's text.
    pub fn is_filler(&self) -> bool {
        let is_unseen = |cell: &SheetCell| cell.target.is_some() || cell.form == Form::Uncalculated;
        !self.of(Field::Url).is_some_and(is_unseen)
            && self.layout.is_filler(self.cells.iter().map(|cell| cell.text.as_bytes()))
    }

    /// Whether its code may have lost leading zeros, with no short URL to tell.
    pub fn has_number_for_code(&self) -> bool {
        let name = self.of(Field::Short).or(self.of(Field::Code));
        name.is_some_and(|cell| cell.form == Form::Number)
    }

    /// A short URL's cell may show a label, or a code whose hyperlink leads to the destination.
    fn short_url<'c>(&self, cell: &'c SheetCell) -> &'c str {
        let destination = self.of(Field::Url).and_then(|url| url.destination().ok());
        let target = cell.target.as_deref().filter(|target| {
            ShortUrl::parse(cell.text.trim()).host.is_none()
                && !destination.is_some_and(|url| is_same_page(url, target))
        });
        target.unwrap_or(&cell.text)
    }
}

impl Cells for SheetRow<'_> {
    fn cell(&self, column: usize, field: Field) -> Result<Cell<'_>, String> {
        use Field::{Campaign, Code, Custom, Short, Url};
        let Some(cell) = self.at(column) else { return Ok(Cell::Empty) };
        let name = &self.layout.names[column];
        Ok(Cell::of_table(match (field, cell.form) {
            (Url, _) if cell.target.is_some() => cell.destination()?,
            (Short | Custom, _) if cell.target.is_some() => self.short_url(cell),
            (Code, Form::Value) if self.of(Short).is_some() => "",
            (_, Form::Uncalculated) => {
                return Err(format!(
                    "{name:?} is a formula that was never calculated; open the workbook in a spreadsheet and save it"
                ));
            }
            (Code | Short | Custom | Campaign, Form::Value) => {
                return Err(format!(
                    "{name:?} holds the value {}, which may not be what was typed; format the column as text and type it again",
                    cell.text
                ));
            }
            (Code, _) => spreadsheet::unmarked(&cell.text),
            _ => &cell.text,
        }))
    }

    fn spelled(&self, column: usize) -> Cow<'_, [u8]> {
        let Some(cell) = self.at(column) else { return Cow::default() };
        let holds = |field| self.layout.place(field) == Some(column);
        let text = if holds(Field::Url) {
            cell.destination().unwrap_or(&cell.text)
        } else if holds(Field::Short) || holds(Field::Custom) {
            self.short_url(cell)
        } else {
            &cell.text
        };
        text.as_bytes().into()
    }
}
