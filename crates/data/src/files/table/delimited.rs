//! CSV and its relatives.

use std::ops::Range;

use memchr::memmem;
use polars_core::prelude::*;
// The public reader has a thread pool of its own, and miscounts rows that have a quote inside a
// field, as in 12" pizza. This is the function that it calls for each block.
use polars_io::csv::read::_csv_read_internal::read_chunk;
use polars_io::prelude::{CsvEncoding, CsvParseOptions};

use super::cells::Cells;
use super::text::Syntax;
use super::{Cell, MAX_COLUMNS, Row};
use crate::files::formats::excerpt;
use crate::files::records::{Framing, Records};

/// Polars splits at one byte, so this one stands in for `::`.
pub(super) const COLONS: u8 = 0x1f;

pub(super) struct Delimited {
    pub framing: Framing,
    separator: u8,
    /// One column more than the table has, to catch the rows that are too long.
    schema: Schema,
}

fn text_schema(width: usize) -> Schema {
    (0..width).map(|n| Field::new(n.to_string().into(), DataType::String)).collect()
}

impl Delimited {
    pub fn new(separator: u8, line_end: u8, width: usize) -> Self {
        let framing = Framing { line_end, separator: (separator != COLONS).then_some(separator) };
        Self { framing, separator, schema: text_schema(width + 1) }
    }

    fn read(
        &self,
        text: &[u8],
        schema: &Schema,
        columns: &[usize],
        rows: usize,
        is_utf8: bool,
    ) -> PolarsResult<DataFrame> {
        let options = CsvParseOptions {
            separator: self.separator,
            quote_char: self.framing.separator.map(|_| b'"'),
            eol_char: self.framing.line_end,
            // Without `Lossy`, this function takes the text to be valid.
            encoding: if is_utf8 { CsvEncoding::Utf8 } else { CsvEncoding::LossyUtf8 },
            truncate_ragged_lines: true,
            ..Default::default()
        };
        read_chunk(text, &options, schema, false, columns, 0, rows, None, rows, text.len(), Some(0))
    }

    /// One record's cells, up to the last that is not empty.
    pub fn cells(&self, record: &[u8]) -> Vec<String> {
        let record =
            &if self.separator == COLONS { without_colons(record) } else { record.to_vec() };
        let width = (memchr::memchr_iter(self.separator, record).count() + 1).min(MAX_COLUMNS + 1);
        let frame = self.read(record, &text_schema(width), &Vec::from_iter(0..width), 1, false);
        let columns =
            frame.iter().filter(|frame| frame.height() > 0).flat_map(|frame| frame.columns());
        let cells = columns
            .flat_map(Cells::of)
            .map(|cells| unpadded(&cells.get(0).text(), || record).to_owned());
        let mut cells: Vec<String> = cells.collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        cells
    }
}

fn without_colons(text: &[u8]) -> Vec<u8> {
    let (mut replaced, mut start) = (Vec::with_capacity(text.len()), 0);
    for at in memmem::find_iter(text, "::") {
        replaced.extend_from_slice(&text[start..at]);
        replaced.push(COLONS);
        start = at + 2;
    }
    replaced.extend_from_slice(&text[start..]);
    replaced
}

/// A cell without the spaces that people type around it. Those inside quotes are its own.
#[inline]
pub(super) fn unpadded<'a, 'b>(cell: &'a str, record: impl FnOnce() -> &'b [u8]) -> &'a str {
    if let [b'!'..=b'~', .., b'!'..=b'~'] | [] = cell.as_bytes() {
        return cell;
    }
    let trimmed = cell.trim_matches([' ', '\t', '\r', '\u{a0}']);
    if trimmed.len() == cell.len() {
        return cell;
    }
    let record = record();
    if record.contains(&b'"')
        && memmem::find(record, format!("\"{}\"", cell.replace('"', "\"\"")).as_bytes()).is_some()
    {
        return cell;
    }
    trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(trimmed)
}

impl Syntax for Delimited {
    fn is_padded(&self) -> bool {
        true
    }

    fn prepare(&self, records: &mut Records) {
        if self.separator == COLONS {
            records.bytes = without_colons(&records.bytes);
            records.bounds = self.framing.bounds(&records.bytes, true);
        }
    }

    fn decode(
        &self,
        records: &Records,
        range: Range<usize>,
        columns: &[usize],
    ) -> Result<DataFrame, String> {
        let (text, columns) =
            (records.text(range.clone()), [columns, &[self.schema.len() - 1]].concat());
        self.read(text, &self.schema, &columns, range.len(), records.is_utf8).map_err(|_| {
            format!(
                "a field starts with a quote and does not end with one, in {}",
                excerpt(text.trim_ascii())
            )
        })
    }

    fn check(&self, row: &Row, _: &[u8]) -> Option<String> {
        match row.cell(row.cells.len() - 1) {
            Cell::Text("" | "\x1a") => None,
            extra => Some(format!(
                "column {}: found {:.60?} after the last column; a value with the separator \
                     in it needs quotes",
                self.schema.len(),
                extra.text()
            )),
        }
    }
}
