//! TransRec: He, Kang and McAuley, "Translation-based Recommendation", RecSys 2017.
//!
//! `score = b_item - |e_last + t + t_user - e_item|^2`, where each `e` has length 1. Without the
//! terms that are the same for every item, that is `b_item + 2 (e_last + t + t_user) . e_item`. An
//! unknown user has the common translation `t` alone.

use burn::module::{Module, Param, ParamId};
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::{add, lookup, with_length};

use crate::config::factor_settings;
use crate::layers::{OutputLayer, UserEmbedding, item_rows};
use crate::{Initializer, Model, ModelConfig};

/// Builds a [`TransRec`].
pub type TransRecConfig = ModelConfig<TransRecSettings>;

factor_settings!(TransRecSettings, TransRec, "The width of every vector.");

/// The TransRec model.
#[derive(Module, Debug)]
pub struct TransRec {
    users: UserEmbedding,
    translation: Param<Tensor<2>>,
    items: OutputLayer,
}

impl TransRec {
    fn new(dim: usize, stats: &TrainingStats, init: &mut Initializer) -> Self {
        Self {
            users: UserEmbedding::new(stats, dim, init),
            translation: init.constant([1, dim], 0.0),
            items: OutputLayer::new(stats, dim, init),
        }
    }
}

impl Model for TransRec {
    fn forward(&self, batch: &Batch) -> Tensor<2> {
        let last = with_length(item_rows(self.items.table.val(), batch, 1.0), 1.0);
        let common = lookup(self.translation.val(), vec![0; batch.items.len()], 1.0);
        add(last, add(common, self.users.forward(batch)))
    }

    fn output_table(&self) -> Tensor<2> {
        with_length(self.items.table.val(), 2.0)
    }

    fn output_bias(&self) -> Option<Tensor<2>> {
        Some(self.items.bias.val())
    }

    fn max_len(&self) -> usize {
        1
    }

    fn item_parameters(&self) -> Vec<ParamId> {
        vec![self.items.table.id, self.items.bias.id]
    }

    fn user_parameters(&self) -> Vec<ParamId> {
        vec![self.users.table.id]
    }

    fn is_fused(&self) -> bool {
        true
    }
}
