//! ReLU on its own, for a sum of several linear layers.

use burn::tensor::{Tensor, activation};

use crate::Activation;
use crate::buffer::Buffer;
use crate::matrix::Matrix;
use crate::op::Op;
use crate::simd::{Simd, Vectors, fill};

/// `max(x, 0)`.
pub fn relu(x: Tensor<2>) -> Tensor<2> {
    Relu.run(vec![x])
}

pub(crate) struct Relu;

impl Op for Relu {
    /// The output.
    type Saved = Matrix;

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        activation::relu(inputs[0].clone())
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Matrix) {
        let (x, mut output) = (inputs[0].values(), Buffer::stale(inputs[0].values().len()));
        let out = &mut output[..];
        fill!(simd, out, |at| Activation::Relu.apply(simd.load(x, at)));
        let output = Matrix::new(output, inputs[0].dims());
        (output.clone(), output)
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, output: &Matrix, grad: Matrix) -> Vec<Matrix> {
        let (results, grads) = (output.values(), grad.values());
        let mut of_x = Buffer::stale(grads.len());
        let out = &mut of_x[..];
        fill!(simd, out, |at| Activation::Relu
            .backward(simd.load(results, at), simd.load(grads, at)));
        vec![Matrix::new(of_x, grad.dims())]
    }
}
