//! Layer normalisation. A group takes a row.

use cubecl::prelude::*;

use super::dropout::Mask;
use super::gradient::Gradient;
use super::matrix::{Input, LANES, Matrix, UNITS, launch, unit};
use super::sums::group_sum;
use super::{Kernel, Known, take_known};
use crate::norm::{EPSILON, NormOp};

/// A row of `standard` is the row at zero mean and unit variance, then one over its deviation.
#[cube(launch)]
fn forward_kernel(
    gain: &Input,
    bias: &Input,
    x: &Input,
    branch: &Input,
    mask: &Mask,
    output: &mut [f32],
    standard: &mut [f32],
) {
    let (row, lane, width) = (unit() / LANES, unit() % LANES, x.cols);
    let (first, end) = (row * (width + 1), select(row < x.rows, width, 0));
    let mut shared = Shared::<[f32]>::new_slice(UNITS);

    let mut sum = 0.0f32;
    for col in range_stepped(lane, end, LANES) {
        let value = x.at(row, col) + branch.at_or_zero(row, col) * mask.factor(row * width + col);
        standard[first + col] = value;
        sum += value;
    }
    let mean = group_sum(&mut shared, sum) / width as f32;
    let mut squares = 0.0f32;
    for col in range_stepped(lane, end, LANES) {
        let centred = standard[first + col] - mean;
        squares += centred * centred;
    }
    let scale = 1.0 / f32::sqrt(group_sum(&mut shared, squares) / width as f32 + EPSILON);
    for col in range_stepped(lane, end, LANES) {
        let value = (standard[first + col] - mean) * scale;
        standard[first + col] = value;
        output[row * width + col] = value * gain.at(0, col) + bias.at(0, col);
    }
    if lane == 0 && row < x.rows {
        standard[first + width] = scale;
    }
}

/// Each cube also sums the gain's and the bias's gradients over its own rows.
#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn backward_kernel(
    gain: &Input,
    standard: &Input,
    grad: &Input,
    known: &Input,
    mask: &Mask,
    of_x: &mut [f32],
    of_branch: &mut [f32],
    parts: &mut [f32],
    #[comptime] has_branch: bool,
) {
    let (row, lane, width) = (unit() / LANES, unit() % LANES, grad.cols);
    let end = select(row < grad.rows, width, 0);
    let mut shared = Shared::<[f32]>::new_slice(UNITS);

    let mut mean = 0.0f32;
    let mut slope = 0.0f32;
    for col in range_stepped(lane, end, LANES) {
        let weighted = grad.at(row, col) * gain.at(0, col);
        mean += weighted;
        slope += weighted * standard.at(row, col);
    }
    let mean = group_sum(&mut shared, mean) / width as f32;
    let slope = group_sum(&mut shared, slope) / width as f32;
    for col in range_stepped(lane, end, LANES) {
        let (at, weighted) = (row * width + col, grad.at(row, col) * gain.at(0, col));
        let value = (weighted - standard.at(row, col) * slope - mean) * standard.at(row, width);
        of_x[at] = value + known.at_or_zero(row, col);
        if has_branch {
            of_branch[at] = value * mask.factor(at);
        }
    }

    let top = CUBE_POS * LANES;
    for col in range_stepped(UNIT_POS as usize, select(top < grad.rows, width, 0), UNITS) {
        let mut of_gain = 0.0f32;
        let mut of_bias = 0.0f32;
        for row in top..min(top + LANES, grad.rows) {
            of_gain += grad.at(row, col) * standard.at(row, col);
            of_bias += grad.at(row, col);
        }
        parts[2 * CUBE_POS * width + col] = of_gain;
        parts[(2 * CUBE_POS + 1) * width + col] = of_bias;
    }
}

impl Kernel for NormOp {
    /// The gain, the standard rows, and whether there was a branch.
    type Kept = (Matrix, Matrix, bool);

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Self::Kept) {
        let (x, gpu, [rows, width]) = (&inputs[2], &inputs[2].gpu, inputs[2].dims);
        let branch = inputs.get(3).cloned().unwrap_or_else(|| x.without_rows());
        let (output, standard) = (gpu.empty(x.dims), gpu.empty([rows, width + 1]));
        launch!(
            forward_kernel,
            gpu,
            rows.div_ceil(LANES),
            inputs[0].input(),
            inputs[1].input(),
            x.input(),
            branch.input(),
            self.0.mask_at(0, width).into(),
            output.output(),
            standard.output(),
        );
        (output, (inputs[0].clone(), standard, inputs.len() == 4))
    }

    fn launch_backward(&self, kept: Self::Kept, grad: Matrix, known: Known) -> Vec<Gradient> {
        let ((gain, standard, has_branch), gpu, [rows, width]) = (kept, &grad.gpu, grad.dims);
        let of_x = gpu.empty(grad.dims);
        let of_branch = gpu.empty(if has_branch { grad.dims } else { [1, 1] });
        let parts = gpu.empty([rows.div_ceil(LANES), 2 * width]);
        launch!(
            backward_kernel,
            gpu,
            parts.dims[0],
            gain.input(),
            standard.input(),
            grad.input(),
            take_known(known, 2, &grad).input(),
            self.0.mask_at(0, width).into(),
            of_x.output(),
            of_branch.output(),
            parts.output(),
            has_branch,
        );
        let [of_gain, of_bias] = Gradient::pair(parts, [[1, width]; 2]);
        vec![of_gain, of_bias, of_x.into(), of_branch.into()]
    }
}
