//! Means of functions of the target's rank.

use std::fmt;
use std::str::FromStr;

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

/// One of the [`Metrics`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&str")]
#[allow(missing_docs, reason = "the fields of `Metrics` describe the variants")]
pub enum Metric {
    Hr5,
    Hr10,
    Ndcg5,
    Ndcg10,
    Mrr,
}

impl Metric {
    /// Every metric.
    pub const ALL: [Self; 5] = [Self::Hr5, Self::Hr10, Self::Ndcg5, Self::Ndcg10, Self::Mrr];

    /// Its key in JSON, which users also type.
    pub fn name(self) -> &'static str {
        ["hr@5", "hr@10", "ndcg@5", "ndcg@10", "mrr"][self as usize]
    }

    /// Its value for one user, whose target has this rank from 1, or cannot be recommended.
    pub fn of_rank(self, rank: Option<usize>) -> f64 {
        let cutoff = [5, 10, 5, 10, usize::MAX][self as usize];
        rank.filter(|&rank| rank <= cutoff).map_or(0.0, |rank| match self {
            Self::Hr5 | Self::Hr10 => 1.0,
            Self::Ndcg5 | Self::Ndcg10 => (1.0 + rank as f64).log2().recip(),
            Self::Mrr => (rank as f64).recip(),
        })
    }
}

impl FromStr for Metric {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| format!("the metrics are {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl TryFrom<String> for Metric {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Metric> for &str {
    fn from(metric: Metric) -> Self {
        metric.name()
    }
}

/// As in tables: `NDCG@10`.
impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().to_uppercase())
    }
}

impl Metrics {
    /// The metrics of ranks that count from 1. `None` is a target that cannot be recommended.
    pub fn of_ranks(ranks: impl Iterator<Item = Option<usize>> + Clone) -> Self {
        let users = ranks.clone().count().max(1) as f64;
        let [hr_5, hr_10, ndcg_5, ndcg_10, mrr] = Metric::ALL
            .map(|metric| ranks.clone().fold(0.0, |sum, rank| sum + metric.of_rank(rank)) / users);
        Self { hr_5, hr_10, ndcg_5, ndcg_10, mrr }
    }
}
