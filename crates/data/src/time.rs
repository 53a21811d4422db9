//! Points in time, as integers.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Microseconds since 1970-01-01 UTC.
///
/// Times never pass through `f32`, whose step is 128 seconds at today's dates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(i64);

/// Text or a number that is not a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidTime {
    /// See the message.
    #[error("expected Unix seconds, a date such as 2024-03-31, or 2024-03-31T18:30:00Z")]
    Unreadable,
    /// See the message.
    #[error("as Unix seconds this is outside the years -9999 to 9999; is it in milliseconds?")]
    OutOfRange,
}

impl Timestamp {
    /// A second, in the unit of timestamps.
    pub const SECOND: i64 = 1_000_000;
    /// A day, in the unit of timestamps.
    pub const DAY: i64 = 86_400 * Self::SECOND;

    /// From Unix seconds.
    pub fn from_seconds(seconds: i64) -> Result<Self, InvalidTime> {
        let time = jiff::Timestamp::from_second(seconds).map_err(|_| InvalidTime::OutOfRange)?;
        Ok(Self(time.as_microsecond()))
    }

    /// From Unix microseconds.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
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

/// Reads Unix seconds or ISO 8601. Without a zone, a date or time is UTC.
impl FromStr for Timestamp {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        if let Ok(seconds) = text.parse() {
            return Self::from_seconds(seconds);
        }
        let pieces =
            jiff::fmt::temporal::Pieces::parse(text).map_err(|_| InvalidTime::Unreadable)?;
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let offset = pieces.to_numeric_offset().unwrap_or(jiff::tz::Offset::UTC);
        let time = offset.to_timestamp(civil).map_err(|_| InvalidTime::OutOfRange)?;
        Ok(Self(time.as_microsecond()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_moment_agree() {
        let spellings =
            ["1513468800", "2017-12-17", "2017-12-17T00:00:00Z", "2017-12-17 02:00:00+02:00"];
        for text in spellings {
            assert_eq!(text.parse(), Timestamp::from_seconds(1_513_468_800), "{text}");
        }
    }

    #[test]
    fn milliseconds_and_words_are_refused() {
        assert_eq!("1700000000000".parse::<Timestamp>(), Err(InvalidTime::OutOfRange));
        for text in ["", "soon", "2017-02-30", "03/04/2024"] {
            assert_eq!(text.parse::<Timestamp>(), Err(InvalidTime::Unreadable), "{text}");
        }
    }
}
