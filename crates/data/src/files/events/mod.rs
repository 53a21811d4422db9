//! From a user's tables to a log.

mod part;
mod plan;

use std::path::Path;

use polars_core::prelude::DataFrame;

use self::part::Part;
use self::plan::Plan;
use super::columns::{ITEM, TIME, USER};
use super::keep::Condition;
use super::listing::Listing;
use super::table::{self, Search, Table};
use super::{LogFormat, ReadError};
use crate::{Log, TimeReader};

/// How many bad rows and dropped values are quoted.
const EXAMPLES: usize = 5;

/// Reads files, and folders of parts, as one log. Tied events keep the order of `paths`, and in a
/// folder that of the names.
///
/// Each file is CSV or a relative of it, JSON lines or Parquet, and may be gzipped or zipped.
pub fn read_files(paths: &[impl AsRef<Path>], format: &LogFormat) -> Result<Log, ReadError> {
    let mut reader = Reader::new(format)?;
    let first =
        paths.first().ok_or_else(|| ReadError::Setting("no log file was named".to_owned()))?;
    let listing = Listing::of(paths)?;
    listing
        .passed_over
        .iter()
        .for_each(|path| quote(&mut reader.log.origin.passed_over, &path.to_string_lossy()));
    for path in listing.files {
        open(&path, format, |table| reader.add(table))?;
    }
    reader.finish(first.as_ref())
}

/// Reads a Polars frame as a log, in the same way.
pub fn read_frame(frame: &DataFrame, format: &LogFormat) -> Result<Log, ReadError> {
    let (mut reader, table) = (Reader::new(format)?, Table::of_frame(frame));
    let name = table.path;
    reader.add(table)?;
    reader.finish(name)
}

/// Whether `path` is a folder, or a table whose columns `format` finds. A pipe is not read.
pub fn is_log(path: &Path, format: &LogFormat) -> bool {
    path.is_dir()
        || path.is_file()
            && open(path, format, |table| Ok(Plan::new(&table.columns, format, &[]).is_ok()))
                .unwrap_or(false)
}

fn open<T>(
    path: &Path,
    format: &LogFormat,
    read: impl FnOnce(Table) -> Result<T, ReadError>,
) -> Result<T, ReadError> {
    let roles = [(USER, &format.user_col), (ITEM, &format.item_col), (TIME, &format.time_col)];
    let known_names = &|cells: &[String]| {
        roles.iter().filter(|(role, choice)| role.is_named_in(cells, choice)).count()
    };
    table::open(
        path,
        &Search { separator: format.separator, header: format.header, known_names },
        read,
    )
}

struct Reader<'a> {
    format: &'a LogFormat,
    conditions: Vec<Condition>,
    log: Log,
    times: TimeReader,
}

impl<'a> Reader<'a> {
    fn new(format: &'a LogFormat) -> Result<Self, ReadError> {
        let conditions =
            format.keep.iter().map(|text| Condition::parse(text)).collect::<Result<_, _>>()?;
        Ok(Self {
            format,
            conditions,
            log: Log::default(),
            times: TimeReader::new(format.time_format),
        })
    }

    fn add(&mut self, table: Table) -> Result<(), ReadError> {
        // Exporters write parts that have no rows.
        if table.is_empty {
            return Ok(());
        }
        let Self { format, conditions, log, times } = self;
        let plan = Plan::new(&table.columns, format, conditions)
            .map_err(|problem| ReadError::table(table.path, problem))?;
        let (taken, origin) = (plan.taken(), &mut log.origin);
        if origin.files > 0 && origin.lacks_times != taken.time.is_none() {
            return Err(ReadError::table(table.path, "only some of the files have a time column"));
        }
        (origin.files, origin.lacks_times) = (origin.files + 1, taken.time.is_none());
        if !origin.columns.contains(&taken) {
            origin.columns.push(taken);
        }
        table.scan(|block| Part::read(block, &plan), |part| merge(log, times, part))
    }

    fn finish(self, path: &Path) -> Result<Log, ReadError> {
        let Self { mut log, times, format, .. } = self;
        let settled = times.settle(|row, time| log.rows.pushed(row).time = time);
        log.origin.time_format = settled.map_err(|cause| ReadError::table(path, cause))?;
        if format.newest_first {
            log.rows.reverse();
        }
        log.origin.runs_backwards = runs_backwards(&log);
        match (log.rows.len(), log.origin.rows_not_kept + log.origin.bad_rows) {
            (0, 0) => Err(ReadError::table(path, "it has no rows")),
            (0, _) => Err(ReadError::table(
                path,
                format!("no row is left\n{}", log.origin.to_string().trim_end()),
            )),
            _ => Ok(log),
        }
    }
}

/// Whether, among the first rows, nearly every change of a user's time is a step back.
fn runs_backwards(log: &Log) -> bool {
    let (mut latest, mut back, mut forth) = (foldhash::HashMap::default(), 0, 0);
    for row in log.rows.iter().take(100_000) {
        let before = latest.insert(row.user, row.time).unwrap_or(row.time);
        (back, forth) =
            (back + usize::from(row.time < before), forth + usize::from(row.time > before));
    }
    back >= 20 * (forth + 1)
}

fn merge(log: &mut Log, times: &mut TimeReader, part: Part) {
    times.append(part.time_reader, log.rows.len());
    part.events.append_to(log);
    let origin = &mut log.origin;
    origin.rows_not_kept += part.left_out.rows_not_kept;
    part.left_out
        .values_not_kept
        .iter()
        .for_each(|value| quote(&mut origin.values_not_kept, value));
    origin.bad_rows += part.left_out.bad_rows;
    part.left_out
        .bad_row_examples
        .iter()
        .for_each(|fault| quote(&mut origin.bad_row_examples, fault));
}

fn quote(examples: &mut Vec<String>, example: &str) {
    if examples.len() < EXAMPLES && !examples.iter().any(|known| known == example) {
        examples.push(example.to_owned());
    }
}
