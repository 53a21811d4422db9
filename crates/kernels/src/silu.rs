//! The SiLU activation, alone or as a gate.

use burn::tensor::{Tensor, activation};

use crate::buffer::Buffer;
use crate::matrix::Matrix;
use crate::op::Op;
use crate::simd::{Simd, Vectors, fill, fitted};

/// `x * sigmoid(x)`.
pub fn silu(x: Tensor<2>) -> Tensor<2> {
    SiluOp.run(vec![x])
}

/// `silu(gate) * values`, of one shape.
pub fn silu_gate(gate: Tensor<2>, values: Tensor<2>) -> Tensor<2> {
    assert_eq!(gate.dims(), values.dims(), "a gate must have the shape of its values");
    SiluOp.run(vec![gate, values])
}

/// Inputs: the gate, and the values if there are any.
pub(crate) struct SiluOp;

impl Op for SiluOp {
    type Saved = Vec<Matrix>;

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        inputs[1..].iter().cloned().fold(activation::silu(inputs[0].clone()), Tensor::mul)
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        let (gate, values) = (inputs[0].values(), inputs.get(1).map(Matrix::values));
        let mut output = Buffer::stale(gate.len());
        let out = &mut output[..];
        // Narrower vectors round differently, so the width chooses them, and not the batch.
        fitted!(simd, inputs[0].cols, |_last, _lanes| fill!(simd, out, |at| {
            let [activated, _] = simd.load(gate, at).silu();
            match values {
                Some(values) => activated * simd.load(values, at),
                None => activated,
            }
        }));
        (Matrix::new(output, inputs[0].dims()), inputs.to_vec())
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, inputs: &Self::Saved, grad: Matrix) -> Vec<Matrix> {
        let (gate, values, grads) =
            (inputs[0].values(), inputs.get(1).map(Matrix::values), grad.values());
        let mut results: Vec<_> = inputs.iter().map(|_| Buffer::stale(gate.len())).collect();
        let (of_gate, of_values) = results.split_at_mut(1);
        let (of_gate, mut of_values) =
            (&mut of_gate[0][..], of_values.first_mut().map(|x| &mut x[..]));
        fill!(simd, of_gate, |at| {
            let ([activated, slope], grad) = (simd.load(gate, at).silu(), simd.load(grads, at));
            match (values, &mut of_values) {
                (Some(values), Some(of_values)) => {
                    (grad * activated).store(of_values, at);
                    grad * slope * simd.load(values, at)
                }
                _ => grad * slope,
            }
        });
        results.into_iter().map(|result| Matrix::new(result, grad.dims())).collect()
    }
}
