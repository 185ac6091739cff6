//! Putting a row's `utm_` columns into its destination.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::values::plain_spelling;

/// In the order in which they are added, so that the order of a file's columns changes no URL.
const PARAMETERS: [&str; 9] = [
    "utm_source",
    "utm_medium",
    "utm_campaign",
    "utm_term",
    "utm_content",
    "utm_id",
    "utm_source_platform",
    "utm_creative_format",
    "utm_marketing_tactic",
];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The parameter that a column of this plain name holds.
pub fn parameter(name: &str) -> Option<&'static str> {
    let is_named =
        |parameter: &&str| parameter.bytes().filter(|&byte| byte != b'_').eq(name.bytes());
    name.starts_with("utm").then(|| PARAMETERS.into_iter().find(is_named))?
}

/// `url` with these parameters, in place of any other values that it has for them. The rest of it
/// stays byte for byte.
pub fn tagged(url: &str, values: &[(&str, &str)]) -> String {
    if values.is_empty() {
        return url.into();
    }
    let (before, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
    let (page, query) = before.split_once('?').unwrap_or((before, ""));
    let mut pairs: Vec<String> = query.split_terminator('&').map(String::from).collect();
    for name in PARAMETERS {
        let Some(&(_, given)) = values.iter().find(|(column, _)| *column == name) else { continue };
        // A value that was copied out of a URL has its escapes already.
        let value =
            plain_spelling(&percent_decode_str(given).decode_utf8().unwrap_or(given.into()));
        let wanted = format!("{name}={}", utf8_percent_encode(&value, ESCAPED));
        let mut is_there = false;
        for pair in &mut pairs {
            let Some((_, own)) = url::form_urlencoded::parse(pair.as_bytes())
                .next()
                .filter(|(own_name, _)| own_name == name)
            else {
                continue;
            };
            is_there = true;
            if own != value && own != given {
                pair.clone_from(&wanted);
            }
        }
        if !is_there {
            pairs.push(wanted);
        }
    }
    format!("{page}?{}{fragment}", pairs.join("&"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_go_before_the_fragment_and_leave_the_rest_alone() {
        let values = [("utm_campaign", "50% off & more"), ("utm_source", "a b")];
        let campaign = "utm_campaign=50%25%20off%20%26%20more";
        for (url, expected) in [
            ("/p", format!("/p?utm_source=a%20b&{campaign}")),
            ("/p?#x?y", format!("/p?utm_source=a%20b&{campaign}#x?y")),
            ("/p?q=%2f+,&", format!("/p?q=%2f+,&utm_source=a%20b&{campaign}")),
            ("/p?utm_source=a+b&z", format!("/p?utm_source=a+b&z&{campaign}")),
            ("/p?utm_source=old&z", format!("/p?utm_source=a%20b&z&{campaign}")),
        ] {
            assert_eq!(tagged(url, &values), expected);
            assert_eq!(tagged(&expected, &values), expected);
        }
    }

    #[test]
    fn spellings_of_one_word_give_one_campaign() {
        for word in ["café", "cafe\u{301}", "caf%C3%A9", "ｃａｆé"] {
            assert_eq!(tagged("/p", &[("utm_term", word)]), "/p?utm_term=caf%C3%A9");
        }
    }
}
