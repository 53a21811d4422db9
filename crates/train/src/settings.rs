//! The settings of training.

use std::ops::Bound::{Excluded, Unbounded};

use seqrec_kernels::Schedule;
use seqrec_models::InvalidSetting;
use serde::{Deserialize, Serialize};

use crate::Loss;

/// The `[train]` table of a config.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrainSettings {
    /// The most epochs. An epoch takes each window once.
    pub epochs: usize,
    /// Trains on all of a long history, cut at new places in each epoch, and not only on its end.
    pub all_windows: bool,
    /// Windows in a step.
    pub batch_size: usize,
    /// Adam's rate.
    pub learning_rate: f64,
    /// The rate rises to that over this many steps.
    pub warmup_steps: u32,
    /// It falls along half a cosine, to a fiftieth after this many epochs. 0 keeps it constant.
    pub decay_epochs: u32,
    /// Each step takes this times the rate away from every matrix and table (AdamW).
    pub weight_decay: f64,
    /// A gradient that is longer than this, over all weights, is scaled down to it. 0 is never.
    pub clip_norm: f64,
    /// The model is a running average of the weights, whose mean age is this share of the steps so
    /// far. 0 is the latest weights.
    pub averaging: f64,
    /// The loss includes this times the sum of squares of the model's tables.
    pub l2: f64,
    /// The loss.
    pub loss: Loss,
    /// Negatives for each event or, with a loss that shares them, for the batch.
    pub negatives: usize,
    /// How far gBCE makes up for having few negatives (`t`): 0 is BCE, and 1 gives calibrated scores.
    pub calibration: f64,
    /// Whether a negative can be any item but the next one. If not, it is never one of the user's
    /// (under a softmax, of their earlier ones), and the model does not learn to choose among those.
    pub seen_negatives: bool,
    /// Negatives are drawn in proportion to this power of their training counts. 0 is uniform.
    pub popularity: f64,
    /// Adds the logarithm of that weight to scores when ranking. The loss subtracts it, so without
    /// this a popularity sampler marks popular items down.
    pub add_back: bool,
    /// Epochs between validations. The first and the last epoch are validated too.
    pub validate_every: usize,
    /// Stops after this many epochs without a better validation score.
    pub patience: usize,
    /// Fixes the weights, order, negatives and dropout.
    pub seed: u64,
}

impl Default for TrainSettings {
    fn default() -> Self {
        Self {
            epochs: 200,
            all_windows: false,
            batch_size: 128,
            learning_rate: 1e-3,
            warmup_steps: 0,
            decay_epochs: 0,
            weight_decay: 0.0,
            clip_norm: 0.0,
            averaging: 0.0,
            l2: 0.0,
            loss: Loss::Bce,
            negatives: 1,
            calibration: 0.75,
            seen_negatives: false,
            popularity: 0.0,
            add_back: true,
            validate_every: 5,
            patience: 40,
            seed: 0,
        }
    }
}

impl TrainSettings {
    /// Refuses impossible values.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        InvalidSetting::unless_in("train.epochs", self.epochs, 1..)?;
        InvalidSetting::unless_in("train.batch_size", self.batch_size, 1..)?;
        let positive = (Excluded(0.0), Unbounded);
        InvalidSetting::unless_in("train.learning_rate", self.learning_rate, positive)?;
        let most = Schedule::MOST_DECAY / self.learning_rate;
        InvalidSetting::unless_in("train.weight_decay", self.weight_decay, 0.0..most).map_err(
            |cause| InvalidSetting {
                expected: format!(
                    "at least 0 and below {} / train.learning_rate",
                    Schedule::MOST_DECAY
                ),
                ..cause
            },
        )?;
        InvalidSetting::unless_in("train.clip_norm", self.clip_norm, 0.0..)?;
        InvalidSetting::unless_in("train.averaging", self.averaging, 0.0..=0.5)?;
        InvalidSetting::unless_in("train.l2", self.l2, 0.0..)?;
        InvalidSetting::unless_in("train.negatives", self.negatives, 1..=4096)?;
        InvalidSetting::unless_in("train.calibration", self.calibration, 0.0..=1.0)?;
        InvalidSetting::unless_in("train.popularity", self.popularity, 0.0..=4.0)?;
        InvalidSetting::unless_in("train.validate_every", self.validate_every, 1..)?;
        InvalidSetting::unless_in("train.patience", self.patience, 1..)?;
        // A config is TOML, whose integers are signed.
        InvalidSetting::unless_in("train.seed", self.seed, ..=i64::MAX as u64)
    }

    /// The power of the training counts whose logarithm is added to scores. A softmax loss has
    /// already made up for its sampler.
    pub fn prior_exponent(&self) -> f64 {
        if self.add_back && !self.loss.is_softmax() { self.popularity } else { 0.0 }
    }

    pub(crate) fn schedule(&self, steps_per_epoch: usize) -> Schedule {
        Schedule {
            learning_rate: self.learning_rate,
            warmup_steps: self.warmup_steps.into(),
            decay_steps: u64::from(self.decay_epochs) * steps_per_epoch as u64,
            weight_decay: self.weight_decay,
        }
    }

    /// The weight of a positive beside that of a negative: gBCE's beta, and otherwise 1.
    pub(crate) fn weight_of_positives(&self, items: usize) -> f32 {
        let sampled = (self.negatives as f64 / items.saturating_sub(1) as f64).min(1.0);
        if self.loss == Loss::Gbce {
            (1.0 - self.calibration * (1.0 - sampled)) as f32
        } else {
            1.0
        }
    }
}
