//! Rows of one length. A group takes a row.

use cubecl::prelude::*;

use super::gradient::{Gradient, whole};
use super::matrix::{Input, LANES, Matrix, UNITS, launch, unit};
use super::sums::group_sum;
use super::{Kernel, Known};
use crate::length::{EPSILON, LengthOp};

/// Writes the scaled rows of `x` or, if `grad` has rows, the gradient of `x`.
#[cube(launch)]
fn length_kernel(x: &Input, grad: &Input, output: &mut [f32], length: f32) {
    let (row, lane) = (unit() / LANES, unit() % LANES);
    let end = select(row < x.rows, x.cols, 0);
    let mut shared = Shared::<[f32]>::new_slice(UNITS);
    let mut squares = 0.0f32;
    let mut along = 0.0f32;
    for col in range_stepped(lane, end, LANES) {
        squares += x.at(row, col) * x.at(row, col);
        along += x.at(row, col) * grad.at_or_zero(row, col);
    }
    let squares = group_sum(&mut shared, squares) + EPSILON;
    let along = group_sum(&mut shared, along) / squares;
    for col in range_stepped(lane, end, LANES) {
        let across = grad.at_or_zero(row, col) - x.at(row, col) * along;
        let value = select(grad.rows == 0, x.at(row, col), across);
        output[row * x.cols + col] = value * length / f32::sqrt(squares);
    }
}

impl LengthOp {
    fn launch_with(&self, x: &Matrix, grad: &Matrix) -> Matrix {
        let (output, cubes) = (x.gpu.empty(x.dims), x.dims[0].div_ceil(LANES));
        launch!(length_kernel, x.gpu, cubes, x.input(), grad.input(), output.output(), self.0);
        output
    }
}

impl Kernel for LengthOp {
    /// The input.
    type Kept = Matrix;

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Matrix) {
        (self.launch_with(&inputs[0], &inputs[0].without_rows()), inputs[0].clone())
    }

    fn launch_backward(&self, x: Matrix, grad: Matrix, _: Known) -> Vec<Gradient> {
        whole([self.launch_with(&x, &grad)])
    }
}
