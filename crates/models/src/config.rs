//! From settings to a model, and the limits on settings.

use std::fmt::{Debug, Display};
use std::ops::RangeBounds;

use burn::tensor::Device;
use seqrec_data::{TimeScales, TrainingStats};
use seqrec_kernels::Attention;
use serde::{Deserialize, Serialize};

use crate::archive::ArchiveError;
use crate::{Initializer, Model, Weights};

/// The settings of one kind of model.
pub trait Architecture {
    /// What they build.
    type Model: Model;

    /// Refuses settings that cannot be built.
    fn check(&self) -> Result<(), InvalidSetting>;

    /// Whether the model's output depends on the events' times, beyond their order.
    fn reads_time(&self) -> bool;

    /// Whether the model is told when the next item is asked for.
    fn reads_request_time(&self) -> bool {
        false
    }

    /// Whether the model has a vector for each user, and so reads who a history is from.
    fn reads_users(&self) -> bool {
        false
    }

    /// Whether the model needs [`TrainingStats::categories`].
    fn reads_categories(&self) -> bool {
        false
    }

    /// Whether the model has weights to learn. If not, building it is all that a run does.
    fn is_trained(&self) -> bool {
        true
    }

    /// Builds the model from settings that passed [`Architecture::check`].
    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Self::Model;
}

/// All that is needed to build a model. Each model has an alias, such as [`crate::TlstsRecConfig`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelConfig<A> {
    /// The model's own settings.
    pub settings: A,
    /// The catalogue's size and the other constants of the training data.
    pub stats: TrainingStats,
    /// Fixes the initial weights.
    pub seed: u64,
}

impl<A: Architecture + Default> ModelConfig<A> {
    /// The paper's settings, for data with these statistics.
    pub fn new(stats: &TrainingStats) -> Self {
        Self { settings: A::default(), stats: stats.clone(), seed: 0 }
    }
}

impl<A: Architecture> ModelConfig<A> {
    /// Replaces the settings.
    pub fn with_settings(self, settings: A) -> Self {
        Self { settings, ..self }
    }

    /// Replaces the seed.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Builds the model with its initial weights.
    pub fn init(&self, device: &Device) -> Result<A::Model, InvalidSetting> {
        self.build(&mut Initializer::new(self.seed, device))
    }

    /// Builds the model with stored weights, and never allocates more than those take.
    pub fn load(&self, weights: Weights, device: &Device) -> Result<A::Model, ArchiveError> {
        let numbers = weights.0.values().map(|array| array.values.len()).sum();
        let mut init = Initializer::blank(numbers, device);
        let model = self.build(&mut init)?;
        if init.is_overdrawn() {
            return Err(ArchiveError::Content(format!(
                "its settings need more than its {numbers} weights"
            )));
        }
        Ok(weights.load_into(model)?)
    }

    fn build(&self, init: &mut Initializer) -> Result<A::Model, InvalidSetting> {
        self.settings.check()?;
        InvalidSetting::unless_in("the number of items", self.stats.items(), 1..)?;
        let TimeScales { longest_span, long_gap, .. } = self.stats.time_scales;
        InvalidSetting::unless_in("the longest span", longest_span, 1.0..=f64::MAX)?;
        InvalidSetting::unless_in("the long gap", long_gap, 1.0..=f64::MAX)?;
        let fit = self.stats.categories.as_ref().map(|known| known.fit(self.stats.items()));
        if self.settings.reads_categories() && fit != Some(true) {
            let value = if fit.is_some() { "damaged" } else { "missing" }.to_owned();
            let expected = "given for each item, as this model reads them".to_owned();
            return Err(InvalidSetting { key: "the list of categories", value, expected });
        }
        Ok(self.settings.build(&self.stats, init))
    }
}

/// The settings of a model that has a vector for each user, no window, and only a width to choose.
/// The model is built by its `new(dim, stats, init)`.
macro_rules! factor_settings {
    ($settings:ident, $model:ident, $width:literal) => {
        #[doc = concat!("The size of [`", stringify!($model), "`].")]
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $settings {
            #[doc = $width]
            pub dim: usize,
        }

        impl Default for $settings {
            fn default() -> Self {
                Self { dim: 50 }
            }
        }

        impl $crate::Architecture for $settings {
            type Model = $model;

            fn check(&self) -> Result<(), $crate::InvalidSetting> {
                $crate::config::check_dim(self.dim)
            }

            fn reads_users(&self) -> bool {
                true
            }

            fn reads_time(&self) -> bool {
                false
            }

            fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> $model {
                $model::new(self.dim, stats, init)
            }
        }
    };
}

pub(crate) use factor_settings;

/// A setting with an impossible value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key} is {value}, but must be {expected}")]
pub struct InvalidSetting {
    /// The setting, as users type it.
    pub key: &'static str,
    /// Its value.
    pub value: String,
    /// What it must be.
    pub expected: String,
}

impl InvalidSetting {
    /// An error unless `value` is in `range`. NaN is in no range.
    pub fn unless_in<T: PartialOrd + Display + Debug>(
        key: &'static str,
        value: T,
        range: impl RangeBounds<T>,
    ) -> Result<(), Self> {
        use std::ops::Bound::{Excluded, Included, Unbounded};
        if range.contains(&value) {
            return Ok(());
        }
        let bounds =
            [(range.start_bound(), "at least", "above"), (range.end_bound(), "at most", "below")];
        let phrases = bounds.iter().filter_map(|(bound, included, excluded)| match bound {
            Included(bound) => Some(format!("{included} {bound}")),
            Excluded(bound) => Some(format!("{excluded} {bound}")),
            Unbounded => None,
        });
        let expected = phrases.collect::<Vec<_>>().join(" and ");
        Err(Self { key, value: format!("{value:?}"), expected })
    }
}

/// Checks the settings that every Transformer here has.
pub(crate) fn check_size(dim: usize, max_len: usize, dropout: f64) -> Result<(), InvalidSetting> {
    check_dim(dim)?;
    InvalidSetting::unless_in("model.max_len", max_len, 1..=Attention::MAX_LENGTH)?;
    check_dropout("model.dropout", dropout)
}

pub(crate) fn check_dim(dim: usize) -> Result<(), InvalidSetting> {
    // Layer norm maps any single number to zero.
    InvalidSetting::unless_in("model.dim", dim, 2..=2048)
}

pub(crate) fn check_dropout(key: &'static str, rate: f64) -> Result<(), InvalidSetting> {
    InvalidSetting::unless_in(key, rate, 0.0..=0.99)
}

pub(crate) fn check_temperature(temperature: f64) -> Result<(), InvalidSetting> {
    InvalidSetting::unless_in("model.temperature", temperature, 0.001..=10.0)
}

/// Checks a stack of blocks: (key, value) of its depth and of its heads.
pub(crate) fn check_stack(
    dim: usize,
    blocks: (&'static str, usize),
    heads: (&'static str, usize),
) -> Result<(), InvalidSetting> {
    InvalidSetting::unless_in(blocks.0, blocks.1, 1..=64)?;
    check_heads(dim, heads)
}

pub(crate) fn check_heads(
    dim: usize,
    (key, heads): (&'static str, usize),
) -> Result<(), InvalidSetting> {
    if heads == 0 || !dim.is_multiple_of(heads) {
        let expected = format!("a divisor of model.dim, which is {dim}");
        return Err(InvalidSetting { key, value: heads.to_string(), expected });
    }
    Ok(())
}
