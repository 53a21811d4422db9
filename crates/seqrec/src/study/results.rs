//! The tables of a study's finished runs.

use rayon::prelude::*;
use seqrec_eval::{Metric, Ranking, Spread};
use serde::Serialize;
use serde_json::Value;

use super::plan::Table;
use super::rows::Row;
use super::{Extra, Failure, Likeness, Plan, Published, Run};
use crate::Error;
use crate::compare::{Comparison, Group, RunRecord};

/// All that a study found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Results {
    /// The study's title.
    pub title: String,
    /// Whether this is its quick form, whose figures mean little.
    pub is_quick: bool,
    /// What was left out for want of a file.
    pub missing: Vec<String>,
    /// The runs that are in no table.
    pub failures: Vec<Failure>,
    /// One for each part and dataset.
    pub sections: Vec<Section>,
}

/// One part on one dataset.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Section {
    /// The part's title.
    pub title: String,
    /// The name of the data.
    pub data: String,
    /// The data has a published dataset's name, but not its size.
    pub is_sample: bool,
    /// Its table.
    pub comparison: Comparison,
    /// Where settings were chosen, all that were tried.
    pub trials: Vec<Trial>,
    /// Where they were not, the table's metric over each setting of the grid.
    pub curves: Vec<Curve>,
    /// Never for a sample, or in the quick form.
    pub published: Option<Published>,
    /// What else the part asks to be shown.
    pub show: Vec<Extra>,
    /// The time embeddings, if they were asked for.
    pub embeddings: Vec<Likeness>,
}

impl Section {
    /// The name of its data, which says if that is a sample.
    pub fn described_data(&self) -> String {
        format!("{}{}", if self.is_sample { "a sample of " } else { "" }, self.data)
    }
}

/// Settings that were tried.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The model and the settings.
    pub label: String,
    /// The ranking of the score.
    pub ranking: Ranking,
    /// Validation NDCG@10, unless the run failed.
    pub validation: Option<f64>,
    /// Whether it is its model's best.
    pub is_chosen: bool,
}

/// A metric over one setting.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Curve {
    /// The setting.
    pub key: String,
    /// The model, with its other values from the grid.
    pub label: String,
    /// The setting's values, and the metric at each.
    pub points: Vec<(Value, Spread)>,
}

impl Plan {
    /// Compares the runs that have finished. `failures` are those of [`Plan::run`].
    pub fn results(&self, failures: Vec<Failure>) -> Result<Results, Error> {
        let sections = self.tables.iter().filter_map(|table| self.section(table).transpose());
        Ok(Results {
            title: self.study.title.clone(),
            is_quick: self.study.is_quick,
            missing: self.missing.clone(),
            failures,
            sections: sections.collect::<Result<_, _>>()?,
        })
    }

    fn section(&self, table: &Table) -> Result<Option<Section>, Error> {
        let (part, source) = (&self.study.parts[table.part], &self.sources[table.source]);
        let (mut rows, mut groups) = (Vec::new(), Vec::new());
        for (row, runs) in table.shown() {
            let finished = runs.par_iter().filter(|run| run.is_finished());
            let runs =
                finished.map(|run| RunRecord::read(&run.folder)).collect::<Result<Vec<_>, _>>()?;
            if !runs.is_empty() {
                groups.push(Group { label: row.label(), runs });
                rows.push(row);
            }
        }
        if rows.is_empty() {
            return Ok(None);
        }
        let is_reference = |row: &Row| {
            part.against.as_ref().is_none_or(|name| row.series == *name || row.label() == *name)
        };
        // Rows that differ in their model and in their settings too answer no question.
        let is_tested = |a: usize, b: usize| {
            let (first, second) = (rows[a], rows[b]);
            let is_plain = first.point.0.is_empty() || second.point.0.is_empty();
            (table.chooses
                || is_plain
                || first.series == second.series
                || first.point == second.point)
                && is_reference(first)
                && (a < b || !is_reference(second))
        };
        let measure = (part.metric.unwrap_or(Metric::Ndcg10), part.ranking);
        let comparison = Comparison::new(&groups, measure, is_tested)?;

        let is_comparable = !source.is_sample() && !self.study.is_quick;
        let pictured = groups.iter().filter(|_| part.show.contains(&Extra::Embedding));
        let embeddings = pictured.filter_map(|group| Likeness::of(group).transpose());
        Ok(Some(Section {
            title: part.title.clone(),
            data: source.name.clone(),
            is_sample: source.is_sample(),
            trials: if table.chooses { trials(table, &rows) } else { Vec::new() },
            curves: if table.chooses { Vec::new() } else { curves(&rows, &comparison) },
            published: part.published.get(&source.name).filter(|_| is_comparable).cloned(),
            show: part.show.clone(),
            embeddings: embeddings.collect::<Result<_, _>>()?,
            comparison,
        }))
    }
}

fn trials(table: &Table, chosen: &[&Row]) -> Vec<Trial> {
    let trial = |(row, runs): &(Row, Vec<Run>)| Trial {
        label: row.label(),
        ranking: table.ranking(),
        validation: table.score(runs),
        is_chosen: chosen.iter().any(|chosen| chosen.label() == row.label()),
    };
    table.rows.iter().map(trial).collect()
}

fn curves(rows: &[&Row], comparison: &Comparison) -> Vec<Curve> {
    let mut curves = Vec::<Curve>::new();
    for (&row, figures) in rows.iter().zip(&comparison.rows) {
        for (key, value) in &row.point.0 {
            let rest =
                Row { point: row.point.clone().filtered(|other| other != key), ..row.clone() };
            let label = rest.label();
            let point = (value.clone(), figures.value(comparison.metric, comparison.ranking));
            match curves.iter_mut().find(|curve| curve.key == *key && curve.label == label) {
                Some(curve) => curve.points.push(point),
                None => curves.push(Curve { key: key.clone(), label, points: vec![point] }),
            }
        }
    }
    curves.retain(|curve| curve.points.len() > 1);
    curves
}
