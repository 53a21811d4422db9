//! Tables with a row for each item or each user.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::{lookup, weighted_lookup};

use crate::Initializer;

/// The standard deviation of the tables' initial values.
pub(crate) const TABLE_DEVIATION: f64 = 0.02;

pub(crate) fn item_table(
    stats: &TrainingStats,
    dim: usize,
    init: &mut Initializer,
) -> Param<Tensor<2>> {
    init.normal([stats.items(), dim], TABLE_DEVIATION)
}

/// `scale` times the row of each event's item.
pub(crate) fn item_rows(table: Tensor<2>, batch: &Batch, scale: f32) -> Tensor<2> {
    lookup(table, batch.items.iter().map(|item| item.0).collect(), scale)
}

/// What queries are scored against: a vector and a bias for each item.
#[derive(Module, Debug)]
pub struct OutputLayer {
    /// `[items, dim]`.
    pub table: Param<Tensor<2>>,
    /// `[items, 1]`.
    pub bias: Param<Tensor<2>>,
}

impl OutputLayer {
    /// Small vectors, and no bias yet.
    pub fn new(stats: &TrainingStats, dim: usize, init: &mut Initializer) -> Self {
        Self { table: item_table(stats, dim, init), bias: init.constant([stats.items(), 1], 0.0) }
    }
}

/// A vector for each user. It starts at zero, so a user with no training event is like an unknown one.
#[derive(Module, Debug)]
pub struct UserEmbedding {
    /// `[users, dim]`.
    pub table: Param<Tensor<2>>,
}

impl UserEmbedding {
    /// For the users of `stats`.
    pub fn new(stats: &TrainingStats, dim: usize, init: &mut Initializer) -> Self {
        Self { table: init.constant([stats.users.max(1), dim], 0.0) }
    }

    /// The vector of each event's user, or zeros for an unknown one.
    pub fn forward(&self, batch: &Batch) -> Tensor<2> {
        let known = self.table.dims()[0];
        let rows = batch.windows().zip(&batch.users).flat_map(|(events, user)| {
            let user = user.filter(|user| user.index() < known);
            std::iter::repeat_n(user.map_or((0, 0.0), |user| (user.0, 1.0)), events.len())
        });
        weighted_lookup(self.table.val(), rows)
    }
}
