//! Reading counts, flags, times and lists out of cells.

use linkraft_client::Time;
use unicode_normalization::UnicodeNormalization;

use crate::dates::{self, Order};

/// Whether a cell that should hold a number or a time says that there is none.
fn is_none(text: &str) -> bool {
    ["null", "none", "never", "n/a", "#n/a", "na", "-"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word))
}

/// `text` in NFC, with full-width letters and digits as ASCII ones. Keyboards and systems differ
/// in which they give for the same word.
pub fn plain_spelling(text: &str) -> String {
    let narrow = |c: char| {
        let ascii = u32::from(c).checked_sub(0xfee0).and_then(char::from_u32);
        ascii.filter(char::is_ascii_alphanumeric).unwrap_or(c)
    };
    text.chars().map(narrow).nfc().collect()
}

/// Reads `1234`, `1,234`, `1.234`, `1 234`, `1234.0` or `1.234E+03`. Since a count is whole,
/// three digits after a mark are thousands.
pub fn count(text: &str) -> Result<Option<u64>, String> {
    if let Ok(count) = text.parse() {
        return Ok(Some(count));
    }
    if is_none(text) {
        return Ok(None);
    }
    let text = &plain_spelling(text);
    let groups: Vec<&str> = text.split(|c: char| c.is_whitespace() || ",.'’".contains(c)).collect();
    let grouped = groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3);
    let thousands = groups.concat().parse().ok().filter(|_| grouped);
    let decimal = text.replace(',', ".").parse::<f64>().ok();
    let whole = decimal.filter(|number| (0.0..9e15).contains(number) && number.fract() == 0.0);
    let count = thousands.or(whole.map(|number| number as u64));
    count.map(Some).ok_or_else(|| format!("{} is not a whole number", quoted(text)))
}

pub fn flag(text: &str) -> Result<bool, String> {
    let is = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    match (is(&["true", "t", "yes", "y", "1"]), is(&["false", "f", "no", "n", "0"])) {
        (false, false) => Err(format!("{} is neither true nor false", quoted(text))),
        (set, _) => Ok(set),
    }
}

/// chhoto-url writes 0 for never, and MySQL 0000-00-00.
pub fn is_no_time(text: &str) -> bool {
    is_none(text) || text.bytes().all(|byte| b"0-:. ".contains(&byte))
}

pub fn time(text: &str, order: Option<Order>) -> Result<Option<Time>, String> {
    if is_no_time(text) {
        return Ok(None);
    }
    let unknown = || format!("{} is not a date such as 2024-05-31 12:00:00", quoted(text));
    let time = dates::read(text).ok_or_else(unknown)?.in_order(order);
    time.map(Some).ok_or_else(|| format!("{} has day and month the other way round", quoted(text)))
}

/// Reads a JSON array, or items with commas between, or else bars.
pub fn list(text: &str, only_bars: bool) -> Vec<String> {
    if let Some(Ok(items)) = text.starts_with('[').then(|| serde_json::from_str(text)) {
        return items;
    }
    let separator = if only_bars || !text.contains(',') { '|' } else { ',' };
    text.split(separator).map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}

/// Refuses a code or a parameter in whose place a spreadsheet has put an error, or a number such as
/// `1.00E+05` for `1e5`.
pub fn undamaged(text: &str) -> Result<&str, String> {
    const ERRORS: [&str; 7] = ["#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!"];
    let is_rewritten = (text.contains("E+") || text.contains("E-") && text.contains(['.', ',']))
        && text.replace(',', ".").parse::<f64>().is_ok();
    if is_rewritten || ERRORS.contains(&text) {
        return Err(format!(
            "a spreadsheet has put {} in place of what was there; format the column as text, or import the file as it was exported",
            quoted(text)
        ));
    }
    Ok(text)
}

/// Enough of a cell to find it by.
pub fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_read_in_any_locale() {
        for text in [
            "1234",
            "1,234",
            "1.234",
            "1\u{202f}234",
            "1'234",
            "１２３４",
            "1234.0",
            "1234,00",
            "1234.000",
            "1.234E+03",
        ] {
            assert_eq!(count(text), Ok(Some(1234)), "{text}");
        }
        assert_eq!(count("N/A"), Ok(None));
        for text in ["1.5", "-3", "NaN", "inf", "#REF!", "about 7", "1,23,4"] {
            assert!(count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn tags_are_split_as_their_source_joined_them() {
        assert_eq!(list("one, two", false), ["one", "two"]);
        assert_eq!(list("one|two", false), ["one", "two"]);
        assert_eq!(list("a, b|c", true), ["a, b", "c"]);
        assert_eq!(list(r#"["a, b","c|d"]"#, false), ["a, b", "c|d"]);
    }
}
