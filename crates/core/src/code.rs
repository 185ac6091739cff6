//! Which codes can exist, and how they stand in URLs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategoryGroup, UnicodeEmoji, UnicodeGeneralCategory};

use crate::problem::{Cause, Problem};
use crate::{limits, spelling};

/// A link's name within its domain: percent-decoded, in NFC. Short ones need no allocation.
pub type Code = compact_str::CompactString;

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const PATH: &AsciiSet = &SEGMENT.remove(b'/').remove(b'+').remove(b'@');

/// The form in which codes are compared. `None` where the escapes do not spell UTF-8.
pub fn normalize(text: &str) -> Option<Code> {
    if text.bytes().all(|byte| byte.is_ascii() && byte != b'%') {
        return Some(text.into());
    }
    Some(percent_decode_str(text).decode_utf8().ok()?.nfc().collect())
}

fn refuse(detail: String) -> Problem {
    Cause::InvalidCode.because(detail).at("code")
}

fn decoded(text: &str) -> Result<Code, Problem> {
    normalize(text).ok_or_else(|| refuse("the code's % escapes are not UTF-8".into()))
}

/// Checks a code that a user chose, and gives its stored form.
pub fn custom(text: &str, lower_case: bool) -> Result<Code, Problem> {
    let text = decoded(text)?;
    let text = spelling::trim_blanks(&text);
    let code = if lower_case { lower(text) } else { text.into() };
    check_routable(&code)?;
    if let Some(odd) = code.chars().find(|&c| !is_code_character(c)) {
        return Err(refuse(format!(
            "a code has letters, digits, emoji, - _ . ~ and inner / only, not {odd:?}"
        )));
    }
    if spelling::canonical(&code, false).is_empty() {
        return Err(refuse("the code has only invisible characters".into()));
    }
    Ok(code)
}

/// Checks a code that is already in use elsewhere, and gives its stored form. It is kept as spelled,
/// and may have the punctuation and symbols that other shorteners allow.
pub fn imported(text: &str) -> Result<Code, Problem> {
    let code = Code::from(decoded(text)?.trim());
    check_storable(&code).map(|()| code)
}

/// Whether a link can have exactly this code, which must be normalized.
pub fn can_exist(code: &str) -> bool {
    code == code.trim() && check_storable(code).is_ok()
}

fn check_storable(code: &str) -> Result<(), Problem> {
    use GeneralCategoryGroup::{Punctuation, Symbol};
    check_routable(code)?;
    // `?` and `#` end a path, a browser turns `\` into `/`, and `%` would be decoded twice.
    let is_allowed = |c: char| {
        is_code_character(c)
            || c == ' '
            || (matches!(c.general_category_group(), Punctuation | Symbol) && !"?#\\%".contains(c))
    };
    match spelling::trim_blanks(code).chars().find(|&c| !is_allowed(c)) {
        Some(odd) => Err(refuse(format!("a code cannot have {odd:?} in it"))),
        None if code.contains(char::is_control) => {
            Err(refuse("a code cannot have a control character in it".into()))
        }
        None => Ok(()),
    }
}

fn check_routable(code: &str) -> Result<(), Problem> {
    let length = code.chars().count();
    if !(1..=limits::CODE_CHARS).contains(&length) {
        return Err(refuse(format!(
            "a code has 1 to {} characters, not {length}",
            limits::CODE_CHARS
        )));
    }
    if code.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        return Err(refuse(format!(
            "{code:?} could not be routed: a / must stand between two parts, and no part may be . or .."
        )));
    }
    if is_reserved(code) {
        return Err(refuse(format!(
            "/{code} is one of the server's own paths; choose another code"
        )));
    }
    Ok(())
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
    if code.is_ascii() {
        return Code::from(code).to_ascii_lowercase();
    }
    code.to_lowercase().nfc().collect()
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
    fn blanks_around_a_chosen_code_are_dropped() {
        for typed in [" menu ", "menu%0A", "\u{200b}menu\u{feff}", "menu\u{200c}", "\u{3164}menu"] {
            assert_eq!(custom(typed, false).unwrap(), "menu", "{typed:?}");
        }
        for blank in [" ", "\u{200c}", "\u{fe0f}"] {
            assert!(custom(blank, false).is_err(), "{blank:?}");
        }
    }

    #[test]
    fn an_imported_code_may_have_what_other_shorteners_allow() {
        for code in ["a+b", "@editor", "a b", "(x)!", "50€", "Menu", "menu\u{200c}", "menu\u{200b}"]
        {
            assert_eq!(imported(code).unwrap(), code);
            assert!(can_exist(code), "{code:?}");
        }
        for code in
            ["", "a?b", "a#b", "a\\b", "100%", "a\nb", "a\u{202e}b", "a%00", "api/x", "a//b"]
        {
            assert!(imported(code).unwrap_err().is(Cause::InvalidCode), "{code:?}");
        }
        assert_eq!(in_short_url("@a+b c").to_string(), "@a+b%20c");
    }
}
