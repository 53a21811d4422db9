//! Many runs from one file: a grid of models, settings and seeds, and the tables that they give.
//!
//! A [`Study`] is the file. [`Plan::new`] loads its data and turns it into [`Run`]s, each with a
//! folder. [`Plan::run`] trains those that are not finished, and [`Plan::results`] compares them.

mod embedding;
mod file;
mod plan;
mod results;
mod rows;
mod runner;
mod sources;
mod time_check;

use std::path::PathBuf;

pub use self::embedding::Likeness;
pub use self::file::{Extra, Published, Study};
pub use self::plan::{Plan, Presets, Run};
pub use self::results::{Curve, Results, Section, Trial};
pub use self::runner::{Failure, News, Schedule, Workers};
pub use self::time_check::TimeVerdict;

/// A study that cannot be run.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
#[non_exhaustive]
pub enum StudyError {
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: String },
    #[error("{0}")]
    Invalid(String),
    #[error("in {place}: {cause}")]
    In { place: String, cause: String },
    #[error("{0} is not empty, and is no study's folder: choose another with --out")]
    Occupied(PathBuf),
    #[error("none of the study's data is here: {}", .0.join("; "))]
    NoData(Vec<String>),
}
