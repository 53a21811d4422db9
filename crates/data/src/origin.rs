//! How a log was read.

use std::fmt;

use serde::Serialize;

use crate::TimeFormat;

/// What was taken from a user's files, and what was left out. Other logs have the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Origin {
    /// The files that had rows.
    pub files: usize,
    /// A few of the files in the folders that were not taken for parts.
    pub passed_over: Vec<String>,
    /// The columns that were taken, once for each different choice among the files.
    pub columns: Vec<TakenColumns>,
    /// The rows have an order but no times, so every time is 0.
    pub lacks_times: bool,
    /// The rows are in order of time, with the latest first.
    pub runs_backwards: bool,
    /// The format under which further times are read as these were.
    pub time_format: TimeFormat,
    /// Rows that the row filter dropped.
    pub rows_not_kept: usize,
    /// A few of the values that it dropped them for.
    pub values_not_kept: Vec<String>,
    /// Bad rows that were skipped.
    pub bad_rows: usize,
    /// What was wrong with the first few.
    pub bad_row_examples: Vec<String>,
}

/// Columns by name or, in a file with no header, by position.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TakenColumns {
    /// The users' column.
    pub user: String,
    /// The items' column.
    pub item: String,
    /// The times' column, if there is one.
    pub time: Option<String>,
}

/// A line for each fact.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = match self.time_format {
            TimeFormat::Auto => String::new(),
            format => format!(" (format {format})"),
        };
        if self.files > 1 {
            writeln!(f, "Files read: {}", self.files)?;
        }
        if !self.passed_over.is_empty() {
            writeln!(f, "Not read, as no parts of a log: {:?}", self.passed_over)?;
        }
        for TakenColumns { user, item, time } in &self.columns {
            let time = time.as_ref().map_or("no time, so the file's order".to_owned(), |time| {
                format!("time {time:?}{format}")
            });
            writeln!(f, "Columns: user {user:?}, item {item:?}, {time}")?;
        }
        if self.rows_not_kept > 0 {
            let Self { rows_not_kept, values_not_kept, .. } = self;
            writeln!(f, "Rows dropped by --keep: {rows_not_kept}, such as {values_not_kept:?}")?;
        }
        if self.bad_rows > 0 {
            writeln!(f, "Bad rows skipped: {}, such as", self.bad_rows)?;
        }
        self.bad_row_examples.iter().try_for_each(|example| writeln!(f, "  {example}"))
    }
}
