//! Settings as users write them: in a TOML file, or as `key=value`.

use std::path::{Path, PathBuf};

use seqrec_data::KnownDataset;
use seqrec_models::ModelSettings;
use serde_json::Value;

use super::ConfigError;
use super::config::UNSET;

/// These two choose the defaults that the other keys change.
const DATASET: &str = "data.dataset";
const MODEL: &str = "model.name";

/// Keys, and those whose defaults they decide.
const LEADERS: [(&str, &[&str]); 2] = [
    ("train.loss", &["train.negatives", "train.seen_negatives", "eval.choose_by"]),
    ("eval.seen_items", &["train.seen_negatives"]),
];

/// Values for some of a config's keys. A later one wins.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides(pub(crate) Vec<(String, Value)>);

impl Overrides {
    /// The values in a TOML document.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        let tree = toml::from_str(text)
            .map_err(|cause| ConfigError::Syntax(cause.to_string().trim_end().to_owned()))?;
        Ok(Self::from_table(tree))
    }

    pub(crate) fn from_table(table: toml::Table) -> Self {
        Self(flatten(table))
    }

    /// Without the keys that `keep` refuses.
    pub(crate) fn filtered(mut self, keep: impl Fn(&str) -> bool) -> Self {
        self.0.retain(|(key, _)| keep(key));
        self
    }

    /// The values in a TOML file.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let failed = |cause: String| ConfigError::Read { path: path.to_owned(), cause };
        let text =
            seqrec_data::files::read_text(path).map_err(|cause| failed(cause.to_string()))?;
        Self::from_toml(&text).map_err(|cause| failed(cause.to_string()))
    }

    /// Adds `table.key=value`. The value is read as TOML, and failing that as a string.
    pub fn set(&mut self, assignment: &str) -> Result<(), ConfigError> {
        let (key, text) = assignment
            .split_once('=')
            .ok_or_else(|| ConfigError::NotAnAssignment(assignment.to_owned()))?;
        let text = text.trim();
        let value = match text.parse::<toml::Value>() {
            Ok(value) => setting(value),
            // TOML wants a digit before the point; people do not.
            Err(_) => text
                .parse()
                .ok()
                .and_then(serde_json::Number::from_f64)
                .map_or(text.into(), Value::Number),
        };
        self.0.push((key.trim().to_owned(), value));
        Ok(())
    }

    /// Adds a value that is taken as it is: text stays text, whatever it looks like.
    pub fn set_value(&mut self, key: &str, value: impl Into<Value>) {
        self.0.push((key.to_owned(), value.into()));
    }

    /// These, and then `later`. If that changes the loss or the rule for seen items, the values
    /// that went with the earlier choice are dropped.
    pub fn then(mut self, later: Self) -> Self {
        for (leader, followers) in LEADERS {
            if self.name(leader).zip(later.name(leader)).is_some_and(|(old, new)| old != new) {
                self.0.retain(|(key, _)| !followers.contains(&key.as_str()));
            }
        }
        self.0.extend(later.0);
        self
    }

    /// The model file that they continue from, if they name one.
    pub fn earlier_model(&self) -> Option<PathBuf> {
        self.name("run.from").filter(|path| path != UNSET).map(PathBuf::from)
    }

    /// Their values for one key.
    pub fn only(&self, key: &str) -> Self {
        Self(self.0.iter().filter(|(known, _)| known == key).cloned().collect())
    }

    /// The last value of `key`, if that is a whole number.
    pub(super) fn count(&self, key: &str) -> Option<usize> {
        self.name(key)?.parse().ok()
    }

    fn name(&self, key: &str) -> Option<String> {
        let (_, value) = self.0.iter().rfind(|(known, _)| known == key)?;
        Some(as_typed(value))
    }

    /// The dataset that they name, or `None` for a user's own log.
    pub fn dataset(&self) -> Result<Option<KnownDataset>, ConfigError> {
        match self.name(DATASET) {
            Some(name) if name != UNSET => Ok(Some(name.parse()?)),
            None if self.name("data.log").is_none() => Err(ConfigError::NoDataset),
            _ => Ok(None),
        }
    }

    /// The default settings of the model that they name, if they name one.
    pub fn model(&self) -> Result<Option<ModelSettings>, ConfigError> {
        Ok(self.name(MODEL).map(|name| ModelSettings::named(&name)).transpose()?)
    }

    /// Everything but the dataset and the model.
    pub(super) fn settings(&self) -> impl Iterator<Item = (&str, &Value)> {
        let entries = self.0.iter().map(|(key, value)| (key.as_str(), value));
        entries.filter(|(key, _)| ![DATASET, MODEL].contains(key))
    }
}

/// A setting's value as one would type it: text has no quotes.
pub fn as_typed(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Each value under its dotted key.
fn flatten(table: toml::Table) -> Vec<(String, Value)> {
    let entries = table.into_iter().flat_map(|(name, value)| match value {
        toml::Value::Table(inner) => flatten(inner)
            .into_iter()
            .map(|(key, value)| (format!("{name}.{key}"), value))
            .collect(),
        value => vec![(name, setting(value))],
    });
    entries.collect()
}

/// Dates, `nan` and `inf` become text, which a number's key refuses.
fn setting(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Array(values) => values.into_iter().map(setting).collect(),
        other => other.to_string().into(),
    }
}
