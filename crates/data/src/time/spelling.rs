//! What one time's text says, before its neighbours or a setting are asked.

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::{InvalidTime, Timestamp, micros_of_nanos};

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
/// Words that add nothing. `m` is the end of `a.m.`.
const FILLERS: [&str; 10] = ["t", "z", "utc", "gmt", "at", "m", "st", "nd", "rd", "th"];
const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];

pub(super) enum Spelling {
    Moment(Timestamp),
    /// In a unit that is yet to be decided.
    Number(Number),
    /// `01-Mar-24`: the usual reading, and the one with the year first.
    ShortYear(Result<Timestamp, InvalidTime>, Option<Timestamp>),
    /// Three numbers whose order is yet to be decided.
    Date(NumericDate),
}

#[derive(Clone, Copy)]
pub(super) struct Number {
    pub whole: i64,
    /// The fraction, in billionths, with the number's sign.
    pub nanos: i64,
    pub decimals: usize,
}

/// A run of digits.
#[derive(Clone, Copy, Default)]
struct Field {
    value: i32,
    digits: usize,
}

pub(super) struct NumericDate {
    fields: [Field; 3],
    /// Written as 31.03.2024, which is never month first.
    pub is_dotted: bool,
    clock: Time,
    offset: Offset,
}

impl NumericDate {
    /// The time, if the year, month and day are at these places.
    pub fn read(&self, places: [usize; 3]) -> Option<Timestamp> {
        let [year, month, day] = places.map(|place| self.fields[place]);
        let year = match year.digits {
            // POSIX's rule.
            2 => year.value + if year.value < 69 { 2000 } else { 1900 },
            4 => year.value,
            _ => return None,
        };
        let small = |field: Field| (field.digits <= 2).then_some(field.value as i8);
        moment(Date::new(year as i16, small(month)?, small(day)?).ok()?, self.clock, self.offset)
    }
}

impl Number {
    /// `31032024` or `3312024`, as two fields and a year.
    pub fn as_fields(self) -> Option<NumericDate> {
        let value = i32::try_from(self.whole)
            .ok()
            .filter(|value| (1_000_000..32_000_000).contains(value))?;
        let fields = [(value / 1_000_000, 2), (value / 10_000 % 100, 2), (value % 10_000, 4)];
        let fields = fields.map(|(value, digits)| Field { value, digits });
        let is_recent = (1970..2100).contains(&fields[2].value);
        is_recent.then_some(NumericDate {
            fields,
            is_dotted: false,
            clock: Time::MIN,
            offset: Offset::UTC,
        })
    }

    /// The time, if this is `yyyymmdd` with any of `hh`, `mm` and `ss` after it.
    pub fn as_date(self) -> Option<Timestamp> {
        let padding = [1, 100, 10_000, 1_000_000].into_iter().find(|&padding| {
            (19_700_101_000_000..21_000_000_000_000).contains(&self.whole.saturating_mul(padding))
        })?;
        let digits = (self.nanos == 0).then_some(self.whole * padding)?;
        let pair = |place: u32| (digits / 100_i64.pow(place) % 100) as i8;
        let date = Date::new((digits / 10_000_000_000) as i16, pair(4), pair(3)).ok()?;
        moment(date, Time::new(pair(2), pair(1), pair(0), 0).ok()?, Offset::UTC)
    }
}

fn moment(date: Date, clock: Time, offset: Offset) -> Option<Timestamp> {
    let whole = Time::new(clock.hour(), clock.minute(), clock.second(), 0).ok()?;
    let micros = offset.to_timestamp(date.to_datetime(whole)).ok()?.as_microsecond();
    Timestamp::checked(micros.checked_add(micros_of_nanos(clock.subsec_nanosecond().into())))
}

impl Spelling {
    pub fn of(text: &str) -> Result<Self, InvalidTime> {
        if let Ok(whole) = text.parse() {
            return Ok(Self::Number(Number { whole, nanos: 0, decimals: 0 }));
        }
        let text = text.trim();
        let is_like_iso = text.as_bytes().get(4) == Some(&b'-')
            || text.starts_with("-00")
            || text.get(8..9) == Some("T");
        if is_like_iso && let Ok(pieces) = Pieces::parse(text) {
            let offset = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
                (None, Some(_)) => return Err(InvalidTime::Zone),
                (offset, _) => offset.unwrap_or(Offset::UTC),
            };
            let time = moment(pieces.date(), pieces.time().unwrap_or_default(), offset);
            return time.map(Self::Moment).ok_or(InvalidTime::Impossible);
        }
        match number(text)? {
            Some(number) => Ok(Self::Number(number)),
            None => Words::default().read(text),
        }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits after a decimal mark, in billionths.
fn billionths(digits: &str) -> i64 {
    let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(9);
    padded.fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
}

/// `1709251200.5`, also with a decimal comma, an exponent or marks between the thousands.
fn number(text: &str) -> Result<Option<Number>, InvalidTime> {
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        let Ok(value) = text.replace(',', ".").parse::<f64>() else { return Ok(None) };
        // A cell that is too narrow for its number is saved as it is shown: 1.70925E+12.
        if text.contains("E+") && mantissa.len() <= 7 && exponent.parse().is_ok_and(|n: u8| n > 5) {
            return Err(InvalidTime::Rounded);
        }
        return Ok(decimal(&value.to_string()));
    }
    let is_mark = |c: &char| ['.', ',', '\''].contains(c) || SPACES.contains(c);
    let Some(mark) = text.chars().find(is_mark) else { return Ok(decimal(text)) };
    let end = text.find(|c| c != mark && is_mark(&c)).unwrap_or(text.len());
    let mut groups = text[..end].split(mark);
    let is_grouped = groups.next().is_some_and(|first| (1..=3).contains(&first.len()))
        && groups.all(|group| group.len() == 3);
    Ok(match text.matches(mark).count() {
        1 if mark == '.' && end == text.len() => decimal(text),
        // 1,234 is a thousand times more in London than in Paris.
        1 if is_grouped && end == text.len() && mark == ',' => None,
        _ if is_grouped => decimal(&text.replace(mark, "")),
        _ => decimal(text),
    })
}

fn decimal(text: &str) -> Option<Number> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let sign = if whole.starts_with('-') { -1 } else { 1 };
    let nanos = is_digits(fraction).then(|| sign * billionths(fraction))?;
    Some(Number { whole: whole.parse().ok()?, nanos, decimals: fraction.len() })
}

/// A date in words and numbers, as spreadsheets, databases and servers write it.
#[derive(Default)]
struct Words {
    fields: [Field; 3],
    count: usize,
    month: Option<Field>,
    is_dotted: bool,
    clock: Option<[i32; 4]>,
    is_afternoon: Option<bool>,
    offset: Option<i32>,
}

/// Takes the characters at the start of `rest` that pass `test`.
fn take<'a>(rest: &mut &'a str, test: fn(&char) -> bool) -> &'a str {
    let (taken, left) = rest.split_at(rest.find(|c| !test(&c)).unwrap_or(rest.len()));
    *rest = left;
    taken
}

/// Takes one of `marks` and the digits after it, if there are any.
fn take_after<'a>(rest: &mut &'a str, marks: &[char]) -> Option<&'a str> {
    let after = rest.strip_prefix(marks);
    *rest = after.filter(|after| after.starts_with(|c: char| c.is_ascii_digit()))?;
    Some(take(rest, char::is_ascii_digit))
}

impl Words {
    fn read(mut self, mut rest: &str) -> Result<Spelling, InvalidTime> {
        while let Some(next) = rest.chars().next() {
            if next.is_ascii_digit() {
                self.digits(&mut rest).ok_or(InvalidTime::Unreadable)?;
            } else if next.is_ascii_alphabetic() {
                self.word(take(&mut rest, char::is_ascii_alphabetic))?;
            } else if self.clock.is_some() && self.offset.is_none() && matches!(next, '+' | '-') {
                let seconds = zone_seconds(&mut rest).ok_or(InvalidTime::Unreadable)?;
                self.offset = Some(if next == '-' { -seconds } else { seconds });
            } else if "-/.,:[]年月日".contains(next) || SPACES.contains(&next) {
                self.is_dotted |= next == '.' && self.count == 1;
                rest = &rest[next.len_utf8()..];
            } else if next == '(' && self.offset.is_some() && rest.ends_with(')') {
                // JavaScript names the zone after its offset.
                break;
            } else {
                return Err(InvalidTime::Unreadable);
            }
        }
        self.finish()
    }

    /// Takes a clock time, or else one of the date's numbers.
    fn digits(&mut self, rest: &mut &str) -> Option<()> {
        let digits = take(rest, char::is_ascii_digit);
        let value = digits.parse().ok()?;
        if digits.len() <= 2
            && self.clock.is_none()
            && let Some(minute) = take_after(rest, &[':'])
        {
            let second = take_after(rest, &[':']);
            let nanos = second.and_then(|_| take_after(rest, &['.', ','])).map_or(0, billionths);
            let pair = |digits: &str| digits.parse().ok().filter(|_| digits.len() == 2);
            self.clock = Some([value, pair(minute)?, second.map_or(Some(0), pair)?, nanos as i32]);
        } else if digits.len() == 8 && self.count == 0 {
            let parts = [(value / 10_000, 4), (value / 100 % 100, 2), (value % 100, 2)];
            (self.fields, self.count) = (parts.map(|(value, digits)| Field { value, digits }), 3);
        } else {
            *self.fields.get_mut(self.count)? = Field { value, digits: digits.len() };
            self.count += 1;
        }
        Some(())
    }

    fn word(&mut self, word: &str) -> Result<(), InvalidTime> {
        let is = |words: &[&str]| words.iter().any(|known| known.eq_ignore_ascii_case(word));
        let starts = |name: &&str| {
            word.len() >= 3 && name.get(..word.len()).is_some_and(|start| is(&[start]))
        };
        if let (Some(month), None) = (MONTHS.iter().position(starts), self.month) {
            self.month = Some(Field { value: month as i32 + 1, digits: 2 });
        } else if self.clock.is_some() && is(&["am", "a", "pm", "p"]) {
            self.is_afternoon = Some(word.starts_with(['p', 'P']));
        } else if !is(&FILLERS) && !WEEKDAYS.iter().any(starts) {
            let is_zone = self.clock.is_some() && word.ends_with('T');
            return Err(if is_zone { InvalidTime::Zone } else { InvalidTime::Unreadable });
        }
        Ok(())
    }

    fn finish(self) -> Result<Spelling, InvalidTime> {
        let [first, second, _] = self.fields;
        let (fields, is_year_first) = match (self.month, self.count) {
            (None, 3) => (self.fields, first.digits == 4),
            (Some(month), 2) if first.digits == 4 => ([first, month, second], true),
            (Some(month), 2) => ([second, month, first], true),
            _ => return Err(InvalidTime::Unreadable),
        };
        let [hour, minute, second, nanos] = self.clock.unwrap_or_default();
        let hour = match self.is_afternoon {
            Some(_) if hour > 12 => return Err(InvalidTime::Impossible),
            Some(is_afternoon) => hour % 12 + if is_afternoon { 12 } else { 0 },
            None => hour,
        };
        let clock = Time::new(hour as i8, minute as i8, second as i8, nanos);
        let (Ok(clock), Ok(offset)) = (clock, Offset::from_seconds(self.offset.unwrap_or(0)))
        else {
            return Err(InvalidTime::Impossible);
        };
        let date = NumericDate { fields, is_dotted: self.is_dotted, clock, offset };
        match is_year_first {
            true if self.month.is_some() && fields[0].digits == 2 => Ok(Spelling::ShortYear(
                date.read([0, 1, 2]).ok_or(InvalidTime::Impossible),
                date.read([2, 1, 0]),
            )),
            true => date.read([0, 1, 2]).map(Spelling::Moment).ok_or(InvalidTime::Impossible),
            false => Ok(Spelling::Date(date)),
        }
    }
}

/// Takes `+2`, `+02`, `+0200` or `+02:00`.
fn zone_seconds(rest: &mut &str) -> Option<i32> {
    let digits = take_after(rest, &['+', '-'])?;
    let (hours, minutes) = match digits.len() {
        1 | 2 => (digits, take_after(rest, &[':']).unwrap_or("0")),
        4 => digits.split_at(2),
        _ => return None,
    };
    let minutes = minutes.parse().ok().filter(|minutes: &i32| *minutes < 60)?;
    Some(hours.parse::<i32>().ok()? * 3600 + minutes * 60)
}
