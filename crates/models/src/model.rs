//! What the trainer and the evaluator need from a model.

use std::hash::{BuildHasher, RandomState};

use burn::module::{Module, ParamId};
use burn::tensor::Tensor;
use seqrec_data::Batch;
use seqrec_kernels::{Noise, Segments, is_tracked};

/// A next-item model. An item's score is `query . output_table[item] + output_bias[item]`.
pub trait Model: Module + Sync {
    /// The query after each event, from that event and the earlier ones of its window.
    ///
    /// # Shapes
    /// - output: `[events, dim]`
    fn forward(&self, batch: &Batch) -> Tensor<2>;

    /// The query after each window's last event, which is all that ranking needs.
    ///
    /// # Shapes
    /// - output: `[windows, dim]`
    fn last_queries(&self, batch: &Batch) -> Tensor<2> {
        segments_of(batch).last_rows(self.forward(batch))
    }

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

    /// Every parameter that has one row per user. The trainer renumbers users as it does items.
    fn user_parameters(&self) -> Vec<ParamId> {
        Vec::new()
    }

    /// Whether a query depends on the events. If not, a history's first is trained on as a target too.
    fn reads_items(&self) -> bool {
        true
    }

    /// The tables that the L2 penalty applies to.
    fn penalised_parameters(&self) -> Vec<ParamId> {
        [self.item_parameters(), self.user_parameters()].concat()
    }

    /// Whether `forward` calls the ops of `seqrec-kernels` alone, and none of Burn's. On the CPU
    /// the trainer then takes gradients with [`seqrec_kernels::on_tape`], which is faster.
    fn is_fused(&self) -> bool {
        false
    }
}

fn segments_of(batch: &Batch) -> Segments {
    Segments::from_lengths(batch.windows().map(|events| events.len()))
}

/// The events whose outputs are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outputs {
    All,
    /// Each window's last. The last block then reads the others only as keys and values.
    Last,
}

/// What the layers of one forward pass share.
#[derive(Clone, Debug)]
pub struct Pass {
    /// The batch's windows.
    pub segments: Segments,
    /// The dropout masks.
    pub noise: Noise,
    outputs: Outputs,
}

impl Pass {
    /// Starts a pass over `batch`. Dropout is on if gradients of `weights` can follow.
    pub fn new(batch: &Batch, weights: &Tensor<2>) -> Self {
        let noise = match batch.noise {
            _ if !is_tracked(weights) => Noise::OFF,
            Some(noise) => Noise::new(noise.key, noise.first_event),
            None => Noise::new(RandomState::new().hash_one(()), 0),
        };
        Self { segments: segments_of(batch), noise, outputs: Outputs::All }
    }

    /// Applies `blocks` in turn. Only the last one is told of `outputs`.
    pub(crate) fn through<B>(
        &mut self,
        blocks: &[B],
        outputs: Outputs,
        x: Tensor<2>,
        apply: impl Fn(&B, Tensor<2>, &mut Self) -> Tensor<2>,
    ) -> Tensor<2> {
        let x = blocks.iter().enumerate().fold(x, |x, (n, block)| {
            self.outputs = if n + 1 == blocks.len() { outputs } else { Outputs::All };
            apply(block, x, self)
        });
        self.outputs = outputs;
        self.wanted(x)
    }

    /// The rows of `x` that this block is to give outputs for. `x` may be cut down already.
    pub(crate) fn wanted(&self, x: Tensor<2>) -> Tensor<2> {
        let is_whole = x.dims()[0] > self.segments.iter().len();
        if self.outputs == Outputs::Last && is_whole { self.segments.last_rows(x) } else { x }
    }
}

/// Most of [`Model`], for a fused model with a method `encode(batch, outputs)` and a `max_len`.
macro_rules! fused_encoder {
    () => {
        fn forward(&self, batch: &Batch) -> Tensor<2> {
            self.encode(batch, $crate::model::Outputs::All)
        }

        fn last_queries(&self, batch: &Batch) -> Tensor<2> {
            self.encode(batch, $crate::model::Outputs::Last)
        }

        fn max_len(&self) -> usize {
            self.max_len
        }

        fn is_fused(&self) -> bool {
            true
        }
    };
}

/// All of it, for one with an `input: ItemEmbedding` whose table is also its output table, or gives
/// that through a function.
macro_rules! tied_output {
    ($($output:expr)?) => {
        $crate::model::fused_encoder!();

        fn output_table(&self) -> Tensor<2> {
            $($output)?(self.input.items.val())
        }

        fn item_parameters(&self) -> Vec<burn::module::ParamId> {
            vec![self.input.items.id]
        }
    };
}

/// The tables of a fused model with `users: UserEmbedding`, `output: OutputLayer`, and perhaps a
/// table of items for its input.
macro_rules! personal_output {
    ($($input:ident)?) => {
        fn output_table(&self) -> Tensor<2> {
            self.output.table.val()
        }

        fn output_bias(&self) -> Option<Tensor<2>> {
            Some(self.output.bias.val())
        }

        fn item_parameters(&self) -> Vec<burn::module::ParamId> {
            vec![$(self.$input.id,)? self.output.table.id, self.output.bias.id]
        }

        fn user_parameters(&self) -> Vec<burn::module::ParamId> {
            vec![self.users.table.id]
        }

        fn is_fused(&self) -> bool {
            true
        }
    };
}

/// Implements [`Model`] for an enum of models, by asking the one that it holds.
macro_rules! model_by_variant {
    ($name:ident: $($variant:ident),+) => {
        $crate::model::model_by_variant!(@methods $name [$($variant),+]
            forward(batch: &seqrec_data::Batch) -> burn::tensor::Tensor<2>;
            last_queries(batch: &seqrec_data::Batch) -> burn::tensor::Tensor<2>;
            output_table() -> burn::tensor::Tensor<2>;
            output_bias() -> Option<burn::tensor::Tensor<2>>;
            max_len() -> usize;
            is_fused() -> bool;
            reads_items() -> bool;
            user_parameters() -> Vec<burn::module::ParamId>;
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

pub(crate) use {fused_encoder, model_by_variant, personal_output, tied_output};
