//! SASRec: Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018.
//!
//! A causal Transformer over items and their positions. It does not see time.

use burn::module::Module;
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::Activation;
use serde::{Deserialize, Serialize};

use crate::config::{check_size, check_stack};
use crate::layers::{
    BlockConfig, ItemEmbedding, LayerNorm, MultiHeadAttention, PreNormBlock, Start, TABLE_DEVIATION,
};
use crate::model::{Outputs, tied_output};
use crate::{Architecture, Initializer, InvalidSetting, Model, ModelConfig, Pass};

/// Builds a [`SasRec`].
pub type SasRecConfig = ModelConfig<SasRecSettings>;

/// The size of a [`SasRec`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SasRecSettings {
    /// The width of every vector.
    pub dim: usize,
    /// How many of a history's last events are read.
    pub max_len: usize,
    /// Transformer blocks.
    pub blocks: usize,
    /// Attention heads.
    pub heads: usize,
    /// The rate of every dropout.
    pub dropout: f64,
}

impl Default for SasRecSettings {
    fn default() -> Self {
        Self { dim: 50, max_len: 50, blocks: 2, heads: 1, dropout: 0.2 }
    }
}

impl SasRecSettings {
    pub(crate) fn block(&self) -> BlockConfig {
        let Self { dim, heads, dropout, .. } = *self;
        BlockConfig { dim, heads, dropout: dropout as f32, start: Start::FanIn }
    }

    /// With a table of `rows` rows.
    pub(crate) fn build_for(&self, rows: usize, init: &mut Initializer) -> SasRec {
        let (config, table, max_len) = (self.block(), [rows, self.dim], self.max_len);
        let input = ItemEmbedding::new(table, Some(max_len), TABLE_DEVIATION, config.dropout, init);
        let blocks = (0..self.blocks).map(|_| {
            PreNormBlock::new(MultiHeadAttention::new(config, init), config, Activation::Relu, init)
        });
        SasRec { input, blocks: blocks.collect(), norm: LayerNorm::new(self.dim, init), max_len }
    }
}

impl Architecture for SasRecSettings {
    type Model = SasRec;

    fn check(&self) -> Result<(), InvalidSetting> {
        check_size(self.dim, self.max_len, self.dropout)?;
        check_stack(self.dim, ("model.blocks", self.blocks), ("model.heads", self.heads))
    }

    fn reads_time(&self) -> bool {
        false
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> SasRec {
        self.build_for(stats.items(), init)
    }
}

/// The SASRec model.
#[derive(Module, Debug)]
pub struct SasRec {
    pub(crate) input: ItemEmbedding,
    blocks: Vec<PreNormBlock<MultiHeadAttention>>,
    norm: LayerNorm,
    max_len: usize,
}

impl SasRec {
    fn encode(&self, batch: &Batch, outputs: Outputs) -> Tensor<2> {
        let (x, mut pass) = self.input.forward(batch);
        self.transform(x, outputs, &mut pass)
    }

    pub(crate) fn transform(&self, x: Tensor<2>, outputs: Outputs, pass: &mut Pass) -> Tensor<2> {
        let x = pass.through(&self.blocks, outputs, x, |block, x, pass| {
            block.forward(x, pass, |attention, x, pass| attention.forward(x.clone(), x, pass))
        });
        self.norm.forward(x)
    }
}

impl Model for SasRec {
    tied_output!();
}
