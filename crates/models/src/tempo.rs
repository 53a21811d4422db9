//! Tempo, this project's own model. `docs/models.md` shows what each part adds.
//!
//! A mean of the history, weighted by recency, is most of what a sparse log can support. On a dense
//! one, Transformer blocks build on it. Both weigh an event by its distance and by its age.

use burn::module::{Module, Param, ParamId};
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::{
    Attention, PairBuckets, add, dropout, lookup, residual, silu_gate, with_length,
};
use serde::{Deserialize, Serialize};

use crate::config::{check_dropout, check_heads, check_size, check_temperature};
use crate::layers::TABLE_DEVIATION;
use crate::layers::{LayerNorm, Linear, RelativeBias, TimeBuckets, filled};
use crate::model::{Outputs, fused_encoder};
use crate::{Architecture, Initializer, InvalidSetting, Model, ModelConfig, Pass};

/// Half an octave each, from a second to a century.
const BUCKETS: usize = 64;
/// What the vectors of gaps, and the biases, are multiplied by. It sets how fast they learn.
const GAP_GAIN: f32 = 0.3;
const BIAS_GAIN: f32 = 10.0;

/// Builds a [`Tempo`].
pub type TempoConfig = ModelConfig<TempoSettings>;

/// The settings of a [`Tempo`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TempoSettings {
    /// The width of every vector.
    pub dim: usize,
    /// How many of a history's last events are read.
    pub max_len: usize,
    /// Transformer blocks. There may be none.
    pub blocks: usize,
    /// Their attention heads.
    pub heads: usize,
    /// The rate of the input's dropout.
    pub dropout: f64,
    /// The rate of that after each layer of a block.
    pub block_dropout: f64,
    /// A score is a cosine divided by this.
    pub temperature: f64,
    /// Whether it reads the events' times.
    pub time: bool,
    /// Whether it is also told when the next item is asked for.
    pub request_time: bool,
    /// Whether it has the weighted mean of the history.
    pub recent_mean: bool,
    /// Whether an item is scored by its input vector alone, without a second one added.
    pub tied: bool,
}

impl Default for TempoSettings {
    fn default() -> Self {
        Self {
            dim: 128,
            max_len: 100,
            blocks: 2,
            heads: 2,
            dropout: 0.2,
            block_dropout: 0.2,
            temperature: 0.05,
            time: true,
            request_time: false,
            recent_mean: true,
            tied: false,
        }
    }
}

impl TempoSettings {
    /// Biases that start as weights of `(1 + distance)^-power`.
    fn bias(&self, heads: usize, power: f32, init: &mut Initializer) -> RelativeBias {
        let start = |distance: usize| -power * (distance as f32).ln_1p() / BIAS_GAIN;
        RelativeBias {
            by_distance: init.by_row([self.max_len, heads], start),
            by_age: self.time.then(|| init.constant([BUCKETS, heads], 0.0)),
            gain: BIAS_GAIN,
        }
    }

    fn block(&self, init: &mut Initializer) -> Block {
        let [query, key, value, output, gate, up, down] = [(); 7].map(|()| Linear {
            weight: init.normal([self.dim; 2], TABLE_DEVIATION),
            bias: Some(init.constant([1, self.dim], 0.0)),
        });
        let [attention_norm, feed_norm] = [(); 2].map(|()| LayerNorm::new(self.dim, init));
        let (bias, dropout) = (self.bias(self.heads, 0.5, init), self.block_dropout as f32);
        Block {
            attention_norm,
            query,
            key,
            value,
            bias,
            output,
            feed_norm,
            gate,
            up,
            down,
            dropout,
        }
    }
}

impl Architecture for TempoSettings {
    type Model = Tempo;

    fn check(&self) -> Result<(), InvalidSetting> {
        check_size(self.dim, self.max_len, self.dropout)?;
        check_dropout("model.block_dropout", self.block_dropout)?;
        InvalidSetting::unless_in("model.blocks", self.blocks, 0..=64)?;
        check_heads(self.dim, ("model.heads", self.heads))?;
        if self.request_time && !self.time {
            let expected = "false for a log without times, or with model.time=false".to_owned();
            return Err(InvalidSetting {
                key: "model.request_time",
                value: "true".into(),
                expected,
            });
        }
        check_temperature(self.temperature)
    }

    fn reads_time(&self) -> bool {
        self.time
    }

    fn reads_request_time(&self) -> bool {
        self.request_time
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Tempo {
        let table = [stats.items(), self.dim];
        let buckets = |longest| TimeBuckets::new(BUCKETS, |n| (n / 2.0).exp2() - 1.0, longest);
        Tempo {
            items: init.normal(table, TABLE_DEVIATION),
            as_next: (!self.tied).then(|| init.normal(table, TABLE_DEVIATION / 10.0)),
            gaps: self.time.then(|| init.constant([BUCKETS, self.dim], 0.0)),
            waits: self.request_time.then(|| init.constant([BUCKETS, self.dim], 0.0)),
            input_norm: LayerNorm::new(self.dim, init),
            mean: self.recent_mean.then(|| self.bias(1, 1.0, init)),
            blocks: (0..self.blocks).map(|_| self.block(init)).collect(),
            norm: LayerNorm::new(self.dim, init),
            gap_buckets: buckets(stats.time_scales.longest_gap),
            age_buckets: buckets(stats.time_scales.longest_span),
            dropout: self.dropout as f32,
            temperature: self.temperature as f32,
            max_len: self.max_len,
        }
    }
}

/// Pre-norm attention with biases, and a SwiGLU layer.
#[derive(Module, Debug)]
struct Block {
    attention_norm: LayerNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    bias: RelativeBias,
    output: Linear,
    feed_norm: LayerNorm,
    gate: Linear,
    up: Linear,
    down: Linear,
    dropout: f32,
}

impl Block {
    fn forward(&self, x: Tensor<2>, ages: Option<&PairBuckets>, pass: &mut Pass) -> Tensor<2> {
        let (all, heads) =
            (self.attention_norm.forward(x.clone()), self.bias.by_distance.dims()[1]);
        let mixed = self.bias.add_to(Attention::new(&pass.segments, heads), heads, ages).apply(
            self.query.forward(pass.wanted(all.clone())),
            self.key.forward(all.clone()),
            self.value.forward(all),
        );
        let x = residual(
            pass.wanted(x),
            self.output.forward(mixed),
            pass.noise.per_event(self.dropout),
        );

        let normed = self.feed_norm.forward(x.clone());
        let gated = silu_gate(self.gate.forward(normed.clone()), self.up.forward(normed));
        residual(x, self.down.forward(gated), pass.noise.per_event(self.dropout))
    }
}

/// The Tempo model.
#[derive(Module, Debug)]
pub struct Tempo {
    items: Param<Tensor<2>>,
    /// What an item's vector gains when it is scored, so that A may lead to B but not B to A.
    as_next: Option<Param<Tensor<2>>>,
    /// A vector for the time before an event, and one for the time from it to the request.
    gaps: Option<Param<Tensor<2>>>,
    waits: Option<Param<Tensor<2>>>,
    input_norm: LayerNorm,
    mean: Option<RelativeBias>,
    blocks: Vec<Block>,
    norm: LayerNorm,
    #[module(skip)]
    gap_buckets: TimeBuckets,
    #[module(skip)]
    age_buckets: TimeBuckets,
    dropout: f32,
    temperature: f32,
    max_len: usize,
}

impl Tempo {
    /// Each event's vector, and the ages of the events before it.
    fn embed(&self, batch: &Batch, pass: &mut Pass) -> (Tensor<2>, Option<PairBuckets>) {
        let mut x = lookup(self.items.val(), batch.items.iter().map(|item| item.0).collect(), 1.0);
        let now = if self.waits.is_some() { &batch.request_times()[..] } else { batch.times() };
        if let Some(gaps) = &self.gaps {
            let buckets = batch.gaps().into_iter().map(|gap| self.gap_buckets.of(gap));
            x = add(x, lookup(gaps.val(), buckets.collect(), GAP_GAIN));
        }
        if let Some(waits) = &self.waits {
            let waited = now.iter().zip(batch.times()).map(|(now, &time)| now.since(time));
            let buckets = waited.map(|wait| self.gap_buckets.of(wait));
            x = add(x, lookup(waits.val(), buckets.collect(), 1.0));
        }
        let ages = self.gaps.as_ref().map(|_| self.age_buckets.of_ages(batch, now, &pass.segments));
        (dropout(self.input_norm.forward(x), pass.noise.per_event(self.dropout)), ages)
    }

    fn encode(&self, batch: &Batch, outputs: Outputs) -> Tensor<2> {
        let mut pass = Pass::new(batch, &self.items.val());
        let (x, ages) = self.embed(batch, &mut pass);
        // With queries and keys of zero, the biases alone weigh the events.
        let mean = self.mean.as_ref().map(|bias| {
            let zeros = filled(&x, x.dims()[0], 0.0);
            let attention = bias.add_to(Attention::new(&pass.segments, 1), 1, ages.as_ref());
            attention.apply(zeros.clone(), zeros, x.clone())
        });
        let x = mean.iter().cloned().fold(x, add);
        let x = pass.through(&self.blocks, outputs, x, |block, x, pass| {
            block.forward(x, ages.as_ref(), pass)
        });
        let x = mean.into_iter().map(|mean| pass.wanted(mean)).fold(self.norm.forward(x), add);
        with_length(x, self.temperature.recip())
    }
}

impl Model for Tempo {
    fused_encoder!();

    fn output_table(&self) -> Tensor<2> {
        with_length(self.as_next.iter().map(Param::val).fold(self.items.val(), add), 1.0)
    }

    fn item_parameters(&self) -> Vec<ParamId> {
        self.as_next.iter().chain([&self.items]).map(|table| table.id).collect()
    }
}
