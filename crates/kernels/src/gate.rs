//! A gate that reads the mean of its sequence so far.

use burn::tensor::{Tensor, activation};

use crate::buffer::Buffer;
use crate::matrix::Matrix;
use crate::op::{Op, constant, indices};
use crate::segments::Segments;
use crate::simd::{Simd, Vectors, fill};
use crate::transpose::row_dots;

/// `sigmoid(mean of the logits up to this row, in its sequence) * states`.
///
/// # Shapes
/// - logits: `[events, 1]`
/// - states, output: `[events, dim]`
pub fn prefix_gate(logits: Tensor<2>, states: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let events = segments.events();
    assert!(logits.dims() == [events, 1] && states.dims()[0] == events, "one row per event");
    GateOp(segments.clone()).run(vec![logits, states])
}

pub(crate) struct GateOp(pub Segments);

#[inline(always)]
pub(crate) fn scale_rows<S: Simd>(simd: S, matrix: &Matrix, factors: &[f32]) -> Matrix {
    let (rows, dim) = (matrix.view(), matrix.cols);
    let mut output = Buffer::stale(matrix.rows * dim);
    for (row, out) in output.chunks_exact_mut(dim).enumerate() {
        let (values, factor) = (rows.row(row), factors[row]);
        fill!(simd, out, |at| simd.load(values, at) * factor);
    }
    Matrix::new(output, matrix.dims())
}

impl Op for GateOp {
    /// The gates and the states.
    type Saved = (Vec<f32>, Matrix);

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let (logits, segments) = (&inputs[0], &self.0);
        let (count, longest) = (segments.iter().len(), segments.longest());
        let grid = logits.clone().select(0, indices(logits, segments.rows_of_slots()));
        let seen = constant(logits, (1..=longest).map(|n| n as f32).collect(), [1, longest]);
        let means = (grid.reshape([count, longest]).cumsum(1) / seen).reshape([count * longest, 1]);
        let means = means.select(0, indices(logits, segments.slots_of_rows()));
        activation::sigmoid(means) * inputs[1].clone()
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        let logits = inputs[0].values();
        let mut gates = Vec::with_capacity(logits.len());
        for rows in self.0.iter() {
            let mut sum = 0.0;
            for (before, logit) in logits[rows].iter().enumerate() {
                sum += logit;
                gates.push(1.0 / (1.0 + (-sum / (before + 1) as f32).exp()));
            }
        }
        (scale_rows(simd, &inputs[1], &gates), (gates, inputs[1].clone()))
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, saved: &Self::Saved, grad: Matrix) -> Vec<Matrix> {
        let (gates, states, grads) = (&saved.0, saved.1.view(), grad.view());
        // First the gradient of each gate.
        let mut of_logits = row_dots(simd, gates.len(), (grads, |row| row), (states, |row| row));
        for rows in self.0.iter() {
            let mut from_later = 0.0;
            for (before, row) in rows.enumerate().rev() {
                from_later +=
                    of_logits[row] * gates[row] * (1.0 - gates[row]) / (before + 1) as f32;
                of_logits[row] = from_later;
            }
        }
        vec![Matrix::new(of_logits, [gates.len(), 1]), scale_rows(simd, &grad, gates)]
    }
}
