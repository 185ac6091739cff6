//! What commands print. Stored text passes through here, so that it cannot steer a terminal.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use comfy_table::{Table, presets};
use linkraft_client::Time;
use serde::Serialize;

/// Standard output.
pub struct Output {
    pub json: bool,
    closed: Cell<bool>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json, closed: Cell::new(false) }
    }

    /// Prints a result: `value` with `--json`, else `text`, which must be safe already.
    pub fn show(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.json { json_line(value)? } else { text() + "\n" };
        self.bytes(text.as_bytes())
    }

    /// A reader that has left is no failure: `linkraft list | head` got what it wanted.
    pub fn bytes(&self, bytes: &[u8]) -> Result<()> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.closed.set(true),
            written => written.context("cannot write to standard output")?,
        }
        Ok(())
    }

    pub fn is_closed(&self) -> bool {
        self.closed.get()
    }
}

/// Prints a line on standard error.
pub fn note(line: impl Display) {
    // There is nowhere left to report that standard error has failed.
    let _ = io::stderr().write_all(format!("{}\n", safe(&line.to_string())).as_bytes());
}

/// Controls, and the characters that reorder the text around them.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escaped(text: &str, escape: impl Fn(char) -> String) -> Cow<'_, str> {
    let printable = text.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte));
    if printable || !text.contains(steers_terminal) {
        return text.into();
    }
    text.chars().map(|c| if steers_terminal(c) { escape(c) } else { c.into() }).collect()
}

/// `text` on one line, with what a terminal would obey spelled out.
pub fn safe(text: &str) -> Cow<'_, str> {
    escaped(text, |c| c.escape_default().collect())
}

/// `value` as a line of JSON. serde_json leaves the controls above ASCII's as they are.
pub fn json_line(value: &impl Serialize) -> Result<String> {
    let mut json = serde_json::to_string(value)?;
    if let Cow::Owned(changed) = escaped(&json, |c| format!("\\u{:04x}", u32::from(c))) {
        json = changed;
    }
    Ok(json + "\n")
}

/// Aligned columns. An empty `header` gives no header line.
pub fn table<const N: usize>(
    header: &[&str],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| safe(&cell).into_owned())));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A name and a value a line, without the names that have none.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    table(&[], fields.into_iter().filter_map(|(name, value)| Some([name.into(), value?])))
}

/// The items with commas between, if there are any.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| items.join(", "))
}

pub fn yes_or_no(flag: bool) -> String {
    if flag { "yes" } else { "no" }.into()
}

pub fn to_the_second(time: Time) -> String {
    Time::from_millis(time.millis().div_euclid(1000) * 1000).to_string()
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 link`, `2,000 links`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// A number of any size, to the precision that a person wants.
pub fn rounded(number: f64) -> String {
    match number {
        ..1e9 => grouped(number.round() as u64),
        ..1e12 => format!("{:.1} billion", number / 1e9),
        ..1e15 => format!("{:.1} trillion", number / 1e12),
        _ => format!("{number:.2e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "é\u{1b}[2J\u{9b}1m\n\u{202e}x";

    #[test]
    fn escapes_and_reordering_are_spelled_out() {
        assert_eq!(safe(HOSTILE), r"é\u{1b}[2J\u{9b}1m\n\u{202e}x");
        assert_eq!(
            fields([("title", Some(HOSTILE.into())), ("none", None)]),
            format!("title  {}", safe(HOSTILE))
        );
    }

    #[test]
    fn json_keeps_its_meaning_without_raw_controls() {
        let line = json_line(&HOSTILE).unwrap();
        assert!(!line.trim_end().contains(steers_terminal));
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), HOSTILE);
    }

    #[test]
    fn numbers_are_grouped_then_named() {
        assert_eq!(rounded(33_004_032.0), "33,004,032");
        assert_eq!(rounded(3.52e12), "3.5 trillion");
    }
}
