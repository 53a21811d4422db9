//! What can go wrong in training.

use std::io;
use std::path::PathBuf;

use seqrec_eval::ScoreError;
use seqrec_models::{DeviceError, InvalidSetting, WeightsError};

/// Why training could not start or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum TrainError {
    #[error(transparent)]
    Setting(#[from] InvalidSetting),
    #[error("no user has two training events, so there is nothing to learn from")]
    NoExamples,
    #[error(
        "training diverged at step {step}, in epoch {epoch}: the model's output is no longer \
         finite. {}. Try a smaller train.learning_rate",
        best_epoch.map_or("No model had been validated yet".to_owned(), |best| {
            format!("The best model so far, of epoch {best}, is kept")
        })
    )]
    Diverged { step: u32, epoch: usize, best_epoch: Option<usize> },
    #[error(transparent)]
    Score(ScoreError),
    #[error(transparent)]
    Device(#[from] DeviceError),
    #[error("the checkpoint does not fit the model: {0}")]
    Checkpoint(#[from] WeightsError),
    #[error("train.epochs is {epochs}, but the run has already reached epoch {reached}")]
    FewerEpochs { epochs: usize, reached: usize },
    #[error("cannot write {path}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
}

impl From<ScoreError> for TrainError {
    fn from(error: ScoreError) -> Self {
        match error {
            ScoreError::Device(error) => Self::Device(error),
            other => Self::Score(other),
        }
    }
}
