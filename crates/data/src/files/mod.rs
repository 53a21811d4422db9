//! The published datasets as files: where they come from, downloading them, and reading them.

mod archive;
mod fetch;
mod formats;
mod python;
mod read;
mod source;

pub use fetch::{Download, FetchError};
pub use formats::Format;
pub use read::{MAX_LINE_BYTES, ReadError, read_log, read_text};
pub use source::{Checksum, Source};
