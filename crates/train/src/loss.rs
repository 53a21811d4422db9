//! What training minimises.

use burn::module::{ModuleVisitor, Param};
use burn::tensor::{Gradients, Tensor, TensorData};
use seqrec_data::{Batch, ItemId};
use seqrec_kernels::{
    Candidates, Hidden, LossAndGradients, add, binary_cross_entropy, bpr_max, constant, lookup,
    pair_scores, softmax_cross_entropy,
};
use seqrec_models::Model;
use serde::{Deserialize, Serialize};

use crate::piece::Piece;

/// BPR-max's `lambda`, as in its authors' code.
const SCORE_PENALTY: f32 = 1.0;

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

/// The negatives that a batch shares. The default is the whole catalogue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rivals {
    /// The negatives of [`seqrec_data::NegativeSampler::shared`]. With none, every item competes.
    pub shared: Vec<(ItemId, f32)>,
    /// Where one of them does not, other than as the next item.
    pub hidden: Vec<Hidden>,
}

impl Rivals {
    /// The place of `item` among the candidates.
    pub(crate) fn place(&self, item: ItemId) -> Option<u32> {
        match &self.shared[..] {
            [] => Some(item.0),
            shared => shared.binary_search_by_key(&item, |each| each.0).ok().map(|at| at as u32),
        }
    }
}

/// A loss on the next item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    /// Binary cross-entropy: `softplus(-positive) + softplus(negative)` (TLSTSRec, Eq. 24-26).
    Bce,
    /// The same with less weight on the positive, which makes up for having few negatives (Petrov
    /// and Macdonald, 2023). That weight is in the [`Targets`].
    Gbce,
    /// The mean of `softplus(negative - positive)` (Rendle et al., 2009).
    Bpr,
    /// BPR against negatives that the batch shares, weighted by the softmax of their scores, with
    /// those scores' squares as a penalty (Hidasi and Karatzoglou, 2018).
    BprMax,
    /// Cross-entropy against negatives that the batch shares, with the log-Q correction.
    SampledSoftmax,
    /// Cross-entropy over the whole catalogue.
    Softmax,
}

impl Loss {
    /// Whether the events of a batch share their negatives, and have none of their own.
    pub fn shares_negatives(self) -> bool {
        self.is_softmax() || self == Self::BprMax
    }

    /// Whether it is one of the two softmax losses.
    pub fn is_softmax(self) -> bool {
        matches!(self, Self::SampledSoftmax | Self::Softmax)
    }

    /// The number of negatives that suits it.
    pub fn usual_negatives(self) -> usize {
        match self {
            Self::Gbce | Self::BprMax => 256,
            Self::SampledSoftmax => 1024,
            Self::Bce | Self::Bpr | Self::Softmax => 1,
        }
    }

    /// The loss of `model` on a batch, as a `[1, 1]` tensor. Shared negatives need
    /// [`Self::among`]; here they are the whole catalogue.
    pub fn of(self, model: &impl Model, batch: &Batch, targets: &Targets) -> Tensor<2> {
        self.among(model, batch, targets, &Rivals::default())
    }

    /// The same with chosen negatives for the batch to share.
    pub fn among(
        self,
        model: &impl Model,
        batch: &Batch,
        targets: &Targets,
        rivals: &Rivals,
    ) -> Tensor<2> {
        let rows: Vec<u32> = targets.items.iter().map(|item| item.0).collect();
        let (queries, weights) = (model.forward(batch), targets.weights.clone());
        let (table, bias) = (model.output_table(), model.output_bias());
        let mut scores = pair_scores(queries.clone(), table.clone(), rows.clone());
        if let Some(bias) = bias.clone() {
            scores = add(lookup(bias, rows, 1.0).reshape(scores.dims()), scores);
        }
        let shared = |is_corrected| candidates(table, bias, &targets.items, rivals, is_corrected);
        match self {
            Self::Bce | Self::Gbce => binary_cross_entropy(scores, weights),
            Self::Bpr => pairwise(scores, &weights),
            Self::BprMax => bpr_max(queries, scores, shared(false), weights, SCORE_PENALTY),
            Self::SampledSoftmax | Self::Softmax => {
                softmax_cross_entropy(queries, scores, shared(true), weights)
            }
        }
    }

    pub(crate) fn of_piece(self, model: &impl Model, piece: &Piece) -> Tensor<2> {
        self.among(model, &piece.batch, &piece.targets, &piece.rivals)
    }

    /// A piece's loss and each parameter's gradient, in the order of [`seqrec_models::parameters`].
    pub(crate) fn with_gradients(self, model: impl Model, piece: &Piece) -> LossAndGradients {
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
        let loss = self.of_piece(&model, piece);
        let mut taker = Taker(loss.backward(), Vec::new());
        model.visit(&mut taker);
        (loss.without_autodiff(), taker.1)
    }
}

/// BPR is the binary loss on the positive's lead over each negative.
fn pairwise(scores: Tensor<2>, weights: &[f32]) -> Tensor<2> {
    let [events, columns] = scores.dims().map(|size| size as u32);
    let negatives: Vec<u32> = (0..events * columns).filter(|at| at % columns > 0).collect();
    let positives = negatives.iter().map(|at| at - at % columns).collect();
    let weights = negatives.iter().map(|&at| weights[at as usize] / (columns - 1) as f32).collect();
    let scores = scores.reshape([-1, 1]);
    binary_cross_entropy(
        add(lookup(scores.clone(), positives, 1.0), lookup(scores, negatives, -1.0)),
        weights,
    )
}

/// The shared items or, if there are none, the whole table.
fn candidates(
    mut rows: Tensor<2>,
    mut bias: Option<Tensor<2>>,
    next: &[ItemId],
    rivals: &Rivals,
    is_corrected: bool,
) -> Candidates {
    let own = next.iter().zip(0..).filter_map(|(&item, event)| {
        Some(Hidden { candidate: rivals.place(item)?, events: event..event + 1 })
    });
    let hidden = own.chain(rivals.hidden.iter().cloned()).collect();
    let mut corrections = vec![0.0; rows.dims()[0]];
    if !rivals.shared.is_empty() {
        let items: Vec<u32>;
        let share = f32::from(is_corrected);
        (items, corrections) =
            rivals.shared.iter().map(|&(item, correction)| (item.0, share * correction)).unzip();
        bias = bias.map(|bias| lookup(bias, items.clone(), 1.0));
        rows = lookup(rows, items, 1.0);
    }
    let corrections = TensorData::new(corrections, [rows.dims()[0], 1]);
    let corrections = constant(Tensor::from_data(corrections, (&rows.device(), rows.dtype())));
    Candidates { rows, offsets: bias.into_iter().fold(corrections, add), hidden }
}
