//! What surrounds the training loop in an experiment.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use seqrec_data::{Case, Stage};
use seqrec_eval::{Augmenter, ScoreError, sampled_metrics};
use seqrec_models::AnyModel;
use seqrec_train::{Checkpoint, Ending, EpochRecord, Identity, Status, Supervisor, TrainError};

use super::folder::METRICS;
use super::{Phase, Progress, RunFolder};
use crate::Recommender;
use crate::model_file::Description;

/// Keeps a phase's checkpoints, passes on its progress, and stops it.
pub(super) struct Keeper<'a> {
    pub phase: Phase,
    pub folder: &'a RunFolder,
    pub identity: &'a Identity,
    pub deadline: Option<Instant>,
    pub interrupt: Option<&'a AtomicBool>,
    pub progress: &'a mut dyn FnMut(Progress),
    /// Only the forward model is validated and stored.
    pub forward: Option<Forward<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Forward<'a> {
    pub description: &'a Description,
    pub augmenter: Option<&'a Augmenter>,
    pub validation: &'a [Case<'a>],
}

impl Forward<'_> {
    /// Writes the model file. Metrics from before a resume would no longer describe it.
    pub fn store(&self, model: &AnyModel, folder: &RunFolder) -> Result<Recommender, TrainError> {
        let recommender =
            Recommender::new(self.description.clone(), model, self.augmenter.cloned());
        let path = folder.model_path();
        recommender.write(&path).map_err(|cause| TrainError::Write { path, cause })?;
        let _ = fs::remove_file(folder.path().join(METRICS));
        Ok(recommender)
    }
}

impl Keeper<'_> {
    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

impl Supervisor<AnyModel> for Keeper<'_> {
    fn validate(&mut self, model: &AnyModel) -> Result<Option<f64>, ScoreError> {
        let Some(Forward { description, validation, .. }) = self.forward else { return Ok(None) };
        let metrics = sampled_metrics(
            &description.scorer(model),
            validation,
            Stage::Validation,
            &description.eval,
        )?;
        Ok(Some(metrics.ndcg_10))
    }

    fn keep_best(&mut self, model: &AnyModel) -> Result<(), TrainError> {
        self.forward.iter().try_for_each(|forward| forward.store(model, self.folder).map(drop))
    }

    fn keep_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<(), TrainError> {
        if self.phase == Phase::Forward {
            self.folder.write_history(checkpoint.history())?;
        }
        checkpoint.write(&self.folder.checkpoint_path(self.phase), self.identity)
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
