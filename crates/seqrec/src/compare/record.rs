//! A finished run, as its folder holds it.

use std::path::{Path, PathBuf};

use seqrec_data::files::read_text;
use seqrec_eval::{Metrics, Ranking};
use seqrec_train::EpochRecord;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::CompareError;
use crate::experiment::folder::{METRICS, RANKS};
use crate::experiment::ranks::{self, UserRanks};
use crate::{Config, Error, RunFolder};

/// What is read of `metrics.json`.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Summary {
    pub dataset: String,
    pub categories: Option<String>,
    pub best_epoch: usize,
    epochs: usize,
    pub ending: String,
    pub catalogue_coverage: f64,
    pub validation: Measured,
    pub test: Option<Measured>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Measured {
    sampled: Metrics,
    full: Metrics,
    pub protocol: Map<String, Value>,
}

impl Summary {
    pub fn read(folder: &Path) -> Result<Self, CompareError> {
        let path = folder.join(METRICS);
        match (path.is_file(), folder.join(RANKS).is_file()) {
            (false, _) => return Err(CompareError::Unfinished(folder.to_owned())),
            (_, false) => return Err(CompareError::NoRanks(folder.to_owned())),
            _ => {}
        }
        let read = read_text(&path).and_then(|text| Ok(serde_json::from_str(&text)?));
        read.map_err(|cause| CompareError::Read { path, cause })
    }

    /// The name and the figures of the stage whose ranks are stored.
    pub fn last_stage(&self) -> (&'static str, &Measured) {
        self.test.as_ref().map_or(("validation", &self.validation), |test| ("test", test))
    }

    pub fn validation_score(&self, ranking: Ranking) -> f64 {
        let Measured { sampled, full, .. } = &self.validation;
        ranking.pick(sampled, full).ndcg_10
    }
}

/// A finished run.
#[derive(Clone, Debug)]
pub struct RunRecord {
    pub(crate) folder: PathBuf,
    pub(crate) config: Config,
    pub(super) summary: Summary,
    pub(super) history: Vec<EpochRecord>,
    pub(super) ranks: Vec<UserRanks>,
    /// A hash of the evaluated users and their targets.
    pub(super) targets: u64,
}

impl RunRecord {
    /// Reads a run folder. It needs neither the model nor the data.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let (summary, config) = (Summary::read(folder)?, RunFolder::stored_config(folder)?);
        let history = match summary.epochs {
            0 => Vec::new(),
            _ => RunFolder::history_in(folder, &config.model)?,
        };
        let (ranks, targets) = ranks::read(folder)?;
        Ok(Self { folder: folder.to_owned(), config, summary, history, ranks, targets })
    }

    /// Refuses `other` unless its figures mean the same as this one's.
    pub(super) fn check_comparable(&self, other: &Self) -> Result<(), CompareError> {
        let [(stage, ours), (other_stage, theirs)] =
            [self, other].map(|run| run.summary.last_stage());
        let changed = ours.protocol.iter().filter_map(|(key, value)| {
            let name = if key == "fingerprint" { "the data's fingerprint" } else { key };
            let other = theirs.protocol.get(key).filter(|other| *other != value)?;
            Some(describe(name, value, other))
        });
        let mut differences: Vec<String> = changed.flatten().collect();
        if stage != other_stage {
            differences.push(format!("the ranks are of {stage} against {other_stage} events"));
        }
        if differences.is_empty() && self.targets != other.targets {
            let [ours, theirs] = [self, other].map(|run| run.ranks.len());
            differences.push(format!("other users were evaluated ({ours} against {theirs})"));
        }
        if differences.is_empty() {
            return Ok(());
        }
        let folders = [self, other].map(|run| run.folder.clone());
        Err(CompareError::Different { folders, differences: differences.join("; ") })
    }
}

/// How two values differ, key by key if they have keys.
fn describe(name: &str, ours: &Value, theirs: &Value) -> Vec<String> {
    match ours.as_object() {
        _ if ours == theirs => Vec::new(),
        Some(table) => {
            let inner = |(key, value)| describe(&format!("{name}.{key}"), value, &theirs[key]);
            table.iter().flat_map(inner).collect()
        }
        None => vec![format!("{name} is {ours} against {theirs}")],
    }
}
