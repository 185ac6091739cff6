//! What little is taken from a visitor's headers: a kind of agent and a referrer's host.

use linkraft_schema::clicks::Agent;
use woothee::parser::Parser;

/// What marks a bot that the Crawlerdex list lacks, or takes for a plain tool, in lower case. Word
/// and Outlook fetch a link themselves before they hand it to the browser.
const BOT_PATTERNS: [&str; 16] = [
    "bot/",
    "bot;",
    "bot)",
    "-bot",
    "crawler",
    "spider",
    "preview",
    "+http",
    "akkoma",
    "bluesky",
    "google-pagerenderer",
    "mattermost",
    "ms-office",
    "microsoft office",
    "microsoft outlook",
    "macoutlook/",
];
/// Only this much of a header is looked at, which bounds the time that it can take.
const USER_AGENT_BYTES: usize = 512;

/// Builds the matcher for the list of bots, which takes longer than a visitor should wait.
pub fn load_bot_list() {
    iscrawl::crawler_info("");
}

/// Command-line tools and HTTP libraries are not bots: someone is following the link with them.
fn is_listed_bot(user_agent: &str) -> bool {
    iscrawl::crawler_info(user_agent)
        .is_some_and(|listed| listed.tags.iter().any(|tag| tag != "http-library"))
}

pub fn agent_of(user_agent: &[u8]) -> Agent {
    let text = String::from_utf8_lossy(&user_agent[..user_agent.len().min(USER_AGENT_BYTES)]);
    let lower = text.to_ascii_lowercase();
    let category = Parser::new().parse(&text).map_or("", |parsed| parsed.category);
    // Cubot is a maker of phones, whose name would match the patterns for bots.
    let matches = |pattern: &&str| lower.contains(*pattern) && !lower.contains("cubot");
    if category == "crawler" || is_listed_bot(&text) || BOT_PATTERNS.iter().any(matches) {
        return Agent::Bot;
    }
    let is_tablet = lower.contains("ipad")
        || lower.contains("tablet")
        || (lower.contains("android") && !lower.contains("mobile"));
    match category {
        "smartphone" | "mobilephone" if is_tablet => Agent::Tablet,
        "smartphone" | "mobilephone" => Agent::Mobile,
        "pc" => Agent::Desktop,
        _ => Agent::Other,
    }
}

/// The host of a `Referer`, in the case that it was sent in.
pub fn referrer_host(referrer: &[u8]) -> Option<&str> {
    let start = referrer.windows(3).take(32).position(|bytes| bytes == b"://")? + 3;
    let authority = referrer[start..].split(|byte| b"/?#".contains(byte)).next()?;
    let host = authority.rsplit(|&byte| byte == b'@').next()?.split(|&byte| byte == b':').next()?;
    let is_a_name = (1..=253).contains(&host.len())
        && host.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(byte));
    std::str::from_utf8(host).ok().filter(|_| is_a_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_are_told_from_bots_and_sorted_by_device() {
        let chrome = "AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0";
        let safari =
            "AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1";
        for (agent, expected) in [
            (
                format!("Mozilla/5.0 (Windows NT 10.0; Win64; x64) {chrome} Safari/537.36"),
                Agent::Desktop,
            ),
            (
                format!("Mozilla/5.0 (Linux; Android 10; K) {chrome} Mobile Safari/537.36"),
                Agent::Mobile,
            ),
            (
                format!("Mozilla/5.0 (Linux; Android 9; CUBOT) {chrome} Mobile Safari/537.36"),
                Agent::Mobile,
            ),
            (format!("Mozilla/5.0 (Linux; Android 10; K) {chrome} Safari/537.36"), Agent::Tablet),
            (
                format!("Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) {safari}"),
                Agent::Mobile,
            ),
            (format!("Mozilla/5.0 (iPad; CPU OS 17_5 like Mac OS X) {safari}"), Agent::Tablet),
            ("curl/8.5.0".into(), Agent::Other),
            ("python-requests/2.31.0".into(), Agent::Other),
            ("Go-http-client/1.1".into(), Agent::Other),
            (String::new(), Agent::Other),
            ("Mozilla/4.0 (compatible; ms-office; MSOffice 16)".into(), Agent::Bot),
            ("Microsoft Office Existence Discovery".into(), Agent::Bot),
            ("Barracuda Sentinel (EE)".into(), Agent::Bot),
            (format!("Mozilla/5.0 (X11) {}", chrome.replace("Chr", "HeadlessChr")), Agent::Bot),
            ("Viber".into(), Agent::Bot),
            ("Slack-ImgProxy".into(), Agent::Bot),
            ("meta-externalagent/1.1".into(), Agent::Bot),
            ("facebookcatalog/1.0".into(), Agent::Bot),
            ("http.rb/5.1.1 (Mastodon/4.2.0; +https://social.example/)".into(), Agent::Bot),
            ("Mozilla/5.0 (compatible; Googlebot/2.1)".into(), Agent::Bot),
            ("Mozilla/5.0 (compatible; Discordbot/2.0)".into(), Agent::Bot),
            ("Slackbot-LinkExpanding 1.0".into(), Agent::Bot),
            ("WhatsApp/2.23.20.0".into(), Agent::Bot),
            ("TelegramBot (like TwitterBot)".into(), Agent::Bot),
            ("facebookexternalhit/1.1 Facebot Twitterbot/1.0".into(), Agent::Bot),
            ("Mozilla/5.0 (Windows NT 6.1; WOW64) SkypeUriPreview Preview/0.5".into(), Agent::Bot),
        ] {
            assert_eq!(agent_of(agent.as_bytes()), expected, "{agent}");
        }
    }

    #[test]
    fn only_a_referrers_host_is_kept() {
        assert_eq!(
            referrer_host(b"https://me:secret@news.example:8443/a?b=c://d"),
            Some("news.example")
        );
        assert_eq!(referrer_host(b"android-app://com.example.app/"), Some("com.example.app"));
        for odd in ["", "news.example", "https://", "https://<b>/", "https://(direct)/"] {
            assert_eq!(referrer_host(odd.as_bytes()), None, "{odd}");
        }
    }
}
