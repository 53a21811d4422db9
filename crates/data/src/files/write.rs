//! Writing tables, a few rows at a time.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use polars_core::prelude::*;
use polars_io::SerWriter;
use polars_io::parquet::write::{BatchedWriter, ParquetWriter};
use polars_io::prelude::CsvWriter;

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
pub struct TableWriter<W> {
    sink: W,
    /// Polars would hide why a write failed, a closed pipe for one, so it writes to memory.
    parquet: Option<(Box<BatchedWriter<Pending>>, Pending)>,
}

#[derive(Clone, Default)]
struct Pending(Rc<RefCell<Vec<u8>>>);

impl Write for Pending {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn csv(frame: &DataFrame, has_header: bool) -> io::Result<Vec<u8>> {
    let columns = frame.columns().iter().map(|column| match column.str() {
        Ok(text) => text.apply_values(as_cell).into_column(),
        Err(_) => column.clone(),
    });
    let mut bytes = Vec::new();
    DataFrame::new(frame.height(), columns.collect())
        .and_then(|mut frame| {
            CsvWriter::new(&mut bytes).include_header(has_header).n_threads(1).finish(&mut frame)
        })
        .map_err(io::Error::other)?;
    Ok(bytes)
}

impl<W: Write> TableWriter<W> {
    /// Starts a table with the rows of `first`, of which there may be none.
    pub fn new(sink: W, format: TableFormat, first: &DataFrame) -> io::Result<Self> {
        let mut table = Self { sink, parquet: None };
        match format {
            TableFormat::Csv => table.sink.write_all(&csv(&first.clear(), true)?)?,
            TableFormat::Parquet => {
                let pending = Pending::default();
                let writer =
                    ParquetWriter::new(pending.clone()).set_parallel(false).batched(first.schema());
                table.parquet = Some((Box::new(writer.map_err(io::Error::other)?), pending));
            }
        }
        table.write(first).map(|()| table)
    }

    /// Adds rows.
    pub fn write(&mut self, frame: &DataFrame) -> io::Result<()> {
        let Some((writer, pending)) = &mut self.parquet else {
            return self.sink.write_all(&csv(frame, false)?);
        };
        writer.write_batch(frame).map_err(io::Error::other)?;
        self.sink.write_all(&pending.0.take())
    }

    /// Ends the table. Parquet cannot be read without this.
    pub fn finish(mut self) -> io::Result<()> {
        if let Some((writer, pending)) = &self.parquet {
            writer.finish().map_err(io::Error::other)?;
            self.sink.write_all(&pending.0.take())?;
        }
        self.sink.flush()
    }
}
