//! TLSTSRec: "Time-aware long short-term attention neural network for sequential recommendation".
//!
//! Two encoders read a long-term and a short-term clock. Their gated sum is the memory of a
//! decoder that reads the items. Equation numbers are the paper's.

use burn::module::Module;
use burn::tensor::Tensor;
use seqrec_data::{Batch, TrainingStats};
use seqrec_kernels::{Window, WindowShape, add, constant, prefix_gate, residual};
use serde::{Deserialize, Serialize};

use crate::config::{check_size, check_stack};
use crate::layers::{
    BlockConfig, ItemEmbedding, LayerNorm, Linear, PostNormAttention, ReGlu, Start, TimeEmbedding,
};
use crate::model::{Outputs, tied_output};
use crate::{Architecture, Initializer, InvalidSetting, Model, ModelConfig, Pass, TFixup};

/// Builds a [`TlstsRec`].
pub type TlstsRecConfig = ModelConfig<TlstsRecSettings>;

/// The size of a [`TlstsRec`], and the switches of its ablations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TlstsRecSettings {
    /// The width of every vector.
    pub dim: usize,
    /// How many of a history's last events are read.
    pub max_len: usize,
    /// The rate of every dropout.
    pub dropout: f64,
    /// The depth of the encoders and the decoder, and the time bins.
    #[serde(flatten)]
    pub layout: TimeEncoderDecoder,
    /// How neighbouring bins are mixed.
    pub window: TimeWindow,
    /// Which clocks are read.
    pub streams: Streams,
    /// Eq. 20 as printed: the decoder's last residual skips the cross-attention.
    pub printed_residual: bool,
}

/// The settings that TLSTSRec shares with its parent, TAT4SRec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeEncoderDecoder {
    /// Blocks in each time encoder (`N`).
    pub encoder_blocks: usize,
    /// Attention heads there.
    pub encoder_heads: usize,
    /// Blocks in the item decoder (`M`).
    pub decoder_blocks: usize,
    /// Attention heads there.
    pub decoder_heads: usize,
    /// Rows of a time table (`k`).
    pub bins: usize,
    /// The window's width in bins (`w`).
    pub window_width: usize,
    /// The long-term clock is clipped at the longest training history's span over this.
    pub phi: f64,
}

/// The window of Eq. 5.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeWindow {
    /// The paper's constants, peaking at the centre and normalised.
    Centred,
    /// As printed: lowest at the centre, and not normalised.
    Printed,
    /// The nearest bin alone: the "no window" ablation.
    None,
}

/// Which time streams are built.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Streams {
    /// The paper's model.
    Both,
    /// Only the time since the window's first event.
    Long,
    /// Only the time since the event before.
    Short,
    /// The decoder's memory is all ones: the "no time" ablation.
    None,
}

impl Default for TimeEncoderDecoder {
    fn default() -> Self {
        Self {
            encoder_blocks: 2,
            encoder_heads: 2,
            decoder_blocks: 2,
            decoder_heads: 1,
            bins: 1024,
            window_width: 20,
            phi: 8.0,
        }
    }
}

impl TimeEncoderDecoder {
    pub(crate) fn check(&self, dim: usize) -> Result<(), InvalidSetting> {
        let encoder = ("model.encoder_blocks", self.encoder_blocks);
        check_stack(dim, encoder, ("model.encoder_heads", self.encoder_heads))?;
        let decoder = ("model.decoder_blocks", self.decoder_blocks);
        check_stack(dim, decoder, ("model.decoder_heads", self.decoder_heads))?;
        InvalidSetting::unless_in("model.bins", self.bins, 1..=65_536)?;
        InvalidSetting::unless_in("model.window_width", self.window_width, 3..=1024)?;
        InvalidSetting::unless_in("model.phi", self.phi, 0.001..=1e6)
    }
}

impl Default for TlstsRecSettings {
    fn default() -> Self {
        Self {
            dim: 100,
            max_len: 50,
            dropout: 0.2,
            layout: TimeEncoderDecoder::default(),
            window: TimeWindow::Centred,
            streams: Streams::Both,
            printed_residual: false,
        }
    }
}

impl TlstsRecSettings {
    fn block(&self, heads: usize, scales: TFixup) -> BlockConfig {
        BlockConfig {
            dim: self.dim,
            heads,
            dropout: self.dropout as f32,
            start: Start::Xavier(scales),
        }
    }

    fn stream(&self, clip: f64, init: &mut Initializer) -> TimeStream {
        let (dim, layout) = (self.dim, &self.layout);
        let hamming = |amplitude, normalised| Window::Cosine {
            shape: WindowShape { offset: 0.51, amplitude, normalised },
            width: layout.window_width,
        };
        let window = match self.window {
            TimeWindow::Centred => hamming(0.46, true),
            TimeWindow::Printed => hamming(-0.46, false),
            TimeWindow::None => Window::Nearest,
        };
        let scales = TFixup::encoder(layout.encoder_blocks);
        let config = self.block(layout.encoder_heads, scales);
        let table = init.normal([layout.bins, dim], scales.embedding_deviation(dim));
        let blocks = (0..layout.encoder_blocks).map(|_| EncoderBlock {
            attention: PostNormAttention::new(config, init),
            feed: ReGlu::new(dim, scales.branch, init),
            dropout: config.dropout,
        });
        TimeStream {
            embedding: TimeEmbedding::new(table, clip, window),
            blocks: blocks.collect(),
            norm: LayerNorm::new(dim, init),
            gate: Linear {
                weight: init.xavier([dim, 1], 1.0),
                bias: Some(init.constant([1, 1], 0.0)),
            },
        }
    }
}

impl Architecture for TlstsRecSettings {
    type Model = TlstsRec;

    fn check(&self) -> Result<(), InvalidSetting> {
        check_size(self.dim, self.max_len, self.dropout)?;
        self.layout.check(self.dim)
    }

    fn reads_time(&self) -> bool {
        self.streams != Streams::None
    }

    fn build(&self, stats: &TrainingStats, init: &mut Initializer) -> TlstsRec {
        let Self { dim, max_len, ref layout, streams, printed_residual, .. } = *self;
        let scales = TFixup::decoder(layout.decoder_blocks);
        let config = self.block(layout.decoder_heads, scales);
        let deviation = scales.embedding_deviation(dim);
        let input = ItemEmbedding::new(
            [stats.items(), dim],
            Some(max_len),
            deviation,
            config.dropout,
            init,
        );
        let long_term = matches!(streams, Streams::Both | Streams::Long)
            .then(|| self.stream(stats.time_scales.longest_span / layout.phi, init));
        let short_term = matches!(streams, Streams::Both | Streams::Short)
            .then(|| self.stream(stats.time_scales.long_gap, init));
        let blocks = (0..layout.decoder_blocks).map(|_| DecoderBlock {
            items: PostNormAttention::new(config, init),
            time: PostNormAttention::new(config, init),
            feed: ReGlu::new(dim, scales.branch, init),
            dropout: config.dropout,
            printed_residual,
        });
        let blocks = blocks.collect();
        TlstsRec { input, long_term, short_term, blocks, norm: LayerNorm::new(dim, init), max_len }
    }
}

/// The TLSTSRec model.
#[derive(Module, Debug)]
pub struct TlstsRec {
    input: ItemEmbedding,
    long_term: Option<TimeStream>,
    short_term: Option<TimeStream>,
    blocks: Vec<DecoderBlock>,
    norm: LayerNorm,
    max_len: usize,
}

impl TlstsRec {
    /// The embedding of the long-term clock, unless an ablation has removed it.
    pub fn long_term_embedding(&self) -> Option<&TimeEmbedding> {
        self.long_term.as_ref().map(|stream| &stream.embedding)
    }

    /// Fuses the two gated time streams (Eq. 15), if there are any.
    fn encode_time(&self, batch: &Batch, pass: &mut Pass) -> Option<Tensor<2>> {
        let long = self.long_term.as_ref().map(|stream| stream.forward(&batch.elapsed(), pass));
        let short = self.short_term.as_ref().map(|stream| stream.forward(&batch.gaps(), pass));
        long.into_iter().chain(short).reduce(add)
    }

    fn encode(&self, batch: &Batch, outputs: Outputs) -> Tensor<2> {
        let (x, mut pass) = self.input.forward(batch);
        let time = self.encode_time(batch, &mut pass).unwrap_or_else(|| constant(x.ones_like()));
        let x = pass.through(&self.blocks, outputs, x, |block, x, pass| {
            block.forward(x, time.clone(), pass)
        });
        self.norm.forward(x)
    }
}

impl Model for TlstsRec {
    tied_output!();
}

/// One clock's encoder and gate.
#[derive(Module, Debug)]
struct TimeStream {
    embedding: TimeEmbedding,
    blocks: Vec<EncoderBlock>,
    norm: LayerNorm,
    gate: Linear,
}

impl TimeStream {
    fn forward(&self, durations: &[i64], pass: &mut Pass) -> Tensor<2> {
        let embedded = self.embedding.forward(durations);
        let states = self.blocks.iter().fold(embedded.clone(), |x, block| block.forward(x, pass));
        // Eq. 14, with the mean of the past alone. A mean commutes with the linear layer, and
        // taking it second leaves one number to average and not a vector.
        prefix_gate(self.gate.forward(embedded), self.norm.forward(states), &pass.segments)
    }
}

/// Eq. 11-13.
#[derive(Module, Debug)]
struct EncoderBlock {
    attention: PostNormAttention,
    feed: ReGlu,
    dropout: f32,
}

impl EncoderBlock {
    fn forward(&self, x: Tensor<2>, pass: &mut Pass) -> Tensor<2> {
        let attended = self.attention.forward(x.clone(), x, pass);
        residual(attended.clone(), self.feed.forward(attended), pass.noise.per_event(self.dropout))
    }
}

/// Eq. 17-20.
#[derive(Module, Debug)]
struct DecoderBlock {
    items: PostNormAttention,
    time: PostNormAttention,
    feed: ReGlu,
    dropout: f32,
    printed_residual: bool,
}

impl DecoderBlock {
    fn forward(&self, x: Tensor<2>, time: Tensor<2>, pass: &mut Pass) -> Tensor<2> {
        let items = self.items.forward(x.clone(), x, pass);
        let timed = self.time.forward(items.clone(), time, pass);
        let kept = if self.printed_residual { items } else { timed.clone() };
        residual(kept, self.feed.forward(timed), pass.noise.per_event(self.dropout))
    }
}
