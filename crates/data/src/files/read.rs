//! Streaming a file's lines into a log.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Source;
use super::archive::with_unpacked;
use super::formats::BadLine;
use super::records::{Cutter, Records};
use super::stages::in_stages;
use crate::log::Parsed;
use crate::{Log, Timestamp};

/// The longest line that is read. The longest reviews are a thousandth of this.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// A file that could not be read as a log.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum ReadError {
    #[error("cannot read {path}: {cause}")]
    Open { path: PathBuf, cause: io::Error },
    #[error("{path} is cut off or damaged after line {line}: {cause}")]
    Damaged { path: PathBuf, line: usize, cause: io::Error },
    #[error("{path} is empty")]
    Empty { path: PathBuf },
    #[error("{path}, line {line}, {problem}")]
    Line { path: PathBuf, line: usize, problem: String },
    #[error("{path}, row {row}, {problem}")]
    Row { path: PathBuf, row: usize, problem: String },
    #[error("{0}. Mend it, or skip such rows with --skip-bad-rows")]
    BadRow(Box<ReadError>),
    #[error("{path}: {problem}")]
    Table { path: PathBuf, problem: String },
    #[error("{0}")]
    Setting(String),
}

impl ReadError {
    /// Reading failed after `line`.
    pub(super) fn after(path: &Path, line: usize, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::FileTooLarge | io::ErrorKind::IsADirectory => {
                Self::Open { path: path.to_owned(), cause }
            }
            _ => Self::Damaged { path: path.to_owned(), line, cause },
        }
    }

    pub(super) fn table(path: &Path, problem: impl ToString) -> Self {
        Self::Table { path: path.to_owned(), problem: problem.to_string() }
    }
}

/// Reads a file in the format of `source`: plain, gzipped or zipped. Blank lines are skipped.
pub fn read_log(path: &Path, source: &Source) -> Result<Log, ReadError> {
    with_unpacked(path, source.unpacked_name, |bytes, _| read_lines(path, source, bytes))
        .map_err(|cause| ReadError::Open { path: path.to_owned(), cause })?
}

/// Reads a small text file, as an editor on any platform saved it.
pub fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(as_utf8(std::fs::File::open(path)?))
}

pub(super) fn as_utf8(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// Reads unpacked lines in the format of `source`. Messages call them `path`.
pub fn read_lines(path: &Path, source: &Source, bytes: &mut dyn Read) -> Result<Log, ReadError> {
    let parse = |lines: Records| {
        let mut parsed = Parsed::default();
        for n in 0..lines.len() {
            let pushed = push_line(&mut parsed, source, lines.get(n));
            pushed.map_err(|BadLine(problem)| ReadError::Line {
                path: path.to_owned(),
                line: lines.line(n),
                problem,
            })?;
        }
        Ok(parsed)
    };
    let mut log = Log::default();
    in_stages(Cutter::new(path, bytes), parse, |parsed| parsed.append_to(&mut log))?;
    match log.counts().events {
        0 => Err(ReadError::Empty { path: path.to_owned() }),
        _ => Ok(log),
    }
}

fn push_line(events: &mut Parsed, source: &Source, line: &[u8]) -> Result<(), BadLine> {
    let ended = line.ends_with(b"\n");
    let parsed = source.format.parse(line.trim_ascii()).map_err(|BadLine(problem)| {
        BadLine(if ended { problem } else { format!("{problem}; the file looks cut off") })
    });
    let Some(row) = parsed? else { return Ok(()) };
    // A file that stops inside its last number still parses, with a time decades too early.
    if !ended && events.times.last().is_some_and(|&previous| lost_digits(row.time, previous)) {
        return Err(BadLine(CUT_OFF.to_owned()));
    }
    events.push(&row.user, &row.item, row.time);
    Ok(())
}

pub(super) const CUT_OFF: &str = "the time is far too early and the line has no end: the file looks \
                                 cut off (if it is whole, add a line break)";

pub(super) fn lost_digits(time: Timestamp, previous: Timestamp) -> bool {
    const REAL_DATE: i64 = 100_000_000 * Timestamp::SECOND;
    previous.micros() >= REAL_DATE && time.micros() < previous.micros() / 5
}
