//! Sorting runs into rows: those that differ in their seed alone share one.

use serde_json::Value;

use super::{CompareError, RunRecord};
use crate::as_typed;

/// The runs of one row, and its name.
#[derive(Clone, Debug)]
pub struct Group {
    /// What the row is called.
    pub label: String,
    /// One run for each seed.
    pub runs: Vec<RunRecord>,
}

/// A row's name with its settings: `sasrec dim=64`.
pub(crate) fn label<'a>(
    name: &str,
    settings: impl IntoIterator<Item = &'a (String, Value)>,
) -> String {
    settings.into_iter().fold(name.to_owned(), |label, (key, value)| {
        let key = key.strip_prefix("model.").or(key.strip_prefix("train.")).unwrap_or(key);
        format!("{label} {key}={}", as_typed(value))
    })
}

/// What makes a run's model what it is. The protocol covers the settings of the data.
fn settings(RunRecord { config, summary, .. }: &RunRecord) -> Vec<(String, Value)> {
    let is_own =
        |key: &str| !key.starts_with("data.") && !["train.seed", "run.refit"].contains(&key);
    let own = config.entries().into_iter().filter(|(key, _)| is_own(key));
    let categories = summary.categories.as_deref().into();
    let out_of_time = (summary.ending == "time_limit").into();
    own.chain([("categories".into(), categories), ("out_of_time".into(), out_of_time)]).collect()
}

impl Group {
    /// Groups runs in the order of their first appearance. A label is the model's name, with the
    /// settings that tell it from the other rows of that model.
    pub fn all_of(runs: Vec<RunRecord>) -> Result<Vec<Self>, CompareError> {
        let mut groups: Vec<(_, Vec<RunRecord>)> = Vec::new();
        for run in runs {
            let own = settings(&run);
            // Other data is the more basic fault, so it is named first.
            groups.first().map_or(Ok(()), |(_, first)| first[0].check_comparable(&run))?;
            let Some((_, group)) = groups.iter_mut().find(|(known, _)| *known == own) else {
                groups.push((own, vec![run]));
                continue;
            };
            let seed = run.config.train.seed;
            if let Some(twin) = group.iter().find(|other| other.config.train.seed == seed) {
                return Err(CompareError::Repeated([twin.folder.clone(), run.folder]));
            }
            group.insert(group.partition_point(|other| other.config.train.seed < seed), run);
        }
        let labels = groups.iter().map(|(own, runs)| {
            let name = runs[0].config.model.name();
            let others = groups.iter().filter(|(_, runs)| runs[0].config.model.name() == name);
            let differs = |entry: &&_| others.clone().any(|(other, _)| !other.contains(entry));
            label(name, own.iter().filter(differs))
        });
        let labels = Vec::from_iter(labels).into_iter();
        Ok(labels.zip(groups).map(|(label, (_, runs))| Self { label, runs }).collect())
    }
}
