//! Means of functions of the target's rank.

use serde::{Deserialize, Serialize};

/// Hit rate, normalised discounted cumulative gain and mean reciprocal rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    /// The share of targets in the top 5.
    #[serde(rename = "hr@5")]
    pub hr_5: f64,
    /// The share of targets in the top 10.
    #[serde(rename = "hr@10")]
    pub hr_10: f64,
    /// The mean of `1 / log2(1 + rank)`, with 0 outside the top 5.
    #[serde(rename = "ndcg@5")]
    pub ndcg_5: f64,
    /// The same for the top 10.
    #[serde(rename = "ndcg@10")]
    pub ndcg_10: f64,
    /// The mean of `1 / rank`, with no cut-off.
    pub mrr: f64,
}

impl Metrics {
    /// The metrics of ranks that count from 1. `None` is a target that cannot be recommended.
    pub fn of_ranks(ranks: impl Iterator<Item = Option<usize>> + Clone) -> Self {
        let users = ranks.clone().count().max(1) as f64;
        let mean = |cutoff: usize, gain: fn(f64) -> f64| {
            let hits = ranks.clone().flatten().filter(|&rank| rank <= cutoff);
            hits.fold(0.0, |sum, rank| sum + gain(rank as f64)) / users
        };
        let discounted = |rank: f64| (1.0 + rank).log2().recip();
        Self {
            hr_5: mean(5, |_| 1.0),
            hr_10: mean(10, |_| 1.0),
            ndcg_5: mean(5, discounted),
            ndcg_10: mean(10, discounted),
            mrr: mean(usize::MAX, f64::recip),
        }
    }
}
