//! Tables whose columns have types: Parquet files, and frames in memory.

use std::fs::File;
use std::io::{Cursor, Read};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use polars_core::prelude::*;
use polars_io::mmap::MmapBytesReader;
use polars_io::parquet::read::{FileMetadata, infer_schema};
use polars_io::prelude::{ParallelStrategy, ParquetReader, SerReader};

use super::cells::{Cells, Place};
use super::{Block, Columns, Row, SAMPLE_ROWS, Table, Visit};
use crate::files::ReadError;
use crate::files::archive::{Packing, check_unpacked};

const BLOCK_ROWS: usize = 1 << 18;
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
    Err(ReadError::table(path, format!("the Parquet data is cut off or damaged: {cause:.300}")))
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
    let whole: Arc<[u8]> = whole.into();
    let reader = move || {
        let bytes: Box<dyn MmapBytesReader> = match whole.len() {
            0 => Box::new(File::open(path)?),
            _ => Box::new(Cursor::new(Arc::clone(&whole))),
        };
        PolarsResult::Ok(ParquetReader::new(bytes).read_parallel(ParallelStrategy::None))
    };
    let (metadata, schema) = guarded(path, || {
        let mut metadata = FileMetadata::clone(reader()?.get_metadata()?);
        // Arrow's notes turn plain strings and UUIDs into categories and extension types.
        metadata.key_value_metadata = None;
        let schema = infer_schema(&metadata)?;
        Ok((Arc::new(metadata), schema))
    })?;
    let unpacked = metadata.row_groups.iter().map(|group| {
        (group.total_byte_size() as u64).max((group.num_rows() as u64).saturating_mul(ROW_BYTES))
    });
    let rows =
        metadata.row_groups.iter().map(|group| group.num_rows()).fold(0, usize::saturating_add);
    check_unpacked(unpacked.fold(0, u64::saturating_add), size).map_err(failed)?;

    let kinds =
        schema.iter_values().map(|field| (field.name.to_string(), is_flat(&field.dtype))).collect();
    let fetch = move |rows: Range<usize>, columns: &[usize]| {
        let mut reader = reader()?
            .with_slice(Some((rows.start, rows.len())))
            .with_projection(Some(columns.to_vec()));
        reader.set_metadata(Arc::clone(&metadata));
        reader.finish()
    };
    Ok(table(path, kinds, rows, Arc::new(fetch)))
}

/// The types that [`Cells`] reads, as a file declares them.
fn is_flat(kind: &ArrowDataType) -> bool {
    use ArrowDataType::*;
    match kind {
        Extension(extension) => is_flat(&extension.inner),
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
    table(name, kinds.collect(), frame.height(), Arc::new(fetch))
}

/// `kinds` has each column's name, and whether it can be read.
fn table<'a>(
    path: &'a Path,
    kinds: Vec<(String, bool)>,
    rows: usize,
    fetch: Fetch<'a>,
) -> Table<'a> {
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
    let blocks = (0..rows)
        .step_by(BLOCK_ROWS)
        .map(move |start| Ok(Box::new(block(start, BLOCK_ROWS)) as Box<dyn Block>));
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
