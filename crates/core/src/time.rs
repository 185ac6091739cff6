//! Wall-clock instants, to the microsecond.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An instant in the years 0000 to 9999: RFC 3339 in text, Unix microseconds in binary formats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

const MIN_MICROS: i64 = -62_167_219_200_000_000;
/// The last instant that jiff represents, on 9999-12-30. The day after it, which people write
/// to mean "never", is folded into it.
const MAX_MICROS: i64 = 253_402_207_200_000_000;
const DAY_MICROS: i64 = 86_400_000_000;

impl Time {
    pub fn now() -> Self {
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self(0).plus(since)
    }

    /// The nearest instant in range.
    pub fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(MIN_MICROS, MAX_MICROS))
    }

    pub fn from_millis(millis: i64) -> Self {
        Self::from_micros(millis.saturating_mul(1000))
    }

    pub fn micros(self) -> i64 {
        self.0
    }

    pub fn millis(self) -> i64 {
        self.0.div_euclid(1000)
    }

    /// The UTC day, counted from 1970-01-01.
    pub fn day(self) -> i32 {
        self.0.div_euclid(DAY_MICROS) as i32
    }

    /// `YYYY-MM-DD` for a result of [`Time::day`].
    pub fn date_of_day(day: i32) -> String {
        let mut text = Self::from_micros(i64::from(day).saturating_mul(DAY_MICROS)).to_string();
        text.truncate("YYYY-MM-DD".len());
        text
    }

    pub fn plus(self, span: Duration) -> Self {
        let micros = i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
        Self::from_micros(self.0.saturating_add(micros))
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(stamp: jiff::Timestamp) -> Self {
        Self::from_micros(stamp.as_microsecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_microsecond(self.0).map_err(|_| fmt::Error)?.fmt(f)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected an RFC 3339 time such as 2030-01-31T12:00:00Z")]
pub struct NotATime;

impl FromStr for Time {
    type Err = NotATime;

    fn from_str(text: &str) -> Result<Self, NotATime> {
        let pieces = jiff::fmt::temporal::Pieces::parse(text).map_err(|_| NotATime)?;
        let (time, offset) = pieces.time().zip(pieces.to_numeric_offset()).ok_or(NotATime)?;
        let civil = pieces.date().to_datetime(time);
        let beyond = if civil.year() > 0 { MAX_MICROS } else { MIN_MICROS };
        Ok(offset.to_timestamp(civil).map_or(Self(beyond), Self::from))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self::from_micros)
        }
    }
}

#[cfg(feature = "openapi")]
impl utoipa::PartialSchema for Time {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{KnownFormat, ObjectBuilder, SchemaFormat, Type};
        let format = SchemaFormat::KnownFormat(KnownFormat::DateTime);
        ObjectBuilder::new().schema_type(Type::String).format(Some(format)).into()
    }
}

#[cfg(feature = "openapi")]
impl utoipa::ToSchema for Time {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_offset_is_read_and_utc_is_written() {
        let time: Time = "2024-05-01T12:00:00.25-04:00".parse().unwrap();
        assert_eq!(time.to_string(), "2024-05-01T16:00:00.25Z");
        assert_eq!(Time::date_of_day(time.day()), "2024-05-01");
    }

    #[test]
    fn the_ends_of_the_calendar_stay_printable() {
        let never: Time = "9999-12-31T23:59:59Z".parse().unwrap();
        assert_eq!(never.to_string(), "9999-12-30T22:00:00Z");
        assert_eq!(Time::from_micros(i64::MIN).to_string(), "0000-01-01T00:00:00Z");
    }

    #[test]
    fn a_time_without_a_zone_is_refused() {
        assert!("2024-05-01T12:00:00".parse::<Time>().is_err());
        assert!("2024-05-01".parse::<Time>().is_err());
    }
}
