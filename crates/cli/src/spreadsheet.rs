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

pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| needs_guard(text)).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_starts_a_formula_and_every_text_comes_back() {
        for text in ["=1+1", "-x", "@a", "'=1", "''+", "'tis", "'", "NULL", "'NULL", "plain", ""] {
            let cell = guarded(text);
            assert!(!cell.starts_with(FORMULA_STARTS) && !NULLS.contains(&&*cell), "{cell}");
            assert_eq!(unguarded(&cell), text);
        }
    }
}
