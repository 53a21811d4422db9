//! Files: users' logs and item lists, tables of results, and the published datasets.
//!
//! [`read_files`] reads CSV, TSV, JSON lines and Parquet, and [`read_frame`] a Polars frame.
//! [`read_log`] reads a published dataset, which a [`Download`] fetches.

mod archive;
mod cache;
mod categories;
mod columns;
mod events;
mod fetch;
mod formats;
mod items;
mod keep;
mod listing;
mod log_format;
mod python;
mod read;
mod records;
mod source;
mod stages;
mod table;
mod write;

pub use archive::{FREE_UNPACKED_BYTES, MAX_UNPACKED_RATIO};
pub use cache::Cache;
pub use categories::{read_categories, read_published_categories};
pub use events::{is_log, read_files, read_frame};
pub use fetch::{Download, FetchError};
pub use formats::Format;
pub use items::{read_columns, read_ids, read_titles};
pub use log_format::{ColumnChoice, Header, LogFormat, Separator};
pub use polars_core as polars;
pub use read::{MAX_LINE_BYTES, ReadError, read_lines, read_log, read_text};
pub use source::{Checksum, Source};
pub use table::is_panic_caught;
pub use write::{TableFormat, TableWriter, as_text};
