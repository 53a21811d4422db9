//! What surrounds the training loop in an experiment.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use seqrec_data::Case;
use seqrec_eval::{Augmenter, ScoreError, validation_score};
use seqrec_models::AnyModel;
use seqrec_train::{
    Best, Checkpoint, Ending, EpochRecord, Identity, Status, Supervisor, TrainError,
};

use super::folder::METRICS;
use super::{Phase, Progress, RunFolder};
use crate::Recommender;
use crate::model_file::Description;

/// Keeps a phase's checkpoints, passes on its progress, and stops it.
pub(super) struct Keeper<'a> {
    pub phase: Phase,
    pub folder: Option<&'a RunFolder>,
    pub identity: &'a Identity,
    pub deadline: Option<Instant>,
    pub interrupt: Option<&'a AtomicBool>,
    pub progress: &'a mut dyn FnMut(Progress),
    /// Only the forward model is validated and stored.
    pub forward: Option<Forward<'a>>,
}

pub(super) struct Forward<'a> {
    pub description: &'a Description,
    pub augmenter: Option<&'a Augmenter>,
    pub validation: &'a [Case<'a>],
    /// The epoch and score of the model file from before a resume, until it is replaced.
    pub inherited: Option<(usize, f64)>,
}

impl Keeper<'_> {
    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    pub fn note(&mut self, text: &str) {
        (self.progress)(Progress::Note(text));
    }

    /// Makes a recommender of the forward model, and writes its file if there is a folder.
    pub fn store(
        &mut self,
        model: &AnyModel,
        best: Option<Best>,
    ) -> Result<Option<Recommender>, TrainError> {
        let Some(Forward { description, augmenter, inherited, .. }) = &mut self.forward else {
            return Ok(None);
        };
        let chosen = best.map(|best| (best.epoch, best.score));
        let description = Description { chosen, ..description.clone() };
        let recommender = Recommender::new(description, model, augmenter.cloned());
        let Some(folder) = self.folder else { return Ok(Some(recommender)) };
        let (weights, path) = (recommender.weights()?, folder.model_path());
        let failed = |cause| TrainError::Write { path: path.clone(), cause };

        // A model that was validated only because the run stopped there is no candidate after a
        // resume, or the result would depend on the stop. But if it is better, it is not lost.
        let is_better = |&(_, score): &(usize, f64)| best.is_none_or(|best| score > best.score);
        if let Some((epoch, score)) = inherited.take().filter(is_better) {
            let name = format!("model-epoch-{epoch}.seqrec");
            fs::copy(&path, path.with_file_name(&name)).map_err(failed)?;
            self.note(&format!(
                "the model from before the resume (validation {score:.4}) is kept as {name}"
            ));
        }
        recommender.write(&path, &weights).map_err(failed)?;
        // Metrics from before a resume no longer describe the model file.
        let _ = fs::remove_file(folder.path().join(METRICS));
        Ok(Some(recommender))
    }
}

impl Supervisor<AnyModel> for Keeper<'_> {
    fn validate(&mut self, model: &AnyModel) -> Result<Option<f64>, ScoreError> {
        let (Phase::Forward, Some(Forward { description, validation, .. })) =
            (self.phase, &self.forward)
        else {
            return Ok(None);
        };
        validation_score(&description.scorer(model), validation, &description.eval).map(Some)
    }

    fn keep_best(&mut self, model: &AnyModel, best: Best) -> Result<(), TrainError> {
        self.store(model, Some(best)).map(drop)
    }

    fn keep_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<(), TrainError> {
        let Some(folder) = self.folder else { return Ok(()) };
        if let (Phase::Forward, Some(forward)) = (self.phase, &self.forward) {
            folder.write_history(checkpoint.history(), &forward.description.model.settings)?;
        }
        checkpoint.write(&folder.checkpoint_path(self.phase), self.identity)
    }

    fn step_done(&mut self, status: &Status) {
        (self.progress)(Progress::Step(self.phase, status));
    }

    fn epoch_done(&mut self, record: &EpochRecord, status: &Status) {
        (self.progress)(Progress::Epoch(self.phase, record, status));
    }

    fn should_stop(&mut self) -> Option<Ending> {
        if self.is_interrupted() {
            return Some(Ending::Interrupted);
        }
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
            .then_some(Ending::TimeLimit)
    }
}
