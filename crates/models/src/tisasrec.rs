//! TiSASRec: Li, Wang and McAuley, "Time Interval Aware Self-Attention for Sequential
//! Recommendation", WSDM 2020.
//!
//! SASRec whose keys and values also carry their position, and their time before the query.

use burn::module::{Module, Param, ParamId};
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::{Activation, PairBuckets, Segments, add, dropout, lookup};
use serde::{Deserialize, Serialize};

use crate::layers::TABLE_DEVIATION;
use crate::layers::{ItemEmbedding, LayerNorm, PreNormBlock, Projections};
use crate::model::{Outputs, tied_output};
use crate::{Architecture, Initializer, InvalidSetting, Model, ModelConfig, SasRecSettings};

/// Builds a [`TiSasRec`].
pub type TiSasRecConfig = ModelConfig<TiSasRecSettings>;

/// The size of a [`TiSasRec`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TiSasRecSettings {
    /// The size of the Transformer.
    #[serde(flatten)]
    pub size: SasRecSettings,
    /// Intervals are clipped at this many of the user's smallest gap.
    pub max_interval: usize,
}

impl Default for TiSasRecSettings {
    fn default() -> Self {
        Self { size: SasRecSettings::default(), max_interval: 256 }
    }
}

impl TiSasRecSettings {
    pub(crate) fn build_with(
        &self,
        activation: Activation,
        items: usize,
        init: &mut Initializer,
    ) -> TiSasRec {
        let SasRecSettings { dim, max_len, blocks, .. } = self.size;
        let config = self.size.block();
        let input = ItemEmbedding::new([items, dim], None, TABLE_DEVIATION, config.dropout, init);
        let [position_keys, position_values, interval_keys, interval_values] =
            [max_len, max_len, self.max_interval + 1, self.max_interval + 1]
                .map(|rows| init.normal([rows, dim], TABLE_DEVIATION));
        let blocks = (0..blocks)
            .map(|_| PreNormBlock::new(Projections::new(config, init), config, activation, init));
        TiSasRec {
            input,
            position_keys,
            position_values,
            interval_keys,
            interval_values,
            blocks: blocks.collect(),
            norm: LayerNorm::new(dim, init),
            dropout: config.dropout,
            max_len,
        }
    }
}

impl Architecture for TiSasRecSettings {
    type Model = TiSasRec;

    fn check(&self) -> Result<(), InvalidSetting> {
        self.size.check()?;
        InvalidSetting::unless_in("model.max_interval", self.max_interval, 1..=65_536)
    }

    fn reads_time(&self) -> bool {
        true
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> TiSasRec {
        self.build_with(Activation::Relu, stats.items(), init)
    }
}

/// The TiSASRec model. All blocks share its four tables, and none has an output projection.
#[derive(Module, Debug)]
pub struct TiSasRec {
    input: ItemEmbedding,
    position_keys: Param<Tensor<2>>,
    position_values: Param<Tensor<2>>,
    interval_keys: Param<Tensor<2>>,
    interval_values: Param<Tensor<2>>,
    blocks: Vec<PreNormBlock<Projections>>,
    norm: LayerNorm,
    dropout: f32,
    max_len: usize,
}

impl TiSasRec {
    /// `min(K, floor((t_i - t_j) / u_i))`, where `u_i` is the smallest gap up to event `i`.
    fn intervals(&self, batch: &Batch, segments: &Segments) -> PairBuckets {
        let (times, units) = (batch.times(), batch.smallest_gaps());
        let largest = self.interval_keys.dims()[0] as i64 - 1;
        PairBuckets::new(segments, |query, key| {
            let (interval, unit) = (times[query].since(times[key]).max(0), units[query]);
            // Most pairs are clipped, and a comparison is far cheaper than a division.
            (if interval >= unit.saturating_mul(largest) { largest } else { interval / unit })
                as u32
        })
    }

    fn encode(&self, batch: &Batch, outputs: Outputs) -> Tensor<2> {
        let (x, mut pass) = self.input.forward(batch);
        let intervals = self.intervals(batch, &pass.segments);
        let [position_keys, position_values] =
            [&self.position_keys, &self.position_values].map(|table| {
                let positions = lookup(table.val(), batch.positions(self.max_len), 1.0);
                dropout(positions, pass.noise.per_event(self.dropout))
            });
        let [interval_keys, interval_values] = [&self.interval_keys, &self.interval_values]
            .map(|table| dropout(table.val(), pass.noise.shared(self.dropout)));

        let x = pass.through(&self.blocks, outputs, x, |block, x, pass| {
            block.forward(x, pass, |layer, x, pass| {
                let [queries, keys, values] = layer.forward(pass.wanted(x.clone()), x);
                layer
                    .attention(pass)
                    .with_intervals(&intervals, interval_keys.clone(), interval_values.clone())
                    .apply(
                        queries,
                        add(keys, position_keys.clone()),
                        add(values, position_values.clone()),
                    )
            })
        });
        self.norm.forward(x)
    }
}

impl Model for TiSasRec {
    tied_output!();

    fn penalised_parameters(&self) -> Vec<ParamId> {
        let Self { input, position_keys, position_values, interval_keys, interval_values, .. } =
            self;
        [&input.items, position_keys, position_values, interval_keys, interval_values]
            .map(|table| table.id)
            .into()
    }
}
