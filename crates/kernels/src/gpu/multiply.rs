//! The product of two matrices, value by value.

use cubecl::prelude::*;

use super::Kernel;
use super::matrix::{Input, Matrix, UNITS, launch, unit};
use crate::multiply::MultiplyOp;

#[cube(launch)]
fn multiply_kernel(a: &Input, b: &Input, output: &mut [f32]) {
    let (row, col) = (unit() / a.cols, unit() % a.cols);
    if row < a.rows {
        output[unit()] = a.at(row, col) * b.at(row, col);
    }
}

fn times(a: &Matrix, b: &Matrix) -> Matrix {
    let output = a.gpu.empty(a.dims);
    let cubes = output.len().div_ceil(UNITS);
    launch!(multiply_kernel, a.gpu, cubes, a.input(), b.input(), output.output());
    output
}

impl Kernel for MultiplyOp {
    type Kept = [Matrix; 2];

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Self::Kept) {
        (times(&inputs[0], &inputs[1]), [inputs[0].clone(), inputs[1].clone()])
    }

    fn launch_backward(&self, [a, b]: Self::Kept, grad: Matrix) -> Vec<Matrix> {
        vec![times(&grad, &b), times(&grad, &a)]
    }
}
