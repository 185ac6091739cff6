//! The headers that visitors send. There are thousands of different user agents and some
//! referrers, so that a server which counts clicks gains no more from its caches than in real use.

use std::sync::LazyLock;

const VISITORS: usize = 4096;
const PLATFORMS: [&str; 4] = [
    "Windows NT 10.0; Win64; x64",
    "Macintosh; Intel Mac OS X 10_15_7",
    "Linux; Android 10; K",
    "X11; Linux x86_64",
];

/// What follows the code in each visitor's request. A third of them name a referrer.
pub static REQUEST_TAILS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let tail = |visitor: usize| {
        let (platform, major) = (PLATFORMS[visitor % PLATFORMS.len()], 120 + visitor % 21);
        let referrer = match visitor % 3 {
            0 => format!("Referer: https://site{}.example.org/\r\n", visitor % 20),
            _ => String::new(),
        };
        format!(
            " HTTP/1.1\r\nHost: localhost\r\nUser-Agent: Mozilla/5.0 ({platform}) \
             AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{major}.0.{visitor}.0 Safari/537.36\r\n\
             {referrer}\r\n"
        )
    };
    (0..VISITORS).map(tail).collect()
});

/// What follows the code in the request with this serial number.
pub fn request_tail(number: u64) -> &'static str {
    &REQUEST_TAILS[number as usize % VISITORS]
}
