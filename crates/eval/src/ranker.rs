//! Comparing a few users' queries with the catalogue. Each list has one entry for each user.

use burn::tensor::Tensor;
use seqrec_data::{ItemId, ItemSet};
use seqrec_kernels::{DeviceError, RankedTable, ranked_table};

use crate::{ScoreError, ScoredItem};

#[derive(Debug)]
pub(crate) struct Ranker {
    table: Box<dyn RankedTable>,
    /// What is added to each item's scores: the model's bias plus the prior.
    pub offsets: Option<Vec<f32>>,
}

fn rows<'a>(lists: impl Iterator<Item = &'a [ItemId]>) -> Vec<Vec<u32>> {
    lists.map(|items| items.iter().map(|item| item.0).collect()).collect()
}

impl Ranker {
    pub fn new(table: &Tensor<2>, offsets: Option<Vec<f32>>) -> Result<Self, DeviceError> {
        Ok(Self { table: ranked_table(table, offsets.as_deref())?, offsets })
    }

    /// A ranker that gives the same scores to `allowed`, and hides the others of its `items`.
    pub fn restricted_to(&self, allowed: &ItemSet, items: usize) -> Self {
        let mut offsets = vec![f32::NEG_INFINITY; items];
        for item in allowed.as_slice().iter().map(|item| item.index()) {
            offsets[item] = self.offsets.as_ref().map_or(0.0, |known| known[item]);
        }
        Self { table: self.table.with_offsets(&offsets), offsets: Some(offsets) }
    }

    /// Each user's scores for their own few items.
    pub fn scores(
        &self,
        queries: &Tensor<2>,
        items: &[Vec<ItemId>],
    ) -> Result<Vec<Vec<f32>>, ScoreError> {
        let mut scores =
            self.table.products(queries.clone(), &rows(items.iter().map(Vec::as_slice)))?;
        if !scores.iter().flatten().all(|product| product.is_finite()) {
            return Err(ScoreError::NotFinite);
        }
        if let Some(offsets) = &self.offsets {
            for (score, item) in scores.iter_mut().flatten().zip(items.iter().flatten()) {
                *score += offsets[item.index()];
            }
        }
        Ok(scores)
    }

    /// How many items that are not hidden score at least the user's bar.
    pub fn count_at_least(
        &self,
        queries: &Tensor<2>,
        hidden: &[ItemSet],
        bars: &[f32],
    ) -> Result<Vec<u32>, ScoreError> {
        let hidden = rows(hidden.iter().map(ItemSet::as_slice));
        self.table.count_at_least(queries.clone(), &hidden, bars)?.ok_or(ScoreError::NotFinite)
    }

    /// Items that are not hidden, the `k` best among them. Equal scores are in the order of ids.
    pub fn candidates(
        &self,
        queries: &Tensor<2>,
        hidden: &[ItemSet],
        k: usize,
    ) -> Result<Vec<Vec<ScoredItem>>, ScoreError> {
        let lists =
            self.table.best(queries.clone(), &rows(hidden.iter().map(ItemSet::as_slice)), k)?;
        let named = |(row, score)| ScoredItem { item: ItemId(row), score };
        let lists = lists.ok_or(ScoreError::NotFinite)?.into_iter();
        Ok(lists.map(|list| list.into_iter().map(named).collect()).collect())
    }
}
