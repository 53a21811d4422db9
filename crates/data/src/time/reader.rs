//! Reading a column of times, where one value can explain another.

use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use super::spelling::{Number, NumericDate, Spelling};
use super::{InvalidTime, Timestamp, micros_of_nanos};

/// A spreadsheet's number for 1970-01-01, and those for 1982 to 2064.
const SHEET_EPOCH: i64 = 25_569;
const SHEET_DAYS: std::ops::Range<i64> = 30_000..60_000;
/// Numbers that are all under this (1980, in seconds) count from some start of their own.
const CALENDAR_SECONDS: i64 = 315_532_800;
const YEAR_2200: Timestamp = Timestamp::from_micros(7_258_118_400 * Timestamp::SECOND);

/// Settles what a time's text leaves open. ISO 8601 and dates with a month's name are read under
/// any of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimeFormat {
    /// A number's size gives its unit, and the dates give their order.
    #[default]
    #[serde(rename = "auto")]
    Auto,
    /// Numbers are Unix seconds.
    #[serde(rename = "s")]
    Seconds,
    /// Numbers are Unix milliseconds.
    #[serde(rename = "ms")]
    Millis,
    /// Numbers are Unix microseconds.
    #[serde(rename = "us")]
    Micros,
    /// Numbers are Unix nanoseconds.
    #[serde(rename = "ns")]
    Nanos,
    /// Numbers are a spreadsheet's days since 1899-12-30.
    #[serde(rename = "spreadsheet")]
    Spreadsheet,
    /// `31/03/2024`.
    #[serde(rename = "dmy")]
    DayFirst,
    /// `03/31/2024`.
    #[serde(rename = "mdy")]
    MonthFirst,
    /// `24/03/31` and `20240331`.
    #[serde(rename = "ymd")]
    YearFirst,
}

use TimeFormat::*;

const ORDERS: [TimeFormat; 3] = [DayFirst, MonthFirst, YearFirst];
/// What numbers are, if they are not Unix times.
const CALENDARS: [TimeFormat; 2] = [YearFirst, Spreadsheet];

impl FromStr for TimeFormat {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.to_lowercase().into_deserializer())
    }
}

impl fmt::Display for TimeFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl TimeFormat {
    /// Reads one time on its own.
    pub fn read(self, text: &str) -> Result<Timestamp, InvalidTime> {
        self.interpret(&Spelling::of(text)?)
    }

    /// Reads a few times that belong together, and on failure says which one is at fault.
    pub fn read_all(self, texts: &[&str]) -> Result<Vec<Timestamp>, AmbiguousTimes> {
        let mut reader = TimeReader::new(self);
        let times = texts.iter().enumerate().map(|(row, text)| {
            reader.read(row, text).map_err(|cause| AmbiguousTimes::Invalid(excerpt(text), cause))
        });
        let mut times = times.collect::<Result<Vec<_>, _>>()?;
        reader.settle(|row, time| times[row] = time)?;
        Ok(times)
    }

    fn interpret(self, spelling: &Spelling) -> Result<Timestamp, InvalidTime> {
        match spelling {
            Spelling::ShortYear(_, Some(time)) if self == YearFirst => Ok(*time),
            Spelling::ShortYear(usual, _) => *usual,
            Spelling::Moment(time) => Ok(*time),
            Spelling::Number(number) => self.number(*number).ok_or(match self {
                Seconds => InvalidTime::OutOfRange,
                _ => InvalidTime::OtherFormat(self),
            }),
            Spelling::Date(date) if ORDERS.contains(&self) => {
                self.date(date).ok_or(InvalidTime::OtherFormat(self))
            }
            Spelling::Date(date) => {
                let mut times = possible_dates(date).into_iter().flatten();
                let first = times.next().ok_or(InvalidTime::Impossible)?;
                times.all(|time| time == first).then_some(first).ok_or(InvalidTime::Ambiguous)
            }
        }
    }

    fn date(self, date: &NumericDate) -> Option<Timestamp> {
        date.read(match self {
            DayFirst => [2, 1, 0],
            MonthFirst => [2, 0, 1],
            _ => [0, 1, 2],
        })
    }

    fn number(self, number: Number) -> Option<Timestamp> {
        let Number { whole, nanos, decimals } = number;
        let scaled = |unit: i64| {
            whole.checked_mul(unit)?.checked_add(micros_of_nanos(nanos * unit / 1_000_000))
        };
        Timestamp::checked(match self {
            Seconds => scaled(1_000_000),
            Millis => scaled(1_000),
            Micros => scaled(1),
            Nanos => Some(micros_of_nanos(whole)),
            // No day has so large a number.
            Spreadsheet if whole >= CALENDAR_SECONDS => return Auto.number(number),
            Spreadsheet => {
                // A spreadsheet keeps milliseconds, but fewer decimals do not reach them.
                let step = if decimals >= 9 { 1_000 } else { Timestamp::SECOND };
                let clock = (nanos * 86_400 / 1_000 + step / 2).div_euclid(step) * step;
                whole.checked_sub(SHEET_EPOCH)?.checked_mul(Timestamp::DAY)?.checked_add(clock)
            }
            YearFirst => return number.as_date(),
            DayFirst | MonthFirst if let Some(date) = number.as_fields() => {
                return self.date(&date);
            }
            Auto | DayFirst | MonthFirst => return unit_of(number).number(number),
        })
    }
}

/// Each unit covers the years 1974 to 5138.
fn unit_of(number: Number) -> TimeFormat {
    match number.whole.unsigned_abs() {
        ..100_000_000_000 => Seconds,
        100_000_000_000..100_000_000_000_000 => Millis,
        100_000_000_000_000..100_000_000_000_000_000 => Micros,
        _ => Nanos,
    }
}

/// The date in each of [`ORDERS`].
fn possible_dates(date: &NumericDate) -> [Option<Timestamp>; 3] {
    let [day_first, month_first, year_first] = ORDERS.map(|order| order.date(date));
    [day_first, month_first.filter(|_| !date.is_dotted || day_first.is_none()), year_first]
}

fn excerpt(text: &str) -> String {
    text.chars().take(60).collect()
}

/// Times that do not say how they are to be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum AmbiguousTimes {
    #[error("{0:?} is not a time: {1}")]
    Invalid(String, InvalidTime),
    #[error(
        "dates such as {0:?} are ambiguous: say in which order their day, month and year are, with \
         --time-format {1} or --time-format {2}"
    )]
    Order(String, TimeFormat, TimeFormat),
    #[error(
        "{0:?} and {1:?} cannot have their day and month in one order: choose --time-format dmy, \
         mdy or ymd, and the rows that do not fit are reported"
    )]
    Orders(String, String),
    #[error(
        "nearly all times look like dates, but {0:?} does not: choose --time-format {1}, or a unit \
         (s, ms, us or ns)"
    )]
    Misfit(String, TimeFormat),
    #[error("the times' unit is not clear from their size: choose --time-format s, ms, us or ns")]
    Unit,
}

/// One way to read the values so far.
#[derive(Clone, Debug, Default)]
struct Reading {
    times: Vec<(usize, Timestamp)>,
    /// The first value that cannot be read this way.
    misfit: Option<String>,
}

impl Reading {
    fn add(&mut self, row: usize, text: &str, time: Option<Timestamp>) {
        match time {
            Some(time) => self.times.push((row, time)),
            None if self.misfit.is_none() => self.misfit = Some(excerpt(text)),
            None => {}
        }
    }
}

/// Reads a column of times in one pass. `03/04/2024` waits for a neighbour such as `13/04/2024`,
/// and `20240331` is a date only if the other numbers are too.
#[derive(Clone, Debug, Default)]
pub struct TimeReader {
    format: TimeFormat,
    orders: [Reading; 3],
    ambiguous: Option<String>,
    calendars: [Reading; 2],
    numbers: usize,
    /// The smallest and the largest unit that numbers had, and the latest time among them.
    range: Option<(u8, u8, Timestamp)>,
}

impl TimeReader {
    /// A reader that has seen nothing.
    pub fn new(format: TimeFormat) -> Self {
        Self { format, ..Self::default() }
    }

    /// The time of `row`, unless [`Self::settle`] corrects it.
    pub fn read(&mut self, row: usize, text: &str) -> Result<Timestamp, InvalidTime> {
        let spelling = Spelling::of(text)?;
        match &spelling {
            Spelling::Date(date) if !ORDERS.contains(&self.format) => {
                let times = possible_dates(date);
                let time = times.into_iter().flatten().next().ok_or(InvalidTime::Impossible)?;
                if self.ambiguous.is_none() && times.iter().flatten().any(|&other| other != time) {
                    self.ambiguous = Some(excerpt(text));
                }
                self.orders.iter_mut().zip(times).for_each(|(way, time)| way.add(row, text, time));
                Ok(time)
            }
            &Spelling::Number(number) if matches!(self.format, Auto | DayFirst | MonthFirst) => {
                let (time, unit) = (self.format.interpret(&spelling)?, unit_of(number) as u8);
                let days = SHEET_DAYS.contains(&number.whole).then(|| Spreadsheet.number(number));
                self.calendars[0].add(row, text, number.as_date());
                self.calendars[1].add(row, text, days.flatten());
                self.numbers += 1;
                self.widen((unit, unit, time));
                Ok(time)
            }
            _ => self.format.interpret(&spelling),
        }
    }

    fn widen(&mut self, other: (u8, u8, Timestamp)) {
        let (smallest, largest, latest) = self.range.unwrap_or(other);
        self.range = Some((smallest.min(other.0), largest.max(other.1), latest.max(other.2)));
    }

    /// Adds what another reader has seen. Its row 0 is this one's `first_row`.
    pub fn append(&mut self, other: Self, first_row: usize) {
        let own = self.orders.iter_mut().chain(&mut self.calendars);
        for (own, other) in own.zip(other.orders.into_iter().chain(other.calendars)) {
            own.times.extend(other.times.into_iter().map(|(row, time)| (first_row + row, time)));
            own.misfit = own.misfit.take().or(other.misfit);
        }
        self.ambiguous = self.ambiguous.take().or(other.ambiguous);
        self.numbers += other.numbers;
        other.range.into_iter().for_each(|range| self.widen(range));
    }

    /// Decides what was open, and calls `correct` with the rows that this concerns. Returns the
    /// format under which any few of these times would be read the same way.
    pub fn settle(
        self,
        mut correct: impl FnMut(usize, Timestamp),
    ) -> Result<TimeFormat, AmbiguousTimes> {
        let (order, calendar) = (self.order()?, self.calendar()?);
        let chosen = order.iter().chain(&calendar);
        chosen.flat_map(|(_, way)| &way.times).for_each(|&(row, time)| correct(row, time));
        let is_counter = |latest: Timestamp| latest.micros() < CALENDAR_SECONDS * Timestamp::SECOND;
        Ok(match (order, calendar, self.range) {
            // A counter that grows through one of the limits between units would be torn apart.
            (_, None, Some((smallest, largest, latest)))
                if smallest < largest && latest > YEAR_2200 =>
            {
                return Err(AmbiguousTimes::Unit);
            }
            (Some((format, _)), ..) | (_, Some((format @ Spreadsheet, _)), _) => format,
            (_, None, Some((.., latest))) if is_counter(latest) => Seconds,
            _ => self.format,
        })
    }

    fn order(&self) -> Result<Option<(TimeFormat, &Reading)>, AmbiguousTimes> {
        if self.orders.iter().all(|way| way.times.is_empty()) {
            return Ok(None);
        }
        let mut fitting =
            ORDERS.into_iter().zip(&self.orders).filter(|(_, way)| way.misfit.is_none());
        let Some((order, way)) = fitting.next() else {
            let [day, month, _] =
                self.orders.each_ref().map(|way| way.misfit.clone().unwrap_or_default());
            return Err(AmbiguousTimes::Orders(day, month));
        };
        match fitting.find(|(_, other)| other.times != way.times) {
            Some((other, _)) => {
                Err(AmbiguousTimes::Order(self.ambiguous.clone().unwrap_or_default(), order, other))
            }
            None => Ok(Some((order, way))),
        }
    }

    fn calendar(&self) -> Result<Option<(TimeFormat, &Reading)>, AmbiguousTimes> {
        let mut ways = CALENDARS.into_iter().zip(&self.calendars);
        match ways.find(|(_, way)| way.times.len() * 10 > self.numbers * 9) {
            Some((format, Reading { misfit: Some(text), .. })) => {
                Err(AmbiguousTimes::Misfit(text.clone(), format))
            }
            found => Ok(found),
        }
    }
}
