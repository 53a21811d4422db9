//! Finding the separator and the header of a delimited text.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::delimited::{COLONS, Delimited};
use super::text::Layout;
use super::{Columns, MAX_COLUMNS, SAMPLE_ROWS, Search};
use crate::files::records::{is_blank, is_value};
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

/// How often the commonest width occurs, and that width.
fn commonest(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::<usize, usize>::new();
    widths.for_each(|width| *counts.entry(width).or_default() += 1);
    counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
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
        let (alike, width) = commonest(rows.iter().map(|(cells, _)| cells.len()));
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
    let has = |byte| head.trim_ascii_end().contains(&byte);
    let line_end = if has(b'\r') && !has(b'\n') { b'\r' } else { b'\n' };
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

    let Trial { mut rows, .. } = Trial::new(head, is_whole, separator, line_end, SAMPLE_ROWS);
    let header = named
        .or(widest)
        .filter(|_| search.header != Header::No)
        .and_then(|trial| trial.named_header(search).or_else(|| trial.other_header(search)));
    let header = header.and_then(|header| rows.drain(..=header).next_back());
    // The last columns may be empty, or have no name.
    let full_width = |(cells, end): &(Vec<String>, usize)| {
        let last = head[..*end].iter().rev().skip_while(|byte| b"\r\n".contains(byte));
        cells.len() + last.take_while(|&&byte| byte == separator).count()
    };
    let width =
        header.as_ref().map_or_else(|| commonest(rows.iter().map(full_width)).1, full_width);
    let (mut names, skipped) = header.unwrap_or_default();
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
