//! The one path from histories to item scores.

use burn::tensor::Tensor;
use rayon::prelude::*;
use seqrec_data::{Batch, History, ItemId, ItemSet};
use seqrec_kernels::{Activation, Dropout, linear, lookup, to_host};
use seqrec_models::Model;

/// Scores exist a tile of this many users and items at a time, so memory follows neither.
const TILE_USERS: usize = 64;
const TILE_SCORES: usize = 16_384;

/// Why histories could not be scored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum ScoreError {
    #[error("the model gave a score that is not a finite number")]
    NotFinite,
    #[error("a history with no events cannot be scored")]
    EmptyHistory,
}

/// A model, with dropout off, ready to score items.
#[derive(Clone, Debug)]
pub struct Scorer<M> {
    model: M,
    table: Tensor<2>,
    /// The model's bias plus the prior.
    offsets: Option<Vec<f32>>,
}

/// The last query of each of a few histories: `[dim, users]`.
pub(crate) struct Queries(Tensor<2>);

impl<M: Model> Scorer<M> {
    /// `prior` has a number for each item, to add to its scores. Minus infinity hides an item.
    pub fn new(model: &M, prior: Option<Vec<f32>>) -> Self {
        let model = model.valid();
        let offsets = model
            .output_bias()
            .map(to_host)
            .into_iter()
            .chain(prior)
            .reduce(|a, b| a.iter().zip(b).map(|(bias, prior)| bias + prior).collect());
        Self { table: model.output_table(), model, offsets }
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// The size of the catalogue.
    pub fn items(&self) -> usize {
        self.table.dims()[0]
    }

    /// Calls `score` on groups of `users`, in parallel, and joins the results in order.
    pub(crate) fn in_groups<U: Sync, T: Send>(
        &self,
        users: &[U],
        history: impl for<'a> Fn(&'a U) -> &'a History<'a> + Sync,
        score: impl Fn(&[U], Queries) -> Result<Vec<T>, ScoreError> + Sync,
    ) -> Result<Vec<T>, ScoreError> {
        let groups = users.par_chunks(TILE_USERS).map(|group| {
            let batch = Batch::of(group.iter().map(&history), self.model.max_len());
            if batch.windows().len() < group.len() {
                return Err(ScoreError::EmptyHistory);
            }
            let last_events = batch.windows().map(|events| events.end as u32 - 1).collect();
            let queries = lookup(self.model.forward(&batch), last_events, 1.0).transpose();
            // A round trip through the host lays the transpose out once, for all tiles.
            score(group, Queries(Tensor::from_data(queries.into_data(), &self.table.device())))
        });
        Ok(groups.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    /// `[items, users]` scores. `rows` are the table rows of `items`.
    fn tile(
        &self,
        items: impl Iterator<Item = usize>,
        rows: Tensor<2>,
        queries: Tensor<2>,
    ) -> Result<Vec<f32>, ScoreError> {
        let users = queries.dims()[1];
        let mut scores = to_host(linear(rows, queries, None, Activation::Identity, Dropout::NONE));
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

    /// One user's scores for some items.
    pub(crate) fn scores(
        &self,
        queries: &Queries,
        user: usize,
        items: &[ItemId],
    ) -> Result<Vec<f32>, ScoreError> {
        let rows = lookup(self.table.clone(), items.iter().map(|item| item.0).collect(), 1.0);
        self.tile(items.iter().map(|item| item.index()), rows, queries.0.clone().narrow(1, user, 1))
    }

    /// Calls `visit` with each item in turn and every user's score for it. An item in a user's
    /// `hidden` set scores minus infinity.
    pub(crate) fn scan(
        &self,
        queries: &Queries,
        hidden: &[ItemSet],
        mut visit: impl FnMut(ItemId, &[f32]),
    ) -> Result<(), ScoreError> {
        let users = hidden.len();
        let mut hidden: Vec<&[ItemId]> = hidden.iter().map(ItemSet::as_slice).collect();
        let tile_items = TILE_SCORES / users.max(16);
        for first in (0..self.items()).step_by(tile_items) {
            let items = first..self.items().min(first + tile_items);
            let rows = self.table.clone().narrow(0, first, items.len());
            let mut scores = self.tile(items.clone(), rows, queries.0.clone())?;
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
