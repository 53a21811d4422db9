//! The datasets of the two papers, and the demo.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Filter;

/// A dataset that can be asked for by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&str")]
pub enum KnownDataset {
    /// A seeded synthetic log; see [`crate::demo_log`].
    Demo,
    /// Steam game reviews.
    Steam,
    /// Taobao's UserBehavior.
    UserBehavior,
    /// MovieLens-1M.
    MovieLens1M,
    /// Amazon Beauty, the 5-core file of 2014.
    Beauty,
}

/// A dataset's size after its filter, as it was published.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PublishedCounts {
    /// Events, as printed: some are rounded.
    pub events: &'static str,
    /// Users.
    pub users: usize,
    /// Items.
    pub items: usize,
    /// Who gives these counts.
    pub source: &'static str,
}

/// A name that is none of [`KnownDataset::ALL`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("unknown dataset `{0}`; the datasets are {known}", known = KnownDataset::ALL.map(KnownDataset::name).join(", "))]
pub struct UnknownDataset(String);

impl KnownDataset {
    /// Every dataset.
    pub const ALL: [Self; 5] =
        [Self::Demo, Self::Steam, Self::UserBehavior, Self::MovieLens1M, Self::Beauty];

    /// The name that users type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Demo => "demo",
            Self::Steam => "steam",
            Self::UserBehavior => "userbehavior",
            Self::MovieLens1M => "ml-1m",
            Self::Beauty => "beauty",
        }
    }

    /// The filter of the paper that uses it.
    pub fn filter(self) -> Filter {
        match self {
            Self::Demo => Filter::default(),
            Self::Steam => Filter { min_events: 5, ..Filter::default() },
            Self::UserBehavior => Filter {
                // The nine days of collection, in China's time. Other times are faulty.
                from: Some(1_511_539_200),
                until: Some(1_512_316_800),
                drop_duplicates: false,
                min_events: 20,
                min_item_events: Some(1),
                max_events: Some(300),
                iterate: false,
                max_users: Some(100_000),
            },
            Self::MovieLens1M | Self::Beauty => {
                Filter { min_events: 5, iterate: true, ..Filter::default() }
            }
        }
    }

    /// The counts to compare a loaded file with.
    pub fn published_counts(self) -> Option<PublishedCounts> {
        let (events, users, items, source) = match self {
            Self::Demo => return None,
            Self::Steam => ("4.2M", 334_700, 13_047, "TLSTSRec paper"),
            Self::UserBehavior => ("7.8M", 100_000, 677_456, "TLSTSRec paper"),
            Self::MovieLens1M => ("1.0M", 6_040, 3_416, "SASRec paper"),
            Self::Beauty => ("198502", 22_363, 12_101, "published 5-core file"),
        };
        Some(PublishedCounts { events, users, items, source })
    }
}

impl FromStr for KnownDataset {
    type Err = UnknownDataset;

    fn from_str(name: &str) -> Result<Self, UnknownDataset> {
        let known = Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| UnknownDataset(name.to_owned()))
    }
}

impl TryFrom<String> for KnownDataset {
    type Error = UnknownDataset;

    fn try_from(name: String) -> Result<Self, UnknownDataset> {
        name.parse()
    }
}

impl From<KnownDataset> for &str {
    fn from(dataset: KnownDataset) -> Self {
        dataset.name()
    }
}

impl fmt::Display for KnownDataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
