//! The model file: one self-contained archive.

use std::path::Path;

use burn::module::Module;
use burn::tensor::Device;
use seqrec_data::{Gaps, ItemId, TrainingStats, UserId, Vocabulary};
use seqrec_eval::{Augmenter, EvalSettings};
use seqrec_models::archive::{ArchiveError, Kind};
use seqrec_models::{
    AnyModel, DeviceError, InvalidSetting, ModelConfig, ModelSettings, OtherModel, Weights,
    parameters,
};
use serde::{Deserialize, Serialize};

use crate::evaluation::Exposure;
use crate::{Error, Recommender};

const KIND: Kind = Kind { name: "model file", magic: *b"SEQRECmd", version: 1 };

/// Everything in a model file but the weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Description {
    pub model: ModelConfig<ModelSettings>,
    pub items: Vocabulary<ItemId>,
    /// Only a model that has a vector for each user stores who they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub users: Option<Vocabulary<UserId>>,
    /// The gaps that it was trained with.
    #[serde(default)]
    pub gaps: Gaps,
    /// Scores gain this times the logarithm of the item's training count.
    pub prior_exponent: f64,
    /// The statistics of the histories that SeTsRec's reverse model learnt from, if there is one.
    pub reverse_stats: Option<TrainingStats>,
    pub eval: EvalSettings,
    /// The fingerprint of the dataset that it was trained on.
    pub fingerprint: String,
    /// The epoch of these weights and their validation NDCG@10, if they were validated.
    pub chosen: Option<(usize, f64)>,
    #[serde(default)]
    pub exposure: Exposure,
    /// The config of the run, as TOML. Scoring does not read it.
    pub config: String,
}

#[cfg(feature = "train")]
impl Description {
    /// For the untrained model of `config`, with its constants fitted to `training`.
    pub fn new(
        config: &crate::Config,
        dataset: &seqrec_data::Dataset,
        (items, users): (&Vocabulary<ItemId>, &Vocabulary<UserId>),
        training: &[seqrec_data::History],
    ) -> Self {
        use seqrec_models::Architecture;
        let categories = dataset.categories().filter(|_| config.model.reads_categories());
        let stats = TrainingStats {
            users: users.len(),
            categories: categories.map(|known| seqrec_data::ItemCategories::new(known, items)),
            ..TrainingStats::fit(training, items.len())
        };
        Self {
            model: ModelConfig { settings: config.model.clone(), stats, seed: config.train.seed },
            items: items.clone(),
            users: config.model.reads_users().then(|| users.clone()),
            gaps: config.run.gaps,
            prior_exponent: config.train.prior_exponent(),
            reverse_stats: None,
            eval: config.eval.clone(),
            fingerprint: dataset.fingerprint(),
            chosen: None,
            exposure: Exposure::default(),
            config: config.to_toml(),
        }
    }
}

impl Recommender {
    /// Loads a model file onto `device`.
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self, Error> {
        let path = path.as_ref();
        let loaded = KIND.read(path).and_then(|content| Self::restore(content, device));
        loaded.map_err(|cause| Error::File { path: path.to_owned(), cause })
    }

    /// Loads the bytes of a model file onto `device`.
    pub fn from_bytes(bytes: &[u8], device: &Device) -> Result<Self, Error> {
        KIND.decode(bytes).and_then(|content| Self::restore(content, device)).map_err(Error::Bytes)
    }

    /// Its model as a plain Burn module, such as a [`seqrec_models::TlstsRec`], with the fitted
    /// constants inside. [`Module::train`] turns its gradients on.
    pub fn module<M: TryFrom<AnyModel, Error = OtherModel>>(&self) -> Result<M, Error> {
        Ok(self.model().clone().try_into()?)
    }

    /// This recommender with the weights of `module`: its own [`Self::model`], or the module inside
    /// that, after further training. The item ids, the fitted constants and any reverse model stay.
    pub fn with_weights(&self, module: &impl Module) -> Result<Self, Error> {
        let weights = Weights::of(module)?;
        let (given, needed) = (weights.0.len(), parameters(self.model()).len());
        if given != needed {
            return Err(Error::OtherModule(format!("it has {given} parameters, not {needed}")));
        }
        let model = weights.load_into(self.model().clone());
        let model = model.map_err(|cause| Error::OtherModule(cause.to_string()))?;
        let description = Description { chosen: None, ..self.description.clone() };
        Ok(Self::new(description, &model, self.augmenter.clone()))
    }

    /// Writes a model file, atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.write(path.as_ref(), &self.weights()?).map_err(Error::writing(path.as_ref()))
    }

    /// Every weight, named `model/PATH`, and `reverse/PATH` for SeTsRec's reverse model.
    pub fn weights(&self) -> Result<Weights, DeviceError> {
        let mut weights = Weights::default();
        weights.add_group("model", Weights::of(self.model())?);
        if let Some(augmenter) = &self.augmenter {
            weights.add_group("reverse", Weights::of(augmenter.reverse_model())?);
        }
        Ok(weights)
    }

    pub(crate) fn write(&self, path: &Path, weights: &Weights) -> std::io::Result<()> {
        KIND.write(path, &self.description, weights)
    }

    fn restore(
        (description, mut weights): (Description, Weights),
        device: &Device,
    ) -> Result<Self, ArchiveError> {
        let Description { model: config, items, users, reverse_stats, .. } = &description;
        if reverse_stats.iter().chain([&config.stats]).any(|stats| stats.items() != items.len()) {
            return Err(ArchiveError::Content("its item ids do not match its counts".to_owned()));
        }
        if users.as_ref().is_some_and(|users| users.len() != config.stats.users) {
            return Err(ArchiveError::Content("its user ids do not match their table".to_owned()));
        }
        if !items.is_sorted() {
            return Err(ArchiveError::Content("its item ids are out of order".to_owned()));
        }
        InvalidSetting::unless_in("train.popularity", description.prior_exponent, 0.0..=4.0)?;
        let model = config.load(weights.take_group("model"), device)?;
        let augmenter = match (&config.settings, reverse_stats) {
            (ModelSettings::SeTsRec(settings), Some(stats)) => {
                let reverse =
                    settings.reverse_model(stats).load(weights.take_group("reverse"), device)?;
                Some(Augmenter::new(&reverse, stats, settings))
            }
            _ => None,
        };
        Ok(Self::new(description, &model, augmenter))
    }
}
