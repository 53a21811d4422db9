//! The bias for the distance between a query and its key.

use super::head::Head;
use crate::buffer::Buffer;
use crate::matrix::View;
use crate::simd::{MAX_LANES, Simd, Vectors};

/// A number for each head and distance. A key's distances from a tile's queries are consecutive,
/// so they are one load. Each head's numbers have a vector of zeros on either side.
pub(super) struct Distances {
    values: Buffer,
    step: usize,
}

impl Distances {
    /// Zeros, for a table of this shape.
    pub fn zeros([distances, heads]: [usize; 2]) -> Self {
        let step = distances + 2 * MAX_LANES;
        Self { values: Buffer::zeros(heads * step), step }
    }

    /// The numbers of a `[distances, heads]` table, times `factor`.
    pub fn of(table: View, factor: f32) -> Self {
        let mut this = Self::zeros([table.rows, table.cols]);
        for (head, values) in this.values.chunks_exact_mut(this.step).enumerate() {
            for (distance, value) in values[MAX_LANES..][..table.rows].iter_mut().enumerate() {
                *value = table.row(distance)[head] * factor;
            }
        }
        this
    }

    /// Writes the numbers, times `factor`, as a `[distances, heads]` table.
    pub fn write(&self, factor: f32, table: &mut [f32]) {
        let heads = self.values.len() / self.step;
        for (at, value) in table.iter_mut().enumerate() {
            *value = self.values[at % heads * self.step + MAX_LANES + at / heads] * factor;
        }
    }

    /// Adds to each pair the number for its distance.
    #[inline(always)]
    pub fn add_to<S: Simd>(&self, simd: S, head: &Head, square: &mut [f32]) {
        let values = &self.values[head.index * self.step..][..self.step];
        for tile in head.tiles(simd) {
            let from_first_key = MAX_LANES + tile.keys() - S::LANES;
            for (key, at) in tile.places() {
                (simd.load(square, at) + simd.load(values, from_first_key - key)).store(square, at);
            }
        }
    }

    /// Adds each pair to the number for its distance. `square` must end with a spare vector.
    #[inline(always)]
    pub fn add_from<S: Simd>(&mut self, simd: S, head: &Head, square: &[f32]) {
        let values = &mut self.values[head.index * self.step + MAX_LANES..];
        let (events, zero) = (head.events.len(), simd.splat(0.0));
        for nearest in (0..events).step_by(S::LANES) {
            let mut sum = simd.load(values, nearest);
            // Along a diagonal, from the last query back. `left` counts the queries from the
            // first lane's on, and lanes before the head's first query are padding.
            for left in 1..=(events - nearest).min(head.queries.len() + S::LANES - 1) {
                let at = (events - nearest - left + 1) * head.step - left;
                let pairs = simd.first(left, simd.load(square, at), zero);
                sum = sum + simd.first(left.saturating_sub(head.queries.len()), zero, pairs);
            }
            sum.store(values, nearest);
        }
    }
}
