//! Ranking on a GPU. Only counts, short lists and the sampled items' scores come back.

use burn::tensor::Tensor;
use seqrec_data::{ItemId, ItemSet};
use seqrec_kernels::{ResidentTable, pair_scores, resident_table, to_host};

use crate::scorer::Ranker;
use crate::{ScoreError, ScoredItem};

/// The most sampled scores that exist at a time.
const MOST_PAIRS: usize = 1 << 22;

/// Its queries are `[users, dim]`.
#[derive(Debug)]
pub(crate) struct DeviceRanker {
    table: Tensor<2>,
    offsets: Option<Vec<f32>>,
    resident: Box<dyn ResidentTable>,
}

impl DeviceRanker {
    /// `None` unless the table is on a GPU with tuned kernels.
    pub fn new(table: Tensor<2>, offsets: &Option<Vec<f32>>) -> Option<Self> {
        let resident = resident_table(&table, offsets.as_deref())?;
        Some(Self { table, offsets: offsets.clone(), resident })
    }

    fn offset(&self, item: &ItemId) -> f32 {
        self.offsets.as_ref().map_or(0.0, |offsets| offsets[item.index()])
    }
}

fn rows(sets: &[ItemSet]) -> Vec<Vec<u32>> {
    sets.iter().map(|set| set.as_slice().iter().map(|item| item.0).collect()).collect()
}

impl Ranker for DeviceRanker {
    fn catalogue(&self) -> (&Tensor<2>, Option<&[f32]>) {
        (&self.table, self.offsets.as_deref())
    }

    fn arrange(&self, queries: Tensor<2>) -> Result<Tensor<2>, ScoreError> {
        Ok(queries)
    }

    fn scores(
        &self,
        queries: &Tensor<2>,
        items: &[Vec<ItemId>],
    ) -> Result<Vec<Vec<f32>>, ScoreError> {
        let count = items.iter().map(Vec::len).max().unwrap_or(0).max(1);
        let mut scores = Vec::with_capacity(items.len());
        for items in items.chunks(MOST_PAIRS.div_ceil(count)) {
            // Item 0 pads the short lists.
            let rows = items
                .iter()
                .flat_map(|items| (0..count).map(|n| items.get(n).map_or(0, |item| item.0)));
            let queries = queries.clone().narrow(0, scores.len(), items.len());
            let products = to_host(pair_scores(queries, self.table.clone(), rows.collect()))?;
            if !products.iter().all(|product| product.is_finite()) {
                return Err(ScoreError::NotFinite);
            }
            scores.extend(items.iter().zip(products.chunks(count)).map(|(items, products)| {
                items
                    .iter()
                    .zip(products)
                    .map(|(item, product)| product + self.offset(item))
                    .collect()
            }));
        }
        Ok(scores)
    }

    fn count_at_least(
        &self,
        queries: &Tensor<2>,
        hidden: &[ItemSet],
        bars: &[f32],
    ) -> Result<Vec<u32>, ScoreError> {
        let counts = self.resident.count_at_least(queries.clone(), &rows(hidden), bars)?;
        counts.ok_or(ScoreError::NotFinite)
    }

    fn candidates(
        &self,
        queries: &Tensor<2>,
        hidden: &[ItemSet],
        k: usize,
    ) -> Result<Vec<Vec<ScoredItem>>, ScoreError> {
        let lists = self.resident.best(queries.clone(), &rows(hidden), k)?;
        let named = |(row, score)| ScoredItem { item: ItemId(row), score };
        let lists = lists.ok_or(ScoreError::NotFinite)?.into_iter();
        Ok(lists.map(|list| list.into_iter().map(named).collect()).collect())
    }
}
