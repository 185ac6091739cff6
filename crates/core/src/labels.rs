//! The rules for a link's title and tags. They hold for create, batch, edit and import alike.

use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;

use crate::limits;
use crate::problem::Problem;

/// The form in which tags are compared, and in which text is searched: without case, in NFC.
pub fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Going through upper case makes `ß` match `SS`, and both forms of the Greek sigma each other.
    // It would also turn the Turkish `ı` into `i`, which is another letter.
    let fold = |part: &str| part.to_uppercase().chars().flat_map(char::to_lowercase).collect();
    text.split('ı').map(fold).collect::<Vec<String>>().join("ı").nfc().collect()
}

/// The tags that a list stands for, whatever their order and spelling.
pub fn tag_set(tags: &[String]) -> BTreeSet<String> {
    tags.iter().map(|tag| folded(tag)).collect()
}

/// A title's stored form: trimmed, and none where that leaves nothing.
pub fn check_title(title: Option<&str>) -> Result<Option<String>, Problem> {
    let title = title.map(str::trim).filter(|title| !title.is_empty());
    if title.is_some_and(|title| title.chars().count() > limits::TITLE_CHARS) {
        return Err(Problem::invalid(
            "title",
            format!("a title has at most {} characters", limits::TITLE_CHARS),
        ));
    }
    Ok(title.map(String::from))
}

/// The stored form of a list of tags: trimmed, each once in its first spelling, in the order given.
pub fn check_tags(given: &[String]) -> Result<Vec<String>, Problem> {
    if given.len() > limits::TAGS {
        return Err(Problem::invalid("tags", format!("a link has at most {} tags", limits::TAGS)));
    }
    let (mut tags, mut seen) = (Vec::new(), BTreeSet::new());
    for tag in given.iter().map(|tag| tag.trim()) {
        if !(1..=limits::TAG_CHARS).contains(&tag.chars().count()) || tag.contains(char::is_control)
        {
            let detail = format!(
                "a tag has 1 to {} characters, none of them a control character",
                limits::TAG_CHARS
            );
            return Err(Problem::invalid("tags", detail));
        }
        if seen.insert(folded(tag)) {
            tags.push(tag.into());
        }
    }
    Ok(tags)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_is_kept_once_whatever_its_case_and_composition() {
        let given =
            ["MozFest", "mozfest", "cafe\u{301}", "CAFÉ", "Straße", "STRASSE", "sık", "sik"];
        let kept = check_tags(&given.map(String::from)).unwrap();
        assert_eq!(kept, ["MozFest", "cafe\u{301}", "Straße", "sık", "sik"]);
    }
}
