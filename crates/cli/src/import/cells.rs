//! Splitting a table's row into cells.
//!
//! A CSV library reads a quote that is never closed as one cell that holds the rest of the file,
//! and a quote after `, ` as text. The first would lose links and the second would cut URLs short.

use std::borrow::Cow;

use super::window::{ends_line, first_line};

/// The cells of the row at the start of `text`, and its length without its line end. `None` where
/// a quote is never closed.
pub fn split(text: &[u8], separator: u8) -> Option<(Vec<Cow<'_, [u8]>>, usize)> {
    let ends_cell = |byte: &u8| *byte == separator || ends_line(*byte);
    let (mut cells, mut at) = (Vec::with_capacity(8), 0);
    loop {
        let opening = at + spaces(&text[at..]);
        let mut quoted = None;
        if text.get(opening) == Some(&b'"') {
            let inner = &text[opening + 1..];
            let inner = &inner[..closing_quote(inner)?];
            let closed = opening + inner.len() + 2;
            let end = closed + spaces(&text[closed..]);
            if text.get(end).is_none_or(ends_cell) {
                quoted = Some((undoubled(inner), end));
            } else if first_line(inner).len() < inner.len() {
                // What looked like its end opens a cell of a later row.
                return None;
            }
        }
        // Also a cell such as `"Best" deals`, whose quotes are text.
        let (cell, end) = quoted.unwrap_or_else(|| {
            let end =
                text[at..].iter().position(ends_cell).map_or(text.len(), |length| at + length);
            (text[at..end].into(), end)
        });
        cells.push(cell);
        if text.get(end) != Some(&separator) {
            return Some((cells, end));
        }
        at = end + 1;
    }
}

fn spaces(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| byte == b' ').count()
}

fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += text[at..].iter().position(|&byte| byte == b'"')?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

fn undoubled(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'"') {
        return text.into();
    }
    let mut second = true;
    let kept = text.iter().filter(|&&byte| {
        second ^= byte == b'"';
        byte != b'"' || second
    });
    kept.copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(text: &str) -> Option<Vec<String>> {
        let (cells, _) = split(text.as_bytes(), b',')?;
        Some(cells.into_iter().map(|cell| String::from_utf8(cell.into()).unwrap()).collect())
    }

    #[test]
    fn quotes_hold_separators_quotes_and_line_ends() {
        assert_eq!(
            cells("a, \"b,\"\"c\"\"\r\n\" ,,\"\"\nnext").unwrap(),
            ["a", "b,\"c\"\r\n", "", ""]
        );
        assert_eq!(cells("\"Best\" deals,5\" disk").unwrap(), ["\"Best\" deals", "5\" disk"]);
    }

    #[test]
    fn an_open_quote_does_not_swallow_later_rows() {
        assert_eq!(cells("a,\"open\nb,c\n"), None);
        assert_eq!(cells("a,\"open\nb,\"c\"\n"), None);
    }

    #[test]
    fn whatever_a_csv_library_writes_is_read_back() {
        let pieces = ["", "a", " ", ",", "\"", "\n", "\r\n", "é"];
        let texts = pieces.iter().flat_map(|a| pieces.map(|b| pieces.map(|c| [*a, b, c].concat())));
        for text in texts.flatten() {
            let mut writer = csv::Writer::from_writer(Vec::new());
            writer.write_record([&text, "x", &text]).unwrap();
            let row = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            assert_eq!(cells(&row).unwrap(), [&text, "x", &text], "{row:?}");
        }
    }
}
