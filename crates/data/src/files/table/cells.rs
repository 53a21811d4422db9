//! Decoded columns, a row at a time.

use std::fmt::Write;
use std::path::Path;

use polars_core::prelude::*;
use polars_core::utils::arrow::array::Utf8ViewArray;

use crate::Timestamp;
use crate::files::ReadError;
use crate::files::formats::excerpt;
use crate::files::records::{Records, is_blank};
use crate::time::micros_of_nanos;

/// One column of some rows.
pub(super) enum Cells {
    Text(Utf8ViewArray),
    /// Of a type that says its own unit. Those off the calendar are missing.
    Times(Vec<Option<Timestamp>>),
}

/// A value. A missing one is empty text.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Text(&'a str),
    Time(Timestamp),
}

impl<'a> Cell<'a> {
    pub fn text(self) -> std::borrow::Cow<'a, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Time(time) => time.to_string().into(),
        }
    }
}

impl Cells {
    /// Whether a column of this type has one value for each row.
    pub fn can_read(kind: &DataType) -> bool {
        use DataType::*;
        kind.is_primitive_numeric()
            || matches!(
                kind,
                String
                    | Binary
                    | Boolean
                    | Date
                    | Datetime(..)
                    | Decimal(..)
                    | Categorical(..)
                    | Enum(..)
                    | Null
            )
    }

    pub fn of(column: &Column) -> PolarsResult<Self> {
        let series = column.as_materialized_series();
        let times = |micros: fn(i64) -> Option<i64>| {
            let numbers = series.to_physical_repr().cast(&DataType::Int64)?;
            let times =
                numbers.i64()?.iter().map(|number| Timestamp::checked(number.and_then(micros)));
            Ok(Self::Times(times.collect()))
        };
        let text = match series.dtype() {
            DataType::Date => return times(|days| days.checked_mul(Timestamp::DAY)),
            DataType::Datetime(TimeUnit::Milliseconds, _) => {
                return times(|ms| ms.checked_mul(1000));
            }
            DataType::Datetime(TimeUnit::Microseconds, _) => return times(Some),
            DataType::Datetime(TimeUnit::Nanoseconds, _) => {
                return times(|ns| Some(micros_of_nanos(ns)));
            }
            DataType::Int32 => integers(series.i32()?),
            DataType::Int64 => integers(series.i64()?),
            DataType::UInt32 => integers(series.u32()?),
            DataType::UInt64 => integers(series.u64()?),
            // One missing value makes pandas store the id 7 as 7.0. Rust writes that as 7.
            kind if kind.is_float() => {
                written(series.cast(&DataType::Float64)?.f64()?.iter(), |text, number| {
                    let _ = (!number.is_nan()).then(|| write!(text, "{number}"));
                })
            }
            DataType::Binary => {
                let values = series.binary()?;
                let is_text = values.iter().flatten().all(|bytes| str::from_utf8(bytes).is_ok());
                written(values.iter(), |text, bytes| text.push_str(&binary(bytes, is_text)))
            }
            _ => series.cast(&DataType::String)?.str()?.clone(),
        };
        Ok(Self::Text(text.rechunk().downcast_as_array().clone()))
    }

    #[inline]
    pub fn get(&self, row: usize) -> Cell<'_> {
        match self {
            Self::Text(values) => Cell::Text(values.get(row).unwrap_or_default()),
            Self::Times(times) => times[row].map_or(Cell::Text(""), Cell::Time),
        }
    }
}

/// Bytes that are text, or else a UUID or a hash in hexadecimal.
fn binary(bytes: &[u8], is_text: bool) -> String {
    match bytes.len() {
        _ if is_text => String::from_utf8_lossy(bytes).into_owned(),
        16 => [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-"),
        _ => hex::encode(bytes),
    }
}

fn integers<T: PolarsNumericType<Native: itoa::Integer>>(
    values: &ChunkedArray<T>,
) -> StringChunked {
    written(values.iter(), |text, number| text.push_str(itoa::Buffer::new().format(number)))
}

fn written<T>(
    values: impl Iterator<Item = Option<T>>,
    write: impl Fn(&mut String, T),
) -> StringChunked {
    let (mut builder, mut text) =
        (StringChunkedBuilder::new(PlSmallStr::EMPTY, values.size_hint().0), String::new());
    for value in values {
        text.clear();
        value.into_iter().for_each(|value| write(&mut text, value));
        builder.append_value(&text);
    }
    builder.finish()
}

/// Where some decoded rows came from.
#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    /// Records from this one on, and whether spaces around their cells are layout.
    Text { records: &'a Records, first: usize, is_padded: bool },
    /// Rows from this one on.
    Stored { first: usize },
}

/// One row's cells in the columns that were asked for.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(super) path: &'a Path,
    pub(super) place: Place<'a>,
    pub(super) cells: &'a [Cells],
    pub(super) index: usize,
}

impl<'a> Row<'a> {
    /// The cell in the `n`th of those columns.
    #[inline]
    pub fn cell(&self, n: usize) -> Cell<'a> {
        match (self.cells[n].get(self.index), self.place) {
            (Cell::Text(text), Place::Text { records, first, is_padded: true }) => {
                Cell::Text(super::delimited::unpadded(text, || records.get(first + self.index)))
            }
            (cell, _) => cell,
        }
    }

    /// Whether `text`, from this row, had bytes that are not UTF-8.
    pub fn is_garbled(&self, text: &str) -> bool {
        matches!(self.place, Place::Text { records, first, .. } if !records.is_utf8
            && text.contains(char::REPLACEMENT_CHARACTER)
            && str::from_utf8(records.get(first + self.index)).is_err())
    }

    /// Whether the row has nothing in any column.
    pub fn is_blank(&self) -> bool {
        match self.place {
            Place::Text { records, first, .. } => is_blank(records.get(first + self.index)),
            Place::Stored { .. } => false,
        }
    }

    /// Whether it is from CSV or a relative.
    pub fn is_delimited(&self) -> bool {
        matches!(self.place, Place::Text { is_padded: true, .. })
    }

    /// Whether the file ends inside this row's line.
    pub fn is_unended(&self) -> bool {
        matches!(self.place, Place::Text { records, first, .. } if records.is_unended(first + self.index))
    }

    /// The start of its line, for a message.
    pub fn quoted(&self) -> String {
        match self.place {
            Place::Text { records, first, .. } => {
                format!(", in {}", excerpt(records.get(first + self.index).trim_ascii()))
            }
            Place::Stored { .. } => String::new(),
        }
    }

    /// An error that says where the row is.
    pub fn fault(&self, problem: String) -> ReadError {
        let path = self.path.to_owned();
        match self.place {
            Place::Text { records, first, .. } => {
                ReadError::Line { path, line: records.line(first + self.index), problem }
            }
            Place::Stored { first } => {
                ReadError::Row { path, row: first + self.index + 1, problem }
            }
        }
    }
}
