//! Each user's ranks, as a run folder stores them.

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use seqrec_data::files::polars::prelude::Column;
use seqrec_data::files::{ReadError, TableFormat, TableWriter, read_columns};
use seqrec_data::{Dataset, ItemId, Vocabulary};
use seqrec_eval::Ranking;
use seqrec_models::archive::Replacement;

use super::RunFolder;
use super::folder::RANKS;
use crate::evaluation::RankedCases;
use crate::frames::frame;
use crate::{Error, Recommender};

/// The length of the lists that are stored.
pub(super) const TOP: usize = 10;
const COLUMNS: [&str; 6] =
    ["user", "target", "history_events", "target_events", "sampled_rank", "full_rank"];

/// What a comparison needs of one user.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UserRanks {
    pub history_events: u32,
    /// The target's training events.
    pub target_events: u32,
    sampled: Option<u32>,
    full: Option<u32>,
}

impl UserRanks {
    pub fn rank(self, ranking: Ranking) -> Option<usize> {
        ranking.pick(self.sampled, self.full).map(|rank| rank as usize)
    }
}

pub(super) fn write(
    folder: &RunFolder,
    RankedCases { cases, ranks, .. }: &RankedCases,
    dataset: &Dataset,
    recommender: &Recommender,
) -> Result<(), Error> {
    let (items, counts) = (recommender.items(), &recommender.description.model.stats.item_counts);
    macro_rules! column {
        ($name:expr, $rows:expr, $value:expr) => {
            Column::new($name.into(), Vec::from_iter($rows.iter().map($value)))
        };
    }
    let columns = [
        column!(COLUMNS[0], cases, |case| dataset.users().name(case.user)),
        column!(COLUMNS[1], cases, |case| items.name(case.target)),
        column!(COLUMNS[2], cases, |case| case.history.events.len() as u32),
        column!(COLUMNS[3], cases, |case| counts[case.target.index()]),
        column!(COLUMNS[4], ranks, |user| user.sampled as u32),
        column!(COLUMNS[5], ranks, |user| user.full.map(|rank| rank as u32)),
    ];
    let top = (0..TOP).map(|n| {
        column!(format!("top_{}", n + 1), ranks, |user| user.top.get(n).map(|&id| items.name(id)))
    });
    let (table, path) = (frame(columns.into_iter().chain(top)), folder.path().join(RANKS));
    let written = Replacement::start(&path).and_then(|mut file| {
        TableWriter::new(&mut file, TableFormat::Parquet, &table)?.finish()?;
        file.finish()
    });
    written.map_err(Error::writing(&path))
}

/// A run's ranks, and a hash of its users and their targets.
pub(crate) fn read(folder: &Path) -> Result<(Vec<UserRanks>, u64), ReadError> {
    let (rows, mut targets) = (read_columns(&folder.join(RANKS), COLUMNS)?, DefaultHasher::new());
    let ranks = rows.iter().map(|[user, target, numbers @ ..]| {
        (user, target).hash(&mut targets);
        let [history, events, sampled, full] = numbers.each_ref().map(|text| text.parse().ok());
        let [history_events, target_events] = [history, events].map(Option::unwrap_or_default);
        UserRanks { history_events, target_events, sampled, full }
    });
    Ok((ranks.collect(), targets.finish()))
}

/// The share of `items` that are in some user's list, and the ten that are in the most.
pub(super) fn recommended(
    ranked: &RankedCases,
    items: &Vocabulary<ItemId>,
) -> (f64, Vec<(String, usize)>) {
    let mut lists = vec![0; items.len()];
    ranked.ranks.iter().flat_map(|user| &user.top).for_each(|item| lists[item.index()] += 1);
    let mut listed = Vec::from_iter(items.names().zip(lists).filter(|(_, lists)| *lists > 0));
    listed.sort_by_key(|(_, lists)| Reverse(*lists));
    let most = listed.iter().take(TOP).map(|&(item, lists)| (item.to_owned(), lists));
    (listed.len() as f64 / items.len() as f64, most.collect())
}
