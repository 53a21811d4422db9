//! From a batch's items and times to vectors.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use seqrec_data::Batch;
use seqrec_kernels::{Window, add, dropout, lookup, window_embedding};

use crate::{Initializer, Pass};

/// `Drop(sqrt(dim) M[item] + P[position])`. The item table `M` is also the output table.
#[derive(Module, Debug)]
pub struct ItemEmbedding {
    /// `[items, dim]`.
    pub items: Param<Tensor<2>>,
    positions: Option<Param<Tensor<2>>>,
    dropout: f32,
}

impl ItemEmbedding {
    /// Normal tables. With no `positions`, none is added.
    pub fn new(
        [items, dim]: [usize; 2],
        positions: Option<usize>,
        deviation: f64,
        dropout: f32,
        init: &mut Initializer,
    ) -> Self {
        let items = init.normal([items, dim], deviation);
        Self {
            items,
            positions: positions.map(|rows| init.normal([rows, dim], deviation)),
            dropout,
        }
    }

    /// Starts a forward pass over `batch`, and embeds its items.
    pub fn forward(&self, batch: &Batch) -> (Tensor<2>, Pass) {
        let mut pass = Pass::new(batch, &self.items.val());
        let x = self.scaled(batch.items.iter().map(|item| item.0).collect());
        (self.placed(x, batch, &mut pass), pass)
    }

    /// `sqrt(dim) M[row]`.
    pub(crate) fn scaled(&self, rows: Vec<u32>) -> Tensor<2> {
        lookup(self.items.val(), rows, (self.items.dims()[1] as f32).sqrt())
    }

    /// `Drop(x + P[position])`.
    pub(crate) fn placed(&self, mut x: Tensor<2>, batch: &Batch, pass: &mut Pass) -> Tensor<2> {
        if let Some(positions) = &self.positions {
            x = add(x, lookup(positions.val(), batch.positions(positions.dims()[0]), 1.0));
        }
        dropout(x, pass.noise.per_event(self.dropout))
    }
}

/// Embeds a duration as a windowed mix of the bins around it (TLSTSRec, Eq. 1-5).
#[derive(Module, Debug)]
pub struct TimeEmbedding {
    table: Param<Tensor<2>>,
    /// The duration that reaches the last bin, in microseconds.
    clip: f64,
    #[module(skip)]
    window: Window,
}

impl TimeEmbedding {
    /// A `[bins, dim]` table that spreads its bins evenly over durations up to `clip`.
    pub fn new(table: Param<Tensor<2>>, clip: f64, window: Window) -> Self {
        Self { table, clip, window }
    }

    /// The duration that one bin covers, in microseconds.
    pub fn bin_width(&self) -> f64 {
        self.clip / self.table.dims()[0] as f64
    }

    /// Embeds durations in microseconds.
    pub fn forward(&self, durations: &[i64]) -> Tensor<2> {
        let bins = self.table.dims()[0] as f64;
        // Eq. 3. The window jumps at whole numbers, so the division comes last.
        let position = |&duration: &i64| bins * (duration as f64).clamp(0.0, self.clip) / self.clip;
        let positions: Vec<f64> = durations.iter().map(position).collect();
        window_embedding(self.table.val(), &positions, self.window)
    }
}
