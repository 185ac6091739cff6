//! The commands that need no server: `linkraft plan` and `linkraft decode`.

use anyhow::{Context, Result};
use linkraft_client::{NewDomain, Preset, Strategy, Time};
use linkraft_core::domain::Domain;
use linkraft_core::plan::Plan;
use linkraft_core::snowflake::{self, Parts};

use super::domain::Codes;
use crate::hosts::ShortUrl;
use crate::output::{self, Output, rounded};
use crate::{Usage, dates};

const DAYS_PER_YEAR: f64 = 365.25;
/// A domain needs one, and no figure depends on it.
const HOST: &str = "s.example";

#[derive(clap::Args)]
pub struct PlanArgs {
    /// New links a day: 200, 73k, 200m, 2e8
    #[arg(long, value_name = "N", value_parser = amount)]
    per_day: f64,
    /// Give the odds of a guess after this many years
    #[arg(long, value_name = "N", default_value = "5", value_parser = amount)]
    years: f64,
    /// Give the odds of a guess with this many links
    #[arg(long, value_name = "N", value_parser = amount, conflicts_with = "years")]
    links: Option<f64>,
    #[command(flatten)]
    codes: Codes,
}

#[derive(clap::Args)]
pub struct DecodeArgs {
    /// A Snowflake code, or a whole short URL
    code: String,
    /// The domain's epoch [default: 2026-01-01]
    #[arg(long, value_name = "TIME", value_parser = dates::flag)]
    epoch: Option<Time>,
    /// The domain's alphabet [default: base62]
    #[arg(long)]
    alphabet: Option<String>,
}

fn amount(text: &str) -> Result<f64, &'static str> {
    // A comma before anything but three digits may be a decimal point.
    let grouped = text
        .split(',')
        .skip(1)
        .all(|group| group.bytes().take_while(u8::is_ascii_digit).count() == 3);
    let text = text.to_lowercase().replace(['_', ',', ' '], "");
    let units = [("k", 1e3), ("m", 1e6), ("million", 1e6), ("b", 1e9), ("billion", 1e9), ("", 1.0)];
    let number = units
        .into_iter()
        .find_map(|(unit, size)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size));
    let number = number.filter(|&number| grouped && number > 0.0 && number.is_finite());
    number.ok_or("expected a number above zero, such as 200, 73k, 200m or 90b")
}

fn checked(request: &NewDomain) -> Result<Domain, Usage> {
    Domain::new(1, request, Time::now()).map_err(|problem| Usage(problem.detail))
}

pub fn plan(args: PlanArgs, out: &Output) -> Result<()> {
    let domain = checked(&args.codes.for_host(HOST.into()))?;
    let links = args.links.unwrap_or(args.per_day * DAYS_PER_YEAR * args.years).max(1.0);
    let plan = Plan::new(&domain, args.per_day, links, Time::now());
    let lasts = match plan.years {
        ..1.0 => format!("{:.1} days", plan.years * DAYS_PER_YEAR),
        ..10.0 => format!("{:.1} years", plan.years),
        years => format!("{} years", rounded(years)),
    };
    let rate = match domain.strategy {
        Strategy::Snowflake => "until the 41 bits of time run out".into(),
        _ if args.per_day < 10.0 => format!("at {} a day", args.per_day),
        _ => format!("at {} a day", rounded(args.per_day)),
    };
    let odds = match domain.strategy {
        Strategy::Counter => {
            "every guess hits: whoever knows one code can count to the others".into()
        }
        Strategy::Snowflake => format!(
            "1 in {} hits, for someone who has seen one code",
            rounded(plan.guesses_per_hit)
        ),
        _ => format!(
            "1 in {} hits, with {} links",
            rounded(plan.guesses_per_hit),
            rounded(plan.links)
        ),
    };
    let (length, digits) = (domain.length(), domain.alphabet.as_str().len());
    let lines = [
        ("strategy", format!("{}, {length} characters out of {digits}", domain.strategy)),
        ("codes", rounded(plan.codes)),
        ("they last", format!("{lasts}, {rate}")),
        ("guessing", odds),
    ];
    out.show(&plan, || output::fields(lines.map(|(name, value)| (name, Some(value)))))
}

pub fn decode(args: DecodeArgs, out: &Output) -> Result<()> {
    let request = NewDomain { alphabet: args.alphabet, ..NewDomain::new(HOST, Preset::Snowflake) };
    let (domain, length) = checked(&request).map(|domain| (domain.clone(), domain.length()))?;
    let code = ShortUrl::parse(args.code.trim()).path.rsplit('/').next().unwrap_or_default();
    let id = domain
        .alphabet
        .decode(code)
        .filter(|&id| id < snowflake::SPACE && code.len() >= length.into());
    let id = id.with_context(|| {
        format!("{code:?} is not a Snowflake code, which spells a 63-bit number in {length} characters of its alphabet")
    })?;
    let parts = Parts::of(id as u64, args.epoch.unwrap_or(domain.epoch));
    out.show(&parts, || {
        output::fields([
            ("time", Some(parts.time.to_string())),
            ("machine", Some(parts.machine.to_string())),
            ("sequence", Some(parts.sequence.to_string())),
        ])
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_people_write_them() {
        for text in
            ["200000000", "200,000,000", "200_000_000", "2e8", "200M", "200 million", "0.2b"]
        {
            assert_eq!(amount(text), Ok(2e8), "{text}");
        }
        for text in ["0", "-1", "inf", "NaN", "1,5m", "many"] {
            assert!(amount(text).is_err(), "{text}");
        }
    }
}
