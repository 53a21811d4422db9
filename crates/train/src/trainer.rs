//! One step of training, and the state between steps.

use std::sync::Arc;

use burn::tensor::{Device, StreamId};
use rayon::prelude::*;
use seqrec_data::TrainingStats;
use seqrec_kernels::{DeviceError, HostValues, all_to_host, is_cpu, on_tape};
use seqrec_models::{Model, Weights};

use crate::batcher::{Batcher, Sharing};
use crate::checkpoint::{Checkpoint, State};
use crate::fit::Progress;
use crate::optimizer::{Optimizer, PieceGradients};
use crate::piece::Piece;
use crate::resident::Resident;
use crate::{Examples, TrainError, TrainSettings, average};

/// Trains a copy of a model. With the same seed, devices, instructions and number of threads, it
/// gives the same bits.
pub struct Trainer<'a, M> {
    pub(crate) settings: TrainSettings,
    pub(crate) progress: Progress,
    /// On the host, so that a checkpoint can still be written when a device is lost.
    pub(crate) best_weights: Option<Weights>,
    /// The running average, from its first sample on.
    average: Option<Weights>,
    pub(crate) batcher: Arc<Batcher<'a>>,
    pub(crate) optimizer: Optimizer<M>,
    devices: Vec<Device>,
    resident: Option<Resident>,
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
        let examples = if model.reads_items() { examples } else { examples.with_first_targets() };
        let batcher = Arc::new(Batcher::new(examples, model.max_len(), stats, settings));
        if batcher.steps_per_epoch() == 0 {
            return Err(TrainError::NoExamples);
        }
        let optimizer = Optimizer::new(model, settings, batcher.steps_per_epoch())?;
        Ok(Self {
            settings: settings.clone(),
            progress: Progress::default(),
            best_weights: None,
            average: None,
            batcher,
            devices: vec![optimizer.device.clone()],
            optimizer,
            resident: None,
        })
    }

    /// Gives each of these devices a share of every batch, beside the model's own. The gradients
    /// are summed on the host. Every tensor of the model must be a parameter.
    pub fn with_helpers(mut self, helpers: &[Device]) -> Self {
        self.devices.extend(helpers.iter().map(|device| device.clone().without_autodiff()));
        self
    }

    /// The number of steps that take every example once.
    pub fn steps_per_epoch(&self) -> usize {
        self.batcher.steps_per_epoch()
    }

    pub(crate) fn sharing(&self) -> Sharing {
        match &self.devices[..] {
            [device] if is_cpu(device) => Sharing::Threads,
            devices => Sharing::Devices(devices.len()),
        }
    }

    /// Moves the weights to the device for the coming steps, if it is the only one and can keep them.
    pub(crate) fn move_in(&mut self) {
        if let Sharing::Devices(1) = self.sharing() {
            self.resident =
                Resident::new(&mut self.optimizer, &self.devices[0], self.progress.steps);
        }
    }

    /// Takes one step, or on a GPU queues it. A step that fails on the host changes nothing.
    /// `meanwhile` is work for a thread that has run out of pieces.
    pub(crate) fn step(
        &mut self,
        pieces: &[Piece],
        meanwhile: impl FnOnce() + Send,
    ) -> Result<(), TrainError> {
        let step = self.progress.steps + 1;
        if let Some(resident) = &mut self.resident {
            self.optimizer.adam.reach(step);
            resident.step(&self.optimizer, self.settings.loss, &pieces[0], step);
            self.progress.steps = step;
            // The first step is waited for, so that a device that cannot train says so at once.
            let must_wait = resident.is_far_ahead() || step == 1;
            return if must_wait { self.settle() } else { Ok(()) };
        }
        let (loss, gradients) = self.differentiate(pieces, meanwhile)?;
        self.record(step, loss)?;
        self.optimizer.step(step, pieces, &gradients);
        // Each piece has a buffer for every parameter, and with many threads that adds up.
        gradients.into_par_iter().for_each(drop);
        self.progress.steps = step;
        Ok(())
    }

    /// The loss, without the L2 term, and each piece's gradients. Threads and devices alike get a
    /// model of their own.
    pub(crate) fn differentiate(
        &mut self,
        pieces: &[Piece],
        meanwhile: impl FnOnce() + Send,
    ) -> Result<(f64, Vec<PieceGradients>), DeviceError> {
        self.optimizer.catch_up(self.progress.steps, Some(pieces));
        let (optimizer, devices, loss) = (&self.optimizer, &self.devices, self.settings.loss);
        let on_device = |piece: &Piece, device: &Device| {
            let parameters = optimizer.for_piece(piece, device);
            let model = optimizer.model_with(&parameters);
            if is_cpu(device) && optimizer.suits_a_tape {
                return on_tape(&parameters, || loss.of_piece(&model, piece));
            }
            let (loss, gradients) = loss.with_gradients(model, piece);
            let present: Vec<bool> = gradients.iter().map(Option::is_some).collect();
            let tensors = [loss].into_iter().chain(gradients.into_iter().flatten());
            let mut values = all_to_host(tensors.collect())?.into_iter().map(HostValues::from);
            let loss = values.next().map_or(f32::NAN, |loss| loss[0]);
            let gradients = present.iter().map(|present| present.then(|| values.next()).flatten());
            Ok((loss, gradients.collect()))
        };
        // Whichever thread drives a device uses this stream: each has a memory pool of its own.
        let stream = StreamId::current();
        let mut results: Vec<_> = pieces.iter().map(|_| None).collect();
        rayon::scope_fifo(|scope| {
            for ((piece, result), device) in
                pieces.iter().zip(&mut results).zip(devices.iter().cycle())
            {
                scope.spawn_fifo(move |_| {
                    let work = || on_device(piece, device);
                    *result = Some(if is_cpu(device) { work() } else { stream.executes(work) });
                });
            }
            scope.spawn_fifo(|_| meanwhile());
        });
        let results = results.into_iter().flatten();
        let (losses, gradients): (Vec<f32>, _) = results.collect::<Result<_, DeviceError>>()?;
        Ok((losses.into_iter().map(f64::from).sum(), gradients))
    }

    fn record(&mut self, step: u32, loss: f64) -> Result<(), TrainError> {
        self.progress.this_epoch.loss += loss;
        if loss.is_finite() { Ok(()) } else { Err(self.diverged(step)) }
    }

    /// The number of steps whose loss is not yet in the epoch's total.
    pub(crate) fn unsettled(&self) -> usize {
        self.resident.as_ref().map_or(0, Resident::unread)
    }

    /// Waits for the losses of queued steps.
    fn settle(&mut self) -> Result<(), TrainError> {
        let Some(resident) = &mut self.resident else { return Ok(()) };
        let losses = resident.read_losses()?;
        let steps = self.progress.steps + 1 - losses.len() as u32..;
        steps.zip(losses).try_for_each(|(step, loss)| self.record(step, loss))
    }

    /// The epoch, from 1, of a step.
    pub(crate) fn epoch_of(&self, step: u32) -> usize {
        (step as usize).div_ceil(self.steps_per_epoch())
    }

    pub(crate) fn diverged(&self, step: u32) -> TrainError {
        let best_epoch = self.progress.best.map(|best| best.epoch);
        TrainError::Diverged { step, epoch: self.epoch_of(step), best_epoch }
    }

    /// Finishes all work that steps have put off.
    pub(crate) fn catch_up(&mut self) -> Result<(), TrainError> {
        if self.resident.is_none() {
            self.optimizer.catch_up(self.progress.steps, None);
        }
        self.settle()
    }

    fn copy_back(&mut self) -> Result<(), TrainError> {
        self.settle()?;
        let Some(resident) = &mut self.resident else { return Ok(()) };
        Ok(resident.copy_back(&mut self.optimizer, self.progress.steps)?)
    }

    /// Adds the weights to their running average, if there is one and this is a step for it.
    pub(crate) fn sample_weights(&mut self) -> Result<(), TrainError> {
        let (age, per_epoch) = (self.settings.averaging, self.steps_per_epoch());
        if age > 0.0 && average::is_sampled(self.progress.this_epoch.steps, per_epoch) {
            self.catch_up()?;
            self.copy_back()?;
            let average = self.average.get_or_insert_with(|| self.optimizer.weights());
            let steps = [self.progress.steps as usize, per_epoch];
            average::include(average, self.optimizer.named_weights(), steps, age);
        }
        Ok(())
    }

    /// The model as it stands, with its weights averaged if they are. Within an epoch this changes
    /// later rounding, so a checkpoint that is to resume exactly must be taken first.
    pub fn current_model(&mut self) -> Result<M, TrainError> {
        self.catch_up()?;
        self.copy_back()?;
        let model = self.optimizer.model();
        Ok(self.average.clone().into_iter().try_fold(model, |model, mean| mean.load_into(model))?)
    }

    /// The weights of [`Self::current_model`], after that.
    pub(crate) fn current_weights(&self) -> Weights {
        self.average.clone().unwrap_or_else(|| self.optimizer.weights())
    }

    pub(crate) fn checkpoint(&mut self) -> Result<Checkpoint, TrainError> {
        self.copy_back()?;
        let (mut arrays, row_steps) = self.optimizer.save();
        arrays.add_group("best", self.best_weights.clone().unwrap_or_default());
        arrays.add_group("average", self.average.clone().unwrap_or_default());
        let state =
            State { identity: Default::default(), progress: self.progress.clone(), row_steps };
        Ok(Checkpoint { state, arrays })
    }

    /// Continues from a checkpoint of the same model, examples and settings, from any device.
    pub fn restore(mut self, checkpoint: Checkpoint) -> Result<Self, TrainError> {
        let Checkpoint { state, mut arrays } = checkpoint;
        self.optimizer.restore(&mut arrays, &state.row_steps)?;
        self.best_weights = state.progress.best.map(|_| arrays.take_group("best"));
        self.average = Some(arrays.take_group("average")).filter(|average| !average.0.is_empty());
        self.progress = state.progress;
        Ok(self)
    }
}
