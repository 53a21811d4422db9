//! The linear layer. A cube makes a square tile of a product, and each unit 4 x 4 values of it.
//!
//! A unit fetches the next part of both operands before it multiplies the present one, so that it
//! need not wait for memory.

use std::ops::Range;

use cubecl::prelude::*;

use super::dropout::Mask;
use super::gradient::Gradient;
use super::matrix::{Four, Input, LANES, Matrix, launch};
use super::{Kernel, Known, take_known};
use crate::Activation;
use crate::linear::LinearOp;

const PER_UNIT: usize = 4;
const SIDE: usize = PER_UNIT * LANES;
/// How much of the inner dimension is in shared memory at a time.
const DEPTH: usize = LANES;
/// One more than a tile's side in [`Four`]s, so that a column's values lie in different banks.
const PITCH: usize = LANES + 1;

/// The weight's gradient is summed over parts of the rows: enough for about this many cubes, but
/// none smaller than the second number.
const WEIGHT_CUBES: usize = 128;
const SMALLEST_PART: usize = 128;

/// The (side, depth) of the values that this unit stages. Neighbouring units read neighbouring
/// addresses.
#[cube]
fn staged(depth_is_contiguous: bool) -> (usize, usize) {
    let (group, lane) = (UNIT_POS as usize / LANES, UNIT_POS as usize % LANES);
    (select(depth_is_contiguous, group, lane), select(depth_is_contiguous, lane, group))
}

/// The (row, column) in an operand of the `n`th value that is staged from `side` on.
#[cube]
fn place(side: usize, depth: usize, side_is_row: bool, n: usize) -> (usize, usize) {
    (select(side_is_row, side + n * LANES, depth), select(side_is_row, depth, side + n * LANES))
}

#[cube]
fn fetch(operand: &Input, side: usize, depth: usize, side_is_row: bool) -> Four {
    let mut values = Four::new(0.0f32);
    #[unroll]
    for n in 0..PER_UNIT {
        let (row, col) = place(side, depth, side_is_row, n);
        values.insert(n, operand.at_or_zero(row, col));
    }
    values
}

/// This unit's (row, column) in the tile. Its other three of each follow at steps of [`LANES`].
#[cube]
fn owned() -> (usize, usize) {
    staged(true)
}

#[cube]
fn zero_sums() -> Array<Four> {
    let mut sums = Array::<Four>::new(PER_UNIT);
    #[unroll]
    for n in 0..PER_UNIT {
        sums[n] = Four::new(0.0f32);
    }
    sums
}

/// Adds the product of the staged operands, both `[depth, side]`, to this unit's sums.
#[cube]
fn accumulate(left: &Shared<[Four]>, right: &Shared<[Four]>, sums: &mut Array<Four>) {
    let (row, col) = owned();
    sync_cube();
    #[unroll]
    for depth in 0..DEPTH {
        let (rows, cols) = (left[depth * PITCH + row], right[depth * PITCH + col]);
        #[unroll]
        for n in 0..PER_UNIT {
            sums[n] = fma(Four::new(rows.extract(n)), cols, sums[n]);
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
    let mut left = Shared::<[Four]>::new_slice(comptime!(DEPTH * PITCH));
    let mut right = Shared::<[Four]>::new_slice(comptime!(DEPTH * PITCH));
    let mut sums = zero_sums();
    let (x_side, x_depth) = staged(x.col_step == 1);
    let (side, depth) = staged(weight.col_step != 1);
    let mut xs = fetch(x, top + x_side, x_depth, true);
    let mut weights = fetch(weight, first_col + leftmost + side, depth, false);
    for start in range_stepped(0, x.cols, DEPTH) {
        left[x_depth * PITCH + x_side] = xs;
        right[depth * PITCH + side] = weights;
        xs = fetch(x, top + x_side, start + DEPTH + x_depth, true);
        weights = fetch(weight, first_col + leftmost + side, start + DEPTH + depth, false);
        accumulate(&left, &right, &mut sums);
    }
    let (first_row, lane) = owned();
    let biases = fetch(bias, leftmost + lane, 0usize, false);
    #[unroll]
    for down in 0..PER_UNIT {
        let results = sums[down] + biases;
        #[unroll]
        for n in 0..PER_UNIT {
            let (row, col) = (top + first_row + down * LANES, leftmost + lane + n * LANES);
            let mut y = results.extract(n);
            if comptime!(activation == Activation::Relu) {
                y = select(y <= 0.0, 0.0, y);
            } else if comptime!(activation == Activation::Elu) {
                y = select(y <= 0.0, f32::exp(min(y, 0.0)) - 1.0, y);
            }
            if row < x.rows && col < width {
                output[row * width + col] = y * mask.factor(row * width + col);
            }
        }
    }
}

/// The gradient before the activation, from its result and the gradient after it.
#[cube]
fn inner_grad(result: f32, grad: f32, #[comptime] activation: Activation) -> f32 {
    let mut value = grad;
    if comptime!(activation == Activation::Relu) {
        value = select(result <= 0.0, 0.0, grad);
    } else if comptime!(activation == Activation::Elu) {
        value = select(result <= 0.0, grad * (result + 1.0), grad);
    }
    value
}

/// The first `weight_cubes`, which take longest, make the weight's gradient for each part of the
/// rows, with the bias's as one more row. The others add the input's gradient to `known`.
#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn backward_kernel(
    x: &Input,
    weight: &Input,
    grad: &Input,
    output: &Input,
    known: &Input,
    mask: &Mask,
    of_x: &mut [f32],
    parts: &mut [f32],
    keep_rate: f32,
    weight_cubes: usize,
    part_rows: usize,
    #[comptime] activation: Activation,
) {
    let is_for_x = CUBE_POS >= weight_cubes;
    let (rows, cols) = (select(is_for_x, x.rows, x.cols + 1), select(is_for_x, x.cols, grad.cols));
    let (tiles_down, across) = (rows.div_ceil(SIDE), cols.div_ceil(SIDE));
    let tile = CUBE_POS - select(is_for_x, weight_cubes, 0);
    let (part, top, leftmost) =
        (tile / across / tiles_down, tile / across % tiles_down * SIDE, tile % across * SIDE);
    let first = part * part_rows;
    let end = select(is_for_x, grad.cols, min(first + part_rows, x.rows));

    let mut left = Shared::<[Four]>::new_slice(comptime!(DEPTH * PITCH));
    let mut right = Shared::<[Four]>::new_slice(comptime!(DEPTH * PITCH));
    let mut sums = zero_sums();
    // The gradient is multiplied by one other operand: the weight, or else the input.
    let (side, depth) = staged(is_for_x);
    let grad_side = select(is_for_x, top, leftmost) + side;
    let other_side = select(is_for_x, leftmost, top) + side;
    let mut grads = fetch(grad, grad_side, first + depth, is_for_x);
    let mut results = fetch(output, grad_side, first + depth, is_for_x);
    let mut others = fetch_other(x, weight, other_side, first + depth, is_for_x);
    for start in range_stepped(first, end, DEPTH) {
        #[unroll]
        for n in 0..PER_UNIT {
            let (row, col) = place(grad_side, start + depth, is_for_x, n);
            let kept = grads.extract(n) * mask.factor(row * grad.cols + col);
            grads.insert(n, inner_grad(results.extract(n) * keep_rate, kept, activation));
            let is_for_bias = !is_for_x && other_side + n * LANES == x.cols;
            others.insert(n, select(is_for_bias, 1.0, others.extract(n)));
        }
        left[depth * PITCH + side] = select(is_for_x, grads, others);
        right[depth * PITCH + side] = select(is_for_x, others, grads);
        grads = fetch(grad, grad_side, start + DEPTH + depth, is_for_x);
        results = fetch(output, grad_side, start + DEPTH + depth, is_for_x);
        others = fetch_other(x, weight, other_side, start + DEPTH + depth, is_for_x);
        accumulate(&left, &right, &mut sums);
    }
    let (first_row, lane) = owned();
    if is_for_x {
        #[unroll]
        for down in 0..PER_UNIT {
            sums[down] += fetch(known, leftmost + lane, top + first_row + down * LANES, false);
        }
    }
    #[unroll]
    for down in 0..PER_UNIT {
        #[unroll]
        for n in 0..PER_UNIT {
            let (row, col) = (top + first_row + down * LANES, leftmost + lane + n * LANES);
            // A launch may have more cubes than it asked for.
            if row < rows && col < cols && (!is_for_x || part == 0) {
                if is_for_x {
                    of_x[row * cols + col] = sums[down].extract(n);
                } else {
                    parts[(part * rows + row) * cols + col] = sums[down].extract(n);
                }
            }
        }
    }
}

#[cube]
fn fetch_other(x: &Input, weight: &Input, side: usize, depth: usize, is_for_x: bool) -> Four {
    if is_for_x { fetch(weight, side, depth, true) } else { fetch(x, side, depth, false) }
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

    fn launch_backward(
        &self,
        (x, weight, output): Self::Kept,
        grad: Matrix,
        known: Known,
    ) -> Vec<Gradient> {
        let (gpu, rows, [inputs, width]) = (&x.gpu, x.dims[0], weight.dims);
        let weight_tiles = tiles([inputs + 1, width]);
        let most_parts = (WEIGHT_CUBES / weight_tiles).max(LANES);
        let part_rows = rows.div_ceil(most_parts).max(SMALLEST_PART).next_multiple_of(DEPTH);
        let of_x = gpu.empty(x.dims);
        let parts = gpu.empty([rows.div_ceil(part_rows), (inputs + 1) * width]);
        launch!(
            backward_kernel,
            gpu,
            parts.dims[0] * weight_tiles + tiles(x.dims),
            x.input(),
            weight.input(),
            grad.input(),
            output.as_ref().unwrap_or(&grad).input(),
            take_known(known, 0, &x).input(),
            self.dropout.mask_at(0, width).into(),
            of_x.output(),
            parts.output(),
            self.dropout.keep_rate(),
            parts.dims[0] * weight_tiles,
            part_rows,
            self.activation,
        );
        let [of_weight, of_bias] = Gradient::pair(parts, [weight.dims, [1, width]]);
        vec![of_x.into(), of_weight, of_bias]
    }
}
