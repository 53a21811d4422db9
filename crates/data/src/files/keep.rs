//! The row filter: conditions such as `event=view,cart` and `rating>=4`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::ReadError;

/// Each sign, and how a value may compare with the bound. Longer signs come first.
const SIGNS: [(&str, &[Ordering]); 7] = [
    (">=", &[Greater, Equal]),
    ("<=", &[Less, Equal]),
    ("!=", &[]),
    ("==", &[]),
    (">", &[Greater]),
    ("<", &[Less]),
    ("=", &[]),
];

pub(super) struct Condition {
    pub column: String,
    test: Test,
}

enum Test {
    /// Whether the value is to be among these or not.
    Among(Vec<(String, Option<f64>)>, bool),
    Compares(f64, &'static [Ordering]),
}

fn number(text: &str) -> Option<f64> {
    let number = text
        .parse()
        .ok()
        .or_else(|| text.contains(',').then(|| text.replace(',', ".").parse().ok())?);
    number.filter(|number: &f64| number.is_finite())
}

impl Condition {
    pub fn parse(text: &str) -> Result<Self, ReadError> {
        let parsed = || {
            let (column, rest) = text.split_at(text.find(['=', '!', '<', '>'])?);
            let (sign, passing) = SIGNS.into_iter().find(|(sign, _)| rest.starts_with(sign))?;
            let values = rest[sign.len()..].split(',').map(str::trim);
            let test = match passing {
                [] => Test::Among(
                    values.map(|value| (value.to_owned(), number(value))).collect(),
                    sign != "!=",
                ),
                _ => Test::Compares(number(rest[sign.len()..].trim())?, passing),
            };
            Some(Self { column: column.trim().to_owned(), test })
        };
        parsed().ok_or_else(|| {
            ReadError::Setting(format!(
                "--keep is {text:?}, but must be like event=view,cart or event!=view or, in \
                 quotes for the shell, \"rating>=4\""
            ))
        })
    }

    /// Whether a row with this value is kept, or `None` if it had to be a number and is not.
    pub fn passes(&self, value: &str) -> Option<bool> {
        match &self.test {
            Test::Among(values, is_wanted) => {
                let is_equal = |(text, bound): &(String, Option<f64>)| {
                    // Long ids are not equal just because they round to one float.
                    text.eq_ignore_ascii_case(value)
                        || (bound.is_some_and(|bound| bound.abs() < 1e15)
                            && *bound == number(value))
                };
                Some(values.iter().any(is_equal) == *is_wanted)
            }
            Test::Compares(..) if value.is_empty() => Some(false),
            Test::Compares(bound, passing) => {
                Some(passing.contains(&number(value)?.partial_cmp(bound)?))
            }
        }
    }
}
