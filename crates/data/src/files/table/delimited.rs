//! CSV and its relatives.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;
use polars_core::prelude::*;
// The public reader has a thread pool of its own, and miscounts rows that have a quote inside a
// field, as in 12" pizza. This is the function that it calls for each block.
use polars_io::csv::read::_csv_read_internal::read_chunk;
use polars_io::prelude::{CsvEncoding, CsvParseOptions};

use super::cells::Cells;
use super::text::{Layout, Syntax};
use super::{Cell, Columns, Row, SAMPLE_ROWS, Search};
use crate::files::formats::excerpt;
use crate::files::records::{Framing, Records, is_blank, is_value};
use crate::files::{Header, Separator};

/// In order of preference: a comma is more often inside a value than a tab is.
const SEPARATORS: [(Separator, u8); 6] = [
    (Separator::Tab, b'\t'),
    (Separator::Semicolon, b';'),
    (Separator::Comma, b','),
    (Separator::Bar, b'|'),
    (Separator::Colons, COLONS),
    (Separator::Space, b' '),
];
/// Polars splits at one byte, so this one stands in for `::`.
const COLONS: u8 = 0x1f;
/// The most columns.
const MAX_COLUMNS: usize = 10_000;

struct Delimited {
    framing: Framing,
    separator: u8,
    /// One column more than the table has, to catch the rows that are too long.
    schema: Schema,
}

fn text_schema(width: usize) -> Schema {
    (0..width).map(|n| Field::new(n.to_string().into(), DataType::String)).collect()
}

impl Delimited {
    fn new(separator: u8, line_end: u8, width: usize) -> Self {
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
    fn cells(&self, record: &[u8]) -> Vec<String> {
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
                "column {}: found {:.60?} after the last column; a value with the separator in it needs quotes",
                self.schema.len(),
                extra.text()
            )),
        }
    }
}

/// The first records, split at one separator.
struct Trial {
    separator: u8,
    /// The cells of those that have any, and where they end in the text.
    rows: Vec<(Vec<String>, usize)>,
    /// The commonest number of cells.
    width: usize,
    /// How many rows have that number.
    alike: usize,
}

impl Trial {
    fn new(head: &[u8], is_whole: bool, separator: u8, line_end: u8, limit: usize) -> Self {
        let syntax = Delimited::new(separator, line_end, 0);
        let bounds = syntax.framing.bounds(head, is_whole);
        let records = bounds.windows(2).map(|pair| (&head[pair[0]..pair[1]], pair[1]));
        let records = records.filter(|(record, _)| !is_blank(record));
        let rows: Vec<_> = records
            .take(limit)
            .map(|(record, end)| (syntax.cells(record), end))
            .filter(|(cells, _)| !cells.is_empty())
            .collect();
        let mut counts = BTreeMap::<usize, usize>::new();
        rows.iter().for_each(|(cells, _)| *counts.entry(cells.len()).or_default() += 1);
        let (alike, width) =
            counts.iter().map(|(&width, &rows)| (rows, width)).max().unwrap_or_default();
        Self { separator, rows, width, alike }
    }

    /// The first row with several known names, or the last of a run of them: a title can have some.
    fn named_header(&self, search: &Search) -> Option<usize> {
        // An event can have words such as "member" and "video" beside its numbers.
        let is_header = |(cells, _): &(Vec<String>, usize)| {
            (search.known_names)(cells)
                >= if cells.iter().any(|cell| is_value(cell)) { 3 } else { 2 }
        };
        let first = self.rows.iter().position(is_header)?;
        Some(first + self.rows[first + 1..].iter().take_while(|row| is_header(row)).count())
    }

    /// The first row that is as wide as most, if it is not like the rows under it.
    fn other_header(&self, search: &Search) -> Option<usize> {
        let row = self.rows.iter().position(|(cells, _)| cells.len() >= self.width)?;
        let (first, rest) = (&self.rows[row].0, &self.rows[row + 1..]);

        let has_digit = |cell: &str| cell.contains(|c: char| c.is_ascii_digit());
        let stands_out = |column: usize, test: &dyn Fn(&str) -> bool| {
            let mut under = rest
                .iter()
                .filter_map(|(cells, _)| cells.get(column))
                .filter(|cell| !cell.is_empty())
                .peekable();
            !first[column].is_empty()
                && !test(&first[column])
                && under.peek().is_some()
                && under.all(|cell| test(cell))
        };
        let is_unlike = (search.known_names)(first) > 0
            || (0..first.len())
                .any(|column| stands_out(column, &is_value) || stands_out(column, &has_digit));
        (search.header == Header::Yes || is_unlike && !first.iter().any(|cell| is_value(cell)))
            .then_some(row)
    }
}

/// Finds the separator and the header, under any title.
pub(super) fn layout(head: &[u8], is_whole: bool, search: &Search) -> Result<Layout, String> {
    // Excel for the Mac ends lines with a carriage return alone.
    let line_end =
        if head.trim_ascii_end().contains(&b'\n') || !head.trim_ascii_end().contains(&b'\r') {
            b'\n'
        } else {
            b'\r'
        };
    let allowed =
        SEPARATORS.iter().filter(|(name, _)| [Separator::Auto, *name].contains(&search.separator));
    let trials: Vec<_> =
        allowed.map(|&(_, byte)| Trial::new(head, is_whole, byte, line_end, 30)).collect();
    let named = trials
        .iter()
        .find(|trial| search.header != Header::No && trial.named_header(search).is_some());
    let widest = trials.iter().rev().max_by_key(|Trial { separator, rows, width, alike }| {
        (*width > 1 && alike * 2 >= rows.len(), *width > 1 && *separator != b' ', *width)
    });
    let separator = named.or(widest).map_or(b',', |trial| trial.separator);

    let Trial { mut rows, mut width, .. } =
        Trial::new(head, is_whole, separator, line_end, SAMPLE_ROWS);
    let header = named
        .or(widest)
        .filter(|_| search.header != Header::No)
        .and_then(|trial| trial.named_header(search).or_else(|| trial.other_header(search)));
    let (mut names, skipped) =
        header.and_then(|header| rows.drain(..=header).next_back()).unwrap_or_default();
    if !names.is_empty() {
        // A header may end in columns that have no name.
        let unnamed = head[..skipped]
            .trim_ascii_end()
            .iter()
            .rev()
            .take_while(|&&byte| byte == separator)
            .count();
        width = names.len() + unnamed;
    }
    if width > MAX_COLUMNS {
        return Err(format!("it has more than the limit of {MAX_COLUMNS} columns"));
    }
    names.resize(width, String::new());
    let columns = Columns {
        names,
        nested: Vec::new(),
        sample: rows.into_iter().map(|(cells, _)| cells).collect(),
    };
    let syntax = Delimited::new(separator, line_end, width);
    Ok(Layout { columns, framing: syntax.framing, syntax: Arc::new(syntax), skipped })
}
