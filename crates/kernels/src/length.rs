//! Rows of one length, whose dot products are cosines.

use burn::tensor::Tensor;

use crate::buffer::Buffer;
use crate::gate::scale_rows;
use crate::matrix::Matrix;
use crate::op::Op;
use crate::simd::{Simd, Vectors, fill};
use crate::transpose::row_dots;

/// Added to a row's squared length, so that a row of zeros stays one.
pub(crate) const EPSILON: f32 = 1e-12;

/// Each row of `x`, scaled to have this Euclidean length.
pub fn with_length(x: Tensor<2>, length: f32) -> Tensor<2> {
    LengthOp(length).run(vec![x])
}

pub(crate) struct LengthOp(pub f32);

impl Op for LengthOp {
    /// The output, and what each row was multiplied by.
    type Saved = (Matrix, Buffer);

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let x = inputs[0].clone();
        x.clone() * self.0 / (x.square().sum_dim(1) + EPSILON).sqrt()
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        let x = inputs[0].view();
        let mut factors = row_dots(simd, x.rows, (x, |row| row), (x, |row| row));
        for factor in factors.iter_mut() {
            *factor = self.0 / (*factor + EPSILON).sqrt();
        }
        let output = scale_rows(simd, &inputs[0], &factors);
        (output.clone(), (output, factors))
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, saved: &Self::Saved, grad: Matrix) -> Vec<Matrix> {
        let (output, factors, grads) = (saved.0.view(), &saved.1, grad.view());
        let dots = row_dots(simd, grad.rows, (output, |row| row), (grads, |row| row));
        let mut of_x = Buffer::stale(grads.values.len());
        for (row, out) in of_x.chunks_exact_mut(grad.cols).enumerate() {
            let (y, grad, along) = (output.row(row), grads.row(row), dots[row] / self.0.powi(2));
            fill!(simd, out, |at| (simd.load(grad, at) - simd.load(y, at) * along) * factors[row]);
        }
        vec![Matrix::new(of_x, grad.dims())]
    }
}
