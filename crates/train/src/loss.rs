//! What training minimises.

use burn::tensor::Tensor;
use seqrec_data::{Batch, ItemId};
use seqrec_kernels::{binary_cross_entropy, lookup, pair_scores};
use seqrec_models::Model;
use serde::{Deserialize, Serialize};

/// The items that each event of a batch is scored against.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Targets {
    /// For each event, the item that came next and then its negatives.
    pub items: Vec<ItemId>,
    /// Each of those items' weight in the loss. For a mean, that is one over the number of events.
    pub weights: Vec<f32>,
}

/// A loss on the next item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    /// Binary cross-entropy: `softplus(-positive) + softplus(negative)` (TLSTSRec, Eq. 24-26).
    Bce,
}

impl Loss {
    /// The loss of `model` on a batch, as a `[1, 1]` tensor.
    pub fn of(self, model: &impl Model, batch: &Batch, targets: &Targets) -> Tensor<2> {
        let rows: Vec<u32> = targets.items.iter().map(|item| item.0).collect();
        let mut scores = pair_scores(model.forward(batch), model.output_table(), rows.clone());
        if let Some(bias) = model.output_bias() {
            scores = lookup(bias, rows, 1.0).reshape(scores.dims()) + scores;
        }
        match self {
            Self::Bce => binary_cross_entropy(scores, targets.weights.clone()),
        }
    }
}
