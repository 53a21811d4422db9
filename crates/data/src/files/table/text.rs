//! Tables that are text: what delimited files and JSON lines share.

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use polars_core::prelude::DataFrame;

use super::cells::{Cells, Place};
use super::{Block, Columns, Row, Search, Table, Visit, header, json};
use crate::files::ReadError;
use crate::files::records::{Cutter, Framing, Records, is_blank};

/// A kind of text table.
pub(super) trait Syntax: Send + Sync {
    /// Whether spaces around a cell are layout, and not part of it.
    fn is_padded(&self) -> bool;

    /// Makes a block fit to be decoded.
    fn prepare(&self, records: &mut Records);

    /// These columns of some records, and then any that [`Self::check`] needs. If there is one
    /// record, an error says what is wrong with it.
    fn decode(
        &self,
        records: &Records,
        range: Range<usize>,
        columns: &[usize],
    ) -> Result<DataFrame, String>;

    /// What is wrong with a row that could be decoded.
    fn check(&self, row: &Row, record: &[u8]) -> Option<String>;
}

/// What the start of a text shows.
pub(super) struct Layout {
    pub columns: Columns,
    pub syntax: Arc<dyn Syntax>,
    pub framing: Framing,
    /// The bytes of the header, and of any title above it.
    pub skipped: usize,
}

pub(super) fn open<'a>(
    path: &'a Path,
    bytes: &'a mut dyn Read,
    search: &Search,
) -> Result<Table<'a>, ReadError> {
    let mut cutter = Cutter::new(path, bytes);
    // The sample has to hold a header and a row, however long they are.
    let mut is_whole = cutter.fill()?;
    let lines = |bytes: &[u8]| memchr::memchr2_iter(b'\n', b'\r', bytes).take(4).count();
    while !is_whole
        && lines(&cutter.pending) < 4
        && cutter.pending.len() < 2 * crate::files::MAX_LINE_BYTES
    {
        is_whole = cutter.fill()?;
    }
    if !is_whole && lines(&cutter.pending) == 0 {
        // This is the error for a line that is too long.
        cutter.cut()?;
    }
    let layout = layout(&cutter.pending, is_whole, search);
    let Layout { columns, syntax, framing, skipped } =
        layout.map_err(|problem| ReadError::table(path, problem))?;
    cutter.lines = cutter.pending.drain(..skipped).filter(|&byte| byte == framing.line_end).count();
    cutter.framing = framing;
    let is_empty = is_whole && is_blank(&cutter.pending);

    let blocks = cutter.map(move |records| {
        let mut records = records?;
        syntax.prepare(&mut records);
        Ok(Box::new(TextBlock { path, records, syntax: Arc::clone(&syntax) }) as Box<dyn Block>)
    });
    Ok(Table { path, columns, is_empty, blocks: Box::new(blocks) })
}

fn layout(head: &[u8], is_whole: bool, search: &Search) -> Result<Layout, String> {
    // Zstandard, bzip2, xz, Arrow and the old Excel format.
    let marks: [&[u8]; 5] =
        [b"\x28\xb5\x2f\xfd", b"BZh91AY", b"\xfd7zXZ", b"ARROW1\0", b"\xd0\xcf\x11\xe0"];
    let zeros = head.iter().take(64).filter(|&&byte| byte == 0).count();
    let in_array = head.trim_ascii_start().strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
    if zeros > 1 || marks.iter().any(|mark| head.starts_with(mark)) {
        Err("it is not text in UTF-8 (or in UTF-16 with a byte-order mark), Parquet, gzip or zip"
            .to_owned())
    } else if matches!(in_array, Some([b'{' | b'[', ..])) {
        Err("it is one JSON array, and JSON lines are needed: an object on each line, as \
             `jq -c '.[]'` writes"
            .to_owned())
    } else if json::is_json(head) {
        json::layout(head, is_whole)
    } else {
        header::layout(head, is_whole, search)
    }
}

struct TextBlock<'a> {
    path: &'a Path,
    records: Records,
    syntax: Arc<dyn Syntax>,
}

impl Block for TextBlock<'_> {
    fn visit(&self, columns: &[usize], visit: &mut Visit) -> Result<(), ReadError> {
        let Self { path, records, syntax } = self;
        let mut ranges = Vec::from_iter((records.len() > 0).then(|| 0..records.len()));
        while let Some(range) = ranges.pop() {
            let place = Place::Text { records, first: range.start, is_padded: syntax.is_padded() };
            let cells = syntax.decode(records, range.clone(), columns).and_then(|frame| {
                if frame.height() != range.len() {
                    return Err("its quotes do not pair up".to_owned());
                }
                frame
                    .columns()
                    .iter()
                    .map(Cells::of)
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(|cause| cause.to_string())
            });
            match cells {
                Ok(cells) => (0..range.len()).try_for_each(|index| {
                    let row = Row { path, place, cells: &cells, index };
                    visit(
                        syntax
                            .check(&row, records.get(range.start + index))
                            .map_or(Ok(row), |problem| Err(row.fault(problem))),
                    )
                })?,
                Err(problem) if range.len() == 1 => {
                    visit(Err(Row { path, place, cells: &[], index: 0 }.fault(problem)))?
                }
                // Polars does not say which record it was.
                Err(_) => {
                    let middle = range.start.midpoint(range.end);
                    ranges.extend([middle..range.end, range.start..middle]);
                }
            }
        }
        Ok(())
    }
}
