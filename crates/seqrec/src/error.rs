//! Everything that can go wrong.

use std::io;
use std::path::{Path, PathBuf};

use seqrec_data::{Coverage, EmptyDataset, EmptyPeriod, Timestamp};
use seqrec_eval::ScoreError;
use seqrec_models::archive::ArchiveError;
use seqrec_models::{DeviceError, InvalidSetting, OtherModel};

/// An error whose message is complete: it names its cause, and has no `source`.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
#[non_exhaustive]
pub enum Error {
    #[error("{path} {cause}")]
    File { path: PathBuf, cause: ArchiveError },
    #[error("the model {0}")]
    Bytes(ArchiveError),
    #[error("cannot write {path}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Setting(#[from] InvalidSetting),
    #[error(transparent)]
    EmptyDataset(#[from] EmptyDataset),
    #[error(transparent)]
    Score(ScoreError),
    #[error("no user can be evaluated: there are {}", .0.reasons().join(", and "))]
    NobodyToEvaluate(Coverage),
    #[error(transparent)]
    EmptyPeriod(#[from] EmptyPeriod),
    #[error(
        "{0} needs times, and the log has none: name their column with --time-col. Without times, \
         tempo (with model.time=false), sasrec, pop and the other models that read no time can be \
         trained, by leave-one-out"
    )]
    NoTimes(String),
    #[error(transparent)]
    OtherModel(#[from] OtherModel),
    #[error("the model does not know the item {0:?}")]
    UnknownItem(String),
    #[error("the request's time, {at}, is before the last event of its history, at {last}")]
    EarlyRequest { at: Timestamp, last: Timestamp },
    #[error("the log has no user {0:?}")]
    UnknownUser(String),
    #[error("the item {0:?} has no training event, so the model has learnt nothing about it")]
    UntrainedItem(String),
    #[error("`{0}` has no item vectors: train another model")]
    NoVectors(&'static str),
    #[error("the module is not of this model's kind and size: {0}")]
    OtherModule(String),
    #[error(transparent)]
    Unavailable(#[from] crate::Unavailable),
    #[error(transparent)]
    Device(#[from] DeviceError),

    #[cfg(feature = "train")]
    #[error(transparent)]
    Config(#[from] crate::ConfigError),
    #[cfg(feature = "train")]
    #[error(transparent)]
    Read(#[from] seqrec_data::files::ReadError),
    #[cfg(feature = "train")]
    #[error(transparent)]
    Fetch(#[from] seqrec_data::files::FetchError),
    #[cfg(feature = "train")]
    #[error(transparent)]
    Train(seqrec_train::TrainError),
    #[cfg(feature = "train")]
    #[error("no {dataset} file in {folder}: put {file} there, or run `seqrec fetch {dataset}`")]
    MissingData { dataset: seqrec_data::KnownDataset, file: &'static str, folder: PathBuf },
    #[cfg(feature = "train")]
    #[error(
        "the model reads item categories, and {0}: give a table of item_id and category with \
         --items FILE or, in a file of settings, data.items"
    )]
    NoCategories(String),
    #[cfg(feature = "train")]
    #[error(transparent)]
    Compare(#[from] crate::compare::CompareError),
    #[cfg(feature = "train")]
    #[error(transparent)]
    Study(#[from] crate::study::StudyError),
    #[cfg(feature = "train")]
    #[error("{0} is not empty: choose another folder, or continue the run in it with --resume")]
    Occupied(PathBuf),
    #[cfg(feature = "train")]
    #[error("another process is training in {0}")]
    Busy(PathBuf),
    #[cfg(feature = "train")]
    #[error("there is no matching run to resume in {0}")]
    NoRun(PathBuf),
    #[cfg(feature = "train")]
    #[error(
        "{0} has no checkpoint, so there is nothing to resume: start a new run in another folder"
    )]
    NoCheckpoint(PathBuf),
    #[cfg(feature = "train")]
    #[error(
        "cannot resume {folder}: {changes}. Only train.epochs, train.patience and run.refit may change"
    )]
    Changed { folder: PathBuf, changes: seqrec_train::Changed },
    #[cfg(feature = "train")]
    #[error(
        "training continues with the model that it starts from, and only its dropout may change: {0}"
    )]
    OtherArchitecture(seqrec_train::Changed),
    #[cfg(feature = "train")]
    #[error("training was interrupted")]
    Interrupted,
}

impl From<ScoreError> for Error {
    fn from(error: ScoreError) -> Self {
        match error {
            ScoreError::Device(error) => Self::Device(error),
            other => Self::Score(other),
        }
    }
}

#[cfg(feature = "train")]
impl From<seqrec_train::TrainError> for Error {
    fn from(error: seqrec_train::TrainError) -> Self {
        match error {
            seqrec_train::TrainError::Device(error) => Self::Device(error),
            other => Self::Train(other),
        }
    }
}

impl Error {
    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Write { path: path.to_owned(), cause }
    }
}
