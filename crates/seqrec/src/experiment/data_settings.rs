//! Where a run's events come from.

use std::path::PathBuf;

use seqrec_data::files::LogFormat;
use seqrec_data::{Filter, KnownDataset};
use seqrec_models::InvalidSetting;
use serde::{Deserialize, Serialize};

/// The `[data]` table of a config: a published dataset, or else a user's log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataSettings {
    /// The dataset, unless the events are a user's own.
    pub dataset: Option<KnownDataset>,
    /// A file in that dataset's format, to read instead of the one in the data folder.
    pub file: Option<PathBuf>,
    /// The files and folders of a user's log. Events that are given in memory have none.
    pub log: Vec<PathBuf>,
    /// A table of the items' categories, for a model that reads them.
    pub items: Option<PathBuf>,
    /// How the log is read.
    #[serde(flatten)]
    pub format: LogFormat,
    /// Which events are kept.
    #[serde(flatten)]
    pub filter: Filter,
}

impl DataSettings {
    /// The published file, with its paper's filter.
    pub fn new(dataset: KnownDataset) -> Self {
        Self { dataset: Some(dataset), filter: dataset.filter(), ..Self::default() }
    }

    /// The dataset's name, or the start of that of the log's first file.
    pub fn name(&self) -> String {
        let file = self
            .log
            .first()
            .and_then(|path| path.file_name())
            .unwrap_or_default()
            .to_string_lossy();
        let stem = file.split('.').next().unwrap_or_default().chars().take(40);
        // It is part of a folder's name, which people type.
        let stem: String =
            stem.map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect();
        self.dataset
            .map_or(if stem.is_empty() { "log" } else { &stem }, |known| known.name())
            .to_owned()
    }

    /// The keys that only the other kind of data has.
    pub(super) fn unused_keys(&self) -> Vec<String> {
        let format = serde_json::to_value(&self.format).unwrap_or_default();
        let format = format.as_object().into_iter().flat_map(|table| table.keys().cloned());
        match self.dataset {
            Some(_) => format.chain(["log".to_owned()]).collect(),
            None => vec!["file".to_owned()],
        }
    }

    pub(super) fn check(&self) -> Result<(), InvalidSetting> {
        let refuse = |key, value: &dyn std::fmt::Debug, expected: &str| {
            Err(InvalidSetting { key, value: format!("{value:?}"), expected: expected.to_owned() })
        };
        match (self.dataset, &self.file) {
            (Some(KnownDataset::Demo), Some(file)) => refuse(
                "data.file",
                file,
                "none for demo, which is generated and has no file format",
            ),
            (None, Some(file)) => {
                refuse("data.file", file, "none for your own log, which is data.log")
            }
            (Some(dataset), _) if !self.log.is_empty() || self.format != LogFormat::default() => {
                refuse(
                    "data.dataset",
                    &dataset.name(),
                    "none with data.log, or with options that say how to read a log",
                )
            }
            _ => Ok(()),
        }
    }
}
