//! Causal attention within each of several packed sequences.

mod buckets;
mod distances;
mod head;
mod kernel;
mod plain;
mod runs;
mod weights;

use burn::tensor::Tensor;

pub use buckets::PairBuckets;

use crate::dropout::{Dropout, Mask};
use crate::lookup::lookup;
use crate::matrix::Matrix;
use crate::op::{Op, has_cpu_kernel};
use crate::segments::Segments;
use crate::simd::Simd;
use crate::tape::is_tracked;

/// Multi-head attention in which a row sees itself and the earlier rows of its sequence.
///
/// For each head, with `r` and `b` the buckets of the pair `(i, j)`:
///
/// ```text
/// logit(i, j) = q_i . (k_j + interval_keys[r]) / sqrt(head width) + bias[b, head]
///               + distance_bias[i - j, head]
/// output_i    = sum over j <= i of Drop(softmax_j(logit(i, j))) (v_j + interval_values[r])
/// ```
#[derive(Clone, Debug)]
pub struct Attention {
    op: AttentionOp,
    interval_tables: Option<[Tensor<2>; 2]>,
    bias_table: Option<Tensor<2>>,
    distance_table: Option<Tensor<2>>,
}

impl Attention {
    /// The longest sequence for which every attention weight gets its own dropout draw.
    pub const MAX_LENGTH: usize = 4096;

    /// Attention with no dropout, intervals or bias.
    pub fn new(segments: &Segments, heads: usize) -> Self {
        let op = AttentionOp {
            segments: segments.clone(),
            heads,
            dropout: Dropout::NONE,
            intervals: None,
            bias: None,
            has_distances: false,
            silu_factor: None,
            is_tracked: true,
        };
        Self { op, interval_tables: None, bias_table: None, distance_table: None }
    }

    /// Replaces the softmax with `factor * SiLU(logit)`, and leaves the dot products unscaled.
    pub fn with_silu(mut self, factor: f32) -> Self {
        self.op.silu_factor = Some(factor);
        self
    }

    /// Drops attention weights.
    pub fn with_dropout(mut self, dropout: Dropout) -> Self {
        self.op.dropout = dropout;
        self
    }

    /// Adds to each key and value the vector of the pair's bucket. Tables are `[buckets, dim]`.
    pub fn with_intervals(
        mut self,
        pairs: &PairBuckets,
        keys: Tensor<2>,
        values: Tensor<2>,
    ) -> Self {
        self.op.intervals = Some(pairs.clone());
        self.interval_tables = Some([keys, values]);
        self
    }

    /// Adds to each logit the number for the pair's bucket. The table is `[buckets, heads]`.
    pub fn with_bias(mut self, pairs: &PairBuckets, table: Tensor<2>) -> Self {
        self.op.bias = Some(pairs.clone());
        self.bias_table = Some(table);
        self
    }

    /// Adds to each logit the number for how many rows the key is before the query. The table is
    /// `[distances, heads]`, and at least as tall as the longest sequence.
    pub fn with_distance_bias(mut self, table: Tensor<2>) -> Self {
        assert!(table.dims()[0] >= self.op.segments.longest(), "a sequence outruns the table");
        self.op.has_distances = true;
        self.distance_table = Some(table);
        self
    }

    /// # Shapes
    /// - keys, values: `[events, dim]`, with the heads side by side
    /// - queries, output: the same, or `[sequences, dim]` for each sequence's last event alone
    pub fn apply(self, queries: Tensor<2>, keys: Tensor<2>, values: Tensor<2>) -> Tensor<2> {
        let segments = self.op.segments.clone();
        let ([rows, dim], events) = (queries.dims(), segments.events());
        assert!(
            keys.dims() == [events, dim] && values.dims() == [events, dim],
            "one row per event"
        );
        assert!(rows == events || rows == segments.iter().len(), "one query per event or sequence");
        if rows < events && !has_cpu_kernel(&queries) {
            // Other devices are bound by launches, so there every event takes its sequence's query.
            let sequences = segments.iter().zip(0..).flat_map(|(rows, n)| rows.map(move |_| n));
            let all = self.apply(lookup(queries, sequences.collect(), 1.0), keys, values);
            return segments.last_rows(all);
        }
        let Self { mut op, interval_tables, bias_table, distance_table } = self;
        assert!(dim.is_multiple_of(op.heads), "the heads must divide the width");
        assert!(interval_tables.iter().flatten().all(|table| table.dims()[1] == dim));
        assert!(bias_table.iter().chain(&distance_table).all(|table| table.dims()[1] == op.heads));
        let tables = interval_tables.into_iter().flatten().chain(bias_table).chain(distance_table);
        let inputs: Vec<_> = [queries, keys, values].into_iter().chain(tables).collect();
        op.is_tracked = inputs.iter().any(is_tracked);
        op.run(inputs)
    }
}

/// Inputs: queries, keys, values, then any of the two interval tables, the bias and the distance bias.
#[derive(Clone, Debug)]
pub(crate) struct AttentionOp {
    pub segments: Segments,
    pub heads: usize,
    pub dropout: Dropout,
    pub intervals: Option<PairBuckets>,
    pub bias: Option<PairBuckets>,
    pub has_distances: bool,
    /// With none, the weights are a softmax.
    pub silu_factor: Option<f32>,
    /// Whether a backward pass can follow.
    pub is_tracked: bool,
}

impl AttentionOp {
    /// What the dot products of queries and keys that are `dim` wide are multiplied by.
    pub fn scale(&self, dim: usize) -> f32 {
        self.silu_factor.map_or(((dim / self.heads) as f32).sqrt().recip(), |_| 1.0)
    }

    /// The place of the bias's table among the inputs.
    pub fn bias_input(&self) -> usize {
        if self.intervals.is_some() { 5 } else { 3 }
    }

    /// The same for the distance bias.
    pub fn distance_input(&self) -> usize {
        self.bias_input() + usize::from(self.bias.is_some())
    }

    /// The dropout of one event's weights in one head.
    #[inline(always)]
    pub fn mask(&self, event: usize, head: usize) -> Mask {
        self.dropout.mask_at(event, self.draws_per_event()).skip(head * Attention::MAX_LENGTH)
    }

    #[inline(always)]
    fn draws_per_event(&self) -> usize {
        self.heads * Attention::MAX_LENGTH
    }
}

impl Op for AttentionOp {
    type Saved = kernel::Saved;

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        plain::attend(self, inputs)
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        kernel::forward(self, simd, inputs)
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, saved: &Self::Saved, grad: Matrix) -> Vec<Matrix> {
        kernel::backward(self, simd, saved, &grad)
    }
}
