//! The loop: epochs, validation, early stopping and checkpoints.

use std::sync::Arc;
use std::time::{Duration, Instant};

use seqrec_eval::ScoreError;
use seqrec_models::Model;
use serde::{Deserialize, Serialize};

use crate::batcher::Sharing;
use crate::feed::Feed;
use crate::{Checkpoint, TrainError, Trainer};

/// Besides each validation, an epoch's end is saved if the last checkpoint is older than this.
const CHECKPOINT_AGE: Duration = Duration::from_secs(30);

/// What surrounds the loop. `()` does none of it: it trains to the epoch cap.
#[allow(unused_variables)]
pub trait Supervisor<M> {
    /// The model's validation score, higher being better, or `None` to train without one.
    fn validate(&mut self, model: &M) -> Result<Option<f64>, ScoreError> {
        Ok(None)
    }

    /// Called with each model that is the best so far.
    fn keep_best(&mut self, model: &M, best: Best) -> Result<(), TrainError> {
        Ok(())
    }

    /// Called at each validation, now and then between, and when the loop ends.
    fn keep_checkpoint(&mut self, checkpoint: Checkpoint) -> Result<(), TrainError> {
        Ok(())
    }

    /// Called after each step.
    fn step_done(&mut self, status: &Status) {}

    /// Called after each epoch and its validation.
    fn epoch_done(&mut self, record: &EpochRecord, status: &Status) {}

    /// Asked after each step whether to end the run now, and why.
    fn should_stop(&mut self) -> Option<Ending> {
        None
    }
}

impl<M> Supervisor<M> for () {}

/// Why the loop ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Every epoch was run.
    EpochCap,
    /// Validation stopped improving.
    EarlyStop,
    /// The time allowed was used up.
    TimeLimit,
    /// The user asked to stop at once, so the last weights are not validated.
    Interrupted,
}

/// Where the run stands.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    /// The epoch under way, from 1.
    pub epoch: usize,
    /// The epoch cap.
    pub epochs: usize,
    /// Steps taken in all.
    pub steps: u64,
    /// Steps in an epoch.
    pub steps_per_epoch: u64,
    /// The events of the step that is reported, if one is.
    pub events: usize,
    /// The mean loss of this epoch's steps. A GPU's latest few are not in it yet.
    pub loss: f64,
    /// This epoch's training speed.
    pub events_per_second: f64,
    /// The best validation score so far.
    pub best: Option<f64>,
}

/// One epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EpochRecord {
    /// Its number, from 1.
    pub epoch: usize,
    /// The mean of its steps' losses, without the L2 term.
    pub loss: f64,
    /// The validation score after it, if it was validated.
    pub validation: Option<f64>,
    /// The time of its steps.
    pub seconds: f64,
}

/// The result of [`Trainer::fit`].
#[derive(Clone, Debug)]
pub struct Outcome<M> {
    /// The best model by validation or, if none was validated, the last.
    pub model: M,
    /// The validation that chose it.
    pub best: Option<Best>,
    /// Every finished epoch, also those before a resume.
    pub history: Vec<EpochRecord>,
    /// The mean wall time of a step, batch building included and validation not.
    pub ms_per_step: f64,
    /// Why the loop ended.
    pub ending: Ending,
}

/// The loop's part of a checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub steps: u32,
    pub this_epoch: Totals,
    pub history: Vec<EpochRecord>,
    pub best: Option<Best>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub steps: usize,
    events: usize,
    pub loss: f64,
    seconds: f64,
}

/// The validation that chose a model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Best {
    /// Its epoch.
    pub epoch: usize,
    /// Its score.
    pub score: f64,
}

impl<M: Model> Trainer<'_, M> {
    /// Trains until the epoch cap, until validation stops improving, or until told to stop. If a
    /// device fails, the last state that can still be read is kept as a checkpoint.
    pub fn fit(mut self, supervisor: &mut impl Supervisor<M>) -> Result<Outcome<M>, TrainError> {
        let (batcher, sharing, first_step) =
            (Arc::clone(&self.batcher), self.sharing(), self.progress.steps);
        if first_step == 0 && matches!(sharing, Sharing::Devices(_)) {
            // Even a run that does not fit its device can then go on elsewhere.
            supervisor.keep_checkpoint(self.checkpoint()?)?;
        }
        self.move_in();
        let ending = std::thread::scope(|scope| {
            self.run(supervisor, Feed::start(scope, &batcher, sharing, first_step))
        });
        if matches!(ending, Err(TrainError::Device(_)))
            && let Ok(checkpoint) = self.checkpoint()
        {
            supervisor.keep_checkpoint(checkpoint)?;
        }
        self.conclude(supervisor, ending?)
    }

    fn run(
        &mut self,
        supervisor: &mut impl Supervisor<M>,
        mut feed: Feed,
    ) -> Result<Ending, TrainError> {
        let (mut saved_at, mut is_saved) = (Instant::now(), true);
        let mut stop = None;
        let ending = loop {
            // A checkpoint from a failed validation has all of its epoch's steps.
            if !self.is_epoch_full() {
                if let Some(ending) = self.finished().or(stop) {
                    break ending;
                }
                let events = self.timed_step(&mut feed)?;
                supervisor.step_done(&Status { events, ..self.status() });
            }
            is_saved = false;
            if self.is_epoch_full() {
                let scheduled = self.end_epoch(supervisor)?;
                if scheduled || saved_at.elapsed() > CHECKPOINT_AGE {
                    supervisor.keep_checkpoint(self.checkpoint()?)?;
                    (saved_at, is_saved) = (Instant::now(), true);
                }
            }
            stop = supervisor.should_stop();
        };
        if !is_saved {
            supervisor.keep_checkpoint(self.checkpoint()?)?;
        }
        Ok(ending)
    }

    fn is_epoch_full(&self) -> bool {
        self.progress.this_epoch.steps == self.steps_per_epoch()
    }

    fn finished(&self) -> Option<Ending> {
        let Progress { history, best, .. } = &self.progress;
        let validated = history.iter().rfind(|record| record.validation.is_some());
        let waited = validated.zip(*best).map_or(0, |(latest, best)| latest.epoch - best.epoch);
        if waited >= self.settings.patience {
            return Some(Ending::EarlyStop);
        }
        (history.len() >= self.settings.epochs).then_some(Ending::EpochCap)
    }

    /// Takes a step, and returns its number of events.
    fn timed_step(&mut self, feed: &mut Feed) -> Result<usize, TrainError> {
        let started = Instant::now();
        let pieces = feed.pieces(self.progress.steps);
        let (next, sharing) = (self.progress.steps + 1, self.sharing());
        let mut step = || self.step(&pieces, || feed.prepare(next));
        match sharing {
            // From outside the pool, each parallel section would wait for a thread to wake.
            Sharing::Threads => rayon::scope(|_| step())?,
            Sharing::Devices(_) => step()?,
        }
        self.progress.this_epoch.steps += 1;
        if self.is_epoch_full() {
            self.catch_up()?;
        }
        self.sample_weights()?;
        let events = pieces.iter().map(|piece| piece.batch.items.len()).sum();
        self.progress.this_epoch.events += events;
        self.progress.this_epoch.seconds += started.elapsed().as_secs_f64();
        Ok(events)
    }

    fn status(&self) -> Status {
        let Progress { steps, this_epoch: totals, history, best } = &self.progress;
        let loss = match totals.steps - self.unsettled() {
            0 => history.last().map_or(0.0, |record| record.loss),
            settled => totals.loss / settled as f64,
        };
        Status {
            loss,
            events: 0,
            events_per_second: totals.events as f64 / totals.seconds,
            epoch: self.epoch_of(*steps),
            epochs: self.settings.epochs,
            steps: (*steps).into(),
            steps_per_epoch: self.steps_per_epoch() as u64,
            best: best.map(|best| best.score),
        }
    }

    /// Records an epoch. Returns whether it was one of those to validate.
    fn end_epoch(&mut self, supervisor: &mut impl Supervisor<M>) -> Result<bool, TrainError> {
        let status @ Status { epoch, loss, .. } = self.status();
        let scheduled = epoch == 1 || epoch.is_multiple_of(self.settings.validate_every);
        let validation = if scheduled { self.validate(supervisor)? } else { None };
        let seconds = std::mem::take(&mut self.progress.this_epoch).seconds;
        let record = EpochRecord { epoch, loss, validation, seconds };
        self.progress.history.push(record);
        supervisor.epoch_done(
            &record,
            &Status { best: self.progress.best.map(|best| best.score), ..status },
        );
        Ok(scheduled)
    }

    fn validate(&mut self, supervisor: &mut impl Supervisor<M>) -> Result<Option<f64>, TrainError> {
        let model = self.current_model()?;
        let score = supervisor.validate(&model).map_err(|cause| match cause {
            ScoreError::NotFinite => self.diverged(self.progress.steps),
            other => other.into(),
        })?;
        if let Some(score) = score
            && self.progress.best.is_none_or(|best| score > best.score)
        {
            let best = Best { epoch: self.epoch_of(self.progress.steps), score };
            supervisor.keep_best(&model, best)?;
            self.progress.best = Some(best);
            self.best_weights = Some(self.current_weights());
        }
        Ok(score)
    }

    /// Gives the last weights their chance. That comes after the last checkpoint, so that a run
    /// which is stopped and resumed chooses among the same epochs as one which is not.
    fn conclude(
        mut self,
        supervisor: &mut impl Supervisor<M>,
        ending: Ending,
    ) -> Result<Outcome<M>, TrainError> {
        let at_epoch_end = self.progress.this_epoch.steps == 0;
        let validated = at_epoch_end
            && self.progress.history.last().is_some_and(|last| last.validation.is_some());
        if !validated && ending != Ending::Interrupted {
            let score = self.validate(supervisor)?;
            if let Some(last) = self.progress.history.last_mut().filter(|_| at_epoch_end) {
                last.validation = score;
            }
        }
        let mut model = self.current_model()?;
        if let Some(best) = self.best_weights {
            model = best.load_into(model)?;
        }
        let Progress { steps, this_epoch, history, best } = self.progress;
        let seconds = this_epoch.seconds + history.iter().map(|record| record.seconds).sum::<f64>();
        Ok(Outcome { model, best, history, ms_per_step: 1e3 * seconds / f64::from(steps), ending })
    }
}
