//! The rules for a link's title and tags. They hold for create, batch, edit and import alike.

use crate::limits;
use crate::problem::Problem;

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

/// The stored form of a list of tags: trimmed, each once, in the order given.
pub fn check_tags(given: &[String]) -> Result<Vec<String>, Problem> {
    if given.len() > limits::TAGS {
        return Err(Problem::invalid("tags", format!("a link has at most {} tags", limits::TAGS)));
    }
    let mut tags: Vec<String> = Vec::new();
    for tag in given.iter().map(|tag| tag.trim()) {
        if !(1..=limits::TAG_CHARS).contains(&tag.chars().count()) || tag.contains(char::is_control)
        {
            let detail = format!(
                "a tag has 1 to {} characters, none of them a control character",
                limits::TAG_CHARS
            );
            return Err(Problem::invalid("tags", detail));
        }
        if !tags.iter().any(|seen| seen == tag) {
            tags.push(tag.into());
        }
    }
    Ok(tags)
}
