//! A study's runs, and the folder of each.

use std::fs;
use std::path::{Path, PathBuf};

use seqrec_data::Dataset;
use seqrec_eval::Ranking;
use seqrec_models::Architecture;

use super::rows::{Row, rows};
use super::sources::Source;
use super::{Study, StudyError};
use crate::compare::Summary;
use crate::experiment::folder::CONFIG;
use crate::{Config, ConfigError, DataSettings, DataStore, Error, Overrides, Progress, RunFolder};

/// Tells a study's folder from any other, whose files it must not replace.
const MARKER: &str = ".study";

/// Gives the whole config for some settings and their data, as [`Config::for_log_with`] does.
pub type Presets<'a> = &'a dyn Fn(&Overrides, &Dataset) -> Result<Config, ConfigError>;

/// A study with its data loaded, and its folder locked.
#[derive(Debug)]
pub struct Plan {
    pub(super) study: Study,
    pub(super) sources: Vec<Source>,
    pub(super) tables: Vec<Table>,
    pub(super) missing: Vec<String>,
    folder: RunFolder,
}

/// A part on one dataset.
#[derive(Debug)]
pub(super) struct Table {
    pub part: usize,
    pub source: usize,
    /// Each with a run for each seed. Where settings are chosen, not all of those will be trained.
    pub rows: Vec<(Row, Vec<Run>)>,
    pub chooses: bool,
    /// The ranking that the part asks for.
    ranking: Option<Ranking>,
}

/// One model to train.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// The name of its data.
    pub data: String,
    /// The name of its row.
    pub label: String,
    /// Its settings.
    pub config: Config,
    /// Its folder.
    pub folder: PathBuf,
    /// It only helps to choose settings, and so leaves the test events unread.
    pub is_trial: bool,
    pub(super) source: usize,
}

impl Run {
    /// Whether its folder has all that the study needs.
    pub fn is_finished(&self) -> bool {
        Summary::read(&self.folder).is_ok_and(|summary| self.is_trial || summary.test.is_some())
    }
}

/// The runs that are on disk or planned. A run is known by its settings, not by its place in the
/// file, so that a study can be edited and started again.
#[derive(Default)]
struct Folders(Vec<(PathBuf, Config)>);

impl Folders {
    fn read(root: &Path) -> Self {
        let inside = |path: &Path| fs::read_dir(path).into_iter().flatten().flatten();
        let runs = inside(root).flat_map(|data| inside(&data.path())).map(|run| run.path());
        let runs = runs.filter_map(|path| Some((RunFolder::stored_config(&path).ok()?, path)));
        let mut runs: Vec<_> = runs.map(|(config, path)| (path, config)).collect();
        runs.sort_by(|a, b| a.0.cmp(&b.0));
        Self(runs)
    }

    /// The folder `<stem>-<number>` in `parent`, whose name stands for the data.
    fn of(&mut self, parent: &Path, stem: &str, config: &Config) -> PathBuf {
        let is_same = |known: &Config| {
            // Where the data's files lie does not matter.
            let data = DataSettings { filter: known.data.filter.clone(), ..config.data.clone() };
            Config { data, ..known.clone() } == *config
        };
        let start = format!("{stem}-");
        let is_here = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            path.parent() == Some(parent) && name.starts_with(&start)
        };
        if let Some((path, _)) = self.0.iter().find(|(path, known)| is_same(known) && is_here(path))
        {
            return path.clone();
        }
        // A run that was killed before it wrote its config has left nothing else either.
        let is_free = |path: &PathBuf| {
            !path.join(CONFIG).exists() && self.0.iter().all(|(known, _)| known != path)
        };
        let mut names = (1..).map(|number| parent.join(format!("{start}{number}")));
        let path = names.find(is_free).expect("numbers do not run out");
        self.0.push((path.clone(), config.clone()));
        path
    }
}

impl Plan {
    /// Loads the study's data from `store`, and checks every run's settings. Data that is missing is
    /// left out, as are the models that need it. The runs' folders are inside `folder`.
    pub fn new(
        study: Study,
        store: &DataStore,
        folder: &Path,
        presets: Presets,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Self, Error> {
        let marker = folder.join(MARKER);
        let lock = match if marker.exists() {
            RunFolder::own(folder)
        } else {
            RunFolder::create(folder)
        } {
            Err(Error::Occupied(path)) => Err(StudyError::Occupied(path))?,
            taken => taken?,
        };
        let mut folders = Folders::read(folder);
        let (mut sources, mut tables, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for (place, (name, _)) in study.sources.iter().enumerate() {
            match Source::load(&study, place, store, progress)? {
                Ok(source) => sources.push(source),
                Err(cause) => missing.push(format!("{name}: {cause}")),
            }
        }
        for (number, part) in study.parts.iter().enumerate() {
            for (place, source) in sources.iter_mut().enumerate() {
                if !part.data.contains(&source.name) {
                    continue;
                }
                let scope = study.scope(&study.sources[source.place], Some(part));
                let all = rows(part, &scope, source, presets).map_err(|cause| StudyError::In {
                    place: format!("{} on {}", part.title, source.name)
                        .trim_start_matches(" on ")
                        .into(),
                    cause: cause.to_string(),
                })?;
                let parent =
                    folder.join(format!("{}-{:.8}", source.settings.name(), source.fingerprint));
                let mut rows = Vec::new();
                for row in all {
                    let mut stem = row.config.model.name().to_owned();
                    if row.config.model.reads_categories() {
                        match source.load_categories(store, progress)? {
                            Ok(fingerprint) => stem = format!("{stem}-{fingerprint:.8}"),
                            Err(cause) => {
                                let note = format!("{stem} on {}: {cause}", source.name);
                                missing.extend((!missing.contains(&note)).then_some(note));
                                continue;
                            }
                        }
                    }
                    let runs = scope.seeds.iter().flatten().map(|&seed| {
                        let mut config = row.config.clone();
                        config.train.seed = seed;
                        let folder = folders.of(&parent, &format!("{stem}-seed{seed}"), &config);
                        let (data, label) = (source.name.clone(), row.label());
                        Run { data, label, config, folder, is_trial: false, source: place }
                    });
                    let runs = runs.collect();
                    rows.push((row, runs));
                }
                let table = Table {
                    part: number,
                    source: place,
                    rows,
                    chooses: part.choose,
                    ranking: part.ranking,
                };
                tables.extend((!table.rows.is_empty()).then_some(table));
            }
        }
        if tables.is_empty() {
            return Err(StudyError::NoData(missing).into());
        }
        fs::write(&marker, "").map_err(Error::writing(&marker))?;
        Ok(Self { study, sources, tables, missing, folder: lock })
    }

    /// Where its runs are.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// What is left out, and why.
    pub fn missing(&self) -> &[String] {
        &self.missing
    }

    /// The data that has a published dataset's name, but not its size.
    pub fn samples(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().filter(|source| source.is_sample()).map(|source| source.name.as_str())
    }

    /// The runs that are known so far. Where settings are chosen, those are the first seed of each
    /// and, once a model's are all finished, every seed of its best.
    pub(super) fn known_runs(&self) -> Vec<Run> {
        distinct(self.tables.iter().flat_map(|table| {
            let is_settled = |row: &Row| {
                let mut own = table.rows.iter().filter(|other| other.0.series == row.series);
                !table.chooses || own.all(|(_, runs)| table.score(runs).is_some())
            };
            let settled = table.shown().into_iter().filter(move |(row, _)| is_settled(row));
            let trials = table.trials().filter(|_| table.chooses);
            trials.chain(settled.flat_map(|(_, runs)| runs.clone()))
        }))
    }

    /// The most runs that it could have, whatever has been trained.
    pub(super) fn most_runs(&self) -> usize {
        let rows = self.tables.iter().flat_map(|table| &table.rows);
        distinct(rows.flat_map(|(_, runs)| runs.clone())).len()
    }

    /// Every seed of the settings that were chosen.
    pub(super) fn chosen_runs(&self) -> Vec<Run> {
        let chosen = self.tables.iter().filter(|table| table.chooses).flat_map(Table::shown);
        distinct(chosen.flat_map(|(_, runs)| runs.clone()))
    }
}

/// Tables share the runs that they have in common.
fn distinct(runs: impl Iterator<Item = Run>) -> Vec<Run> {
    let mut found = Vec::<Run>::new();
    for run in runs {
        match found.iter_mut().find(|known| known.folder == run.folder) {
            Some(known) => known.is_trial &= run.is_trial,
            None => found.push(run),
        }
    }
    found
}

impl Table {
    pub fn trials(&self) -> impl Iterator<Item = Run> {
        self.rows.iter().map(|(_, runs)| Run { is_trial: true, ..runs[0].clone() })
    }

    /// The ranking that settings are chosen by: one for all, whatever chose each one's epoch.
    pub fn ranking(&self) -> Ranking {
        let by_full = self.rows.iter().any(|(row, _)| row.config.eval.choose_by == Ranking::Full);
        self.ranking.unwrap_or(if by_full { Ranking::Full } else { Ranking::Sampled })
    }

    /// A row's validation NDCG@10 with its first seed, if that run has finished.
    pub fn score(&self, runs: &[Run]) -> Option<f64> {
        Some(Summary::read(&runs[0].folder).ok()?.validation_score(self.ranking()))
    }

    /// Its rows or, where settings are chosen, each model's best on validation.
    pub fn shown(&self) -> Vec<&(Row, Vec<Run>)> {
        if !self.chooses {
            return self.rows.iter().collect();
        }
        let best = self.rows.chunk_by(|a, b| a.0.series == b.0.series).filter_map(|rows| {
            let scored = rows.iter().filter_map(|row| Some((self.score(&row.1)?, row)));
            scored.min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, row)| row)
        });
        best.collect()
    }
}
