//! "Does time help on my log?", as a study of three rows.

use std::fmt;

use seqrec_eval::Difference;
use seqrec_models::Architecture;
use serde::Serialize;

use super::file::{Part, Scope};
use super::{Study, StudyError};
use crate::compare::Comparison;
use crate::{Config, Error, Overrides};

/// Each row's label and `run.gaps`.
const ROWS: [(&str, &str); 3] =
    [("real times", "real"), ("shuffled gaps", "shuffled"), ("no times", "none")];

impl Study {
    /// One model, with the real gaps between events, with shuffled ones and with none. `settings`
    /// name the data, and perhaps the model.
    pub fn of_time(settings: &Overrides, seeds: &[u64]) -> Result<Self, Error> {
        let named = Config::named_by(settings)?.with(settings)?;
        let (model, data) = (named.model.name(), named.data.name());
        if !named.model.reads_time() {
            let problem = format!(
                "{model} reads no time as it is set: choose a model that does, such as tempo"
            );
            return Err(StudyError::Invalid(problem).into());
        }
        let variants = ROWS.map(|(label, gaps)| {
            let own = [("model.name", model), ("run.gaps", gaps)];
            (label.to_owned(), Overrides(own.map(|(key, value)| (key.into(), value.into())).into()))
        });
        let part = Part {
            title: model.to_owned(),
            data: vec![data.clone()],
            variants: variants.into(),
            against: Some(ROWS[0].0.to_owned()),
            ..Part::default()
        };
        let study = Self {
            title: format!("Does time help on {data}?"),
            // A run's own config names its seed.
            sources: vec![(data, settings.clone().filtered(|key| key != "train.seed"))],
            all: Scope { seeds: Some(seeds.to_vec()), ..Scope::default() },
            parts: vec![part],
            ..Self::default()
        };
        Ok(study.check().map(|()| study)?)
    }
}

/// The answer of [`Study::of_time`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TimeVerdict {
    /// `helps`, `hurts`, `unclear` or `no evidence`.
    pub answer: &'static str,
    /// The reason, with its figures.
    pub reason: String,
}

impl TimeVerdict {
    /// `None` unless all three rows are there.
    pub fn of(comparison: &Comparison) -> Option<Self> {
        let Comparison { metric, ranking, rows, differences, .. } = comparison;
        let ([_, _, none], [over_shuffled, over_none]) = (&rows[..], &differences[..]) else {
            return None;
        };
        let (shuffled, gain) = (over_shuffled.difference, over_none.difference);
        let leads = |lead: Difference| lead.is_significant && lead.mean > 0.0;
        let (answer, reason) = match (leads(gain), leads(shuffled)) {
            (true, true) => ("helps", "Real times beat both shuffled gaps and no times"),
            _ if gain.is_significant && gain.mean < 0.0 => {
                ("hurts", "The model does better without times")
            }
            (true, false) => (
                "unclear",
                "Real times beat no times, but not shuffled gaps, so the gain may be that of any noise",
            ),
            (false, _) => ("no evidence", "Real times are within chance of no times"),
        };
        let floor = none.value(*metric, *ranking).mean;
        let shown = |lead: f64| match floor > 0.0 {
            true => format!("{:+.1}%", 100.0 * lead / floor),
            false => format!("{lead:+.4}"),
        };
        let [mean, low, high] = [gain.mean, gain.interval[0], gain.interval[1]].map(shown);
        let reason = format!(
            "{reason}: against no times, {} {metric} changes by {mean} (from {low} to {high}).",
            ranking.name()
        );
        Some(Self { answer, reason })
    }
}

impl fmt::Display for TimeVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lead = match self.answer {
            "helps" => "Yes, time helps this model here.",
            "hurts" => "No, time hurts this model here.",
            "unclear" => "It is unclear.",
            _ => "There is no evidence that time helps this model here.",
        };
        write!(f, "{lead} {}", self.reason)
    }
}
