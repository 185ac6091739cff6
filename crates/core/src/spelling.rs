//! The spellings of a code that a visitor cannot tell apart, and the order in which they are tried.
//!
//! All such spellings have one *canonical* form. A link is stored under its code as it was spelled,
//! and where that is not canonical, the link also *claims* the canonical form. So `❤️` (with a
//! variation selector) claims `❤`, and an imported `Sale` claims `sale` in a domain that ignores
//! case. The claim leads visitors to the link, and keeps another link from taking that spelling.

use std::collections::VecDeque;

use icu_properties::CodePointSetData;
use icu_properties::props::{DefaultIgnorableCodePoint, VariationSelector};
use unicode_normalization::UnicodeNormalization;

use crate::code::{self, Code};
use crate::{labels, limits};

/// What clings to a link that was pasted out of a sentence.
const TRAILERS: &[char] = &[
    '/', '.', ',', ';', ':', '!', '?', ')', ']', '}', '>', '\'', '"', '”', '’', '»', '…', '。',
    '、', '，',
];
/// The flags of England, Scotland and Wales are this emoji and then invisible tag characters.
const BLACK_FLAG: char = '\u{1f3f4}';
const TAGS: std::ops::RangeInclusive<char> = '\u{e0020}'..='\u{e007f}';
/// No spelling of the longest code has more bytes, so longer text is not looked at.
const SPELLING_BYTES: usize = 16 * limits::CODE_CHARS;

fn is_selector(c: char) -> bool {
    !c.is_ascii() && CodePointSetData::new::<VariationSelector>().contains(c)
}

/// A variation selector does not count, since it is part of the character before it.
fn is_invisible(c: char) -> bool {
    !c.is_ascii()
        && CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
        && !is_selector(c)
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c.is_control() || is_invisible(c)
}

/// `text` without what `is_dropped` at its end, unless that is part of a flag.
fn trim_end(text: &str, is_dropped: impl Fn(char) -> bool) -> &str {
    let kept = text.trim_end_matches(is_dropped);
    if !kept.ends_with(BLACK_FLAG) {
        return kept;
    }
    let after_flag = text[kept.len()..].trim_start_matches(|c| TAGS.contains(&c));
    &text[..text.len() - after_flag.len()]
}

/// `text` without the white space and invisible characters around it.
pub fn trim_blanks(text: &str) -> &str {
    trim_end(text.trim_start_matches(is_blank), is_blank)
}

/// The form that all spellings of a code share. Claims are stored under it, so it never changes.
pub fn canonical(code: &str, ignore_case: bool) -> Code {
    let code = trim_blanks(code);
    if code.is_ascii() {
        return if ignore_case { code::lower(code) } else { code.into() };
    }
    let mut seen = String::with_capacity(code.len());
    for c in code.chars().filter(|&c| !is_selector(c)) {
        // A joiner shapes emoji and some scripts, but after a Latin letter it does nothing.
        let is_idle = is_invisible(c) && seen.ends_with(|before: char| before.is_ascii());
        seen.extend((!is_idle).then_some(c));
    }
    if ignore_case {
        // Turkish `ı` and `İ` have `I` and `i` as their other case.
        seen = labels::folded(&seen).replace('ı', "i").replace("i\u{307}", "i");
    }
    trim_blanks(&seen).nfc().collect()
}

/// The spelling that a link with this code has to claim, if there is one.
pub fn claimed_by(code: &str, ignore_case: bool) -> Option<Code> {
    Some(canonical(code, ignore_case)).filter(|form| form != code && code::can_exist(form))
}

/// A code to look up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub code: Code,
    /// It differs in case from what was typed, in a domain where case counts. So it may only be
    /// taken for a code that someone chose, and not for a generated one.
    pub only_if_custom: bool,
}

/// The codes that some typed text can mean, best first. The first that has a link wins.
pub struct Candidates {
    queue: VecDeque<Candidate>,
    /// The typed text and the domain's case rule, until a visitor's other spellings are needed.
    /// Nearly every visit finds its link as it was typed.
    unexpanded: Option<(Code, bool)>,
    tried: Vec<Code>,
    is_exact: bool,
}

impl Candidates {
    /// For a path that a visitor typed or pasted, once it is normalized.
    pub fn for_visitor(typed: Code, ignore_case: bool) -> Self {
        let mut candidates = Self::of([typed.clone()]);
        candidates.unexpanded = Some((typed, ignore_case));
        candidates
    }

    /// For a code that an API call names. Such a call may destroy a link, so nothing is guessed.
    pub fn for_call(given: Code, ignore_case: bool) -> Self {
        if !ignore_case && given.is_ascii() && code::can_exist(&given) {
            return Self { is_exact: true, ..Self::of([given]) };
        }
        let lower = ignore_case.then(|| code::lower(&given));
        let canonical = canonical(&given, ignore_case);
        Self::of([given].into_iter().chain(lower).chain([canonical]))
    }

    /// Whether only the given code itself is meant. That is so for a call with an ASCII code where
    /// case counts, which spares nearly every edit a read.
    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    fn of(codes: impl IntoIterator<Item = Code>) -> Self {
        let queue = codes.into_iter().map(|code| Candidate { code, only_if_custom: false });
        Self { queue: queue.collect(), unexpanded: None, tried: Vec::new(), is_exact: false }
    }

    /// Takes in that `candidate` has no link of its own, but is claimed by the link `holder`. Codes
    /// that have their own links come first, so a new claim never changes where a path leads.
    pub fn follow_claim(&mut self, candidate: &Candidate, holder: Code) {
        if self.is_exact {
            return;
        }
        self.expand();
        let only_if_custom = candidate.only_if_custom;
        let place = self.queue.partition_point(|queued| queued.only_if_custom <= only_if_custom);
        self.queue.insert(place, Candidate { code: holder, only_if_custom });
    }

    fn expand(&mut self) {
        let Some((typed, ignore_case)) = self.unexpanded.take() else { return };
        let bare = trim_blanks(typed.trim_start_matches(|c| c == '/' || is_blank(c)));
        // A code may end in a dot, so the last trailer goes first and then all of them.
        let without_last = |text| str::strip_suffix(text, TRAILERS).unwrap_or(text);
        let forms = [
            &typed,
            without_last(&typed),
            typed.trim_end_matches(TRAILERS),
            bare,
            without_last(bare),
            trim_end(bare, |c| TRAILERS.contains(&c) || is_blank(c)),
        ];
        let mut forms = Vec::from(forms);
        forms.retain(|form| form.len() <= SPELLING_BYTES);
        forms.dedup();
        let as_typed = forms.iter().flat_map(|&form| {
            [Some(form.into()), ignore_case.then(|| code::lower(form))].into_iter().flatten()
        });
        let codes = as_typed.chain(forms.iter().map(|form| canonical(form, ignore_case)));
        self.queue.extend(codes.map(|code| Candidate { code, only_if_custom: false }));
        let with_capitals = forms.iter().filter(|&form| !ignore_case && code::lower(form) != form);
        let lowered = with_capitals
            .flat_map(|form| [code::lower(form), code::lower(&canonical(form, false))]);
        self.queue.extend(lowered.map(|code| Candidate { code, only_if_custom: true }));
    }
}

impl Iterator for Candidates {
    type Item = Candidate;

    /// Skips what cannot be a code, so that no shard has to be asked about it.
    fn next(&mut self) -> Option<Candidate> {
        loop {
            if self.queue.is_empty() {
                self.expand();
            }
            let candidate = self.queue.pop_front()?;
            if !self.tried.contains(&candidate.code) && code::can_exist(&candidate.code) {
                self.tried.push(candidate.code.clone());
                return Some(candidate);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENGLAND: &str = "🏴\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}";

    /// A candidate that must be a custom code is shown with a star.
    fn shown(candidates: Candidates) -> Vec<String> {
        let star = |only_if_custom| if only_if_custom { "*" } else { "" };
        candidates.map(|it| format!("{}{}", it.code, star(it.only_if_custom))).collect()
    }

    #[test]
    fn spellings_that_look_alike_have_one_canonical_form() {
        for (code, ignore_case, expected) in [
            ("Menu", false, "Menu"),
            ("MENÜ", true, "menü"),
            ("\u{200b}menu\u{200c}", false, "menu"),
            ("I❤\u{fe0f}NY", true, "i❤ny"),
            ("❤\u{fe0e}", false, "❤"),
            ("1\u{fe0f}\u{20e3}", false, "1\u{20e3}"),
            ("می\u{200c}روم", false, "می\u{200c}روم"),
            ("👩\u{200d}💻", false, "👩\u{200d}💻"),
            (&format!("{ENGLAND} "), false, ENGLAND),
            ("menu\u{e0067}", false, "menu"),
            ("pay\u{200d}\u{ad}pal", false, "paypal"),
            ("Straße", true, "strasse"),
            ("οδοςα", true, "οδοσα"),
            ("ΟΔΟΣ", true, "οδοσ"),
            ("ışık-İl", true, "işik-il"),
        ] {
            assert_eq!(canonical(code, ignore_case), expected, "{code:?}");
            assert_eq!(canonical(expected, ignore_case), expected);
        }
    }

    #[test]
    fn a_visitors_path_is_tried_as_typed_and_then_ever_more_loosely() {
        for (typed, ignore_case, expected) in [
            ("abc", false, &["abc"][..]),
            ("Abc/", false, &["Abc", "abc*"]),
            ("v1.).", false, &["v1.).", "v1.)", "v1"]),
            ("Abc.", true, &["Abc.", "abc.", "Abc", "abc"]),
            ("/ menu. ", false, &["menu.", "menu"]),
            ("A❤\u{fe0f}", false, &["A❤\u{fe0f}", "A❤", "a❤\u{fe0f}*", "a❤*"]),
            ("/api/v1", false, &[]),
        ] {
            assert_eq!(shown(Candidates::for_visitor(typed.into(), ignore_case)), expected);
        }
        assert!(Candidates::for_visitor("X".repeat(60_000).into(), false).next().is_none());
    }

    #[test]
    fn a_claim_is_followed_after_the_codes_that_could_have_their_own_link() {
        let mut candidates = Candidates::for_visitor("A❤.".into(), false);
        let first = candidates.next().unwrap();
        candidates.follow_claim(&first, "A❤\u{fe0f}.".into());
        assert_eq!(shown(candidates), ["A❤", "A❤\u{fe0f}.", "a❤.*", "a❤*"]);
    }

    #[test]
    fn a_call_names_a_code_in_its_own_spellings_only() {
        assert_eq!(shown(Candidates::for_call("Menu.".into(), false)), ["Menu."]);
        assert_eq!(shown(Candidates::for_call("Menu ".into(), true)), ["menu"]);
    }
}
