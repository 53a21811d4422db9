//! All the settings of a run, and changing them by key.

use std::path::PathBuf;

use seqrec_data::{Dataset, Gaps, KnownDataset, Split, UnknownDataset};
use seqrec_eval::EvalSettings;
use seqrec_models::{Architecture, InvalidSetting, ModelSettings, UnknownModel};
use seqrec_train::{Identity, TrainSettings};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{DataSettings, Overrides};

/// TOML has no null, so a setting that is off is written as this word.
pub(super) const UNSET: &str = "none";

/// What a resumed run may change. The data's fingerprint stands in for its path and its format.
const FREE_ON_RESUME: [&str; 16] = [
    "train.epochs",
    "train.patience",
    "run.refit",
    "run.from",
    "data.file",
    "data.log",
    "data.items",
    "data.user_col",
    "data.item_col",
    "data.time_col",
    "data.time_format",
    "data.separator",
    "data.header",
    "data.newest_first",
    "data.keep",
    "data.skip_bad_rows",
];

/// Every setting of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Config {
    /// The dataset or log, and its filter.
    pub data: DataSettings,
    /// The model.
    pub model: ModelSettings,
    /// Training.
    pub train: TrainSettings,
    /// Evaluation.
    pub eval: EvalSettings,
    /// What comes before and after training.
    pub run: RunSettings,
}

/// The `[run]` table of a config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSettings {
    /// A model file to continue from. Its items keep their vectors, and new ones are added.
    pub from: Option<PathBuf>,
    /// Trains again on every event, for the number of epochs that validation chose.
    pub refit: bool,
    /// The gaps between events that the model is given.
    pub gaps: Gaps,
}

/// Settings that cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum ConfigError {
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: String },
    #[error("invalid TOML: {0}")]
    Syntax(String),
    #[error("expected key=value, such as train.epochs=10, but found `{0}`")]
    NotAnAssignment(String),
    #[error(
        "the config does not name its dataset or log: add dataset = \"...\" or log = \
             \"...\" under [data]"
    )]
    NoDataset,
    #[error("the program was built without the preset configs/{0}.toml")]
    NoPreset(String),
    #[error("unknown key `{key}` for {model}; {hint}")]
    UnknownKey { key: String, model: &'static str, hint: String },
    #[error("{key} cannot be {value}: {cause}")]
    Value { key: String, value: String, cause: String },
    #[error(transparent)]
    Dataset(#[from] UnknownDataset),
    #[error(transparent)]
    Model(#[from] UnknownModel),
    #[error(transparent)]
    Setting(#[from] InvalidSetting),
}

impl Config {
    /// The defaults for a model on a dataset. The program's presets go on top of these.
    pub fn new(dataset: KnownDataset, model: ModelSettings) -> Self {
        Self::plain(DataSettings::new(dataset), model)
    }

    pub(super) fn plain(data: DataSettings, model: ModelSettings) -> Self {
        Self {
            data,
            model,
            train: TrainSettings::default(),
            eval: EvalSettings::default(),
            run: RunSettings::default(),
        }
        .with_models_training()
    }

    /// The model of the paper that uses a dataset, or with `None` the one for a user's log.
    pub fn default_model(dataset: Option<KnownDataset>) -> &'static str {
        match dataset {
            None => "tempo",
            Some(KnownDataset::MovieLens1M | KnownDataset::Beauty) => "setsrec",
            Some(KnownDataset::Demo | KnownDataset::Steam | KnownDataset::UserBehavior) => {
                "tlstsrec"
            }
        }
    }

    /// The defaults of the dataset and the model that `overrides` name.
    pub fn named_by(overrides: &Overrides) -> Result<Self, ConfigError> {
        let dataset = overrides.dataset()?;
        let model = overrides
            .model()?
            .map_or_else(|| ModelSettings::named(Self::default_model(dataset)), Ok)?;
        Ok(Self::plain(dataset.map(DataSettings::new).unwrap_or_default(), model))
    }

    /// Reads a config, such as one from [`Config::to_toml`]. What it leaves out is the default.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        let overrides = Overrides::from_toml(text)?;
        Self::named_by(&overrides)?.with(&overrides)
    }

    /// Applies `overrides` in order, and checks the result. The dataset and the model stay. Another
    /// loss or rule for seen items brings the settings that suit it, unless `overrides` have those.
    pub fn with(self, overrides: &Overrides) -> Result<Self, ConfigError> {
        let apply = |config: Self| {
            overrides.settings().try_fold(config, |config, (key, value)| config.set(key, value))
        };
        let Self { train, eval, .. } = apply(self.clone())?;
        let mut config = apply(self.with_loss(train.loss).with_seen_items(eval.seen_items))?;
        // A stored config has to rerun its run from any folder.
        for path in config.paths() {
            *path = std::path::absolute(&path).unwrap_or_else(|_| path.clone());
        }
        config.check()?;
        Ok(config)
    }

    /// Refuses impossible values.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        self.data.check()?;
        self.model.check()?;
        self.train.check()?;
        self.eval.check()
    }

    /// The split of `dataset`, unless that lacks times which the model or the split needs.
    pub fn split(&self, dataset: &Dataset) -> Result<Split, crate::Error> {
        crate::evaluation::split_for(&self.model, dataset, &self.eval)
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let DataSettings { log, file, items, .. } = &mut self.data;
        log.iter_mut().chain(file).chain(items).chain(&mut self.run.from)
    }

    /// The value of `table.key`, if this config has that key.
    pub fn get(&self, key: &str) -> Option<Value> {
        self.entries().into_iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    pub(super) fn set(&self, key: &str, value: &Value) -> Result<Self, ConfigError> {
        let value = &match (self.get(key).ok_or_else(|| self.unknown_key(key))?, value) {
            // A list of one needs no brackets.
            (Value::Array(_), one) if !one.is_array() => {
                Vec::from_iter((one != UNSET).then(|| super::as_typed(one))).into()
            }
            _ => value.clone(),
        };
        let with_value = |value: &Value| {
            let mut tree = self.tree();
            *key.split('.').fold(&mut tree, |tree, name| &mut tree[name]) = value.clone();
            serde_json::from_value::<Self>(tree)
        };
        // Some settings have a choice that is itself called "none".
        let unset = (value == UNSET).then(|| with_value(&Value::Null).ok()).flatten();
        // A file may be called 2024.
        let as_given = || {
            with_value(value)
                .or_else(|cause| with_value(&value.to_string().into()).map_err(|_| cause))
        };
        unset.map_or_else(as_given, Ok).map_err(|cause| {
            let cause = ["usize", "u64"].iter().fold(cause.to_string(), |cause, rust| {
                cause.replace(rust, "a whole number that is not negative")
            });
            let cause = cause.replace("f64", "a number");
            ConfigError::Value { key: key.to_owned(), value: value.to_string(), cause }
        })
    }

    fn unknown_key(&self, key: &str) -> ConfigError {
        let keys: Vec<String> = self.entries().into_iter().map(|(key, _)| key).collect();
        let name = |key: &str| key.rsplit('.').next().unwrap_or_default().to_lowercase();
        // The name within its table counts double: `dim` and `train.dim` both mean `model.dim`.
        let likeness = |known: &String| {
            2.0 * strsim::jaro_winkler(&name(known), &name(key)) + strsim::jaro_winkler(known, key)
        };
        let nearest = match name(key).as_str() {
            "lr" => Some("train.learning_rate"),
            _ => keys.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).map(String::as_str),
        };
        if key == "model.request_time" {
            let hint = "only tempo and hstu can be told the request time".to_owned();
            return ConfigError::UnknownKey { key: key.to_owned(), model: self.model.name(), hint };
        }
        let hint = format!(
            "the nearest is `{}`, and `seqrec models {}` lists them all",
            nearest.unwrap_or_default(),
            self.model.name()
        );
        ConfigError::UnknownKey { key: key.to_owned(), model: self.model.name(), hint }
    }

    fn tree(&self) -> Value {
        // Only a path that is not Unicode could fail to serialise.
        let mut config = self.clone();
        config.paths().for_each(|path| *path = path.to_string_lossy().into_owned().into());
        serde_json::to_value(config).expect("a config is plain data")
    }

    /// Every `table.key` and its value.
    pub(crate) fn entries(&self) -> Vec<(String, Value)> {
        let Value::Object(tables) = self.tree() else { return Vec::new() };
        let entries = tables.iter().flat_map(|(table, values)| {
            let values = values.as_object().into_iter().flatten();
            values.map(move |(name, value)| (format!("{table}.{name}"), value.clone()))
        });
        entries.collect()
    }

    /// Every setting, as TOML that [`Config::from_toml`] reads back.
    pub fn to_toml(&self) -> String {
        let mut tree = self.tree();
        if let Some(data) = tree["data"].as_object_mut() {
            let unused = self.data.unused_keys();
            data.retain(|key, _| !unused.contains(key));
        }
        let tables = tree.as_object_mut().into_iter().flat_map(|tables| tables.values_mut());
        let values = tables.filter_map(Value::as_object_mut).flat_map(|table| table.values_mut());
        values.filter(|value| value.is_null()).for_each(|value| *value = UNSET.into());
        toml::to_string(&tree).expect("tables of plain values are valid TOML")
    }

    /// The settings that a resumed run must keep.
    pub fn identity(&self) -> Identity {
        let fixed =
            self.entries().into_iter().filter(|(key, _)| !FREE_ON_RESUME.contains(&key.as_str()));
        let shown =
            |value: Value| if value.is_null() { UNSET.to_owned() } else { value.to_string() };
        Identity(fixed.map(|(key, value)| (key, shown(value))).collect())
    }
}
