//! How long a code space lasts, and how easy its codes are to guess.

use serde::Serialize;

use crate::domain::Domain;
use crate::preset::Strategy;
use crate::snowflake;
use crate::time::Time;

const DAYS_PER_YEAR: f64 = 365.25;
const MILLIS_PER_DAY: f64 = 86_400_000.0;

/// The outlook for a domain that makes links at a steady rate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Plan {
    /// How many codes there are.
    pub codes: f64,
    /// Years until they are used up.
    pub years: f64,
    /// How many links the odds below are for.
    pub links: f64,
    /// Guesses for each hit, for someone who knows how the codes are made.
    pub guesses_per_hit: f64,
}

impl Plan {
    /// The plan for `per_day` new links a day, with the odds of a guess once there are `links`.
    pub fn new(domain: &Domain, per_day: f64, links: f64, now: Time) -> Self {
        let codes = domain.space() as f64;
        let links = links.min(codes);
        let days = match domain.strategy {
            Strategy::Snowflake => {
                let end = domain.epoch.millis() + snowflake::LIFETIME_MILLIS;
                (end - now.millis()).max(0) as f64 / MILLIS_PER_DAY
            }
            _ => codes / per_day,
        };
        let guesses_per_hit = match domain.strategy {
            Strategy::Hash | Strategy::Random => codes / links,
            // The permutation is public, so scattered codes can be walked in order too.
            Strategy::Counter => 1.0,
            // One known code gives the machine; what is left to guess is the millisecond.
            Strategy::Snowflake => (MILLIS_PER_DAY / per_day).max(1.0),
        };
        Self { codes, years: days / DAYS_PER_YEAR, links, guesses_per_hit }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preset::Preset;

    fn plan(preset: Preset, per_day: f64, links: f64) -> Plan {
        let domain = Domain::default_one(preset, "https://s.example");
        Plan::new(&domain, per_day, links, snowflake::default_epoch())
    }

    #[test]
    fn seven_characters_last_48_years_at_200_million_a_day() {
        assert_eq!(plan(Preset::Counter, 200e6, 1.0).years.round(), 48.0);
    }

    #[test]
    fn ninety_billion_private_links_are_hit_once_in_nine_million_guesses() {
        assert_eq!((plan(Preset::Private, 50e6, 90e9).guesses_per_hit / 1e6).round(), 9.0);
    }

    #[test]
    fn snowflake_codes_end_with_their_clock_at_any_rate() {
        assert_eq!(plan(Preset::Snowflake, 1.0, 1.0).years.floor(), 69.0);
        assert_eq!(plan(Preset::Snowflake, 1e9, 1.0).years.floor(), 69.0);
    }
}
