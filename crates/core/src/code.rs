//! Which codes exist, and which other spellings a visitor may have meant.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategoryGroup, UnicodeEmoji, UnicodeGeneralCategory};

use crate::limits;
use crate::problem::{Cause, Problem};

/// A link's name within its domain: percent-decoded, in NFC. Short ones need no allocation.
pub type Code = compact_str::CompactString;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const PATH: &AsciiSet = &SEGMENT.remove(b'/');
/// What clings to a link that was pasted out of a sentence.
const TRAILERS: &[char] = &[
    '/', '.', ',', ';', ':', '!', '?', ')', ']', '}', '>', '\'', '"', '”', '’', '»', '…', '。',
    '、', '，',
];

/// The form in which codes are compared. `None` where the escapes do not spell UTF-8.
pub fn normalize(text: &str) -> Option<Code> {
    if text.bytes().all(|byte| byte.is_ascii() && byte != b'%') {
        return Some(text.into());
    }
    Some(percent_decode_str(text).decode_utf8().ok()?.nfc().collect())
}

/// Checks a code that a user chose, and gives its stored form.
pub fn custom(text: &str, lower_case: bool) -> Result<Code, Problem> {
    let refuse = |detail: String| Cause::InvalidCode.because(detail).at("code");
    let mut code =
        normalize(text).ok_or_else(|| refuse("the code's % escapes are not UTF-8".into()))?;
    if lower_case {
        code = lower(&code);
    }
    let length = code.chars().count();
    if !(1..=limits::CODE_CHARS).contains(&length) {
        return Err(refuse(format!(
            "a code has 1 to {} characters, not {length}",
            limits::CODE_CHARS
        )));
    }
    if let Some(odd) = code.chars().find(|&c| !is_code_character(c)) {
        return Err(refuse(format!(
            "a code has letters, digits, emoji, - _ . ~ and inner / only, not {odd:?}"
        )));
    }
    if code.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        return Err(refuse(format!(
            "{code:?} could not be routed: a / must stand between two parts, and no part may be . or .."
        )));
    }
    if is_reserved(&code) {
        return Err(refuse(format!(
            "/{code} is one of the server's own paths; choose another code"
        )));
    }
    Ok(code)
}

fn is_code_character(c: char) -> bool {
    use GeneralCategoryGroup::{Letter, Mark, Number};
    if c.is_ascii() {
        return c.is_ascii_alphanumeric() || "-_.~/".contains(c);
    }
    // Persian spells words with the non-joiner; the joiner is an emoji component.
    matches!(c.general_category_group(), Letter | Mark | Number)
        || c.is_emoji_char_or_emoji_component()
        || c == '\u{200c}'
}

/// Whether the server answers this path (without its leading `/`) itself.
pub fn is_reserved(path: &str) -> bool {
    let first = path.split('/').next().unwrap_or_default();
    matches!(first, "api" | "-" | ".well-known")
        || matches!(path, "" | "robots.txt" | "favicon.ico")
        || path.starts_with("apple-touch-icon")
}

pub fn lower(code: &str) -> Code {
    code.to_lowercase().nfc().collect()
}

/// The spellings to try, in order, once `code` itself is known not to exist.
pub fn fallbacks(code: &str, ignore_case: bool) -> Vec<Code> {
    // A code may end in a dot, so the last trailer goes first and then all of them.
    let without_last = code.strip_suffix(TRAILERS).unwrap_or(code);
    let mut spellings: Vec<Code> = Vec::new();
    for trimmed in [code, without_last, code.trim_end_matches(TRAILERS)] {
        for spelling in
            [Some(trimmed.into()), ignore_case.then(|| lower(trimmed))].into_iter().flatten()
        {
            if spelling != code && !spelling.is_empty() && !spellings.contains(&spelling) {
                spellings.push(spelling);
            }
        }
    }
    spellings
}

/// The code as it stands in a short URL.
pub fn in_short_url(code: &str) -> impl std::fmt::Display {
    utf8_percent_encode(code, PATH)
}

/// The code as one segment of an API path.
pub fn in_api_path(code: &str) -> impl std::fmt::Display {
    utf8_percent_encode(code, SEGMENT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_of_any_script_digits_and_emoji_are_codes() {
        let codes = [
            "a",
            "007",
            "docs/start",
            "v1.2_~-",
            "меню",
            "हिन्दी",
            "菜单",
            "👩‍👩‍👧",
            "🇳🇴",
            "apis",
            "--",
        ];
        for code in codes {
            assert_eq!(custom(code, false).unwrap(), code);
        }
    }

    #[test]
    fn codes_are_compared_after_decoding_and_nfc() {
        assert_eq!(custom("cafe\u{301}", false).unwrap(), "café");
        assert_eq!(custom("caf%C3%A9", false).unwrap(), "café");
        assert_eq!(custom("CAFÉ", true).unwrap(), "café");
    }

    #[test]
    fn codes_that_could_not_be_routed_are_refused() {
        let long = "x".repeat(129);
        let codes = [
            "",
            "a b",
            "a?b",
            "a#b",
            "100%",
            "%FF",
            "%2541",
            "/a",
            "a/",
            "a//b",
            ".",
            "a/../b",
            "api",
            "api/x",
            "-",
            "-/x",
            "robots.txt",
            "favicon.ico",
            "apple-touch-icon-57.png",
            ".well-known/x",
            "a\u{202e}b",
            &long,
        ];
        for code in codes {
            assert!(custom(code, false).unwrap_err().is(Cause::InvalidCode), "{code}");
        }
        assert!(custom("API", true).is_err());
    }

    #[test]
    fn fallbacks_drop_punctuation_and_fold_case() {
        assert_eq!(fallbacks("Abc", false), Vec::<Code>::new());
        assert_eq!(fallbacks("Abc/", false), ["Abc"]);
        assert_eq!(fallbacks("v1.).", false), ["v1.)", "v1"]);
        assert_eq!(fallbacks("Abc.", true), ["abc.", "Abc", "abc"]);
    }
}
