//! What a run measured.

use std::path::PathBuf;

use seqrec_data::Counts;
use seqrec_train::Ending;
use serde::Serialize;

use crate::{DeviceInfo, Evaluation};

/// What a run measured: the content of `metrics.json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The model's name.
    pub model: &'static str,
    /// The dataset's name.
    pub dataset: &'static str,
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
    /// Why training ended.
    pub ending: Ending,
    /// The mean wall time of a training step. Validation and the reverse model are outside it.
    pub ms_per_step: f64,
    /// The wall time since the start.
    pub seconds: f64,
    /// The model file.
    #[serde(serialize_with = "displayed")]
    pub model_file: PathBuf,
    /// The best model's figures on the validation events.
    pub validation: Evaluation,
    /// Its figures on the test events, unless those were left unread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<Evaluation>,
}

fn displayed<S: serde::Serializer>(
    path: &std::path::Path,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
