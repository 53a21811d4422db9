//! The choices that decide what a figure means.

use seqrec_data::{
    Dataset, EmptyPeriod, Filter, History, ItemSet, Split, Timestamp, second_or_date,
};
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
    /// The ranking whose validation NDCG@10 chooses the epoch.
    #[serde(default)]
    pub choose_by: Ranking,
    /// Which events are held out.
    #[serde(default)]
    pub split: SplitKind,
    /// Under a split by time, the Unix second at which the validation period starts.
    #[serde(default, deserialize_with = "second_or_date")]
    pub validation_from: Option<i64>,
    /// The same for the test period. By default each has a tenth of the events.
    #[serde(default, deserialize_with = "second_or_date")]
    pub test_from: Option<i64>,
}

/// What a target is ranked among.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ranking {
    /// Some unseen items.
    #[default]
    Sampled,
    /// The catalogue, under the seen-item rule.
    Full,
}

impl Ranking {
    /// The name that users type.
    pub fn name(self) -> &'static str {
        self.pick("sampled", "full")
    }

    /// Whichever of the two is this ranking's.
    pub fn pick<T>(self, sampled: T, full: T) -> T {
        match self {
            Self::Sampled => sampled,
            Self::Full => full,
        }
    }
}

/// A kind of [`Split`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SplitKind {
    /// [`Split::LeaveOneOut`].
    #[default]
    LeaveOneOut,
    /// [`Split::ByTime`].
    Time,
}

impl Default for EvalSettings {
    fn default() -> Self {
        Self {
            negatives: 100,
            seen_items: SeenItems::Exclude,
            choose_by: Ranking::Sampled,
            split: SplitKind::LeaveOneOut,
            validation_from: None,
            test_from: None,
        }
    }
}

impl EvalSettings {
    /// Refuses impossible values.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        let starts =
            [("eval.validation_from", self.validation_from), ("eval.test_from", self.test_from)];
        for (key, second) in starts {
            if let (Some(second), SplitKind::LeaveOneOut) = (second, self.split) {
                let expected = "none unless eval.split is time".to_owned();
                return Err(InvalidSetting { key, value: second.to_string(), expected });
            }
        }
        // With fewer, every target is in the top 10.
        InvalidSetting::unless_in("eval.negatives", self.negatives, 10..)
    }

    /// The split of `dataset` that these settings ask for.
    pub fn split(&self, dataset: &Dataset) -> Result<Split, EmptyPeriod> {
        let [validation_from, test_from] = [self.validation_from, self.test_from]
            .map(|second| Some(Timestamp::from_micros(second?.saturating_mul(Timestamp::SECOND))));
        match self.split {
            SplitKind::LeaveOneOut => Ok(Split::LeaveOneOut),
            SplitKind::Time => Split::by_time(dataset, validation_from, test_from),
        }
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
    pub split: String,
    /// How the sampled candidates were drawn.
    pub candidates: &'static str,
    /// Their number.
    pub negatives: usize,
    /// The rule of the full ranking.
    pub seen_items: SeenItems,
    /// How equal scores and equal times are ordered.
    pub ties: &'static str,
    /// Whether the model was told the target's time.
    pub request_time_known: bool,
}

impl Protocol {
    /// The protocol of [`crate::evaluate`].
    pub fn new(dataset: &Dataset, split: Split, settings: &EvalSettings) -> Self {
        Self {
            fingerprint: dataset.fingerprint(),
            filter: dataset.filter().clone(),
            split: split.to_string(),
            candidates: "uniform among unseen items",
            negatives: settings.negatives,
            seen_items: settings.seen_items,
            ties: "equal scores count against the target; equal times keep file order",
            request_time_known: false,
        }
    }
}
