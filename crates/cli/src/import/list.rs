//! Telling a list of URLs from a table that lacks its header.
//!
//! `https://example.com/1,leaflet` is a valid URL, and also a row of two cells. One line cannot
//! settle that, but a table has the same shape on most of its lines.

use super::columns::HEADER_WITHIN;

const SEPARATORS: [char; 5] = [',', ';', '\t', '|', ' '];
const MEND: &str = "add a first line that names the columns, such as \"url,code\", or just \"url\" if each line is one URL";

/// What follows the separators in a line that starts with a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    /// Nothing, or what only a URL has: coordinates, `,_` or more parameters.
    Url,
    /// A number, as in `?ids=1,2`.
    Number,
    /// A word, as in `/1,leaflet`.
    Word,
    /// Another URL, a quote, a space or nothing at all.
    Cells,
}

/// `None` for a line that does not start with a URL.
fn shape(line: &str) -> Option<Shape> {
    let line = line.trim();
    let (scheme, rest) = line.trim_start_matches('"').split_once("://")?;
    if !scheme.chars().all(|c| c.is_ascii_alphanumeric()) {
        return None;
    }
    if line.starts_with('"') {
        let after = rest.replace("\"\"", "");
        let goes_on = after.split_once('"').is_some_and(|(_, after)| !after.is_empty());
        return Some(if goes_on { Shape::Cells } else { Shape::Url });
    }
    let is_digit = |c: char| c.is_ascii_digit();
    let is_decimal = |text: &str| {
        let rest = text.trim_start_matches('-').trim_start_matches(is_digit);
        rest.len() < text.len() && rest.strip_prefix('.').is_some_and(|r| r.starts_with(is_digit))
    };
    let mut has_coordinates = false;
    let tails = rest.split(SEPARATORS).skip(1).zip(rest.matches(SEPARATORS));
    let shapes = tails.map(|(tail, separator)| {
        has_coordinates |= is_decimal(tail) && separator == ",";
        let is_url = tail.starts_with("http://") || tail.starts_with("https://");
        match tail.chars().next() {
            _ if is_url || separator == "\t" => Shape::Cells,
            None if separator == " " => Shape::Word,
            None | Some('"') => Shape::Cells,
            Some(first) if first == '_' || tail.contains('=') => Shape::Url,
            Some(_) if has_coordinates && tail.trim_start_matches('-').starts_with(is_digit) => {
                Shape::Url
            }
            Some(first) if is_digit(first) => Shape::Number,
            Some(_) => Shape::Word,
        }
    });
    Some(shapes.max().unwrap_or(Shape::Url))
}

/// Refuses a line of a list without a header that plainly holds more than its URL.
pub fn check_line(line: &str) -> Result<(), String> {
    if shape(line) == Some(Shape::Cells) {
        return Err(format!("the line seems to hold more than a URL; {MEND}"));
    }
    Ok(())
}

/// Counts the shapes of a file's lines.
#[derive(Default)]
pub struct Shapes {
    urls: u64,
    with_number: u64,
    with_text: u64,
    example: Option<String>,
}

impl Shapes {
    pub fn see(&mut self, line: &str) {
        let Some(shape) = shape(line) else { return };
        self.urls += 1;
        match shape {
            Shape::Url => return,
            Shape::Number => self.with_number += 1,
            Shape::Word | Shape::Cells => self.with_text += 1,
        }
        self.example.get_or_insert_with(|| line.trim().chars().take(100).collect());
    }

    /// Refuses lines that are no list, or that could as well be a table.
    pub fn check(&self) -> Result<(), String> {
        let is_table =
            2 * self.with_text >= self.urls || self.with_number + self.with_text == self.urls;
        match &self.example {
            _ if !is_table => Ok(()),
            Some(line) => Err(format!(
                "it has no header, and {line:?} could be one URL or several cells; {MEND}"
            )),
            None => Err(no_header()),
        }
    }
}

pub fn no_header() -> String {
    format!(
        "it is not a list of URLs, and none of its first {HEADER_WITHIN} lines is a header; \
         name the column of destinations \"url\", and that of codes \"code\""
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_list(paths: &[&str]) -> bool {
        let mut shapes = Shapes::default();
        paths.iter().for_each(|path| shapes.see(&format!("https://e.example/{path}")));
        shapes.check().is_ok()
    }

    #[test]
    fn rows_of_cells_are_no_list_whatever_parts_them() {
        for separator in [",", ";", "\t", "|", " ", ", ", " - "] {
            for (first, second) in [("leaflet", "poster"), ("007", "8"), ("docs/a", "")] {
                let lines = [format!("1{separator}{first}"), format!("?a=2{separator}{second}")];
                assert!(!is_list(&[&lines[0], &lines[1]]), "{lines:?}");
                assert!(!is_list(&[&lines[0]]), "{lines:?}");
            }
        }
        assert!(!is_list(&["map?at=59.91,10.75,leaflet"]));
    }

    #[test]
    fn urls_with_separators_of_their_own_are_a_list() {
        for line in ["@59.91,-10.75,15z", "Washington,_D.C.", "a;jsessionid=1", "?f=a,b&c=d"] {
            assert!(is_list(&[line]), "{line}");
        }
        assert!(is_list(&["?ids=1,2", "?ids=3,4", "about"]));
        assert!(is_list(&["?tags=a,b", "news", "about"]));
    }
}
