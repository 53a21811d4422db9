//! The layers that the models share. Every activation is `[events, dim]`.

mod attention;
mod dense;
mod embedding;
mod pre_norm;
mod relative;
mod tables;

pub use attention::{MultiHeadAttention, PostNormAttention, Projections};
pub use dense::{FeedForward, LayerNorm, Linear, ReGlu};
pub use embedding::{ItemEmbedding, TimeEmbedding};
pub use pre_norm::PreNormBlock;
pub use relative::{RelativeBias, TimeBuckets};
pub use tables::{OutputLayer, UserEmbedding};
pub(crate) use tables::{TABLE_DEVIATION, item_rows, item_table};

use burn::tensor::Tensor;
use seqrec_kernels::constant;

use crate::{Initializer, TFixup};

/// How a stack's linear layers start.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// Weights and biases uniform within `inputs^(-1/2)`: PyTorch's default.
    FanIn,
    /// Xavier weights with these factors, and zero biases.
    Xavier(TFixup),
}

impl Start {
    /// A square layer with a bias. Under Xavier, `gain` picks its factor.
    fn linear(self, dim: usize, gain: fn(TFixup) -> f64, init: &mut Initializer) -> Linear {
        match self {
            Self::FanIn => Linear::fan_in([dim, dim], init),
            Self::Xavier(scales) => Linear {
                weight: init.xavier([dim, dim], gain(scales)),
                bias: Some(init.constant([1, dim], 0.0)),
            },
        }
    }
}

/// What the blocks of one stack have in common.
#[derive(Clone, Copy, Debug)]
pub struct BlockConfig {
    /// The width of every activation.
    pub dim: usize,
    /// Attention heads.
    pub heads: usize,
    /// The rate of every dropout in the block.
    pub dropout: f32,
    /// The initial weights.
    pub start: Start,
}

/// `rows` rows of one value, as wide as `like` and on its device, which take no gradient.
pub(crate) fn filled(like: &Tensor<2>, rows: usize, value: f32) -> Tensor<2> {
    let device = like.device().without_autodiff();
    constant(Tensor::full([rows, like.dims()[1]], value, (&device, like.dtype())))
}
