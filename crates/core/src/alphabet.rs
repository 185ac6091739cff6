//! Writing numbers as codes of a fixed length.

use rand::{CryptoRng, RngExt};
use serde::{Deserialize, Serialize};

use crate::code::Code;
use crate::problem::Problem;

const BASE62: &str = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const BASE36: &str = "0123456789abcdefghijklmnopqrstuvwxyz";
/// Digits and lower case without `0 o 1 l`, which readers mix up.
const PRINT: &str = "23456789abcdefghijkmnpqrstuvwxyz";
/// Names of alphabets that have no letter twice, and so would pass for the characters of one.
const OTHER_NAMES: [&str; 13] = [
    "base64url",
    "base32hex",
    "binary",
    "decimal",
    "default",
    "emoji",
    "hex",
    "lower",
    "numbers",
    "numeric",
    "octal",
    "urlsafe",
    "words",
];

/// The digits of a code, in ASCII order, so that codes of one length sort as their numbers do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Alphabet(String);

impl Alphabet {
    pub fn base62() -> Self {
        Self(BASE62.into())
    }

    pub fn base36() -> Self {
        Self(BASE36.into())
    }

    pub fn print() -> Self {
        Self(PRINT.into())
    }

    /// An alphabet by name (`base62`, `base36`, `print`), or the characters themselves. A name is
    /// known in any case and with `-` or `_` inside, and one that is not known is refused.
    pub fn named_or_spelled(text: &str) -> Result<Self, Problem> {
        let name = text.trim().to_ascii_lowercase().replace(['-', '_', ' '], "");
        let is_number = |text: &str| text.len() <= 2 && text.parse::<u8>().is_ok();
        match name.as_str() {
            "base62" => Ok(Self::base62()),
            "base36" => Ok(Self::base36()),
            "print" => Ok(Self::print()),
            other
                if OTHER_NAMES.contains(&other)
                    || other.strip_prefix("base").is_some_and(is_number) =>
            {
                let detail = format!(
                    "there is no alphabet named {text:?}; give base62, base36, print, or the characters themselves, in another order if it is these that you mean"
                );
                Err(Problem::invalid("alphabet", detail))
            }
            _ => text.to_owned().try_into(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn has_upper_case(&self) -> bool {
        self.0.bytes().any(|digit| digit.is_ascii_uppercase())
    }

    /// How many codes of this length there are. Exact up to the longest generated code.
    pub fn space(&self, length: u8) -> u128 {
        (self.0.len() as u128).saturating_pow(length.into())
    }

    /// The last `length` digits of `number`, padded with the zero digit.
    pub fn encode(&self, number: u128, length: u8) -> Code {
        let digits = self.0.as_bytes();
        let base = digits.len() as u128;
        let mut text = [0; u8::MAX as usize];
        let text = &mut text[..length.into()];
        let mut rest = number;
        for place in text.iter_mut().rev() {
            // Dividing 128 bits is many times slower, and few codes need it.
            let quotient = u64::try_from(rest)
                .map_or_else(|_| rest / base, |rest| (rest / base as u64).into());
            *place = digits[(rest - quotient * base) as usize];
            rest = quotient;
        }
        Code::from_utf8_lossy(text)
    }

    /// The number that `code` spells, if it has only this alphabet's digits and fits.
    pub fn decode(&self, code: &str) -> Option<u128> {
        code.bytes().try_fold(0_u128, |number, digit| {
            let value = self.0.as_bytes().binary_search(&digit).ok()?;
            number.checked_mul(self.0.len() as u128)?.checked_add(value as u128)
        })
    }

    /// A code in which every digit is equally likely.
    pub fn draw(&self, length: u8, rng: &mut impl CryptoRng) -> Code {
        let space = self.space(length);
        // Numbers past the last whole multiple of the space would favour the low codes.
        let fair = u128::MAX - u128::MAX % space;
        loop {
            let number: u128 = rng.random();
            if number < fair {
                return self.encode(number % space, length);
            }
        }
    }
}

impl TryFrom<String> for Alphabet {
    type Error = Problem;

    fn try_from(characters: String) -> Result<Self, Problem> {
        let refuse = |detail: String| Err(Problem::invalid("alphabet", detail));
        if let Some(odd) =
            characters.chars().find(|c| !c.is_ascii_alphanumeric() && !"-_".contains(*c))
        {
            return refuse(format!(
                "an alphabet has ASCII letters, digits, - and _ only, not {odd:?}"
            ));
        }
        let mut digits: Vec<char> = characters.chars().collect();
        digits.sort_unstable();
        if let Some(pair) = digits.windows(2).find(|pair| pair[0] == pair[1]) {
            return refuse(format!("{:?} is in the alphabet twice", pair[0]));
        }
        if digits.len() < 2 {
            return refuse(
                "an alphabet is base62, base36, print, or at least two characters".into(),
            );
        }
        Ok(Self(digits.into_iter().collect()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn base62_writes_125_as_21() {
        assert_eq!(Alphabet::base62().encode(125, 2), "21");
        assert_eq!(Alphabet::base62().encode(125, 7), "0000021");
    }

    #[test]
    fn the_next_number_gives_the_next_code() {
        let base62 = Alphabet::base62();
        assert_eq!(base62.encode(base62.decode("x7Kp2Qa").unwrap() + 1, 7), "x7Kp2Qb");
    }

    #[test]
    fn print_has_33_554_432_codes_and_no_look_alikes() {
        assert_eq!(Alphabet::print().space(5), 33_554_432);
        assert!(!Alphabet::print().as_str().contains(['0', 'o', '1', 'l']));
    }

    #[test]
    fn a_spelled_alphabet_is_sorted_and_checked() {
        assert_eq!(Alphabet::named_or_spelled("cab").unwrap().as_str(), "abc");
        for bad in ["", "a", "aba", "ab/", "abé"] {
            assert!(Alphabet::named_or_spelled(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_name_is_never_taken_for_its_letters() {
        for name in ["Base62", "BASE62", "base-62", "base_62", " base62 "] {
            assert_eq!(Alphabet::named_or_spelled(name), Ok(Alphabet::base62()), "{name}");
        }
        assert_eq!(Alphabet::named_or_spelled("Print"), Ok(Alphabet::print()));
        for unknown in ["base58", "Base64", "base64url", "hex", "Numeric"] {
            assert!(Alphabet::named_or_spelled(unknown).is_err(), "{unknown}");
        }
    }

    #[test]
    fn drawn_digits_are_even() {
        let base62 = Alphabet::base62();
        let mut rng = rand::rngs::StdRng::seed_from_u64(1);
        let mut counts = [[0.0_f64; 62]; 10];
        for _ in 0..31_000 {
            for (place, digit) in base62.draw(10, &mut rng).bytes().enumerate() {
                counts[place][BASE62.bytes().position(|d| d == digit).unwrap()] += 1.0;
            }
        }
        for place in counts {
            // With 61 degrees of freedom, chance passes 120 once in 100,000 runs. Taking a
            // random byte modulo 62 scores over 250.
            let chi_squared: f64 = place.iter().map(|seen| (seen - 500.0).powi(2) / 500.0).sum();
            assert!(chi_squared < 120.0, "{chi_squared}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn codes_round_trip_and_sort_as_their_numbers(
            name in prop::sample::select(vec!["base62", "base36", "print", "ba", "z-_A0"]),
            length in 1..=20_u8,
            a: u128,
            b: u128,
        ) {
            let alphabet = Alphabet::named_or_spelled(name).unwrap();
            let (a, b) = (a % alphabet.space(length), b % alphabet.space(length));
            let (code_a, code_b) = (alphabet.encode(a, length), alphabet.encode(b, length));
            prop_assert_eq!(code_a.len(), usize::from(length));
            prop_assert_eq!(alphabet.decode(&code_a), Some(a));
            prop_assert_eq!(code_a.cmp(&code_b), a.cmp(&b));
        }
    }
}
