//! Tables whose columns have types: Parquet files, and frames in memory.

use std::fs::File;
use std::io::{Cursor, Read};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use polars_buffer::Buffer;
use polars_core::prelude::*;
use polars_io::mmap::ReaderBytes;
use polars_io::prelude::{ParallelStrategy, ParquetReader, SerReader};
use polars_parquet::parquet::page::CompressedPage;
use polars_parquet::read::{ColumnChunkMetadata, PageReader, infer_schema, read_metadata};

use super::cells::{Cells, Place};
use super::{Block, Columns, Row, SAMPLE_ROWS, Table, Visit};
use crate::files::ReadError;
use crate::files::archive::{Packing, check_unpacked};

const BLOCK_ROWS: Range<usize> = 1 << 16..1 << 20;
/// What a row of a log takes in memory.
const ROW_BYTES: u64 = 16;

/// Gives these rows of these columns.
type Fetch<'a> = Arc<dyn Fn(Range<usize>, &[usize]) -> PolarsResult<DataFrame> + Send + Sync + 'a>;

thread_local! {
    static GUARDS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Whether a panic on this thread would now become a [`ReadError`]. Polars panics on some damaged
/// Parquet files, and a program's panic hook can ask this to stay quiet about those.
pub fn is_panic_caught() -> bool {
    GUARDS.get() > 0
}

fn guarded<T>(path: &Path, work: impl FnOnce() -> PolarsResult<T>) -> Result<T, ReadError> {
    GUARDS.set(GUARDS.get() + 1);
    let result = catch_unwind(AssertUnwindSafe(work));
    GUARDS.set(GUARDS.get() - 1);
    let cause = match result {
        Ok(Ok(result)) => return Ok(result),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "Polars could not decode it".to_owned(),
    };
    Err(ReadError::table(
        path,
        format!("the Parquet data is cut off or damaged, or past a limit: {cause:.300}"),
    ))
}

pub(super) fn open<'a>(
    path: &'a Path,
    bytes: &mut dyn Read,
    packing: Packing,
) -> Result<Table<'a>, ReadError> {
    let failed = |cause| ReadError::Open { path: path.to_owned(), cause };
    // The index is at the end, so what cannot seek is read whole.
    let mut whole = Vec::new();
    if packing == Packing::Packed || !path.is_file() {
        bytes.read_to_end(&mut whole).map_err(failed)?;
    }
    let size = path.metadata().map_err(failed)?.len().max(whole.len() as u64);
    let whole = Buffer::from(whole);
    // Mapped anew for each block, so that the pages which are done with are let go.
    let content = move || match whole.len() {
        0 => match ReaderBytes::from(&mut File::open(path)?) {
            ReaderBytes::Owned(mapped) => PolarsResult::Ok(mapped),
            ReaderBytes::Borrowed(bytes) => Ok(bytes.to_vec().into()),
        },
        _ => Ok(whole.clone()),
    };
    let (mut metadata, schema) = guarded(path, || {
        let mut metadata = read_metadata(&mut Cursor::new(content()?))?;
        // Arrow's notes turn plain strings and UUIDs into categories and extension types.
        metadata.key_value_metadata = None;
        let schema = infer_schema(&metadata)?;
        Ok((metadata, schema))
    })?;
    let groups = std::mem::take(&mut metadata.row_groups);
    // A page that two blocks share is decoded twice, so blocks end where row groups do.
    let ends = groups.iter().scan(0_usize, |end, group| {
        *end = end.saturating_add(group.num_rows());
        Some(*end)
    });
    let ends: Vec<_> = ends.collect();
    let rows = ends.last().map_or(0, |&rows| rows as u64);
    check_unpacked(rows.saturating_mul(ROW_BYTES), size).map_err(failed)?;

    let kinds = schema.iter_values().map(|field| (field.name.to_string(), is_flat(&field.dtype)));
    let (kinds, block_ends) = (kinds.collect(), ends.clone());
    let fetch = move |rows: Range<usize>, columns: &[usize]| {
        let [first, last] =
            [rows.start, rows.end - 1].map(|row| ends.partition_point(|&end| end <= row));
        let (content, start) = (content()?, ends[first] - groups[first].num_rows());
        for group in &groups[first..=last] {
            let names = columns.iter().filter_map(|&n| schema.get_at_index(n));
            let mut chunks =
                names.filter_map(|(name, _)| group.columns_under_root_iter(name)).flatten();
            chunks.try_for_each(|chunk| check_pages(&content, chunk, group.num_rows()))?;
        }
        let mut reader = ParquetReader::new(Cursor::new(content))
            .read_parallel(ParallelStrategy::None)
            .with_slice(Some((rows.start - start, rows.len())))
            .with_projection(Some(columns.to_vec()));
        // Polars would decode the dictionary of every group that it is told of.
        let mut own = metadata.clone();
        (own.row_groups, own.num_rows) = (groups[first..=last].to_vec(), ends[last] - start);
        reader.set_metadata(Arc::new(own));
        reader.finish()
    };
    Ok(table(path, kinds, block_ends, Arc::new(fetch)))
}

/// Polars allocates whatever a page's header asks for, and a failed allocation cannot be caught.
fn check_pages(content: &Buffer<u8>, chunk: &ColumnChunkMetadata, rows: usize) -> PolarsResult<()> {
    let Range { start, end } = chunk.byte_range();
    let bytes = content.clone().sliced(start as usize..end as usize);
    let (mut values, mut unpacked) = (0_usize, chunk.uncompressed_size() as u64);
    for page in PageReader::new(Cursor::new(bytes), chunk, Vec::new(), usize::MAX) {
        if let CompressedPage::Data(page) = page? {
            values = values.saturating_add(page.num_values());
            unpacked = unpacked.max(page.uncompressed_size() as u64);
        }
    }
    polars_ensure!(values == rows, ComputeError: "a column has {values} values for {rows} rows");
    Ok(check_unpacked(unpacked, end - start)?)
}

/// The types that [`Cells`] reads, as a file declares them.
fn is_flat(kind: &ArrowDataType) -> bool {
    use ArrowDataType::*;
    match kind {
        Float16 | Int128 | UInt128 | Decimal256(..) | Time32(_) | Time64(_) | Duration(_)
        | Interval(_) | Unknown => false,
        other => !other.is_nested(),
    }
}

pub(super) fn of_frame<'a>(name: &'a Path, frame: &'a DataFrame) -> Table<'a> {
    let kinds = frame
        .columns()
        .iter()
        .map(|column| (column.name().to_string(), Cells::can_read(column.dtype())));
    let fetch = |rows: Range<usize>, columns: &[usize]| {
        let columns =
            columns.iter().map(|&n| frame.columns()[n].slice(rows.start as i64, rows.len()));
        DataFrame::new(rows.len(), columns.collect())
    };
    table(name, kinds.collect(), vec![frame.height()], Arc::new(fetch))
}

/// `kinds` has each column's name, and whether it can be read. `ends` has the ends of row groups.
fn table<'a>(
    path: &'a Path,
    kinds: Vec<(String, bool)>,
    ends: Vec<usize>,
    fetch: Fetch<'a>,
) -> Table<'a> {
    let rows = ends.last().copied().unwrap_or(0);
    let block = move |start: usize, count: usize| TypedBlock {
        path,
        rows: start..rows.min(start + count),
        fetch: Arc::clone(&fetch),
    };
    let (flat, nested): (Vec<_>, _) = (0..kinds.len()).partition(|&n| kinds[n].1);
    let mut sample = vec![vec![String::new(); kinds.len()]; rows.min(SAMPLE_ROWS)];
    for column in flat {
        // A column that cannot be decoded matters only if it is asked for, and fails again then.
        let _ = block(0, SAMPLE_ROWS).visit(&[column], &mut |row| {
            row.map(|row| sample[row.index][column] = row.cell(0).text().into_owned())
        });
    }
    let columns =
        Columns { names: kinds.into_iter().map(|(name, _)| name).collect(), nested, sample };
    let mut start = 0;
    let blocks = std::iter::from_fn(move || {
        let end =
            ends.get(ends.partition_point(|&end| end < start + BLOCK_ROWS.start)).unwrap_or(&rows);
        let next = block(start, (end - start).min(BLOCK_ROWS.end));
        start = next.rows.end;
        (!next.rows.is_empty()).then(|| Ok(Box::new(next) as Box<dyn Block>))
    });
    Table { path, columns, is_empty: rows == 0, blocks: Box::new(blocks) }
}

struct TypedBlock<'a> {
    path: &'a Path,
    rows: Range<usize>,
    fetch: Fetch<'a>,
}

impl Block for TypedBlock<'_> {
    fn visit(&self, columns: &[usize], visit: &mut Visit) -> Result<(), ReadError> {
        let Self { path, rows, fetch } = self;
        let cells = guarded(path, || {
            let frame = fetch(rows.clone(), columns)?;
            let is_whole = frame.width() == columns.len()
                && frame.columns().iter().all(|column| column.len() == rows.len());
            polars_ensure!(is_whole, ComputeError: "it has fewer rows than it declares");
            frame.columns().iter().map(Cells::of).collect::<PolarsResult<Vec<_>>>()
        })?;
        let place = Place::Stored { first: rows.start };
        (0..rows.len()).try_for_each(|index| visit(Ok(Row { path, place, cells: &cells, index })))
    }
}
