//! Dates as people, spreadsheets and other shorteners spell them. A time without a zone is UTC.

use jiff::civil::{self, Date};
use jiff::tz::Offset;
use jiff::{Span, Timestamp};
use linkraft_client::Time;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// 1970-01-01 as spreadsheets count days.
const SERIAL_OF_1970: f64 = 25_569.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    /// 31/01/2024
    #[value(alias = "day-first")]
    Dmy,
    /// 01/31/2024
    #[value(alias = "month-first")]
    Mdy,
}

/// What a spelling can mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Plain(Time),
    /// Only one order of day and month gives a date, which tells how its neighbours are meant.
    Only(Order, Time),
    Either {
        dmy: Time,
        mdy: Time,
    },
}

impl Reading {
    /// `None` where the order is needed and not given, or is not the one given.
    pub fn in_order(self, order: Option<Order>) -> Option<Time> {
        match (self, order) {
            (Self::Plain(time) | Self::Only(_, time), None) | (Self::Plain(time), _) => Some(time),
            (Self::Only(only, time), Some(order)) => (only == order).then_some(time),
            (Self::Either { dmy, mdy }, order) => {
                order.map(|order| if order == Order::Dmy { dmy } else { mdy })
            }
        }
    }
}

/// A time on the command line: a date, or a span from now such as `30d`.
pub fn flag(text: &str) -> Result<Time, String> {
    let later = |span: Span| Offset::UTC.to_datetime(Timestamp::now()).checked_add(span).ok();
    let from_now = text.parse().ok().filter(|_| !text.contains(':')).and_then(later);
    let from_now = from_now.and_then(|time| Offset::UTC.to_timestamp(time).ok()).map(Time::from);
    let time = from_now.or_else(|| spelled(text)?.in_order(None));
    time.ok_or("expected a time such as 2030-01-31 or 2030-01-31T12:00:00Z, or a span from now such as 12h or 30d".into())
}

/// A time in a file, where it may also be a number.
pub fn read(text: &str) -> Option<Reading> {
    if !text.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte)) {
        return spelled(text);
    }
    let Ok(number) = text.replace(',', ".").parse::<f64>() else { return spelled(text) };
    let millis = match number {
        // A spreadsheet's days. It keeps too few digits for parts of a second.
        SERIAL_OF_1970..1e5 => ((number - SERIAL_OF_1970) * 86_400.0).round() * 1e3,
        1e7..1e8 => return spelled(&format!("{}-{}-{}", &text[..4], &text[4..6], &text[6..])),
        1e8..1e11 => number * 1e3,
        1e11..1e14 => number,
        _ => return None,
    };
    Some(Reading::Plain(Time::from_millis(millis.round() as i64)))
}

fn spelled(text: &str) -> Option<Reading> {
    if let Ok(time) = text.parse() {
        return Some(Reading::Plain(time));
    }
    // The fast way for 2024-05-01 12:00:00, the next most common spelling.
    if let Ok(time) = format!("{text}Z").parse() {
        return Some(Reading::Plain(time));
    }
    let text = text.to_lowercase();
    let (date, clock) = match text.find(':') {
        Some(colon) => text.split_at(text[..colon].trim_end_matches(is_digit).len()),
        None => (text.as_str(), "0:00"),
    };
    let (time, offset) = clock_and_zone(clock)?;
    let at = |year: &str, month: &str, day: &str| {
        // No link is older than this century, and many expire in 2099.
        let century = match year.len() {
            2 => 2000,
            4 => 0,
            _ => return None,
        };
        let named = MONTHS.iter().position(|name| abbreviates(month, name));
        let month = named.map(|index| index as i8 + 1).or_else(|| month.parse().ok())?;
        let day = day.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h']).parse().ok()?;
        let date = Date::new(year.parse::<i16>().ok()? + century, month, day).ok()?;
        // Time's own parser knows the ends of the calendar.
        let utc: Time = format!("{}Z", date.to_datetime(time)).parse().ok()?;
        Some(Time::from_micros(utc.micros() - i64::from(offset) * 1_000_000))
    };
    let is_filler = |word: &str| {
        matches!(word, "" | "at") || WEEKDAYS.iter().any(|name| abbreviates(word, name))
    };
    let words = date.strip_suffix('t').filter(|date| date.ends_with(is_digit)).unwrap_or(date);
    let words = words.split(|c: char| c.is_whitespace() || "-/.,".contains(c));
    let words: Vec<&str> = words.filter(|word| !is_filler(word)).collect();
    let &[first, second, third] = words.as_slice() else { return None };
    let plain = match (first.starts_with(is_digit), second.starts_with(is_digit)) {
        (false, _) => at(third, first, second),
        _ if first.len() == 4 && first.chars().all(is_digit) => at(first, second, third),
        (true, false) => at(third, second, first),
        // 24-05-01 could as well start with its year.
        _ if date.contains('-') && third.len() == 2 => None,
        // Nobody who writes dots puts the month first.
        _ if date.starts_with(&format!("{first}.")) => at(third, second, first),
        _ => {
            return match (at(third, second, first), at(third, first, second)) {
                (Some(dmy), Some(mdy)) if dmy == mdy => Some(Reading::Plain(dmy)),
                (Some(dmy), Some(mdy)) => Some(Reading::Either { dmy, mdy }),
                (Some(time), None) => Some(Reading::Only(Order::Dmy, time)),
                (None, time) => time.map(|time| Reading::Only(Order::Mdy, time)),
            };
        }
    };
    plain.map(Reading::Plain)
}

/// Reads `9:05`, `09:05:30.25 pm` or `09:05 utc+02:00`, with the zone in seconds east.
fn clock_and_zone(text: &str) -> Option<(civil::Time, i32)> {
    let rest = text.trim_start_matches(|c: char| is_digit(c) || ":.,".contains(c));
    let (hour, minutes) = text[..text.len() - rest.len()].split_once(':')?;
    let (mut hour, mut rest): (u8, &str) = (hour.parse().ok()?, rest.trim());
    for (mark, from) in [("am", 0), ("a.m.", 0), ("pm", 12), ("p.m.", 12)] {
        if let Some(after) = rest.strip_prefix(mark).filter(|_| (1..=12).contains(&hour)) {
            (hour, rest) = (hour % 12 + from, after.trim());
        }
    }
    let time = format!("{hour:02}:{minutes}").parse().ok()?;
    let zone = rest.trim_start_matches("utc").trim_start_matches("gmt");
    let zone = zone.trim_end_matches("utc").trim();
    if matches!(zone, "" | "z") {
        return Some((time, 0));
    }
    let midnight: Time = format!("1970-01-01T00:00{zone}").parse().ok()?;
    Some((time, -(midnight.millis() / 1000) as i32))
}

fn abbreviates(word: &str, name: &str) -> bool {
    word.len() >= 3 && name.starts_with(word)
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str) -> Time {
        text.parse().unwrap()
    }

    #[test]
    fn every_spelling_of_one_instant_gives_it() {
        for text in [
            "2024-05-01T13:30:00Z",
            "2024-05-01T09:30:00.000-0400",
            "2024-05-01 13:30:00",
            "2024-05-01 13:30",
            "2024-05-01 13:30:00 +0000 UTC",
            "2024/05/01 19:00:00+05:30",
            "2024/5/1 1:30 PM",
            "01.05.2024 13:30",
            "1.5.24, 13:30:00",
            "1 May 2024 13:30",
            "01-May-24 13:30",
            "May 1st, 2024 at 1:30\u{202f}p.m.",
            "Wed, 01 May 2024 13:30:00 GMT",
            "Wed May 01 2024 15:30:00 GMT+0200",
            "45413.5625",
            "45413,5625",
            "1714570200",
            "1714570200000",
        ] {
            assert_eq!(read(text), Some(Reading::Plain(time("2024-05-01T13:30:00Z"))), "{text}");
        }
        assert_eq!(read("20240501"), read("2024-05-01 12:00 am"));
    }

    #[test]
    fn day_and_month_are_not_guessed() {
        let (may, january) = (time("2024-05-01T00:00:00Z"), time("2024-01-05T00:00:00Z"));
        assert_eq!(read("01/05/2024"), Some(Reading::Either { dmy: may, mdy: january }));
        let only = read("5/13/24").unwrap();
        assert_eq!(only, Reading::Only(Order::Mdy, time("2024-05-13T00:00:00Z")));
        assert_eq!(only.in_order(Some(Order::Dmy)), None);
        assert!(flag("01/05/2030").is_err());
    }

    #[test]
    fn what_is_no_date_or_has_an_unknown_zone_is_refused() {
        for text in [
            "",
            "7",
            "soon",
            "2024-02-30",
            "24-05-01",
            "1.71E+09",
            "2024-05-01 12:00 CEST",
            "é:é",
            "1/1/32767",
            "12:00",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn a_flag_takes_a_span_from_now_but_no_bare_number() {
        let ahead = flag("30d").unwrap().day() - Time::now().day();
        assert!((29..=30).contains(&ahead), "{ahead}");
        assert_eq!(flag("2030-01-31"), Ok(time("2030-01-31T00:00:00Z")));
        assert!(flag("45413").is_err() && flag("12:00:00").is_err());
    }
}
