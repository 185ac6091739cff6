//! New URLs of about 100 bytes, shaped like those that people shorten: a few busy hosts and many
//! rare ones, a slug from a large vocabulary, an opaque id, and often a campaign's query.

use std::sync::LazyLock;

use rand::RngExt;
use rand::distr::Alphanumeric;
use rand::rngs::SmallRng;

const WORD_COUNT: usize = 1 << 14;
const QUERIES: [&str; 4] = ["", "?ref=", "?utm_source=", "?utm_medium=social&utm_campaign="];

static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut rng: SmallRng = rand::SeedableRng::seed_from_u64(1);
    let word = |_| {
        let letters = (0..rng.random_range(3..10)).map(|place| {
            let from: &[u8] = if place % 2 == 0 { b"bcdfghjklmnprstvwz" } else { b"aeiouy" };
            char::from(from[rng.random_range(..from.len())])
        });
        letters.collect()
    };
    (0..WORD_COUNT).map(word).collect()
});

/// A source of URLs that no other source repeats. They need no escaping in JSON or in nginx's
/// configuration.
pub struct Urls(SmallRng);

impl Urls {
    pub fn new() -> Self {
        Self(rand::make_rng())
    }

    pub fn fresh(&mut self) -> String {
        let mut url = String::with_capacity(128);
        self.append(&mut url);
        url
    }

    pub fn append(&mut self, out: &mut String) {
        let query = QUERIES[self.0.random_range(..QUERIES.len())];
        let value = if query.is_empty() { "" } else { self.word() };
        let slug_end = out.len() + self.0.random_range(68..100) - query.len() - value.len();
        out.extend(["https://", self.word(), ".example.com/", self.word(), "/"]);
        while out.len() < slug_end {
            out.extend([self.word(), "-"]);
        }
        self.append_id(12, out);
        out.extend([query, value]);
    }

    pub fn append_id(&mut self, length: usize, out: &mut String) {
        out.extend((0..length).map(|_| char::from(self.0.sample(Alphanumeric))));
    }

    /// Early words are the likelier ones.
    fn word(&mut self) -> &'static str {
        let among = self.0.random_range(1..=WORD_COUNT);
        &WORDS[self.0.random_range(..among)]
    }
}
