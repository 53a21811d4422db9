//! The one path from histories to item scores.

use std::fmt::Debug;
use std::sync::Arc;

use burn::tensor::Tensor;
use rayon::prelude::*;
use seqrec_data::{Batch, History, ItemId, ItemSet};
use seqrec_kernels::{DeviceError, is_cpu, lookup, to_host};
use seqrec_models::Model;

use crate::ScoredItem;
use crate::on_device::DeviceRanker;
use crate::on_host::HostRanker;

/// The users that are scored together, so that memory does not follow their number. On the CPU
/// that is few enough to stay in the cache. Elsewhere it is as many as have this many slots, so
/// that launches are few.
const CPU_USERS: usize = 64;
const DEVICE_SLOTS: usize = 65_536;
const MOST_DEVICE_USERS: usize = 2048;

/// Why histories could not be scored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages describe the variants")]
pub enum ScoreError {
    #[error("the model gave a score that is not a finite number")]
    NotFinite,
    #[error("a history with no events cannot be scored")]
    EmptyHistory,
    #[error(transparent)]
    Device(#[from] DeviceError),
}

/// A model, with dropout off, ready to score items.
#[derive(Clone, Debug)]
pub struct Scorer<M> {
    model: M,
    items: usize,
    /// As with any work on a device, a failure shows when a result is asked for.
    ranker: Result<Arc<dyn Ranker>, DeviceError>,
}

/// Compares a few users' queries with the catalogue. Each list has one entry for each user.
pub(crate) trait Ranker: Debug + Send + Sync {
    /// The `[items, dim]` table where it is ranked, and what is added to each item's scores.
    fn catalogue(&self) -> (&Tensor<2>, Option<&[f32]>);

    /// Turns `[users, dim]` queries into those that the other methods take.
    fn arrange(&self, queries: Tensor<2>) -> Result<Tensor<2>, ScoreError>;

    /// Each user's scores for their own few items.
    fn scores(
        &self,
        queries: &Tensor<2>,
        items: &[Vec<ItemId>],
    ) -> Result<Vec<Vec<f32>>, ScoreError>;

    /// How many items that are not hidden score at least the user's bar.
    fn count_at_least(
        &self,
        queries: &Tensor<2>,
        hidden: &[ItemSet],
        bars: &[f32],
    ) -> Result<Vec<u32>, ScoreError>;

    /// Items that are not hidden, the `k` best among them. Equal scores are in the order of ids.
    fn candidates(
        &self,
        queries: &Tensor<2>,
        hidden: &[ItemSet],
        k: usize,
    ) -> Result<Vec<Vec<ScoredItem>>, ScoreError>;
}

/// The last query of each of a few histories, and what ranks them.
pub(crate) struct Queries<'a> {
    pub values: Tensor<2>,
    pub ranker: &'a dyn Ranker,
}

impl<M: Model> Scorer<M> {
    /// `prior` has a number for each item, to add to its scores. Minus infinity hides an item.
    pub fn new(model: &M, prior: Option<Vec<f32>>) -> Self {
        let model = model.valid();
        let table = model.output_table();
        let bias = model.output_bias().map(to_host).transpose();
        let offsets = bias.map(|bias| {
            bias.into_iter().chain(prior).reduce(|bias, prior| {
                bias.iter().zip(prior).map(|(bias, prior)| bias + prior).collect()
            })
        });
        Self { items: table.dims()[0], ranker: offsets.and_then(|all| ranker(table, all)), model }
    }

    /// A scorer that gives the same scores to `allowed`, and hides every other item.
    pub fn restricted_to(&self, allowed: &ItemSet) -> Self {
        let restricted = self.ranker.clone().and_then(|whole| {
            let (table, known) = whole.catalogue();
            let mut offsets = vec![f32::NEG_INFINITY; self.items];
            for item in allowed.as_slice().iter().map(|item| item.index()) {
                offsets[item] = known.map_or(0.0, |known| known[item]);
            }
            ranker(table.clone(), Some(offsets))
        });
        Self { model: self.model.clone(), items: self.items, ranker: restricted }
    }

    /// The model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// The size of the catalogue.
    pub fn items(&self) -> usize {
        self.items
    }

    /// What is added to each item's scores, if anything is: the model's bias and the prior.
    pub fn offsets(&self) -> Result<Option<&[f32]>, DeviceError> {
        Ok(self.ranker.as_ref().map_err(Clone::clone)?.catalogue().1)
    }

    /// The query after each history's last event, row by row.
    pub fn queries(&self, histories: &[History]) -> Result<Vec<f32>, ScoreError> {
        self.encode(histories, |history| history, |_, queries| Ok(to_host(queries)?))
    }

    /// Calls `score` on groups of `users`, and joins the results in order.
    pub(crate) fn in_groups<U: Sync, T: Send>(
        &self,
        users: &[U],
        history: impl for<'a> Fn(&'a U) -> &'a History<'a> + Sync,
        score: impl Fn(&[U], Queries) -> Result<Vec<T>, ScoreError> + Sync,
    ) -> Result<Vec<T>, ScoreError> {
        let ranker = &**self.ranker.as_ref().map_err(Clone::clone)?;
        self.encode(users, history, |group, queries| {
            score(group, Queries { values: ranker.arrange(queries)?, ranker })
        })
    }

    /// The same, with the `[users, dim]` queries as the model gives them.
    fn encode<U: Sync, T: Send>(
        &self,
        users: &[U],
        history: impl for<'a> Fn(&'a U) -> &'a History<'a> + Sync,
        consume: impl Fn(&[U], Tensor<2>) -> Result<Vec<T>, ScoreError> + Sync,
    ) -> Result<Vec<T>, ScoreError> {
        let max_len = self.model.max_len();
        let score_group = |group: &[U]| {
            let batch = Batch::of(group.iter().map(&history), max_len);
            if batch.windows().len() < group.len() {
                return Err(ScoreError::EmptyHistory);
            }
            let last_events = batch.windows().map(|events| events.end as u32 - 1).collect();
            consume(group, lookup(self.model.forward(&batch), last_events, 1.0))
        };
        // On a device, each thread would have a stream and a memory pool of its own.
        let groups: Result<Vec<_>, _> = if is_cpu(&self.model.output_table().device()) {
            users.par_chunks(CPU_USERS).map(score_group).collect()
        } else {
            let size = (DEVICE_SLOTS / max_len).clamp(1, MOST_DEVICE_USERS);
            users.chunks(size).map(score_group).collect()
        };
        Ok(groups?.into_iter().flatten().collect())
    }
}

fn ranker(table: Tensor<2>, offsets: Option<Vec<f32>>) -> Result<Arc<dyn Ranker>, DeviceError> {
    Ok(match DeviceRanker::new(table.clone(), &offsets) {
        Some(ranker) => Arc::new(ranker),
        None => Arc::new(HostRanker::new(table, offsets)?),
    })
}
