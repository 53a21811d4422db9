//! The study file.

use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;
use std::path::Path;

use seqrec_data::KnownDataset;
use seqrec_data::files::read_text;
use seqrec_eval::{Metric, Ranking};
use serde::{Deserialize, Deserializer, Serialize};

use super::StudyError;
use crate::Overrides;

const SEEDS: [u64; 3] = [0, 1, 2];

/// What to run, and which tables to make of it.
#[derive(Clone, Debug, Default)]
pub struct Study {
    pub(super) title: String,
    /// The name of each dataset or log, and the settings that name it.
    pub(super) sources: Vec<(String, Overrides)>,
    pub(super) all: Scope,
    pub(super) on: BTreeMap<String, Scope>,
    pub(super) quick: Option<Scope>,
    pub(super) is_quick: bool,
    pub(super) parts: Vec<Part>,
}

/// What holds for some of the runs.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Scope {
    pub seeds: Option<Vec<u64>>,
    pub max_epochs: Option<usize>,
    #[serde(deserialize_with = "settings")]
    pub set: Overrides,
}

/// One table, for each of its datasets.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Part {
    pub title: String,
    #[serde(deserialize_with = "names")]
    pub data: Vec<String>,
    #[serde(deserialize_with = "names")]
    pub models: Vec<String>,
    #[serde(deserialize_with = "named_settings")]
    pub variants: Vec<(String, Overrides)>,
    #[serde(deserialize_with = "settings")]
    pub grid: Overrides,
    pub choose: bool,
    /// The file has no other, so all of its settings are meant for this one.
    #[serde(skip)]
    pub is_alone: bool,
    pub against: Option<String>,
    pub metric: Option<Metric>,
    pub ranking: Option<Ranking>,
    pub show: Vec<Extra>,
    pub published: BTreeMap<String, Published>,
    pub seeds: Option<Vec<u64>>,
    pub max_epochs: Option<usize>,
    #[serde(deserialize_with = "settings")]
    pub set: Overrides,
}

/// What a part shows besides its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Extra {
    /// The time of an epoch, and until the best one.
    Time,
    /// How alike TLSTSRec's vectors for different durations are.
    Embedding,
}

/// Someone else's figures for a part's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Published {
    /// Whose they are.
    pub source: String,
    /// What they measure, among sampled items.
    pub metrics: Vec<Metric>,
    /// Those, for each row's label.
    pub rows: BTreeMap<String, Vec<f64>>,
}

fn settings<'de, D: Deserializer<'de>>(from: D) -> Result<Overrides, D::Error> {
    toml::Table::deserialize(from).map(Overrides::from_table)
}

fn named_settings<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Vec<(String, Overrides)>, D::Error> {
    let named = toml::Table::deserialize(from)?.into_iter();
    let named = named.map(|(name, value)| Ok((name, settings(value)?)));
    named.collect::<Result<_, toml::de::Error>>().map_err(serde::de::Error::custom)
}

/// A list of one needs no brackets.
fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    match toml::Value::deserialize(from)? {
        toml::Value::String(one) => Ok(vec![one]),
        list => list.try_into().map_err(serde::de::Error::custom),
    }
}

/// Refuses a list that has something twice.
pub(super) fn check_distinct<T: Eq + Hash + std::fmt::Debug>(
    what: &str,
    values: impl IntoIterator<Item = T>,
) -> Result<(), StudyError> {
    let mut seen = HashSet::new();
    match values.into_iter().find_map(|value| seen.replace(value)) {
        Some(twice) => Err(StudyError::Invalid(format!("{what} has {twice:?} twice"))),
        None => Ok(()),
    }
}

/// Datasets' names may be in any letter case.
fn spelt(name: &str) -> String {
    name.parse::<KnownDataset>().map_or(name, |known| known.name()).to_owned()
}

/// A dataset's name or a log's path, and the setting that says so.
fn source(name: &str) -> (String, Overrides) {
    let key = if name.parse::<KnownDataset>().is_ok() { "data.dataset" } else { "data.log" };
    (name.to_owned(), Overrides(vec![(key.into(), name.into())]))
}

impl Study {
    /// Reads a study file.
    pub fn read(path: &Path) -> Result<Self, StudyError> {
        let failed = |cause: String| StudyError::Read { path: path.to_owned(), cause };
        let text = read_text(path).map_err(|cause| failed(cause.to_string()))?;
        Self::from_toml(&text).map_err(|cause| failed(cause.to_string()))
    }

    /// Reads the text of one.
    pub fn from_toml(text: &str) -> Result<Self, StudyError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Whole {
            on: BTreeMap<String, Scope>,
            quick: Option<Scope>,
            part: Vec<Part>,
        }

        let invalid =
            |cause: toml::de::Error| StudyError::Invalid(cause.to_string().trim_end().into());
        let Whole { on, quick, part: mut parts } = toml::from_str(text).map_err(invalid)?;
        let mut rest: toml::Table = toml::from_str(text).map_err(invalid)?;
        rest.retain(|key, _| !["on", "quick", "part"].contains(&key));
        let shared = ["title", "data", "seeds", "max_epochs", "set", "metric", "ranking"];
        let stray = rest.keys().find(|key| !shared.contains(&key.as_str())).cloned();
        let mut top: Part = rest.try_into().map_err(invalid)?;
        let all = Scope {
            seeds: top.seeds.take().or(Some(SEEDS.into())),
            max_epochs: top.max_epochs.take(),
            set: std::mem::take(&mut top.set),
        };
        let title = std::mem::take(&mut top.title);
        match stray {
            _ if parts.is_empty() => parts.push(Part { is_alone: true, ..top.clone() }),
            Some(key) => return Err(StudyError::Invalid(format!("`{key}` belongs in a [[part]]"))),
            None => {}
        }

        let mut sources = Vec::<(String, Overrides)>::new();
        for part in &mut parts {
            let names = if part.data.is_empty() { &top.data } else { &part.data };
            part.data = names.iter().map(|name| spelt(name)).collect();
            (part.metric, part.ranking) =
                (part.metric.or(top.metric), part.ranking.or(top.ranking));
            for name in &part.data {
                if !sources.iter().any(|(known, _)| known == name) {
                    sources.push(source(name));
                }
            }
        }
        let on = on.into_iter().map(|(name, scope)| (spelt(&name), scope)).collect();
        let study = Self { title, sources, all, on, quick, is_quick: false, parts };
        study.check().map(|()| study)
    }

    pub(super) fn check(&self) -> Result<(), StudyError> {
        let refuse = |problem: &str| Err(StudyError::Invalid(problem.to_owned()));
        let scopes =
            self.on.values().chain(&self.quick).chain([&self.all]).map(|scope| &scope.seeds);
        for seeds in scopes.chain(self.parts.iter().map(|part| &part.seeds)).flatten() {
            check_distinct("`seeds`", seeds)?;
            if seeds.is_empty() {
                return refuse("`seeds` is empty");
            }
        }
        let sets = self.on.values().chain(&self.quick).chain([&self.all]).map(|scope| &scope.set);
        let sets = sets.chain(self.parts.iter().flat_map(|part| [&part.set, &part.grid]));
        for (key, _) in sets.flat_map(|set| &set.0) {
            match key.as_str() {
                "model.name" => return refuse("model.name is set by `models`, or in a variant"),
                "data.dataset" | "data.log" => return refuse("the data is named by `data`"),
                _ => {}
            }
        }
        for part in &self.parts {
            check_distinct("`data`", &part.data)?;
            if part.data.is_empty() {
                return refuse("the study names no data: add data = [\"ml-1m\", \"events.csv\"]");
            }
            if part.models.is_empty() && part.variants.is_empty() {
                return refuse("a table has no rows: add models = [\"sasrec\", \"tempo\"]");
            }
            let mut lists = part.published.values().flat_map(|published| {
                published.rows.values().map(|figures| figures.len() == published.metrics.len())
            });
            if !lists.all(|fits| fits) {
                return refuse("a published row needs one figure for each of its `metrics`");
            }
        }
        let published = self.parts.iter().flat_map(|part| part.published.keys());
        self.on.keys().chain(published).try_for_each(|name| self.check_source(name))
    }

    fn check_source(&self, name: &str) -> Result<(), StudyError> {
        let names = Vec::from_iter(self.sources.iter().map(|(name, _)| name.as_str()));
        match names.contains(&name) {
            true => Ok(()),
            false => Err(StudyError::Invalid(format!(
                "{name:?} is not among the study's data, {names:?}"
            ))),
        }
    }

    /// Its quick form: with its `[quick]` table on top of everything else.
    pub fn quick(self) -> Result<Self, StudyError> {
        let none = || StudyError::Invalid("the study has no [quick] table".to_owned());
        self.quick.is_some().then_some(Self { is_quick: true, ..self }).ok_or_else(none)
    }

    /// On these of its datasets and logs alone.
    pub fn only_on(mut self, names: &[String]) -> Result<Self, StudyError> {
        let names = Vec::from_iter(names.iter().map(|name| spelt(name)));
        names.iter().try_for_each(|name| self.check_source(name))?;
        self.sources.retain(|(name, _)| names.contains(name));
        Ok(self)
    }

    /// With every part on these datasets and logs, in the place of its own.
    pub fn moved_to(mut self, names: &[String]) -> Result<Self, StudyError> {
        let names = Vec::from_iter(names.iter().map(|name| spelt(name)));
        check_distinct("the data", &names)?;
        self.parts.iter_mut().for_each(|part| part.data = names.clone());
        Ok(Self { sources: names.iter().map(|name| source(name)).collect(), ..self })
    }

    /// All that holds for a part on some data. With no part, that is what the data is read with.
    pub(super) fn scope(&self, (name, source): &(String, Overrides), part: Option<&Part>) -> Scope {
        let own = part.map(|Part { seeds, max_epochs, set, .. }| Scope {
            seeds: seeds.clone(),
            max_epochs: *max_epochs,
            set: set.clone(),
        });
        let quick = self.quick.as_ref().filter(|_| self.is_quick);
        let layers = [Some(&self.all), self.on.get(name), own.as_ref(), quick];
        let start = Scope { set: source.clone(), ..Scope::default() };
        layers.into_iter().flatten().cloned().fold(start, |below, above| Scope {
            seeds: above.seeds.or(below.seeds),
            max_epochs: above.max_epochs.or(below.max_epochs),
            set: below.set.then(above.set),
        })
    }
}
