//! The product of two matrices, value by value.

use burn::tensor::Tensor;

use crate::buffer::Buffer;
use crate::matrix::Matrix;
use crate::op::Op;
use crate::simd::{Simd, Vectors, fill};

/// `a * b`, of one shape.
pub fn multiply(a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    assert_eq!(a.dims(), b.dims(), "factors must have one shape");
    MultiplyOp.run(vec![a, b])
}

pub(crate) struct MultiplyOp;

#[inline(always)]
fn times<S: Simd>(simd: S, a: &Matrix, b: &Matrix) -> Matrix {
    let (left, right) = (a.values(), b.values());
    let mut output = Buffer::stale(left.len());
    let out = &mut output[..];
    fill!(simd, out, |at| simd.load(left, at) * simd.load(right, at));
    Matrix::new(output, a.dims())
}

impl Op for MultiplyOp {
    type Saved = [Matrix; 2];

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        inputs[0].clone() * inputs[1].clone()
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        (times(simd, &inputs[0], &inputs[1]), [inputs[0].clone(), inputs[1].clone()])
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, [a, b]: &Self::Saved, grad: Matrix) -> Vec<Matrix> {
        vec![times(simd, &grad, b), times(simd, &grad, a)]
    }
}
