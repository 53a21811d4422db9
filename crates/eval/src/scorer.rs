//! The one path from histories to item scores.

use std::sync::Arc;

use burn::tensor::Tensor;
use rayon::prelude::*;
use seqrec_data::{Batch, History, ItemSet};
use seqrec_kernels::{DeviceError, is_cpu, to_host};
use seqrec_models::Model;

use crate::ranker::Ranker;

/// The users that are scored together, so that memory does not follow their number. On the CPU
/// they share one reading of the table, and are encoded in parts that stay in the cache. Elsewhere
/// they are as many as have this many slots, so that launches are few.
const CPU_USERS: usize = 240;
const CPU_EVENTS: usize = 512;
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
    on_cpu: bool,
    /// As with any work on a device, a failure shows when a result is asked for.
    ranker: Result<Arc<Ranker>, DeviceError>,
}

/// The last query of each of a few histories, and what ranks them.
pub(crate) struct Queries<'a> {
    pub values: Tensor<2>,
    pub ranker: &'a Ranker,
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
        let ranker = offsets.and_then(|offsets| Ranker::new(&table, offsets));
        let on_cpu = is_cpu(&table.device());
        Self { items: table.dims()[0], on_cpu, ranker: ranker.map(Arc::new), model }
    }

    /// A scorer that gives the same scores to `allowed`, and hides every other item.
    pub fn restricted_to(&self, allowed: &ItemSet) -> Self {
        let restricted =
            self.ranker.clone().map(|whole| Arc::new(whole.restricted_to(allowed, self.items)));
        Self { model: self.model.clone(), ranker: restricted, ..*self }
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
        Ok(self.ranker.as_ref().map_err(Clone::clone)?.offsets.as_deref())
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
        self.encode(users, history, |group, values| score(group, Queries { values, ranker }))
    }

    /// The same, with the `[users, dim]` queries as the model gives them.
    fn encode<U: Sync, T: Send>(
        &self,
        users: &[U],
        history: impl for<'a> Fn(&'a U) -> &'a History<'a> + Sync,
        consume: impl Fn(&[U], Tensor<2>) -> Result<Vec<T>, ScoreError> + Sync,
    ) -> Result<Vec<T>, ScoreError> {
        let (max_len, on_cpu) = (self.model.max_len(), self.on_cpu);
        let score_group = |group: &[U]| {
            if group.iter().any(|user| history(user).is_empty()) {
                return Err(ScoreError::EmptyHistory);
            }
            let events: usize = group.iter().map(|user| history(user).len().min(max_len)).sum();
            let parts = if on_cpu { events.div_ceil(CPU_EVENTS) } else { 1 };
            let parts = group.chunks(group.len().div_ceil(parts));
            let parts = parts.map(|part| Batch::of(part.iter().map(&history), max_len));
            let mut parts: Vec<_> = parts.map(|batch| self.model.last_queries(&batch)).collect();
            consume(group, if parts.len() > 1 { Tensor::cat(parts, 0) } else { parts.remove(0) })
        };
        // On a device, each thread would have a stream and a memory pool of its own.
        let groups: Result<Vec<_>, _> = if on_cpu {
            let size = users.len().div_ceil(rayon::current_num_threads()).clamp(1, CPU_USERS);
            users.par_chunks(size).with_max_len(1).map(score_group).collect()
        } else {
            let size = (DEVICE_SLOTS / max_len).clamp(1, MOST_DEVICE_USERS);
            users.chunks(size).map(score_group).collect()
        };
        Ok(groups?.into_iter().flatten().collect())
    }
}
