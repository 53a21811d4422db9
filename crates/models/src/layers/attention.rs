//! Causal attention layers.

use burn::module::Module;
use burn::tensor::Tensor;
use seqrec_kernels::Attention;

use super::{BlockConfig, LayerNorm, Linear};
use crate::{Initializer, Pass};

/// The query, key and value projections of an attention layer.
#[derive(Module, Debug)]
pub struct Projections {
    query: Linear,
    key: Linear,
    value: Linear,
    heads: usize,
    dropout: f32,
}

impl Projections {
    /// Builds the layer.
    pub fn new(config: BlockConfig, init: &mut Initializer) -> Self {
        let BlockConfig { dim, heads, dropout, start } = config;
        let [query, key] = [(); 2].map(|()| start.linear(dim, |t| t.query_key, init));
        Self { query, key, value: start.linear(dim, |t| t.branch, init), heads, dropout }
    }

    /// The queries of `x`, and the keys and values of `memory`.
    pub fn forward(&self, x: Tensor<2>, memory: Tensor<2>) -> [Tensor<2>; 3] {
        [self.query.forward(x), self.key.forward(memory.clone()), self.value.forward(memory)]
    }

    /// The attention op, with this layer's heads and dropout.
    pub fn attention(&self, pass: &mut Pass) -> Attention {
        Attention::new(&pass.segments, self.heads).with_dropout(pass.noise.per_event(self.dropout))
    }
}

/// Scaled dot-product attention with an output projection (TLSTSRec, Eq. 6-8).
#[derive(Module, Debug)]
pub struct MultiHeadAttention {
    input: Projections,
    output: Linear,
}

impl MultiHeadAttention {
    /// Builds the layer.
    pub fn new(config: BlockConfig, init: &mut Initializer) -> Self {
        let input = Projections::new(config, init);
        Self { input, output: config.start.linear(config.dim, |t| t.branch, init) }
    }

    /// Each event of `x` reads `memory` at that event and the earlier ones of its window.
    pub fn forward(&self, x: Tensor<2>, memory: Tensor<2>, pass: &mut Pass) -> Tensor<2> {
        let [queries, keys, values] = self.input.forward(pass.wanted(x), memory);
        self.output.forward(self.input.attention(pass).apply(queries, keys, values))
    }
}

/// `LN(x + Drop(MultiHead(x, memory, memory)))` (TLSTSRec, Eq. 9).
#[derive(Module, Debug)]
pub struct PostNormAttention {
    attention: MultiHeadAttention,
    norm: LayerNorm,
    dropout: f32,
}

impl PostNormAttention {
    /// Builds the layer.
    pub fn new(config: BlockConfig, init: &mut Initializer) -> Self {
        let attention = MultiHeadAttention::new(config, init);
        Self { attention, norm: LayerNorm::new(config.dim, init), dropout: config.dropout }
    }

    /// Applies the layer.
    pub fn forward(&self, x: Tensor<2>, memory: Tensor<2>, pass: &mut Pass) -> Tensor<2> {
        let x = pass.wanted(x);
        let attended = self.attention.forward(x.clone(), memory, pass);
        self.norm.of_sum(x, attended, pass.noise.per_event(self.dropout))
    }
}
