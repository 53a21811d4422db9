//! Defaults that come from the data, from the model, from the loss, or from an earlier model.

use seqrec_data::Dataset;
use seqrec_data::files::LogFormat;
use seqrec_eval::{Ranking, SeenItems};
use seqrec_models::ModelSettings;
use seqrec_train::{Loss, TrainSettings};

use super::{Config, ConfigError, DataSettings, Overrides, RunSettings, tempo_rules};
use crate::{Error, Recommender};

/// From this share of repeated items on, excluding them would rule out too many right answers.
const COMMON_REPEATS: f64 = 0.05;
/// With fewer events for each user a log is sparse, and gets SASRec's dropout for such data.
const SPARSE_EVENTS: usize = 20;
const SPARSE_DROPOUT: f64 = 0.5;
/// A small log gets small batches, or its epochs would be too few steps to learn in.
pub(super) const STEPS_PER_EPOCH: usize = 32;
/// A model with no window counts its batch in events. Weight decay is its only brake, and acts at
/// each step, so a log of any size gets about as many steps.
const STEPS_OF_EVENTS: usize = 256;

impl Config {
    /// The defaults for a model on a user's own events. They set the handling of seen items, the
    /// batch size and the dropout to suit them, and for `tempo` its size and its loss too.
    pub fn for_log(dataset: &Dataset, model: ModelSettings) -> Self {
        Self::suited(dataset, model, &Overrides::default())
    }

    /// The same for the model that `overrides` name, with those on top. The other defaults follow
    /// the sizes that they give.
    pub fn for_log_with(dataset: &Dataset, overrides: &Overrides) -> Result<Self, ConfigError> {
        let protocol = overrides.only("model.request_time");
        let model = Self::named_by(overrides)?.with(&protocol)?.model;
        Self::suited(dataset, model, overrides).with(overrides)
    }

    fn suited(dataset: &Dataset, model: ModelSettings, given: &Overrides) -> Self {
        let format =
            LogFormat { time_format: dataset.origin().time_format, ..LogFormat::default() };
        let data =
            DataSettings { format, filter: dataset.filter().clone(), ..DataSettings::default() };
        let (mut config, counts) = (Self::plain(data, model), dataset.counts());
        if dataset.repeat_share() >= COMMON_REPEATS {
            (config.eval.seen_items, config.train.seen_negatives) = (SeenItems::Include, true);
        }
        // Sampled candidates are all unseen, so any model soon ranks a repeated target first. In a
        // small catalogue the full ranking costs no more.
        if config.train.seen_negatives || counts.items <= 2 * config.eval.negatives {
            config.eval.choose_by = Ranking::Full;
        }
        let batch_for = |examples: usize, steps: usize| (examples / steps).next_power_of_two();
        config.train.batch_size = match config.get("model.max_len") {
            Some(_) => batch_for(counts.users, STEPS_PER_EPOCH).clamp(16, config.train.batch_size),
            None => batch_for(counts.events, STEPS_OF_EVENTS).max(64),
        };
        if let ModelSettings::Tempo(model) = &mut config.model {
            tempo_rules::suit(dataset, given, model, &mut config.train);
            return config;
        }
        let is_sparse = counts.events < SPARSE_EVENTS * counts.users;
        // Some models have no dropout.
        is_sparse
            .then(|| config.set("model.dropout", &SPARSE_DROPOUT.into()).ok())
            .flatten()
            .unwrap_or(config)
    }

    /// The two papers' models, their parents and FDSA train as TLSTSRec's paper says, which is the
    /// default. The others take all of each history in an epoch, and so need far fewer.
    pub(super) fn with_models_training(mut self) -> Self {
        use ModelSettings::*;
        let whole = TrainSettings {
            epochs: 100,
            all_windows: true,
            learning_rate: 3e-3,
            validate_every: 2,
            patience: 6,
            ..self.train.clone()
        };
        let loss;
        (self.train, loss) = match self.model {
            Tempo(_) | Hstu(_) => {
                (TrainSettings { averaging: 0.2, popularity: 0.5, ..whole }, Loss::SampledSoftmax)
            }
            Bpr(_) | Fpmc(_) | TransRec(_) => {
                (TrainSettings { batch_size: 1024, weight_decay: 0.1, ..whole }, Loss::Bpr)
            }
            Caser(_) => (TrainSettings { negatives: 3, ..whole }, Loss::Bce),
            // Another user's next item, as its authors draw negatives, follows popularity.
            Gru4Rec(_) => (TrainSettings { popularity: 1.0, ..whole }, Loss::Bpr),
            // Its loss keeps scores small, so popularity that is added back would swamp them.
            Gru4RecPlus(_) => {
                (TrainSettings { popularity: 0.5, add_back: false, ..whole }, Loss::BprMax)
            }
            _ => return self,
        };
        self.with_loss(loss)
    }

    /// These settings with `loss` and, if that is another one, the negatives and the validation
    /// that suit it.
    pub fn with_loss(mut self, loss: Loss) -> Self {
        if loss != self.train.loss {
            (self.train.loss, self.train.negatives) = (loss, loss.usual_negatives());
            if loss.is_softmax() {
                self.eval.choose_by = Ranking::Full;
            }
            if loss.shares_negatives() {
                self.train.seen_negatives = self.eval.seen_items == SeenItems::Include;
            }
        }
        self
    }

    /// Seen items that a loss hides would get untrained scores, so it hides none that compete.
    pub(super) fn with_seen_items(mut self, rule: SeenItems) -> Self {
        if rule != self.eval.seen_items && self.train.loss.shares_negatives() {
            self.train.seen_negatives = rule == SeenItems::Include;
        }
        self.eval.seen_items = rule;
        self
    }

    /// The settings that `earlier` was trained with, for the data that `overrides` name and with
    /// `overrides` on top. Its limits in time belonged to the older data, and are dropped.
    pub fn continuing(earlier: &Recommender, overrides: &Overrides) -> Result<Self, Error> {
        let (mut config, dataset) = (Self::from_toml(earlier.config())?, overrides.dataset()?);
        if dataset.is_some() || config.data.dataset.is_some() {
            config.data = dataset.map(DataSettings::new).unwrap_or_default();
        } else {
            config.data.filter.until = None;
        }
        (config.eval.validation_from, config.eval.test_from, config.run) =
            (None, None, RunSettings::default());
        if let Some(other) = overrides.model()?.filter(|model| model.name() != config.model.name())
        {
            config.model = other;
        }
        let config = config.with(overrides)?;
        config.check_continues(earlier).map(|()| config)
    }

    pub(super) fn check_continues(&self, earlier: &Recommender) -> Result<(), Error> {
        let mut identity = Self { model: earlier.settings().clone(), ..self.clone() }.identity();
        identity.0.retain(|key, _| !key.ends_with("dropout"));
        identity.check(&self.identity()).map_err(Error::OtherArchitecture)
    }
}
