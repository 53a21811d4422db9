//! The product of two matrices, value by value.

use cubecl::prelude::*;

use super::gradient::{Gradient, whole};
use super::matrix::{Input, Matrix, UNITS, launch, unit};
use super::{Kernel, Known};
use crate::multiply::MultiplyOp;

#[cube(launch)]
fn forward_kernel(a: &Input, b: &Input, output: &mut [f32]) {
    let (row, col) = (unit() / a.cols, unit() % a.cols);
    if row < a.rows {
        output[unit()] = a.at(row, col) * b.at(row, col);
    }
}

#[cube(launch)]
fn backward_kernel(a: &Input, b: &Input, grad: &Input, of_a: &mut [f32], of_b: &mut [f32]) {
    let (row, col) = (unit() / a.cols, unit() % a.cols);
    if row < a.rows {
        of_a[unit()] = grad.at(row, col) * b.at(row, col);
        of_b[unit()] = grad.at(row, col) * a.at(row, col);
    }
}

impl Kernel for MultiplyOp {
    type Kept = [Matrix; 2];

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Self::Kept) {
        let (a, b) = (inputs[0].clone(), inputs[1].clone());
        let (output, cubes) = (a.gpu.empty(a.dims), a.len().div_ceil(UNITS));
        launch!(forward_kernel, a.gpu, cubes, a.input(), b.input(), output.output());
        (output, [a, b])
    }

    fn launch_backward(&self, [a, b]: Self::Kept, grad: Matrix, _: Known) -> Vec<Gradient> {
        let ([of_a, of_b], cubes) =
            ([(); 2].map(|()| a.gpu.empty(a.dims)), a.len().div_ceil(UNITS));
        launch!(
            backward_kernel,
            a.gpu,
            cubes,
            a.input(),
            b.input(),
            grad.input(),
            of_a.output(),
            of_b.output()
        );
        whole([of_a, of_b])
    }
}
