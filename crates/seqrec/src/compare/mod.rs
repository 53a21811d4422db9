//! Finished runs side by side, and which of their differences are more than chance.
//!
//! [`RunRecord::read`] reads a run folder, [`Group::all_of`] puts the runs that differ only in their
//! seed together, and [`Comparison::new`] measures the groups against each other.

mod groups;
mod record;

use std::collections::BTreeMap;
use std::path::PathBuf;

use seqrec_eval::{Difference, Lead, Metric, Ranking, Spread, differences};
use serde::Serialize;
use serde_json::{Map, Value};

pub use self::groups::Group;
pub(crate) use self::groups::label;
pub use self::record::RunRecord;
pub(crate) use self::record::Summary;
use crate::experiment::ranks::UserRanks;

/// Users are cut into about this many slices of equal size.
const SLICES: usize = 4;

/// Runs that cannot be compared.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
#[non_exhaustive]
pub enum CompareError {
    #[error("{0} is not the folder of a finished run: it has no metrics.json")]
    Unfinished(PathBuf),
    #[error(
        "{0} has no ranks.parquet. Repeat the command that trained it with --resume, which writes \
         that and trains no further; for pop, just run it again"
    )]
    NoRanks(PathBuf),
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{} and {} cannot be compared: {differences}", folders[0].display(), folders[1].display())]
    Different { folders: [PathBuf; 2], differences: String },
    #[error(
        "{} and {} have the same settings and seed, so they would count one run twice",
        .0[0].display(), .0[1].display()
    )]
    Repeated([PathBuf; 2]),
    #[error("there are no runs to compare")]
    Nothing,
}

/// Groups of runs on the same data and under the same protocol.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The name of the data.
    pub dataset: String,
    /// Whose ranks these are: `test`, or `validation` for runs that left the test unread.
    pub stage: &'static str,
    /// The protocol, as in `metrics.json`.
    pub protocol: Map<String, Value>,
    /// The evaluated users.
    pub users: usize,
    /// The metric of the differences and of the slices.
    pub metric: Metric,
    /// Their ranking.
    pub ranking: Ranking,
    /// One for each group.
    pub rows: Vec<Row>,
    /// One family of tests.
    pub differences: Vec<Contrast>,
    /// By the number of events before the target.
    pub by_history_length: Vec<Slice>,
    /// By the target's number of training events.
    pub by_item_popularity: Vec<Slice>,
}

/// One group's figures, each over its seeds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// Its name.
    pub label: String,
    /// Its model's.
    pub model: &'static str,
    /// Its runs' seeds.
    pub seeds: Vec<u64>,
    /// Their folders.
    pub folders: Vec<String>,
    /// Each metric among sampled items.
    pub sampled: BTreeMap<&'static str, Spread>,
    /// Each metric among the whole catalogue.
    pub full: BTreeMap<&'static str, Spread>,
    /// The share of the catalogue that is in some user's top ten.
    pub catalogue_coverage: Spread,
    /// The epoch that validation chose, or 0 for a model with nothing to train.
    pub best_epoch: Spread,
    /// The most that it could have been.
    pub epoch_cap: usize,
    /// The training time of an epoch.
    pub seconds_per_epoch: Spread,
    /// That of all epochs up to the best.
    pub seconds_to_best: Spread,
    /// The ranking that chose it.
    pub chosen_by: Ranking,
    /// That ranking's validation NDCG@10, after each epoch that every seed was validated at.
    pub learning_curve: Vec<(usize, Spread)>,
}

/// The difference between two rows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Contrast {
    /// The label of the row that a positive difference favours.
    pub first: String,
    /// The other's.
    pub second: String,
    /// The test.
    #[serde(flatten)]
    pub difference: Difference,
}

/// The users for whom some count is within a range.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Slice {
    /// The least and the greatest count.
    pub range: [u32; 2],
    /// How many they are.
    pub users: usize,
    /// Each row's metric over them.
    pub values: Vec<Spread>,
}

impl Comparison {
    /// Compares `groups` by `metric`. Rows `(first, second)` are tested if `is_tested` says so. The
    /// default ranking is the one that chose the runs' epochs or, if they differ in that, the full one.
    pub fn new(
        groups: &[Group],
        (metric, ranking): (Metric, Option<Ranking>),
        is_tested: impl Fn(usize, usize) -> bool,
    ) -> Result<Self, CompareError> {
        let mut runs = groups.iter().flat_map(|group| &group.runs);
        let has_empty = groups.iter().any(|group| group.runs.is_empty());
        let first = runs.clone().next().filter(|_| !has_empty).ok_or(CompareError::Nothing)?;
        runs.clone().try_for_each(|run| first.check_comparable(run))?;
        let is_sampled = runs.all(|run| run.config.eval.choose_by == Ranking::Sampled);
        let ranking = ranking.unwrap_or(if is_sampled { Ranking::Sampled } else { Ranking::Full });

        let of_run = |run: &RunRecord| run.values(metric, ranking).collect::<Vec<_>>();
        let values: Vec<Vec<_>> =
            groups.iter().map(|group| group.runs.iter().map(of_run).collect()).collect();
        let pairs = (0..groups.len()).flat_map(|a| (0..groups.len()).map(move |b| [a, b]));
        let pairs: Vec<_> = pairs.filter(|&[a, b]| a != b && is_tested(a, b)).collect();
        let rows = Vec::from_iter(groups.iter().map(Row::of));
        let leads = pairs.iter().map(|&[a, b]| {
            match (rows[a].model, &rows[a].seeds) == (rows[b].model, &rows[b].seeds) {
                true => Lead::seed_by_seed(&values[a], &values[b]),
                false => Lead::new(&values[a], &values[b]),
            }
        });
        let tests = differences(&Vec::from_iter(leads));
        let contrasts = pairs.iter().zip(tests).map(|(pair, difference)| {
            let [first, second] = pair.map(|n| groups[n].label.clone());
            Contrast { first, second, difference }
        });

        let (stage, measured) = first.summary.last_stage();
        Ok(Self {
            dataset: first.summary.dataset.clone(),
            stage,
            protocol: measured.protocol.clone(),
            users: first.ranks.len(),
            metric,
            ranking,
            rows,
            differences: contrasts.collect(),
            by_history_length: slices(&first.ranks, |user| user.history_events, &values),
            by_item_popularity: slices(&first.ranks, |user| user.target_events, &values),
        })
    }
}

impl RunRecord {
    fn values(&self, metric: Metric, ranking: Ranking) -> impl Iterator<Item = f64> {
        self.ranks.iter().map(move |user| metric.of_rank(user.rank(ranking)))
    }

    fn seconds_until(&self, epoch: usize) -> f64 {
        self.history.iter().take(epoch).fold(0.0, |sum, record| sum + record.seconds)
    }
}

impl Row {
    /// One of its metrics.
    pub fn value(&self, metric: Metric, ranking: Ranking) -> Spread {
        ranking.pick(&self.sampled, &self.full)[metric.name()]
    }

    fn of(Group { label, runs }: &Group) -> Self {
        let over_seeds = |value: &dyn Fn(&RunRecord) -> f64| Spread::of(runs.iter().map(value));
        let [sampled, full] = [Ranking::Sampled, Ranking::Full].map(|ranking| {
            let spread = |metric| over_seeds(&|run| Spread::of(run.values(metric, ranking)).mean);
            Metric::ALL.map(|metric| (metric.name(), spread(metric))).into()
        });
        let curve = runs[0].history.iter().enumerate().filter_map(|(place, record)| {
            let scores = runs.iter().map(|run| run.history.get(place)?.validation);
            Some((record.epoch, Spread::of(scores.collect::<Option<Vec<_>>>()?)))
        });
        Self {
            label: label.clone(),
            model: runs[0].config.model.name(),
            seeds: runs.iter().map(|run| run.config.train.seed).collect(),
            folders: runs.iter().map(|run| run.folder.display().to_string()).collect(),
            sampled,
            full,
            catalogue_coverage: over_seeds(&|run| run.summary.catalogue_coverage),
            best_epoch: over_seeds(&|run| run.summary.best_epoch as f64),
            epoch_cap: runs[0].config.train.epochs,
            seconds_per_epoch: over_seeds(&|run| {
                run.seconds_until(usize::MAX) / run.history.len().max(1) as f64
            }),
            seconds_to_best: over_seeds(&|run| run.seconds_until(run.summary.best_epoch)),
            chosen_by: runs[0].config.eval.choose_by,
            learning_curve: curve.collect(),
        }
    }
}

/// Users with equal counts stay together. `values` has each row's, for each seed and user.
fn slices(
    users: &[UserRanks],
    count: fn(&UserRanks) -> u32,
    values: &[Vec<Vec<f64>>],
) -> Vec<Slice> {
    let mut sorted: Vec<(u32, usize)> = users.iter().map(count).zip(0..).collect();
    sorted.sort_unstable();
    let end_of = |n: usize| {
        let last = sorted.get((n * sorted.len()).div_ceil(SLICES).saturating_sub(1));
        sorted.partition_point(|user| last.is_some_and(|last| user.0 <= last.0))
    };
    let mut bounds: Vec<usize> = [0].into_iter().chain((1..=SLICES).map(end_of)).collect();
    bounds.dedup();
    let slices = bounds.array_windows().map(|&[start, end]| {
        let members = &sorted[start..end];
        let mean = |run: &Vec<f64>| Spread::of(members.iter().map(|user| run[user.1])).mean;
        Slice {
            range: [sorted[start].0, sorted[end - 1].0],
            users: members.len(),
            values: values.iter().map(|runs| Spread::of(runs.iter().map(mean))).collect(),
        }
    });
    slices.collect()
}
