//! Ranking on the CPU, a tile of scores at a time.

use burn::tensor::{Device, Tensor, TensorData};
use seqrec_data::{ItemId, ItemSet};
use seqrec_kernels::{Activation, DeviceError, Dropout, cpu, is_cpu, linear, lookup, to_host};

use crate::scorer::Ranker;
use crate::top_k::keep_best;
use crate::{ScoreError, ScoredItem};

/// The scores that exist at a time, so that memory does not follow the catalogue.
const TILE_SCORES: usize = 16_384;

/// Its queries are `[dim, users]`.
#[derive(Debug)]
pub(crate) struct HostRanker {
    table: Tensor<2>,
    /// The model's bias plus the prior.
    offsets: Option<Vec<f32>>,
}

/// A copy that is laid out row by row.
fn copied(tensor: Tensor<2>, device: &Device) -> Result<Tensor<2>, DeviceError> {
    let shape = tensor.dims();
    Ok(Tensor::from_data(TensorData::new(to_host(tensor)?, shape), device))
}

impl HostRanker {
    /// A table from elsewhere comes to the host: queries are far smaller than their scores.
    pub fn new(table: Tensor<2>, offsets: Option<Vec<f32>>) -> Result<Self, DeviceError> {
        let table = match cpu() {
            Some(cpu) if !is_cpu(&table.device()) => copied(table, &cpu)?,
            _ => table,
        };
        Ok(Self { table, offsets })
    }

    /// `[items, users]` scores. `rows` are the table rows of `items`.
    fn tile(
        &self,
        items: impl Iterator<Item = usize>,
        rows: Tensor<2>,
        queries: Tensor<2>,
    ) -> Result<Vec<f32>, ScoreError> {
        let users = queries.dims()[1];
        let mut scores = to_host(linear(rows, queries, None, Activation::Identity, Dropout::NONE))?;
        if !scores.iter().fold(true, |finite, score| finite & score.is_finite()) {
            return Err(ScoreError::NotFinite);
        }
        if let Some(offsets) = &self.offsets {
            for (item, scores) in items.zip(scores.chunks_exact_mut(users)) {
                let offset = offsets[item];
                scores.iter_mut().for_each(|score| *score += offset);
            }
        }
        Ok(scores)
    }

    /// Calls `visit` with each item in turn and every user's score for it. An item in a user's
    /// `hidden` set scores minus infinity.
    fn scan(
        &self,
        queries: &Tensor<2>,
        hidden: &[ItemSet],
        mut visit: impl FnMut(ItemId, &[f32]),
    ) -> Result<(), ScoreError> {
        let (users, catalogue) = (hidden.len(), self.table.dims()[0]);
        let mut hidden: Vec<&[ItemId]> = hidden.iter().map(ItemSet::as_slice).collect();
        let tile_items = TILE_SCORES / users.clamp(16, 256);
        for first in (0..catalogue).step_by(tile_items) {
            let items = first..catalogue.min(first + tile_items);
            let rows = self.table.clone().narrow(0, first, items.len());
            let mut scores = self.tile(items.clone(), rows, queries.clone())?;
            for (user, hidden) in hidden.iter_mut().enumerate() {
                let (inside, later) =
                    hidden.split_at(hidden.partition_point(|item| item.index() < items.end));
                *hidden = later;
                for item in inside {
                    scores[(item.index() - first) * users + user] = f32::NEG_INFINITY;
                }
            }
            for (item, scores) in items.zip(scores.chunks_exact(users)) {
                visit(ItemId(item as u32), scores);
            }
        }
        Ok(())
    }
}

impl Ranker for HostRanker {
    fn catalogue(&self) -> (&Tensor<2>, Option<&[f32]>) {
        (&self.table, self.offsets.as_deref())
    }

    fn arrange(&self, queries: Tensor<2>) -> Result<Tensor<2>, ScoreError> {
        // This lays the transpose out once, for all tiles.
        Ok(copied(queries.transpose(), &self.table.device())?)
    }

    fn scores(
        &self,
        queries: &Tensor<2>,
        items: &[Vec<ItemId>],
    ) -> Result<Vec<Vec<f32>>, ScoreError> {
        let scores = items.iter().enumerate().map(|(user, items)| {
            let rows = lookup(self.table.clone(), items.iter().map(|item| item.0).collect(), 1.0);
            let query = queries.clone().narrow(1, user, 1);
            self.tile(items.iter().map(|item| item.index()), rows, query)
        });
        scores.collect()
    }

    fn count_at_least(
        &self,
        queries: &Tensor<2>,
        hidden: &[ItemSet],
        bars: &[f32],
    ) -> Result<Vec<u32>, ScoreError> {
        let mut counts = vec![0u32; hidden.len()];
        self.scan(queries, hidden, |_, scores| {
            for ((count, score), bar) in counts.iter_mut().zip(scores).zip(bars) {
                *count += u32::from(score >= bar);
            }
        })?;
        Ok(counts)
    }

    fn candidates(
        &self,
        queries: &Tensor<2>,
        hidden: &[ItemSet],
        k: usize,
    ) -> Result<Vec<Vec<ScoredItem>>, ScoreError> {
        let mut lists = vec![Vec::new(); hidden.len()];
        // The score to beat. Nearly every item fails that for every user, and is done with.
        let mut bars = vec![f32::NEG_INFINITY; hidden.len()];
        self.scan(queries, hidden, |item, scores| {
            if !scores.iter().zip(&bars).fold(false, |any, (score, bar)| any | (score > bar)) {
                return;
            }
            for ((&score, bar), list) in scores.iter().zip(&mut bars).zip(&mut lists) {
                if score > *bar {
                    list.push(ScoredItem { item, score });
                    if list.len() >= 2 * k {
                        keep_best(list, k);
                        *bar = list.last().map_or(f32::INFINITY, |last| last.score);
                    }
                }
            }
        })?;
        Ok(lists)
    }
}
