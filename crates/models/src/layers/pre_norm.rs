//! The Transformer block of SASRec and its descendants.

use burn::module::{Module, ModuleDisplay};
use burn::tensor::Tensor;
use seqrec_kernels::{Activation, residual};

use super::{BlockConfig, FeedForward, LayerNorm};
use crate::{Initializer, Pass};

/// `x <- x + Drop(G(LN(x)))`, first with an attention layer as `G`, then with a feed-forward one.
#[derive(Module, Debug)]
pub struct PreNormBlock<A> {
    attention_norm: LayerNorm,
    attention: A,
    feed_norm: LayerNorm,
    feed: FeedForward,
    dropout: f32,
}

impl<A: Module + ModuleDisplay> PreNormBlock<A> {
    /// Builds a block around an attention layer.
    pub fn new(
        attention: A,
        config: BlockConfig,
        activation: Activation,
        init: &mut Initializer,
    ) -> Self {
        Self {
            attention_norm: LayerNorm::new(config.dim, init),
            attention,
            feed_norm: LayerNorm::new(config.dim, init),
            feed: FeedForward::new(config, activation, init),
            dropout: config.dropout,
        }
    }

    /// Applies the block. `attend` applies its attention layer to the normalised input.
    pub fn forward(
        &self,
        x: Tensor<2>,
        pass: &mut Pass,
        attend: impl FnOnce(&A, Tensor<2>, &mut Pass) -> Tensor<2>,
    ) -> Tensor<2> {
        let attended = attend(&self.attention, self.attention_norm.forward(x.clone()), pass);
        let x = residual(pass.wanted(x), attended, pass.noise.per_event(self.dropout));
        let fed = self.feed.forward(self.feed_norm.forward(x.clone()), pass);
        residual(x, fed, pass.noise.per_event(self.dropout))
    }
}
