//! Items that are like an item.

use seqrec_data::ItemId;
use seqrec_eval::{ScoredItem, keep_best};
use seqrec_kernels::to_host;
use seqrec_models::Model;

use crate::{Error, Recommender, Suggestion};

impl Recommender {
    /// The `count` items whose vectors have the highest cosine with that of `item`, best first.
    ///
    /// An item with no training event has learnt no vector, so it is refused and never offered.
    pub fn similar(&self, item: &str, count: usize) -> Result<Vec<Suggestion>, Error> {
        self.dim()?;
        let asked = self.items().get(item).ok_or_else(|| Error::UnknownItem(item.to_owned()))?;
        let is_trained = |item: ItemId| self.description.model.stats.item_counts[item.index()] > 0;
        if !is_trained(asked) {
            return Err(Error::UntrainedItem(item.to_owned()));
        }

        let table = self.model().output_table();
        let lengths = table.clone().square().sum_dim(1).sqrt().clamp_min(f32::MIN_POSITIVE);
        let direction =
            table.clone().narrow(0, asked.index(), 1) / lengths.clone().narrow(0, asked.index(), 1);
        let cosines = to_host(table.matmul(direction.transpose()) / lengths)?;
        let scored = cosines.into_iter().zip((0..).map(ItemId));
        let mut others: Vec<_> = scored
            .filter(|&(_, item)| item != asked && is_trained(item))
            .map(|(score, item)| ScoredItem { item, score })
            .collect();
        keep_best(&mut others, count);
        Ok(self.named(others, count))
    }
}
