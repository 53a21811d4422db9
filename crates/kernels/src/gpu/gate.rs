//! The gate on the mean so far. A group takes a row.

use cubecl::prelude::*;

use super::gradient::{Gradient, whole};
use super::matrix::{Input, LANES, Matrix, UNITS, launch, unit};
use super::segments::{Bounds, SegmentsOnGpu};
use super::silu::sigmoid;
use super::sums::group_sum;
use super::{Kernel, Known};
use crate::gate::GateOp;

#[cube]
fn gate(logits: &Input, bounds: &Bounds, row: usize) -> f32 {
    let mut sum = 0.0f32;
    for earlier in bounds.first(row)..row + 1 {
        sum += logits.at(earlier, 0);
    }
    sigmoid(sum / (row + 1 - bounds.first(row)) as f32)
}

#[cube(launch)]
fn forward_kernel(logits: &Input, states: &Input, bounds: &Bounds, output: &mut [f32]) {
    let row = unit() / LANES;
    if row < states.rows {
        let gate = gate(logits, bounds, row);
        for col in range_stepped(unit() % LANES, states.cols, LANES) {
            output[row * states.cols + col] = gate * states.at(row, col);
        }
    }
}

/// `of_sums` gets the gradient of each row's sum of logits.
#[cube(launch)]
fn backward_kernel(
    logits: &Input,
    states: &Input,
    grad: &Input,
    bounds: &Bounds,
    of_states: &mut [f32],
    of_sums: &mut [f32],
) {
    let (is_real, lane) = (unit() / LANES < states.rows, unit() % LANES);
    let row = min(unit() / LANES, states.rows - 1);
    let gate = gate(logits, bounds, row);
    let mut of_gate = 0.0f32;
    for col in range_stepped(lane, select(is_real, states.cols, 0), LANES) {
        of_states[row * states.cols + col] = gate * grad.at(row, col);
        of_gate += grad.at(row, col) * states.at(row, col);
    }
    let mut shared = Shared::<[f32]>::new_slice(UNITS);
    let of_gate = group_sum(&mut shared, of_gate);
    if is_real && lane == 0 {
        of_sums[row] = of_gate * gate * (1.0 - gate) / (row + 1 - bounds.first(row)) as f32;
    }
}

#[cube(launch)]
fn sum_later_kernel(of_sums: &Input, bounds: &Bounds, of_logits: &mut [f32]) {
    if unit() < of_sums.rows {
        let mut sum = 0.0f32;
        for later in unit()..bounds.end(unit()) {
            sum += of_sums.at(later, 0);
        }
        of_logits[unit()] = sum;
    }
}

impl Kernel for GateOp {
    /// The logits and the states.
    type Kept = [Matrix; 2];

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Self::Kept) {
        let (logits, states, gpu) = (&inputs[0], &inputs[1], &inputs[0].gpu);
        let (bounds, output) = (SegmentsOnGpu::of(&self.0, gpu).arg(), gpu.empty(states.dims));
        let cubes = states.dims[0].div_ceil(LANES);
        launch!(
            forward_kernel,
            gpu,
            cubes,
            logits.input(),
            states.input(),
            bounds,
            output.output()
        );
        (output, [logits.clone(), states.clone()])
    }

    fn launch_backward(
        &self,
        [logits, states]: Self::Kept,
        grad: Matrix,
        _: Known,
    ) -> Vec<Gradient> {
        let (gpu, rows) = (&grad.gpu, grad.dims[0]);
        let bounds = SegmentsOnGpu::of(&self.0, gpu);
        let [of_states, of_sums, of_logits] =
            [states.dims, logits.dims, logits.dims].map(|dims| gpu.empty(dims));
        launch!(
            backward_kernel,
            gpu,
            rows.div_ceil(LANES),
            logits.input(),
            states.input(),
            grad.input(),
            bounds.arg(),
            of_states.output(),
            of_sums.output(),
        );
        let cubes = rows.div_ceil(UNITS);
        launch!(sum_later_kernel, gpu, cubes, of_sums.input(), bounds.arg(), of_logits.output());
        whole([of_logits, of_states])
    }
}
