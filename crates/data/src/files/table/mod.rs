//! Any table, as rows of cells.
//!
//! Polars decodes every format. It is handed a block of rows at a time, so that memory does not
//! follow the file, the caller's threads share the work, and a bad row can be found again.

mod cells;
mod delimited;
mod header;
mod json;
mod parquet;
mod text;

use std::fmt;
use std::io::Read;
use std::path::Path;

use polars_core::prelude::DataFrame;

pub(super) use self::cells::{Cell, Row};
pub use self::parquet::is_panic_caught;
use super::archive::with_unpacked;
use super::stages::in_stages;
use super::{Header, ReadError, Separator};

/// The rows at the start of a table that show what it is like.
const SAMPLE_ROWS: usize = 200;
/// The most columns of a text table.
const MAX_COLUMNS: usize = 10_000;

/// What a table has.
#[derive(Clone, Debug, Default)]
pub(super) struct Columns {
    /// With no header, each is empty.
    pub names: Vec<String>,
    /// Those that cannot be read as one value for each row.
    pub nested: Vec<usize>,
    /// The first rows, as text.
    pub sample: Vec<Vec<String>>,
}

impl Columns {
    /// A column's position and its name.
    pub fn describe(&self, column: usize) -> String {
        match &*self.names[column] {
            "" => (column + 1).to_string(),
            name => format!("{} ({name:.60?})", column + 1),
        }
    }

    /// A column's name or, without one, its position.
    pub fn label(&self, column: usize) -> String {
        match &*self.names[column] {
            "" => format!("column {}", column + 1),
            name => name.to_owned(),
        }
    }

    pub fn has_header(&self) -> bool {
        self.names.iter().any(|name| !name.is_empty())
    }

    /// The values in the first rows of a column that are not empty.
    pub fn values(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        let cells = self.sample.iter().filter_map(move |row| row.get(column));
        cells.map(String::as_str).filter(|cell| !cell.is_empty())
    }
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (lead, cells) = match self.sample.first() {
            Some(first) if !self.has_header() => ("it has no header, and its first row is", first),
            _ => ("its columns are", &self.names),
        };
        let shown = cells.iter().take(50).enumerate().map(|(n, cell)| {
            format!("{cell:.60}{}", if self.nested.contains(&n) { " (nested)" } else { "" })
        });
        write!(f, "{lead} {:?}", shown.collect::<Vec<_>>())
    }
}

/// How to find the columns of a text table.
pub(super) struct Search<'a> {
    pub separator: Separator,
    pub header: Header,
    /// How many of the names that the caller is after are in a row of cells.
    pub known_names: &'a dyn Fn(&[String]) -> usize,
}

/// Called with each row in turn, or with what is wrong with it as a whole.
pub(super) type Visit<'a> = dyn FnMut(Result<Row, ReadError>) -> Result<(), ReadError> + 'a;

/// Some rows that are yet to be decoded.
pub(super) trait Block: Send + Sync {
    /// Decodes these columns, which are ascending, and visits the rows.
    fn visit(&self, columns: &[usize], visit: &mut Visit) -> Result<(), ReadError>;
}

type Blocks<'a> = Box<dyn Iterator<Item = Result<Box<dyn Block + 'a>, ReadError>> + 'a>;

/// An open table.
pub(super) struct Table<'a> {
    pub path: &'a Path,
    pub columns: Columns,
    /// It has no rows.
    pub is_empty: bool,
    blocks: Blocks<'a>,
}

/// Opens a file by its content, whatever it is called.
pub(super) fn open<T>(
    path: &Path,
    search: &Search,
    read: impl FnOnce(Table) -> Result<T, ReadError>,
) -> Result<T, ReadError> {
    let opened = with_unpacked(path, "", |bytes, packing| {
        let mut start = Vec::new();
        bytes.take(4).read_to_end(&mut start).map_err(|cause| ReadError::after(path, 0, cause))?;
        let bytes = &mut start.as_slice().chain(bytes);
        read(match &start[..] {
            b"PAR1" => parquet::open(path, bytes, packing)?,
            _ => text::open(path, bytes, search)?,
        })
    });
    opened.map_err(|cause| ReadError::Open { path: path.to_owned(), cause })?
}

impl<'a> Table<'a> {
    pub fn of_frame(frame: &'a DataFrame) -> Self {
        parquet::of_frame(Path::new("the frame"), frame)
    }

    /// Calls `decode` on each block, several at a time, and `merge` on the results in order.
    pub fn scan<T: Send>(
        self,
        decode: impl Fn(&dyn Block) -> Result<T, ReadError> + Sync,
        merge: impl FnMut(T) + Send,
    ) -> Result<(), ReadError> {
        in_stages(self.blocks, |block| decode(&*block), merge)
    }
}
