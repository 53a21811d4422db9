//! The linear layer. A cube makes a square tile of a product, and each unit 4 x 4 values of it.

use std::ops::Range;

use cubecl::prelude::*;

use super::Kernel;
use super::dropout::Mask;
use super::matrix::{Input, LANES, Matrix, UNITS, launch};
use super::sums::sum_parts;
use crate::Activation;
use crate::linear::LinearOp;

const PER_UNIT: usize = 4;
const SIDE: usize = PER_UNIT * LANES;
/// How much of the inner dimension is in shared memory at a time.
const DEPTH: usize = LANES;
/// One more than a tile's side, so that a column's values lie in different banks.
const PITCH: usize = SIDE + 1;

/// The weight's gradient is summed over at most this many parts of the rows, none of them smaller
/// than the second number.
const MOST_PARTS: usize = 64;
const SMALLEST_PART: usize = 128;

/// The (side, depth) of the `n`th value that this unit stages. Neighbouring units read
/// neighbouring addresses.
#[cube]
fn staged(n: usize, depth_is_contiguous: bool) -> (usize, usize) {
    let at = n * UNITS + UNIT_POS as usize;
    let side = select(depth_is_contiguous, at / DEPTH, at % SIDE);
    (side, select(depth_is_contiguous, at % DEPTH, at / SIDE))
}

/// The (row, column) in the tile of this unit's `n`th sum.
#[cube]
fn owned(n: usize) -> (usize, usize) {
    let place = UNIT_POS as usize;
    (n / PER_UNIT * LANES + place / LANES, n % PER_UNIT * LANES + place % LANES)
}

#[cube]
fn zero_sums() -> Array<f32> {
    let mut sums = Array::<f32>::new(comptime!(PER_UNIT * PER_UNIT));
    #[unroll]
    for n in 0..comptime!(PER_UNIT * PER_UNIT) {
        sums[n] = 0.0;
    }
    sums
}

/// Adds the product of the staged operands, both `[depth, side]`, to this unit's sums.
#[cube]
fn accumulate(left: &Shared<[f32]>, right: &Shared<[f32]>, sums: &mut Array<f32>) {
    sync_cube();
    for depth in 0..DEPTH {
        #[unroll]
        for n in 0..comptime!(PER_UNIT * PER_UNIT) {
            let (row, col) = owned(n);
            sums[n] = fma(left[depth * PITCH + row], right[depth * PITCH + col], sums[n]);
        }
    }
    sync_cube();
}

#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn forward_kernel(
    x: &Input,
    weight: &Input,
    bias: &Input,
    mask: &Mask,
    output: &mut [f32],
    first_col: usize,
    width: usize,
    #[comptime] activation: Activation,
) {
    let across = width.div_ceil(SIDE);
    let (top, leftmost) = (CUBE_POS / across * SIDE, CUBE_POS % across * SIDE);
    let mut left = Shared::<[f32]>::new_slice(comptime!(DEPTH * PITCH));
    let mut right = Shared::<[f32]>::new_slice(comptime!(DEPTH * PITCH));
    let mut sums = zero_sums();
    for start in range_stepped(0, x.cols, DEPTH) {
        for n in 0..PER_UNIT {
            let (row, depth) = staged(n, x.col_step == 1);
            left[depth * PITCH + row] = x.at_or_zero(top + row, start + depth);
            let (col, depth) = staged(n, weight.col_step != 1);
            right[depth * PITCH + col] =
                weight.at_or_zero(start + depth, first_col + leftmost + col);
        }
        accumulate(&left, &right, &mut sums);
    }
    #[unroll]
    for n in 0..comptime!(PER_UNIT * PER_UNIT) {
        let (row, col) = owned(n);
        if top + row < x.rows && leftmost + col < width {
            let mut y = sums[n] + bias.at_or_zero(0, leftmost + col);
            if comptime!(activation == Activation::Relu) {
                y = select(y <= 0.0, 0.0, y);
            } else if comptime!(activation == Activation::Elu) {
                y = select(y <= 0.0, f32::exp(min(y, 0.0)) - 1.0, y);
            }
            let at = (top + row) * width + leftmost + col;
            output[at] = y * mask.factor(at);
        }
    }
}

/// The gradient before the activation and dropout, or zero outside the matrix.
#[cube]
fn inner_grad(
    grad: &Input,
    output: &Input,
    mask: &Mask,
    keep_rate: f32,
    row: usize,
    col: usize,
    #[comptime] activation: Activation,
) -> f32 {
    let mut value = grad.at_or_zero(row, col) * mask.factor(row * grad.cols + col);
    if comptime!(activation == Activation::Relu) {
        value = select(output.at_or_zero(row, col) <= 0.0, 0.0, value);
    } else if comptime!(activation == Activation::Elu) {
        let result = output.at_or_zero(row, col) * keep_rate;
        value = select(result <= 0.0, value * (result + 1.0), value);
    }
    value
}

/// The first `x_cubes` make the input's gradient. The others make, for each part of the rows, the
/// weight's gradient with the bias's as one more row.
#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn backward_kernel(
    x: &Input,
    weight: &Input,
    grad: &Input,
    output: &Input,
    mask: &Mask,
    of_x: &mut [f32],
    parts: &mut [f32],
    keep_rate: f32,
    x_cubes: usize,
    part_rows: usize,
    #[comptime] activation: Activation,
) {
    let is_for_x = CUBE_POS < x_cubes;
    let (rows, cols) = (select(is_for_x, x.rows, x.cols + 1), select(is_for_x, x.cols, grad.cols));
    let (down, across) = (rows.div_ceil(SIDE), cols.div_ceil(SIDE));
    let tile = select(is_for_x, CUBE_POS, CUBE_POS - x_cubes);
    let (part, top, leftmost) =
        (tile / across / down, tile / across % down * SIDE, tile % across * SIDE);
    let first = part * part_rows;
    let end = select(is_for_x, grad.cols, min(first + part_rows, x.rows));

    let mut left = Shared::<[f32]>::new_slice(comptime!(DEPTH * PITCH));
    let mut right = Shared::<[f32]>::new_slice(comptime!(DEPTH * PITCH));
    let mut sums = zero_sums();
    for start in range_stepped(first, end, DEPTH) {
        for n in 0..PER_UNIT {
            let (side, depth) = staged(n, is_for_x);
            let (row, col, inner, at) = (top + side, leftmost + side, start + depth, depth * PITCH);
            if is_for_x {
                left[at + side] = inner_grad(grad, output, mask, keep_rate, row, inner, activation);
                right[at + side] = weight.at_or_zero(col, inner);
            } else {
                left[at + side] = select(row == x.cols, 1.0, x.at_or_zero(inner, row));
                right[at + side] =
                    inner_grad(grad, output, mask, keep_rate, inner, col, activation);
            }
        }
        accumulate(&left, &right, &mut sums);
    }
    #[unroll]
    for n in 0..comptime!(PER_UNIT * PER_UNIT) {
        let (row, col) = owned(n);
        if top + row < rows && leftmost + col < cols && first < x.rows {
            let at = (part * rows + top + row) * cols + leftmost + col;
            if is_for_x {
                of_x[at] = sums[n];
            } else {
                parts[at] = sums[n];
            }
        }
    }
}

fn tiles([rows, cols]: [usize; 2]) -> usize {
    rows.div_ceil(SIDE) * cols.div_ceil(SIDE)
}

impl LinearOp {
    /// The layer's output for some of the weight's columns.
    pub(super) fn launch_columns(&self, inputs: &[Matrix], columns: Range<usize>) -> Matrix {
        let (x, weight, gpu) = (&inputs[0], &inputs[1], &inputs[0].gpu);
        let bias = inputs.get(2).cloned().unwrap_or_else(|| weight.without_rows());
        let output = gpu.empty([x.dims[0], columns.len()]);
        launch!(
            forward_kernel,
            gpu,
            tiles(output.dims),
            x.input(),
            weight.input(),
            bias.input(),
            self.dropout.mask_at(0, columns.len()).into(),
            output.output(),
            columns.start,
            columns.len(),
            self.activation,
        );
        output
    }
}

impl Kernel for LinearOp {
    /// The input, the weight, and the output if an activation has to be undone.
    type Kept = (Matrix, Matrix, Option<Matrix>);

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Self::Kept) {
        let output = self.launch_columns(inputs, 0..inputs[1].dims[1]);
        let kept = (self.activation != Activation::Identity).then(|| output.clone());
        (output, (inputs[0].clone(), inputs[1].clone(), kept))
    }

    fn launch_backward(&self, (x, weight, output): Self::Kept, grad: Matrix) -> Vec<Matrix> {
        let (gpu, rows, [inputs, width]) = (&x.gpu, x.dims[0], weight.dims);
        let part_rows = rows.div_ceil(MOST_PARTS).max(SMALLEST_PART).next_multiple_of(DEPTH);
        let of_x = gpu.empty(x.dims);
        let parts = gpu.empty([rows.div_ceil(part_rows), (inputs + 1) * width]);
        launch!(
            backward_kernel,
            gpu,
            tiles(x.dims) + parts.dims[0] * tiles([inputs + 1, width]),
            x.input(),
            weight.input(),
            grad.input(),
            output.as_ref().unwrap_or(&grad).input(),
            self.dropout.mask_at(0, width).into(),
            of_x.output(),
            parts.output(),
            self.dropout.keep_rate(),
            tiles(x.dims),
            part_rows,
            self.activation,
        );
        [of_x].into_iter().chain(sum_parts(gpu, &parts, [weight.dims, [1, width]])).collect()
    }
}
