//! What training minimises.

use burn::module::{ModuleVisitor, Param};
use burn::tensor::{Gradients, Tensor};
use seqrec_data::{Batch, ItemId};
use seqrec_kernels::{add, binary_cross_entropy, lookup, pair_scores};
use seqrec_models::Model;
use serde::{Deserialize, Serialize};

use crate::examples::Piece;

/// The items that each event of a batch is scored against.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Targets {
    /// For each event, the item that came next and then its negatives.
    pub items: Vec<ItemId>,
    /// Each of those items' weight in the loss. For a mean, that is one over the number of events.
    pub weights: Vec<f32>,
}

impl Targets {
    /// Adds one event's items. A user who has seen everything has no negative, and then only the
    /// next item counts.
    pub fn push(
        &mut self,
        next: ItemId,
        negatives: impl Iterator<Item = Option<ItemId>>,
        weight: f32,
    ) {
        for item in [Some(next)].into_iter().chain(negatives) {
            self.items.push(item.unwrap_or(next));
            self.weights.push(if item.is_some() { weight } else { 0.0 });
        }
    }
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
            scores = add(lookup(bias, rows, 1.0).reshape(scores.dims()), scores);
        }
        match self {
            Self::Bce => binary_cross_entropy(scores, targets.weights.clone()),
        }
    }

    /// A piece's loss and each parameter's gradient, in the order of [`seqrec_models::parameters`].
    pub(crate) fn with_gradients(
        self,
        model: impl Model,
        piece: &Piece,
    ) -> (Tensor<2>, Vec<Option<Tensor<2>>>) {
        struct Taker(Gradients, Vec<Option<Tensor<2>>>);

        impl ModuleVisitor for Taker {
            fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
                self.1.push(param.val().grad_remove(&mut self.0).map(|grad| {
                    let dims = grad.dims();
                    grad.reshape([dims[0], dims[1..].iter().product()])
                }));
            }
        }

        // This gives the model an autodiff graph of its own: a shared one has a shared lock.
        let model = model.train();
        let loss = self.of(&model, &piece.batch, &piece.targets);
        let mut taker = Taker(loss.backward(), Vec::new());
        model.visit(&mut taker);
        (loss.without_autodiff(), taker.1)
    }
}
