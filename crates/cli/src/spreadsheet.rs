//! Keeping text as text in a spreadsheet's cell, in a way that can be undone.

use std::borrow::Cow;

/// How database dumps spell a missing value.
pub const NULLS: [&str; 2] = ["NULL", r"\N"];
const FORMULA_STARTS: [char; 10] = ['=', '+', '-', '@', '\t', '\r', '＝', '＋', '－', '＠'];

/// Text that starts with quotes before such a value needs one more, or reading would take its own.
fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    bare.starts_with(FORMULA_STARTS) || NULLS.contains(&bare)
}

/// `text`, with `'` before it where it would be taken for a formula or a missing value.
pub fn guarded(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// A cell of a CSV file, with `'` before it if it would run as a formula. Unlike [`guarded`], it
/// leaves a missing value and an earlier guard as they are. The cell need not be UTF-8.
pub fn defused(cell: &[u8]) -> Cow<'_, [u8]> {
    let valid = cell.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    // Some spreadsheets trim a cell before they look at it.
    let text = valid.trim_start();
    let rest = &cell[valid.len() - text.len()..];
    if text.starts_with(FORMULA_STARTS) { [b"'", rest].concat().into() } else { cell.into() }
}

pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell)
}

/// `007` for `'007` or `="007"`, which people write to keep a spreadsheet from dropping the zeros.
pub fn unmarked(cell: &str) -> &str {
    let cell = cell.trim();
    let number = cell.strip_prefix('\'').filter(|text| text.parse::<f64>().is_ok());
    number.or_else(|| cell.strip_prefix("=\"")?.strip_suffix('"')).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_that_is_written_back_changes_only_if_it_would_run() {
        for (cell, written) in [("=1", "'=1"), (" \t@a", "'@a"), ("'=1", "'=1"), ("NULL", "NULL")] {
            assert_eq!(defused(cell.as_bytes()), written.as_bytes());
        }
        assert_eq!(defused(b"-caf\xe9"), &b"'-caf\xe9"[..]);
    }

    #[test]
    fn no_cell_starts_a_formula_and_every_text_comes_back() {
        for text in ["=1+1", "-x", "@a", "'=1", "''+", "'tis", "'", "NULL", "'NULL", "plain", ""] {
            let cell = guarded(text);
            assert!(!cell.starts_with(FORMULA_STARTS) && !NULLS.contains(&&*cell), "{cell}");
            assert_eq!(unguarded(&cell), text);
        }
    }
}
