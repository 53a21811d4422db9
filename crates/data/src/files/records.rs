//! Cutting text into blocks of whole records, which know their line numbers.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use memchr::{memchr, memchr_iter, memchr2, memchr3};

use super::read::as_utf8;
use super::{MAX_LINE_BYTES, ReadError};
use crate::{InvalidTime, Timestamp};

/// Small enough for the cache, and large enough for the calls into Polars not to count.
const BLOCK_BYTES: usize = 1 << 20;

/// What ends a record.
#[derive(Clone, Copy)]
pub(super) struct Framing {
    pub line_end: u8,
    /// Where a field can be in quotes, and so hold line ends, the byte between fields.
    pub separator: Option<u8>,
}

impl Framing {
    /// The end of the record at the start of `bytes`, unless it takes more bytes to tell.
    fn record_end(self, bytes: &[u8], is_last: bool) -> Option<usize> {
        let whole = is_last.then_some(bytes.len());
        let line_end =
            |from: usize| memchr(self.line_end, &bytes[from..]).map(|at| from + at + 1).or(whole);
        let Some(separator) = self.separator else { return line_end(0) };
        let (mut at, mut opened) = (0, None);
        loop {
            let rest = &bytes[at..];
            let next = match opened {
                None => memchr2(b'"', self.line_end, rest),
                Some((_, true)) => memchr(b'"', rest),
                Some((_, false)) => memchr3(b'"', self.line_end, separator, rest),
            };
            let Some(found) = next.map(|next| at + next) else {
                return whole.and(line_end(opened.map_or(at, |(start, _)| start)));
            };
            opened = match (bytes[found], opened) {
                // As for Polars, a quote is ordinary text unless its field starts with one.
                (b'"', None) => {
                    (found == 0 || bytes[found - 1] == separator).then_some((found, true))
                }
                (b'"', Some((start, true))) => {
                    let next = bytes.get(found + 1).copied().or(whole.map(|_| separator))?;
                    // A quote that was never closed would swallow the lines up to the next one.
                    let closes = [b'"', separator, b'\r', self.line_end].contains(&next);
                    if memchr(self.line_end, &bytes[start..found]).is_some()
                        && (!closes || self.are_rows(&bytes[..line_end(found)?], separator))
                    {
                        return line_end(start);
                    }
                    Some((start, false))
                }
                (b'"', Some((start, false))) => Some((start, true)),
                (byte, _) if byte == separator => None,
                _ => return Some(found + 1),
            };
            at = found + 1;
        }
    }

    /// Whether the lines of a record are rather rows of their own, between two stray quotes: all
    /// have as many fields, and there are many or they have a column of numbers or times.
    fn are_rows(self, record: &[u8], separator: u8) -> bool {
        let lines = record
            .trim_ascii_end()
            .split(|&byte| byte == self.line_end)
            .filter(|line| !is_blank(line));
        let mut widths = lines.clone().map(|line| memchr_iter(separator, line).count() + 1);
        let Some(width) =
            widths.next().filter(|&first| first > 1 && widths.all(|width| width == first))
        else {
            return false;
        };
        let rows: Vec<Vec<_>> =
            lines.map(|line| line.split(|&byte| byte == separator).collect()).collect();
        let has_values =
            |column: usize| rows.iter().all(|row| str::from_utf8(row[column]).is_ok_and(is_value));
        rows.len() >= 5 || rows.len() >= 2 && (0..width).any(has_values)
    }

    /// Where each whole record in `bytes` starts, and where the last one ends.
    pub fn bounds(self, bytes: &[u8], is_last: bool) -> Vec<usize> {
        let mut bounds = vec![0];
        if self.separator.is_none() || memchr(b'"', bytes).is_none() {
            bounds.extend(memchr_iter(self.line_end, bytes).map(|at| at + 1));
        }
        let mut start = bounds[bounds.len() - 1];
        while start < bytes.len()
            && let Some(length) = self.record_end(&bytes[start..], is_last)
        {
            start += length;
            bounds.push(start);
        }
        bounds
    }
}

/// Whether there is nothing but separators, as in a spreadsheet's empty rows. DOS ends a file in 1A.
pub(super) fn is_blank(text: &[u8]) -> bool {
    text.iter().all(|byte| b",;|\x1f\x1a\" \t\r\n".contains(byte))
}

/// Whether a cell is a number or a time, which no column's name is.
pub(super) fn is_value(cell: &str) -> bool {
    cell.parse::<Timestamp>() != Err(InvalidTime::Unreadable)
}

/// Whole records.
pub(super) struct Records {
    pub bytes: Vec<u8>,
    pub bounds: Vec<usize>,
    pub is_utf8: bool,
    line_end: u8,
    lines_before: usize,
    /// Each record's line, worked out for the first bad row.
    lines: std::sync::OnceLock<Vec<usize>>,
}

impl Records {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn get(&self, record: usize) -> &[u8] {
        self.text(record..record + 1)
    }

    pub fn text(&self, records: Range<usize>) -> &[u8] {
        &self.bytes[self.bounds[records.start]..self.bounds[records.end]]
    }

    /// The line that a record starts on, from 1.
    pub fn line(&self, record: usize) -> usize {
        let lines = self.lines.get_or_init(|| memchr_iter(self.line_end, &self.bytes).collect());
        self.lines_before + lines.partition_point(|&end| end < self.bounds[record]) + 1
    }

    pub fn is_unended(&self, record: usize) -> bool {
        record + 1 == self.len() && self.bytes.last() != Some(&self.line_end)
    }
}

/// Reads blocks of records.
pub(super) struct Cutter<'a> {
    path: &'a Path,
    text: Box<dyn Read + 'a>,
    pub framing: Framing,
    /// Bytes that were read and are in no block yet.
    pub pending: Vec<u8>,
    pub lines: usize,
    has_failed: bool,
}

impl Iterator for Cutter<'_> {
    type Item = Result<Records, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.has_failed).then(|| self.cut().inspect_err(|_| self.has_failed = true))?.transpose()
    }
}

impl<'a> Cutter<'a> {
    /// Cuts at line ends, until `framing` is changed.
    pub fn new(path: &'a Path, bytes: &'a mut dyn Read) -> Self {
        let (text, framing) =
            (Box::new(as_utf8(bytes)), Framing { line_end: b'\n', separator: None });
        Self { path, text, framing, pending: Vec::new(), lines: 0, has_failed: false }
    }

    /// Reads more, and returns whether that was the end.
    pub fn fill(&mut self) -> Result<bool, ReadError> {
        let wanted = BLOCK_BYTES.max(self.pending.len());
        self.pending.reserve(wanted);
        let count = self.text.by_ref().take(wanted as u64).read_to_end(&mut self.pending).map_err(
            |cause| {
                let lines = memchr_iter(self.framing.line_end, &self.pending).count();
                ReadError::after(self.path, self.lines + lines, cause)
            },
        )?;
        Ok(count < wanted)
    }

    /// The next block, or `None` at the end.
    pub fn cut(&mut self) -> Result<Option<Records>, ReadError> {
        let bounds = loop {
            let is_last = self.fill()?;
            let mut bounds = self.framing.bounds(&self.pending, is_last);
            let ends = bounds[1..].iter().copied().chain([self.pending.len()]);
            if let Some((&start, _)) =
                bounds.iter().zip(ends).find(|&(start, end)| end - start > MAX_LINE_BYTES)
            {
                let line = self.lines
                    + memchr_iter(self.framing.line_end, &self.pending[..start]).count()
                    + 1;
                let problem = format!(
                    "longer than the limit of {MAX_LINE_BYTES} bytes, or a quote is never closed"
                );
                return Err(ReadError::Line { path: self.path.to_owned(), line, problem });
            }
            // A last line that is cut off shows only beside the one before it, so that one waits.
            if !is_last && bounds.len() > 2 {
                bounds.pop();
            }
            if is_last || bounds.len() > 1 {
                break bounds;
            }
        };
        let rest = self.pending.split_off(bounds[bounds.len() - 1]);
        let (bytes, line_end, lines_before) =
            (std::mem::replace(&mut self.pending, rest), self.framing.line_end, self.lines);
        self.lines += memchr_iter(line_end, &bytes).count();
        let is_utf8 = str::from_utf8(&bytes).is_ok();
        Ok((!bytes.is_empty()).then(|| Records {
            bytes,
            bounds,
            is_utf8,
            line_end,
            lines_before,
            lines: Default::default(),
        }))
    }
}
