//! Finding an obscenity, a slur or a hate term in a generated code.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use smallvec::SmallVec;

fn words() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("obscenity.txt").lines();
    lines.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}

/// Each character as it may be read, so that `Sh1T` and `shit` are the same.
fn as_read(text: &str) -> SmallVec<[u8; 32]> {
    let read = |byte: u8| match byte.to_ascii_lowercase() {
        b'0' => b'o',
        b'1' | b'l' => b'i',
        b'3' => b'e',
        b'4' => b'a',
        b'5' => b's',
        b'6' | b'9' => b'g',
        b'7' => b't',
        b'8' => b'b',
        other => other,
    };
    text.bytes().map(read).collect()
}

/// The length of the shortest start of `code`, which is ASCII, that holds a listed word.
pub fn end_of_word(code: &str) -> Option<usize> {
    static WORDS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        AhoCorasick::new(words().map(as_read)).expect("the list is far below the matcher's limits")
    });
    // Nobody reads a word into digits alone, unless the word is a number.
    let is_read = |found: &str| {
        !found.bytes().all(|byte| byte.is_ascii_digit()) || words().any(|word| word == found)
    };
    let read = as_read(code);
    let found = WORDS.find_overlapping_iter(&read[..]).find(|found| is_read(&code[found.range()]));
    found.map(|found| found.end())
}

pub fn is_obscene(code: &str) -> bool {
    end_of_word(code).is_some()
}

#[cfg(test)]
mod tests {
    use linkraft_core::alphabet::Alphabet;

    use super::*;

    #[test]
    fn words_are_found_anywhere_in_any_case_and_with_digits_for_letters() {
        for code in ["fuck2", "2piss", "akkk9", "xSh1Tx", "n4zi7", "A55", "x1488x", "2puta"] {
            assert!(is_obscene(code), "{code}");
        }
        for code in ["menu", "0000000", "0000455", "x7Kp2Qa", "fu2ck", "kk2k"] {
            assert!(!is_obscene(code), "{code}");
        }
        assert_eq!(end_of_word("0ass000"), Some(4));
    }

    #[test]
    fn the_list_takes_little_of_a_small_space() {
        let (print, step) = (Alphabet::print(), 1009);
        let sample = (0..print.space(5)).step_by(step).map(|number| print.encode(number, 5));
        let share = sample.filter(|code| is_obscene(code)).count() * step * 1000 / 32_usize.pow(5);
        assert!((1..=15).contains(&share), "{share} in 1,000");
    }
}
