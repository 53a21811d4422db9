//! What a run measured.

use std::path::PathBuf;

use seqrec_data::{Counts, Origin, Parts, Stage};
use seqrec_train::{Ending, EpochRecord};
use serde::Serialize;

use super::fit::Fitted;
use super::{Experiment, Progress, RunFolder, ranks};
use crate::{DeviceInfo, Error, Evaluation};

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
    /// The fingerprint of its items' categories, if the model reads them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub categories: Option<String>,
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
    /// The share of the catalogue that is in some user's top ten, in the last of those stages.
    pub catalogue_coverage: f64,
    /// The ten items that are in the most of those lists, and in how many.
    #[serde(skip)]
    pub most_recommended: Vec<(String, usize)>,
    /// Every finished epoch.
    #[serde(skip)]
    pub history: Vec<EpochRecord>,
}

impl Experiment<'_> {
    /// Measures the chosen model, and stores each user's ranks.
    pub(super) fn report(
        &self,
        fitted: &Fitted,
        parts: Parts,
        folder: Option<&RunFolder>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Report, Error> {
        let (Fitted { recommender, outcome, reverse_epochs }, eval) = (fitted, &self.config.eval);
        let trained_until = recommender.description.exposure.until(parts.split());
        let later = parts.clone().with_trained_until(trained_until);
        let test = self.test.then(|| recommender.rank_parts(&later, Stage::Test, eval, ranks::TOP));
        let test = match test {
            // The model is trained and stored, so this is no failure of the run.
            Some(Err(cause @ Error::NobodyToEvaluate(_))) => {
                progress(Progress::Note(&format!("there are no test figures, as {cause}")));
                None
            }
            test => test.transpose()?,
        };
        let top = if test.is_some() { 0 } else { ranks::TOP };
        let validation = recommender.rank_parts(&parts, Stage::Validation, eval, top)?;

        let last = test.as_ref().unwrap_or(&validation);
        folder
            .iter()
            .try_for_each(|folder| ranks::write(folder, last, self.dataset, recommender))?;
        let (catalogue_coverage, most_recommended) = ranks::recommended(last, recommender.items());
        let devices = [std::slice::from_ref(&self.device), self.helpers].concat();
        Ok(Report {
            validation: validation.evaluation,
            test: test.map(|test| test.evaluation),
            catalogue_coverage,
            most_recommended,
            history: outcome.history.clone(),
            model: self.config.model.name(),
            dataset: self.config.data.name(),
            read: self.dataset.origin().clone(),
            data: self.dataset.counts(),
            categories: self.categories(&parts),
            device: crate::device_names(&devices),
            hardware: devices.iter().map(crate::DeviceInfo::of).collect(),
            threads: rayon::current_num_threads(),
            best_epoch: outcome.best.map_or(0, |best| best.epoch),
            reverse_epochs: *reverse_epochs,
            epochs: outcome.history.len(),
            refit: self.config.run.refit,
            ending: outcome.ending,
            ms_per_step: outcome.ms_per_step,
            seconds: self.started.elapsed().as_secs_f64(),
            model_file: folder.map(RunFolder::model_path),
        })
    }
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
