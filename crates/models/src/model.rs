//! What the trainer and the evaluator need from a model.

use std::hash::{BuildHasher, RandomState};

use burn::module::{Module, ParamId};
use burn::tensor::Tensor;
use seqrec_data::Batch;
use seqrec_kernels::{Noise, Segments};

/// A next-item model. An item's score is `query . output_table[item] + output_bias[item]`.
pub trait Model: Module + Sync {
    /// The query after each event, from that event and the earlier ones of its window.
    ///
    /// # Shapes
    /// - output: `[events, dim]`
    fn forward(&self, batch: &Batch) -> Tensor<2>;

    /// `[items, dim]`.
    fn output_table(&self) -> Tensor<2>;

    /// `[items, 1]`, if the model has one.
    fn output_bias(&self) -> Option<Tensor<2>> {
        None
    }

    /// The longest window that `forward` takes.
    fn max_len(&self) -> usize;

    /// Every parameter that has one row per item, the output table and bias among them.
    ///
    /// The trainer swaps these for the few rows that a batch touches, and renumbers the batch's
    /// items to match. So a model must use an item's id only to index these parameters.
    fn item_parameters(&self) -> Vec<ParamId>;

    /// The tables that the L2 penalty applies to.
    fn penalised_parameters(&self) -> Vec<ParamId> {
        self.item_parameters()
    }
}

/// What the layers of one forward pass share.
#[derive(Clone, Debug)]
pub struct Pass {
    /// The batch's windows.
    pub segments: Segments,
    /// The dropout masks.
    pub noise: Noise,
}

impl Pass {
    /// Starts a pass over `batch`. Dropout is on if `weights` is on an autodiff device.
    pub fn new(batch: &Batch, weights: &Tensor<2>) -> Self {
        let noise = match batch.noise {
            _ if !weights.is_autodiff() => Noise::OFF,
            Some(noise) => Noise::new(noise.key, noise.first_event),
            None => Noise::new(RandomState::new().hash_one(()), 0),
        };
        Self { segments: Segments::from_lengths(batch.windows().map(|events| events.len())), noise }
    }
}

/// The rest of [`Model`], for a model with an `input: ItemEmbedding` whose table is also its
/// output table, and a `max_len`.
macro_rules! tied_output {
    () => {
        fn output_table(&self) -> Tensor<2> {
            self.input.items.val()
        }

        fn max_len(&self) -> usize {
            self.max_len
        }

        fn item_parameters(&self) -> Vec<burn::module::ParamId> {
            vec![self.input.items.id]
        }
    };
}

/// Implements [`Model`] for an enum of models, by asking the one that it holds.
macro_rules! model_by_variant {
    ($name:ident: $($variant:ident),+) => {
        $crate::model::model_by_variant!(@methods $name [$($variant),+]
            forward(batch: &seqrec_data::Batch) -> burn::tensor::Tensor<2>;
            output_table() -> burn::tensor::Tensor<2>;
            output_bias() -> Option<burn::tensor::Tensor<2>>;
            max_len() -> usize;
            item_parameters() -> Vec<burn::module::ParamId>;
            penalised_parameters() -> Vec<burn::module::ParamId>;
        );
    };
    (@methods $name:ident $variants:tt $($method:ident($($arg:ident: $type:ty)?) -> $output:ty;)+) => {
        impl $crate::Model for $name {$(
            fn $method(&self $(, $arg: $type)?) -> $output {
                $crate::model::model_by_variant!(@ask self $variants $method($($arg)?))
            }
        )+}
    };
    (@ask $this:ident [$($variant:ident),+] $method:ident $args:tt) => {
        match $this {$(Self::$variant(model) => model.$method $args,)+}
    };
}

pub(crate) use {model_by_variant, tied_output};
