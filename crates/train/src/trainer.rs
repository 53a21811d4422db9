//! One step of training, and the state between steps.

use rayon::prelude::*;
use seqrec_data::TrainingStats;
use seqrec_kernels::to_host;
use seqrec_models::{Model, Weights};

use crate::checkpoint::{Checkpoint, State};
use crate::examples::Batcher;
use crate::fit::Progress;
use crate::optimizer::{Optimizer, take_gradients};
use crate::{Examples, TrainError, TrainSettings};

/// Trains a copy of a model. With the same seed and number of threads, it gives the same bits.
pub struct Trainer<'a, M> {
    pub(crate) settings: TrainSettings,
    pub(crate) progress: Progress,
    pub(crate) best_model: Option<M>,
    batcher: Batcher<'a>,
    optimizer: Optimizer<M>,
}

impl<'a, M: Model> Trainer<'a, M> {
    /// Starts from `model`'s weights, on its device. Negatives follow the counts in `stats`.
    pub fn new(
        model: &M,
        examples: Examples<'a>,
        stats: &TrainingStats,
        settings: &TrainSettings,
    ) -> Result<Self, TrainError> {
        settings.check()?;
        let batcher = Batcher::new(examples, model.max_len(), stats, settings);
        if batcher.steps_per_epoch() == 0 {
            return Err(TrainError::NoExamples);
        }
        let (optimizer, progress) = (Optimizer::new(model, settings), Progress::default());
        Ok(Self { settings: settings.clone(), progress, best_model: None, batcher, optimizer })
    }

    /// The number of steps that take every example once.
    pub fn steps_per_epoch(&self) -> usize {
        self.batcher.steps_per_epoch()
    }

    /// Takes one step. Returns its loss, without the L2 term, and its number of events.
    pub(crate) fn step(&mut self) -> Result<(f64, usize), TrainError> {
        let taken = self.progress.steps;
        let pieces = self.batcher.pieces(taken);
        self.optimizer.catch_up(taken, Some(&pieces));
        let (optimizer, loss) = (&self.optimizer, self.settings.loss);
        let results = pieces.par_iter().with_max_len(1).map(|piece| {
            let model = optimizer.fork(piece);
            let loss = loss.of(&model, &piece.batch, &piece.targets);
            let gradients = take_gradients(&model, loss.backward());
            (f64::from(to_host(loss)[0]), gradients)
        });
        let (losses, gradients): (Vec<f64>, Vec<_>) = results.unzip();
        let loss: f64 = losses.iter().sum();
        self.progress.steps += 1;
        if !loss.is_finite() {
            return Err(self.diverged());
        }
        self.optimizer.step(self.progress.steps, &pieces, &gradients);
        Ok((loss, pieces.iter().map(|piece| piece.batch.items.len()).sum()))
    }

    /// The epoch, from 1, of the latest step.
    pub(crate) fn epoch(&self) -> usize {
        (self.progress.steps as usize).div_ceil(self.steps_per_epoch())
    }

    pub(crate) fn diverged(&self) -> TrainError {
        let best_epoch = self.progress.best.map(|best| best.epoch);
        TrainError::Diverged { step: self.progress.steps, epoch: self.epoch(), best_epoch }
    }

    pub(crate) fn catch_up(&mut self) {
        self.optimizer.catch_up(self.progress.steps, None);
    }

    /// The model as it stands. Within an epoch this changes later rounding, so a checkpoint that is
    /// to resume exactly must be taken first.
    pub fn current_model(&mut self) -> M {
        self.catch_up();
        self.optimizer.model()
    }

    pub(crate) fn checkpoint(&self) -> Checkpoint {
        let (mut arrays, row_steps) = self.optimizer.save();
        arrays.add_group("best", self.best_model.as_ref().map(Weights::of).unwrap_or_default());
        let state =
            State { identity: Default::default(), progress: self.progress.clone(), row_steps };
        Checkpoint { state, arrays }
    }

    /// Continues from a checkpoint of the same model, examples and settings.
    pub fn restore(mut self, checkpoint: Checkpoint) -> Result<Self, TrainError> {
        let Checkpoint { state, mut arrays } = checkpoint;
        self.optimizer.restore(&mut arrays, &state.row_steps)?;
        let best = state
            .progress
            .best
            .map(|_| arrays.take_group("best").load_into(self.optimizer.model()));
        self.best_model = best.transpose()?;
        self.progress = state.progress;
        Ok(self)
    }
}
