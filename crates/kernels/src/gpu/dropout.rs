//! Dropout and the residual connection. The masks are the CPU's, bit for bit.

use cubecl::prelude::*;

use super::gradient::{Gradient, whole};
use super::matrix::{Input, Matrix, UNITS, launch, unit};
use super::{Kernel, Known};
use crate::dropout::{DropOp, Dropout, ResidualOp};

/// A [`crate::dropout::Mask`] inside a kernel. At rate 0 no hash is under the threshold.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Mask {
    counter: u32,
    salt: u32,
    threshold: i32,
    scale: f32,
}

#[cube]
impl Mask {
    /// What the value at `at` is multiplied by.
    pub fn factor(&self, at: usize) -> f32 {
        let mut x = self.counter + at as u32;
        x ^= x >> 16;
        x *= 0x21f0_aaad;
        x ^= self.salt;
        x ^= x >> 15;
        x *= 0x735a_2d97;
        select(i32::reinterpret(x) < self.threshold, 0.0f32, self.scale)
    }
}

impl From<crate::dropout::Mask> for MaskLaunch {
    fn from(mask: crate::dropout::Mask) -> Self {
        Self::new(mask.counter, mask.salt, mask.threshold, mask.scale)
    }
}

#[cube(launch)]
fn add_dropped_kernel(x: &Input, branch: &Input, mask: &Mask, output: &mut [f32]) {
    let (row, col) = (unit() / branch.cols, unit() % branch.cols);
    if row < branch.rows {
        output[unit()] = x.at_or_zero(row, col) + branch.at(row, col) * mask.factor(unit());
    }
}

/// `x + Drop(branch)`.
pub(super) fn add_dropped(x: &Matrix, branch: &Matrix, dropout: Dropout) -> Matrix {
    let (gpu, mask) = (&branch.gpu, dropout.mask_at(0, branch.dims[1]).into());
    let output = gpu.empty(branch.dims);
    let cubes = output.len().div_ceil(UNITS);
    launch!(add_dropped_kernel, gpu, cubes, x.input(), branch.input(), mask, output.output());
    output
}

impl Matrix {
    /// A copy that lies row by row.
    pub(super) fn copied(&self) -> Self {
        add_dropped(&self.without_rows(), self, Dropout::NONE)
    }
}

fn dropped(x: &Matrix, dropout: Dropout) -> Matrix {
    if dropout.is_active() { add_dropped(&x.without_rows(), x, dropout) } else { x.clone() }
}

impl Kernel for DropOp {
    type Kept = ();

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, ()) {
        (dropped(&inputs[0], self.0), ())
    }

    fn launch_backward(&self, (): (), grad: Matrix, _: Known) -> Vec<Gradient> {
        whole([dropped(&grad, self.0)])
    }
}

impl Kernel for ResidualOp {
    type Kept = ();

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, ()) {
        (add_dropped(&inputs[0], &inputs[1], self.0), ())
    }

    fn launch_backward(&self, (): (), grad: Matrix, _: Known) -> Vec<Gradient> {
        let of_branch = dropped(&grad, self.0);
        whole([grad, of_branch])
    }
}
