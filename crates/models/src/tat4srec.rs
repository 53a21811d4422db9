//! TAT4SRec: "A Time-Aware Self-Attention Based Neural Network Model for Sequential
//! Recommendation", Applied Soft Computing 2023.
//!
//! TLSTSRec's parent: one clock, a Hann window, plain feed-forward layers and no gates.

use burn::module::Module;
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::{Activation, Window, WindowShape, residual};
use serde::{Deserialize, Serialize};

use crate::config::{check_dropout, check_size};
use crate::layers::{
    BlockConfig, FeedForward, ItemEmbedding, LayerNorm, PostNormAttention, Start, TimeEmbedding,
};
use crate::model::{Outputs, tied_output};
use crate::{
    Architecture, Initializer, InvalidSetting, Model, ModelConfig, Pass, TFixup, TimeEncoderDecoder,
};

const HANN: WindowShape = WindowShape { offset: 0.5, amplitude: 0.5, normalised: true };

/// Builds a [`Tat4SRec`].
pub type Tat4SRecConfig = ModelConfig<Tat4SRecSettings>;

/// The size of a [`Tat4SRec`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tat4SRecSettings {
    /// The width of every vector.
    pub dim: usize,
    /// How many of a history's last events are read.
    pub max_len: usize,
    /// The dropout rate of the item decoder.
    pub dropout: f64,
    /// The dropout rate of the time encoder.
    pub encoder_dropout: f64,
    /// The depth of the encoder and the decoder, and the time bins.
    #[serde(flatten)]
    pub layout: TimeEncoderDecoder,
}

impl Default for Tat4SRecSettings {
    fn default() -> Self {
        let layout = TimeEncoderDecoder::default();
        Self { dim: 100, max_len: 50, dropout: 0.4, encoder_dropout: 0.2, layout }
    }
}

impl Architecture for Tat4SRecSettings {
    type Model = Tat4SRec;

    fn check(&self) -> Result<(), InvalidSetting> {
        check_size(self.dim, self.max_len, self.dropout)?;
        check_dropout("model.encoder_dropout", self.encoder_dropout)?;
        self.layout.check(self.dim)
    }

    fn reads_time(&self) -> bool {
        true
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> Tat4SRec {
        let Self { dim, max_len, ref layout, .. } = *self;
        // Its own variant of T-Fixup scales every decoder matrix and no encoder matrix.
        let embedding = (4.5 * (layout.encoder_blocks + layout.decoder_blocks) as f64).powf(-0.25);
        let scales = |scale| TFixup { query_key: scale, branch: scale, embedding };
        let stack = |heads, dropout: f64, scale| BlockConfig {
            dim,
            heads,
            dropout: dropout as f32,
            start: Start::Xavier(scales(scale)),
        };
        let encoding = stack(layout.encoder_heads, self.encoder_dropout, 1.0);
        let decoding = stack(
            layout.decoder_heads,
            self.dropout,
            TFixup::decoder(layout.decoder_blocks).branch,
        );
        let deviation = scales(1.0).embedding_deviation(dim);

        let encoder = (0..layout.encoder_blocks).map(|_| EncoderBlock {
            query_norm: LayerNorm::new(dim, init),
            attention: PostNormAttention::new(encoding, init),
            feed: FeedForward::new(encoding, Activation::Relu, init),
            dropout: encoding.dropout,
        });
        let encoder = encoder.collect();
        let decoder = (0..layout.decoder_blocks).map(|_| DecoderBlock {
            items: PostNormAttention::new(decoding, init),
            time: PostNormAttention::new(decoding, init),
            feed: FeedForward::new(decoding, Activation::Relu, init),
            feed_norm: LayerNorm::new(dim, init),
            dropout: decoding.dropout,
        });
        Tat4SRec {
            encoder,
            decoder: decoder.collect(),
            input: ItemEmbedding::new(
                [stats.items(), dim],
                Some(max_len),
                deviation,
                decoding.dropout,
                init,
            ),
            time: TimeEmbedding::new(
                init.normal([layout.bins, dim], deviation),
                stats.time_scales.longest_span / layout.phi,
                Window::Cosine { shape: HANN, width: layout.window_width },
            ),
            encoder_norm: LayerNorm::new(dim, init),
            norm: LayerNorm::new(dim, init),
            max_len,
        }
    }
}

/// The TAT4SRec model.
#[derive(Module, Debug)]
pub struct Tat4SRec {
    input: ItemEmbedding,
    time: TimeEmbedding,
    encoder: Vec<EncoderBlock>,
    encoder_norm: LayerNorm,
    decoder: Vec<DecoderBlock>,
    norm: LayerNorm,
    max_len: usize,
}

impl Tat4SRec {
    fn encode(&self, batch: &Batch, outputs: Outputs) -> Tensor<2> {
        let (x, mut pass) = self.input.forward(batch);
        let time = self.time.forward(&batch.elapsed());
        let time = self.encoder.iter().fold(time, |time, block| block.forward(time, &mut pass));
        let time = self.encoder_norm.forward(time);
        let x = pass.through(&self.decoder, outputs, x, |block, x, pass| {
            block.forward(x, time.clone(), pass)
        });
        self.norm.forward(x)
    }
}

impl Model for Tat4SRec {
    tied_output!();
}

/// Only the queries are normalised, and the residual adds them.
#[derive(Module, Debug)]
struct EncoderBlock {
    query_norm: LayerNorm,
    attention: PostNormAttention,
    feed: FeedForward,
    dropout: f32,
}

impl EncoderBlock {
    fn forward(&self, x: Tensor<2>, pass: &mut Pass) -> Tensor<2> {
        let attended = self.attention.forward(self.query_norm.forward(x.clone()), x, pass);
        let fed = self.feed.forward(attended.clone(), pass);
        residual(attended, fed, pass.noise.per_event(self.dropout))
    }
}

/// The original Transformer's decoder block, with causal cross-attention.
#[derive(Module, Debug)]
struct DecoderBlock {
    items: PostNormAttention,
    time: PostNormAttention,
    feed: FeedForward,
    feed_norm: LayerNorm,
    dropout: f32,
}

impl DecoderBlock {
    fn forward(&self, x: Tensor<2>, time: Tensor<2>, pass: &mut Pass) -> Tensor<2> {
        let timed = self.time.forward(self.items.forward(x.clone(), x, pass), time, pass);
        let fed = self.feed.forward(timed.clone(), pass);
        self.feed_norm.of_sum(timed, fed, pass.noise.per_event(self.dropout))
    }
}
