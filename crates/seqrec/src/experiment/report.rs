//! What a run measured.

use std::path::PathBuf;

use seqrec_data::{Counts, Origin};
use seqrec_train::Ending;
use serde::Serialize;

use crate::{DeviceInfo, Evaluation};

/// What a run measured: the content of `metrics.json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The model's name.
    pub model: &'static str,
    /// The dataset's or the log's name.
    pub dataset: String,
    /// What was taken from a log's files, and what was left out.
    #[serde(skip_serializing_if = "is_from_no_file")]
    pub read: Origin,
    /// Its size after the filter.
    pub data: Counts,
    /// Where the model ran.
    pub device: String,
    /// What those devices are.
    pub hardware: Vec<DeviceInfo>,
    /// The size of the thread pool.
    pub threads: usize,
    /// The epoch that validation chose, or 0 for a model with nothing to train.
    pub best_epoch: usize,
    /// Finished epochs.
    pub epochs: usize,
    /// Finished epochs of SeTsRec's reverse model. A time limit can leave it short of its setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reverse_epochs: Option<usize>,
    /// The model was then trained again on every event. The figures are from before that.
    pub refit: bool,
    /// Why training ended.
    pub ending: Ending,
    /// The mean wall time of a training step. Validation and the reverse model are outside it.
    pub ms_per_step: f64,
    /// The wall time since the start.
    pub seconds: f64,
    /// The model file, if the run had a folder.
    #[serde(serialize_with = "displayed")]
    pub model_file: Option<PathBuf>,
    /// The best model's figures on the validation events.
    pub validation: Evaluation,
    /// Its figures on the test events, unless those were left unread, or the model that it
    /// started from may have been trained on all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<Evaluation>,
}

fn is_from_no_file(origin: &Origin) -> bool {
    origin.files == 0
}

fn displayed<S: serde::Serializer>(
    path: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}
