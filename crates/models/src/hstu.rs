//! HSTU: Zhai et al., "Actions Speak Louder than Words: Trillion-Parameter Sequential Transducers
//! for Generative Recommendations", ICML 2024.
//!
//! Attention with SiLU in the place of the softmax, whose result is gated. Scores are cosines.

use burn::module::Module;
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::{
    Attention, PairBuckets, add, dropout, layer_norm, silu, silu_gate, with_length,
};
use serde::{Deserialize, Serialize};

use crate::config::check_temperature;
use crate::layers::TABLE_DEVIATION;
use crate::layers::{ItemEmbedding, Linear, RelativeBias, TimeBuckets, filled};
use crate::model::{Outputs, tied_output};
use crate::{Architecture, Initializer, InvalidSetting, Model, ModelConfig, Pass, SasRecSettings};

/// The authors' code has this many buckets of ages, each this much wider in `ln(seconds)`.
const BUCKETS: usize = 129;
const BUCKET_WIDTH: f64 = 0.301;

/// Builds an [`Hstu`].
pub type HstuConfig = ModelConfig<HstuSettings>;

/// The settings of an [`Hstu`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HstuSettings {
    /// The size of the stack.
    #[serde(flatten)]
    pub size: SasRecSettings,
    /// A score is a cosine divided by this.
    pub temperature: f64,
    /// Counts ages from the request, as the paper does, and not from the latest event.
    pub request_time: bool,
}

impl Default for HstuSettings {
    fn default() -> Self {
        Self { size: SasRecSettings::default(), temperature: 0.05, request_time: false }
    }
}

impl Architecture for HstuSettings {
    type Model = Hstu;

    fn check(&self) -> Result<(), InvalidSetting> {
        self.size.check()?;
        check_temperature(self.temperature)
    }

    fn reads_time(&self) -> bool {
        true
    }

    fn reads_request_time(&self) -> bool {
        self.request_time
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Hstu {
        let SasRecSettings { dim, max_len, blocks, dropout, .. } = self.size;
        let table = [stats.items(), dim];
        Hstu {
            input: ItemEmbedding::new(table, Some(max_len), TABLE_DEVIATION, dropout as f32, init),
            blocks: (0..blocks).map(|_| Block::new(&self.size, init)).collect(),
            buckets: TimeBuckets::new(
                BUCKETS,
                |n| (BUCKET_WIDTH * n).exp(),
                stats.time_scales.longest_span,
            ),
            temperature: self.temperature as f32,
            request_time: self.request_time,
            max_len,
        }
    }
}

#[derive(Module, Debug)]
struct Block {
    gate: Linear,
    value: Linear,
    query: Linear,
    key: Linear,
    bias: RelativeBias,
    output: Linear,
    heads: usize,
    dropout: f32,
    max_len: usize,
}

impl Block {
    fn new(size: &SasRecSettings, init: &mut Initializer) -> Self {
        let SasRecSettings { dim, max_len, heads, dropout, .. } = *size;
        let [gate, value, query, key] = [(); 4]
            .map(|()| Linear { weight: init.normal([dim, dim], TABLE_DEVIATION), bias: None });
        let [by_distance, by_age] =
            [max_len, BUCKETS].map(|rows| init.normal([rows, 1], TABLE_DEVIATION));
        let bias = RelativeBias { by_distance, by_age: Some(by_age), gain: 1.0 };
        let output = Linear {
            weight: init.xavier([dim, dim], 1.0),
            bias: Some(init.constant([1, dim], 0.0)),
        };
        Self { gate, value, query, key, bias, output, heads, dropout: dropout as f32, max_len }
    }

    /// Eq. 1-3. `norm` is a layer norm without weights.
    fn forward(
        &self,
        x: Tensor<2>,
        ages: &PairBuckets,
        norm: impl Fn(Tensor<2>) -> Tensor<2>,
        pass: &mut Pass,
    ) -> Tensor<2> {
        let all = norm(x.clone());
        let wanted = pass.wanted(all.clone());
        let queries = silu(self.query.forward(wanted.clone()));
        let [keys, values] = [&self.key, &self.value].map(|layer| silu(layer.forward(all.clone())));

        // The mix starts so small that the norm's epsilon matters. The root makes ours act as 1e-6.
        let factor = 10f32.sqrt() / self.max_len as f32;
        let attention = Attention::new(&pass.segments, self.heads).with_silu(factor);
        let mixed =
            self.bias.add_to(attention, self.heads, Some(ages)).apply(queries, keys, values);

        let gated = silu_gate(self.gate.forward(wanted), norm(mixed));
        add(pass.wanted(x), self.output.forward(dropout(gated, pass.noise.per_event(self.dropout))))
    }
}

/// The HSTU model.
#[derive(Module, Debug)]
pub struct Hstu {
    input: ItemEmbedding,
    blocks: Vec<Block>,
    #[module(skip)]
    buckets: TimeBuckets,
    temperature: f32,
    request_time: bool,
    max_len: usize,
}

impl Hstu {
    fn encode(&self, batch: &Batch, outputs: Outputs) -> Tensor<2> {
        let (x, mut pass) = self.input.forward(batch);
        let now = if self.request_time { &batch.request_times()[..] } else { batch.times() };
        let ages = self.buckets.of_ages(batch, now, &pass.segments);
        let [ones, zeros] = [1.0, 0.0].map(|value| filled(&x, 1, value));
        let norm = |x| layer_norm(x, ones.clone(), zeros.clone());
        let x = pass.through(&self.blocks, outputs, x, |block, x, pass| {
            block.forward(x, &ages, norm, pass)
        });
        with_length(x, self.temperature.recip())
    }
}

impl Model for Hstu {
    tied_output!(|items| with_length(items, 1.0));
}
