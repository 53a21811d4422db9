//! Reading rows of a table.

use std::ops::Range;

use burn::tensor::Tensor;

use crate::buffer::Buffer;
use crate::matrix::{Matrix, View};
use crate::op::{Op, constant, indices};
use crate::product::{Target, product};
use crate::simd::{Simd, Vectors, add_scaled, fill};

/// `scale * table[row]` for each of `rows`.
///
/// # Shapes
/// - table: `[table rows, dim]`
/// - output: `[rows, dim]`
pub fn lookup(table: Tensor<2>, rows: Vec<u32>, scale: f32) -> Tensor<2> {
    RowMix { weights: vec![scale; rows.len()], first_rows: rows, taps: 1 }.run(vec![table])
}

/// `weight * table[row]` for each (row, weight).
pub fn weighted_lookup(table: Tensor<2>, rows: impl Iterator<Item = (u32, f32)>) -> Tensor<2> {
    let (first_rows, weights) = rows.unzip();
    RowMix { first_rows, weights, taps: 1 }.run(vec![table])
}

/// Each row of `left`, followed by that of `right`, which has the same shape.
pub fn side_by_side(left: Tensor<2>, right: Tensor<2>) -> Tensor<2> {
    let [rows, cols] = left.dims();
    let spread = |x, side| {
        weighted_lookup(x, (0..2 * rows as u32).map(|at| (at / 2, f32::from(at % 2 == side))))
    };
    crate::add(spread(left, 0), spread(right, 1)).reshape([rows, 2 * cols])
}

/// Each output row is a weighted sum of `taps` consecutive rows of a table.
pub(crate) struct RowMix {
    pub first_rows: Vec<u32>,
    /// `[outputs, taps]`.
    pub weights: Vec<f32>,
    pub taps: usize,
}

impl RowMix {
    /// Each output's first table row and its weights.
    #[inline(always)]
    fn outputs(&self) -> impl Iterator<Item = (usize, &[f32])> {
        self.first_rows.iter().map(|&row| row as usize).zip(self.weights.chunks_exact(self.taps))
    }

    /// Neighbouring outputs that read the same rows, the first of those, and their weights.
    #[inline(always)]
    fn stretches(&self) -> impl Iterator<Item = (Range<usize>, usize, View<'_>)> {
        let (weights, mut end) = (View::new(&self.weights, self.taps), 0);
        self.first_rows.chunk_by(u32::eq).map(move |rows| {
            end += rows.len();
            (end - rows.len()..end, rows[0] as usize, weights.only_rows(end - rows.len()..end))
        })
    }
}

impl Op for RowMix {
    /// The table's shape.
    type Saved = [usize; 2];

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let table = &inputs[0];
        let (outputs, dim) = (self.first_rows.len(), table.dims()[1]);
        let rows = indices(table, self.outputs().flat_map(|(first, _)| first..first + self.taps));
        let weights = constant(table, self.weights.clone(), [outputs, self.taps, 1]);
        let rows = table.clone().select(0, rows).reshape([outputs, self.taps, dim]);
        (rows * weights).sum_dim(1).reshape([outputs, dim])
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, [usize; 2]) {
        let (table, dim) = (inputs[0].values(), inputs[0].cols);
        let mut output = Buffer::stale(self.first_rows.len() * dim);
        if self.taps == 1 {
            for (out, (row, weight)) in output.chunks_exact_mut(dim).zip(self.outputs()) {
                let row = &table[row * dim..][..dim];
                fill!(simd, out, |at| simd.load(row, at) * weight[0]);
            }
        } else {
            for (outputs, first, weights) in self.stretches() {
                let rows = View::new(&table[first * dim..(first + self.taps) * dim], dim);
                product(
                    simd,
                    weights,
                    rows,
                    Target::overwrite(&mut output[outputs.start * dim..], dim),
                );
            }
        }
        (Matrix::new(output, [self.first_rows.len(), dim]), inputs[0].dims())
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, &[rows, dim]: &[usize; 2], grad: Matrix) -> Vec<Matrix> {
        let mut of_table = Buffer::zeros(rows * dim);
        if self.taps == 1 {
            for (grad, (row, weight)) in grad.values().chunks_exact(dim).zip(self.outputs()) {
                add_scaled(simd, &mut of_table[row * dim..][..dim], weight[0], grad);
            }
        } else {
            for (outputs, first, weights) in self.stretches() {
                let target = Target::accumulate(&mut of_table[first * dim..], dim);
                product(simd, weights.transposed(), grad.view().only_rows(outputs), target);
            }
        }
        vec![Matrix::new(of_table, [rows, dim])]
    }
}
