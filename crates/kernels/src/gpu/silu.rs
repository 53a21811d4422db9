//! The SiLU activation, alone or as a gate.

use cubecl::prelude::*;

use super::gradient::{Gradient, whole};
use super::matrix::{Input, Matrix, UNITS, launch, unit};
use super::{Kernel, Known};
use crate::silu::SiluOp;

#[cube]
pub(super) fn sigmoid(x: f32) -> f32 {
    // Some drivers turn an overflow into NaN.
    1.0 / (1.0 + f32::exp(min(-x, 80.0)))
}

#[cube]
pub(super) fn silu_slope(x: f32) -> f32 {
    let sigmoid = sigmoid(x);
    sigmoid * (1.0 + x * (1.0 - sigmoid))
}

/// Without values, `values` has no rows.
#[cube(launch)]
fn forward_kernel(gate: &Input, values: &Input, output: &mut [f32]) {
    let (row, col) = (unit() / gate.cols, unit() % gate.cols);
    if row < gate.rows {
        let (x, value) = (gate.at(row, col), values.at_or_zero(row, col));
        output[unit()] = x * sigmoid(x) * select(values.rows == 0, 1.0, value);
    }
}

#[cube(launch)]
fn backward_kernel(
    gate: &Input,
    values: &Input,
    grad: &Input,
    of_gate: &mut [f32],
    of_values: &mut [f32],
) {
    let (row, col) = (unit() / gate.cols, unit() % gate.cols);
    if row < gate.rows {
        let x = gate.at(row, col);
        let mut slope = silu_slope(x);
        if values.rows > 0 {
            slope *= values.at(row, col);
            of_values[unit()] = grad.at(row, col) * x * sigmoid(x);
        }
        of_gate[unit()] = grad.at(row, col) * slope;
    }
}

impl Kernel for SiluOp {
    /// The gate and the values.
    type Kept = [Matrix; 2];

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Self::Kept) {
        let gate = inputs[0].clone();
        let values = inputs.get(1).cloned().unwrap_or_else(|| gate.without_rows());
        let (output, cubes) = (gate.gpu.empty(gate.dims), gate.len().div_ceil(UNITS));
        launch!(forward_kernel, gate.gpu, cubes, gate.input(), values.input(), output.output());
        (output, [gate, values])
    }

    fn launch_backward(&self, [gate, values]: Self::Kept, grad: Matrix, _: Known) -> Vec<Gradient> {
        let of_gate = gate.gpu.empty(gate.dims);
        let of_values = gate.gpu.empty(values.dims.map(|size| size.max(1)));
        launch!(
            backward_kernel,
            gate.gpu,
            gate.len().div_ceil(UNITS),
            gate.input(),
            values.input(),
            grad.input(),
            of_gate.output(),
            of_values.output(),
        );
        whole([of_gate, of_values])
    }
}
