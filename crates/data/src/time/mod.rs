//! Points in time, as integers, and reading them from text.

mod reader;
mod spelling;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use reader::{AmbiguousTimes, TimeFormat, TimeReader};

/// Microseconds since 1970-01-01 UTC.
///
/// Times never pass through `f32`, whose step is 128 seconds at today's dates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(i64);

/// Text or a number that is not a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum InvalidTime {
    #[error("expected a Unix time, a date such as 2024-03-31, or 2024-03-31T18:30:00Z")]
    Unreadable,
    #[error("as Unix seconds this is outside the years -9999 to 9999; is it in milliseconds?")]
    OutOfRange,
    #[error("it is not in the time format `{0}`")]
    OtherFormat(TimeFormat),
    #[error("the calendar has no such day, or the clock no such time")]
    Impossible,
    #[error("its day and month could be in either order; write it as 2024-03-31")]
    Ambiguous,
    #[error("a zone must be UTC or an offset such as +02:00, since names such as CST have several")]
    Zone,
    #[error("a spreadsheet has rounded it; export the column again with all of its digits")]
    Rounded,
}

impl Timestamp {
    /// A second, in the unit of timestamps.
    pub const SECOND: i64 = 1_000_000;
    /// A day, in the unit of timestamps.
    pub const DAY: i64 = 86_400 * Self::SECOND;

    /// From Unix seconds.
    pub fn from_seconds(seconds: i64) -> Result<Self, InvalidTime> {
        Self::checked(seconds.checked_mul(Self::SECOND)).ok_or(InvalidTime::OutOfRange)
    }

    /// From Unix microseconds.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// The time, if it is on the calendar.
    pub(crate) fn checked(micros: Option<i64>) -> Option<Self> {
        micros.filter(|&micros| jiff::Timestamp::from_microsecond(micros).is_ok()).map(Self)
    }

    /// Unix microseconds.
    pub const fn micros(self) -> i64 {
        self.0
    }

    /// Microseconds from `earlier` to this time.
    pub const fn since(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// The nearest microsecond.
pub(crate) const fn micros_of_nanos(nanos: i64) -> i64 {
    nanos.saturating_add(500).div_euclid(1000)
}

/// Reads a setting that is a Unix second, which people may also write as a date or a time.
pub fn second_or_date<'de, D: serde::Deserializer<'de>>(
    setting: D,
) -> Result<Option<i64>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected Unix seconds or a date")]
    enum Written {
        Second(i64),
        Text(String),
    }

    let time = Option::deserialize(setting)?.map(|written| match written {
        Written::Second(second) => Timestamp::from_seconds(second),
        Written::Text(text) => TimeFormat::Seconds.read(&text),
    });
    Ok(time
        .transpose()
        .map_err(serde::de::Error::custom)?
        .map(|time| time.0.div_euclid(Timestamp::SECOND)))
}

/// Reads a time that is clear on its own. Without a zone, a date or time is UTC. A [`TimeReader`]
/// also reads those that only their neighbours explain.
impl FromStr for Timestamp {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        TimeFormat::Auto.read(text)
    }
}

/// ISO 8601, in UTC.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_microsecond(self.0) {
            Ok(time) => write!(f, "{time}"),
            Err(_) => write!(f, "{} microseconds", self.0),
        }
    }
}

impl From<std::time::SystemTime> for Timestamp {
    fn from(time: std::time::SystemTime) -> Self {
        let micros = |span: std::time::Duration| span.as_micros().try_into().unwrap_or(i64::MAX);
        let since = time.duration_since(std::time::UNIX_EPOCH);
        Self(since.map_or_else(|before| -micros(before.duration()), micros))
    }
}
