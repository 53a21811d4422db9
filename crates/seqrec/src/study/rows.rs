//! From a part of the file to the rows of its table.

use seqrec_data::{Gaps, KnownDataset};
use seqrec_models::{Architecture, ModelSettings};
use serde_json::Value;

use super::file::{Part, Scope, check_distinct};
use super::sources::Source;
use super::{Presets, StudyError};
use crate::compare::label;
use crate::{Config, ConfigError, Error, Overrides};

/// More is a mistake: it would take weeks.
const MOST_ROWS: usize = 1000;

/// One model with one choice of settings.
#[derive(Clone, Debug)]
pub(super) struct Row {
    /// The name of its model or variant.
    pub series: String,
    /// Its values from a grid.
    pub point: Overrides,
    pub config: Config,
}

impl Row {
    pub fn label(&self) -> String {
        label(&self.series, &self.point.0)
    }
}

fn invalid<T>(problem: String) -> Result<T, Error> {
    Err(StudyError::Invalid(problem).into())
}

/// Whether a key means something to `model`, or else to no model, so that it is to be refused.
fn applies(model: &ModelSettings, key: &str) -> bool {
    let has =
        |model: &ModelSettings| Config::new(KnownDataset::Demo, model.clone()).get(key).is_some();
    !key.starts_with("model.") || has(model) || !ModelSettings::all().iter().any(has)
}

/// Every choice of one value for each key.
fn points(grid: &Overrides) -> Result<Vec<Overrides>, Error> {
    grid.0.iter().try_fold(vec![Overrides::default()], |points, (key, values)| {
        let Some(values @ [_, ..]) = values.as_array().map(Vec::as_slice) else {
            return invalid(format!("{key} needs a list of values, such as [32, 64]"));
        };
        if points.len() * values.len() > MOST_ROWS {
            return invalid(format!("the grid has more than the limit of {MOST_ROWS} points"));
        }
        let with = |point: &Overrides, value: &Value| {
            point.clone().then(Overrides(vec![(key.clone(), value.clone())]))
        };
        Ok(points.iter().flat_map(|point| values.iter().map(|value| with(point, value))).collect())
    })
}

/// The part's models and variants, each with the settings that name its model.
fn series(part: &Part) -> Result<Vec<(String, ModelSettings, Overrides)>, Error> {
    let named = |name: &str| ModelSettings::named(name).map_err(ConfigError::from);
    let mut all = Vec::new();
    for name in &part.models {
        let model = named(name)?;
        all.push((model.name().to_owned(), model, Overrides::default()));
    }
    for (name, settings) in &part.variants {
        let model = match (settings.model()?, &part.models[..]) {
            (Some(own), _) => own,
            (None, [only]) => named(only)?,
            _ => return invalid(format!("the variant {name:?} needs a model.name")),
        };
        all.push((name.clone(), model, settings.clone()));
    }
    Ok(all)
}

pub(super) fn rows(
    part: &Part,
    scope: &Scope,
    source: &Source,
    presets: Presets,
) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    for (name, model, own) in series(part)? {
        // A variant's own value stands.
        let is_swept = |key: &str| {
            applies(&model, key)
                && (model.is_trained() || !key.starts_with("train."))
                && own.only(key).0.is_empty()
        };
        let (lists, fixed) = own.0.iter().cloned().partition(|(_, value)| value.is_array());
        let grid = part.grid.clone().filtered(is_swept).then(Overrides(lists));
        let mut base = scope.set.clone().filtered(|key| applies(&model, key));
        base.set_value("model.name", model.name());
        let base = base.then(Overrides(fixed));
        for point in points(&grid)? {
            let settings = base.clone().then(point.clone());
            if settings.0.iter().any(|(key, _)| key == "train.seed") {
                return invalid("train.seed is set by `seeds`, such as seeds = [0, 1, 2]".into());
            }
            let label = label(&name, &point.0);
            let named = |cause: ConfigError| StudyError::Invalid(format!("for {label:?}, {cause}"));
            let mut config = presets(&settings, &source.dataset).map_err(named)?;
            config.train.epochs = config.train.epochs.min(scope.max_epochs.unwrap_or(usize::MAX));
            config.check()?;
            rows.push(Row { series: name.clone(), point, config });
        }
    }
    check(part, if part.is_alone { &scope.set } else { &part.set }, source, &rows).map(|()| rows)
}

/// Refuses now what would otherwise show only after hours of training.
fn check(part: &Part, own: &Overrides, source: &Source, rows: &[Row]) -> Result<(), Error> {
    check_distinct("the table", rows.iter().map(Row::label))?;
    let is_used = |key| rows.iter().flat_map(|row| &row.point.0).any(|(used, _)| used == key);
    if let Some((key, _)) = part.grid.0.iter().find(|(key, _)| !is_used(key)) {
        return invalid(format!("none of its models has the grid's key {key}"));
    }
    let is_known = |key: &str| rows.iter().any(|row| row.config.get(key).is_some());
    if let Some((key, _)) = own.0.iter().find(|(key, _)| !is_known(key)) {
        return invalid(format!("none of its models has the key {key}"));
    }
    let labels = Vec::from_iter(rows.iter().map(Row::label));
    let mut published =
        part.published.get(&source.name).into_iter().flat_map(|all| all.rows.keys());
    if let Some(label) = published.find(|label| !labels.contains(label)) {
        return invalid(format!(
            "there are published figures for {label:?}, but the rows are {labels:?}"
        ));
    }
    let is_row = |name: &String| {
        rows.iter().any(|row| row.series == *name || (!part.choose && row.label() == *name))
    };
    if let Some(name) = part.against.as_ref().filter(|name| !is_row(name)) {
        return invalid(format!("`against` is {name:?}, but the rows are {labels:?}"));
    }
    let protocol = |Row { config: Config { model, eval, .. }, .. }: &Row| {
        let eval = seqrec_eval::EvalSettings { choose_by: Default::default(), ..eval.clone() };
        (eval, model.reads_request_time())
    };
    for row in rows {
        if row.config.run.from.is_some() {
            return invalid(
                "run.from is not for a study, which could not tell if that file changed".into(),
            );
        }
        if row.config.run.gaps != Gaps::Real && source.dataset.origin().lacks_times {
            return Err(Error::NoTimes(format!("the row {:?}", row.label())));
        }
        let mut data = row.config.data.clone();
        // The format of a log's times is known only once it has been read.
        data.format.time_format = source.settings.format.time_format;
        if data != source.settings {
            return invalid(
                "keys of [data] belong in the study's own `set`, or in [on.DATA]".into(),
            );
        }
        if protocol(row) != protocol(&rows[0]) {
            return invalid(format!(
                "{:?} and {:?} differ in [eval] or in model.request_time, so their figures could \
                 not be compared. Give each a [[part]] of its own",
                rows[0].label(),
                row.label()
            ));
        }
    }
    Ok(())
}
