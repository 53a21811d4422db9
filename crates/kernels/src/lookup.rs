//! Reading rows of a table.

use burn::tensor::Tensor;

use crate::matrix::Matrix;
use crate::op::{Op, constant, indices};
use crate::simd::{Simd, Vectors, add_scaled, fill};

/// `scale * table[row]` for each of `rows`.
///
/// # Shapes
/// - table: `[table rows, dim]`
/// - output: `[rows, dim]`
pub fn lookup(table: Tensor<2>, rows: Vec<u32>, scale: f32) -> Tensor<2> {
    RowMix { weights: vec![scale; rows.len()], first_rows: rows, taps: 1 }.run(vec![table])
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
        let mut output = vec![0.0; self.first_rows.len() * dim];
        for (out, (first, weights)) in output.chunks_exact_mut(dim).zip(self.outputs()) {
            let rows = &table[first * dim..(first + self.taps) * dim];
            fill!(simd, out, |at| {
                let mut sum = simd.splat(0.0);
                for (tap, &weight) in weights.iter().enumerate() {
                    sum = simd.load(rows, tap * dim + at).mul_add(simd.splat(weight), sum);
                }
                sum
            });
        }
        (Matrix::new(output, [self.first_rows.len(), dim]), inputs[0].dims())
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, &[rows, dim]: &[usize; 2], grad: Matrix) -> Vec<Matrix> {
        let mut of_table = vec![0.0; rows * dim];
        for (grad, (first, weights)) in grad.values().chunks_exact(dim).zip(self.outputs()) {
            for (tap, &weight) in weights.iter().enumerate() {
                add_scaled(simd, &mut of_table[(first + tap) * dim..][..dim], weight, grad);
            }
        }
        vec![Matrix::new(of_table, [rows, dim])]
    }
}
