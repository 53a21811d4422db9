//! The constants that are fitted to the training split.

use serde::{Deserialize, Serialize};

use crate::{History, ItemCategories, Timestamp};

/// What a model takes from its training data, other than weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrainingStats {
    /// Each item's number of training events. Its length is the size of the catalogue.
    pub item_counts: Vec<u32>,
    /// How long the times between events are.
    pub time_scales: TimeScales,
    /// The rows that a table of users needs.
    #[serde(default)]
    pub users: usize,
    /// The items' categories, for a model that reads them. They are given, not fitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub categories: Option<ItemCategories>,
}

/// Typical durations, in microseconds. Each is at least a second if the data has none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeScales {
    /// The longest time from a user's first event to their last: TLSTSRec's `Rmax`.
    pub longest_span: f64,
    /// The 90th percentile of the positive gaps between consecutive events.
    pub long_gap: f64,
    /// The longest of those gaps. A stored model that does not read it may have 0.
    #[serde(default)]
    pub longest_gap: f64,
}

impl TrainingStats {
    /// Fits the constants to the real events of training histories over `items` items.
    pub fn fit(histories: &[History], items: usize) -> Self {
        let mut item_counts = vec![0; items];
        let (mut longest_span, mut gaps) = (0, Vec::new());
        for History { events, .. } in histories {
            events.iter().for_each(|event| item_counts[event.item.index()] += 1);
            let between = events.windows(2).map(|pair| pair[1].time.since(pair[0].time));
            gaps.extend(between.filter(|&gap| gap > 0));
            if let [first, .., last] = events {
                longest_span = longest_span.max(last.time.since(first.time));
            }
        }
        let second = Timestamp::SECOND as f64;
        let time_scales = match gaps.iter().copied().max() {
            None => TimeScales { longest_span: second, long_gap: second, longest_gap: second },
            Some(longest_gap) => TimeScales {
                longest_span: longest_span as f64,
                long_gap: quantile(&mut gaps, 0.9),
                longest_gap: longest_gap as f64,
            },
        };
        let last_user = histories.iter().filter_map(|history| history.user).max();
        let users = last_user.map_or(0, |user| user.index() + 1);
        Self { item_counts, time_scales, users, categories: None }
    }

    /// The size of the catalogue.
    pub fn items(&self) -> usize {
        self.item_counts.len()
    }

    /// Each item's count to the power `exponent`. An item with no training event counts once.
    pub fn popularity(&self, exponent: f64) -> Vec<f64> {
        self.item_counts.iter().map(|&count| f64::from(count.max(1)).powf(exponent)).collect()
    }
}

/// Interpolates linearly between the two nearest values, as NumPy does.
fn quantile(values: &mut [i64], share: f64) -> f64 {
    let place = share * (values.len() - 1) as f64;
    let (_, &mut below, larger) = values.select_nth_unstable(place as usize);
    let above = larger.iter().copied().min().unwrap_or(below);
    below as f64 + place.fract() * (above - below) as f64
}
