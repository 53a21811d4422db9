//! The best few items for each user.

use seqrec_data::{History, ItemId, ItemSet};
use seqrec_models::Model;

use crate::scorer::Queries;
use crate::{ScoreError, Scorer};

/// An item and its score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScoredItem {
    /// The item.
    pub item: ItemId,
    /// Higher is better. Scores are comparable only within one history's list.
    pub score: f32,
}

impl<M: Model> Scorer<M> {
    /// The `k` best items for each history, best first; of equal scores, the smaller id first.
    ///
    /// `hidden` gives, for a history's index, the items to leave out before the best are chosen.
    pub fn top_k(
        &self,
        histories: &[History],
        k: usize,
        hidden: impl Fn(usize) -> ItemSet + Sync,
    ) -> Result<Vec<Vec<ScoredItem>>, ScoreError> {
        let k = k.min(self.items());
        let numbered: Vec<_> = histories.iter().enumerate().collect();
        self.in_groups(
            &numbered,
            |(_, history)| history,
            |group, queries| {
                let hidden: Vec<_> = group.iter().map(|&(index, _)| hidden(index)).collect();
                queries.best(&hidden, k)
            },
        )
    }
}

impl Queries<'_> {
    pub fn best(&self, hidden: &[ItemSet], k: usize) -> Result<Vec<Vec<ScoredItem>>, ScoreError> {
        let mut lists = self.ranker.candidates(&self.values, hidden, k)?;
        lists.iter_mut().for_each(|list| keep_best(list, k));
        Ok(lists)
    }
}

/// Keeps the `k` best items, best first. Those with equal scores stay in their order.
pub fn keep_best(list: &mut Vec<ScoredItem>, k: usize) {
    // Adding zero turns -0 into 0, which `total_cmp` would otherwise tell apart.
    list.sort_by(|a, b| (b.score + 0.0).total_cmp(&(a.score + 0.0)));
    list.truncate(k);
}
