//! Writing tables, a few rows at a time.

use std::borrow::Cow;
use std::io::{self, Write};

use polars_core::prelude::*;
use polars_io::SerWriter;
use polars_io::parquet::write::{BatchedWriter, ParquetWriter};
use polars_io::prelude::{CsvWriter, QuoteStyle};

/// A user's text, with the characters that a terminal would obey spelt out.
pub fn as_text(text: &str) -> Cow<'_, str> {
    // The ranges break the line, or reorder what follows.
    let is_obeyed =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_obeyed) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_obeyed(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// The same, and with an apostrophe in front if a spreadsheet would run it or drop one.
fn as_cell(text: &str) -> Cow<'_, str> {
    let starts = ['=', '+', '-', '@', '\'', '＝', '＋', '－', '＠'];
    match as_text(text) {
        text if text.trim_start().starts_with(starts) => format!("'{text}").into(),
        text => text,
    }
}

/// A format that tables are written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFormat {
    /// For people: text is escaped so that neither a spreadsheet nor a terminal obeys it.
    Csv,
    /// For programs: text is exact.
    Parquet,
}

/// Writes frames with the same columns as one table.
pub struct TableWriter<W: Write>(State<W>);

enum State<W: Write> {
    Csv(W),
    Parquet(Box<BatchedWriter<W>>),
}

/// Keeps the kind of a failed write, such as a closed pipe.
fn failed(cause: PolarsError) -> io::Error {
    match cause {
        PolarsError::IO { error, .. } => io::Error::new(error.kind(), error),
        other => io::Error::other(other),
    }
}

fn write_csv(sink: &mut impl Write, frame: &DataFrame, has_header: bool) -> PolarsResult<()> {
    let columns = frame.columns().iter().map(|column| match column.str() {
        Ok(text) => text.apply_values(as_cell).into_column(),
        Err(_) => column.clone(),
    });
    let mut frame = DataFrame::new(frame.height(), columns.collect())?;
    CsvWriter::new(sink)
        .include_header(has_header)
        .with_quote_style(QuoteStyle::Necessary)
        .n_threads(1)
        .finish(&mut frame)
}

impl<W: Write> TableWriter<W> {
    /// Starts a table with the rows of `first`, of which there may be none.
    pub fn new(mut sink: W, format: TableFormat, first: &DataFrame) -> io::Result<Self> {
        let mut writer = Self(match format {
            TableFormat::Csv => {
                write_csv(&mut sink, &first.clear(), true).map_err(failed)?;
                State::Csv(sink)
            }
            TableFormat::Parquet => {
                let writer = ParquetWriter::new(sink).set_parallel(false).batched(first.schema());
                State::Parquet(Box::new(writer.map_err(failed)?))
            }
        });
        writer.write(first).map(|()| writer)
    }

    /// Adds rows.
    pub fn write(&mut self, frame: &DataFrame) -> io::Result<()> {
        match &mut self.0 {
            State::Csv(sink) => write_csv(sink, frame, false),
            State::Parquet(writer) => writer.write_batch(frame),
        }
        .map_err(failed)
    }

    /// Ends the table. Parquet cannot be read without this.
    pub fn finish(self) -> io::Result<()> {
        match self.0 {
            State::Csv(mut sink) => sink.flush(),
            State::Parquet(writer) => writer.finish().map(drop).map_err(failed),
        }
    }
}
