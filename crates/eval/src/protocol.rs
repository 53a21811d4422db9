//! The choices that decide what a figure means.

use seqrec_data::{Dataset, Filter, History, ItemSet};
use seqrec_models::InvalidSetting;
use serde::{Deserialize, Serialize};

/// Whether a user can be recommended an item that is already in their history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SeenItems {
    /// Never. In the full ranking, a target that repeats an earlier item is then a miss.
    Exclude,
    /// They compete like any other item.
    Include,
}

impl SeenItems {
    /// The items that this rule hides from the owner of `history`.
    pub fn hidden(self, history: &History) -> ItemSet {
        match self {
            Self::Exclude => history.seen(),
            Self::Include => ItemSet::default(),
        }
    }
}

/// The `[eval]` table of a config.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EvalSettings {
    /// How many unseen items a target is ranked among in the sampled protocol.
    pub negatives: usize,
    /// The rule of the full ranking, and the model's default when it recommends.
    pub seen_items: SeenItems,
}

impl Default for EvalSettings {
    fn default() -> Self {
        Self { negatives: 100, seen_items: SeenItems::Exclude }
    }
}

impl EvalSettings {
    /// Refuses impossible values.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        // With fewer, every target is in the top 10.
        InvalidSetting::unless_in("eval.negatives", self.negatives, 10..)
    }
}

/// How figures were measured. Two sets of figures are comparable only if these are equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Protocol {
    /// The fingerprint of the filtered data.
    pub fingerprint: String,
    /// The filter.
    pub filter: Filter,
    /// How events were held out.
    pub split: &'static str,
    /// How the sampled candidates were drawn.
    pub candidates: &'static str,
    /// Their number, and the seen-item rule.
    #[serde(flatten)]
    pub settings: EvalSettings,
    /// How equal scores and equal times are ordered.
    pub ties: &'static str,
    /// Whether the model was told the target's time.
    pub request_time_known: bool,
}

impl Protocol {
    /// The protocol of [`crate::evaluate`] on a leave-one-out split.
    pub fn leave_one_out(dataset: &Dataset, settings: EvalSettings) -> Self {
        Self {
            fingerprint: dataset.fingerprint(),
            filter: dataset.filter().clone(),
            split: "leave-one-out",
            candidates: "uniform among unseen items",
            settings,
            ties: "equal scores count against the target; equal times keep file order",
            request_time_known: false,
        }
    }
}
