//! Scores of chosen table rows, and the binary loss.

use cubecl::prelude::*;

use super::gradient::{Gradient, total, whole};
use super::matrix::{Buffer, Input, Matrix, UNITS, launch, unit};
use super::rows::{Scatter, Term, mix, upload_rows};
use super::sums::sum_of_slices;
use super::{Kernel, Known};
use crate::loss::{BinaryLoss, PairScores};

/// Sums in the linear kernel's order, so that ranking by either gives the same ties.
#[cube(launch)]
fn scores_kernel(queries: &Input, table: &Input, rows: &[u32], scores: &mut [f32], count: usize) {
    let event = unit() / count;
    if event < queries.rows {
        let row = rows[unit()] as usize;
        let mut sum = 0.0f32;
        for col in 0..queries.cols {
            sum = fma(queries.at(event, col), table.at(row, col), sum);
        }
        scores[unit()] = sum;
    }
}

impl Kernel for PairScores {
    /// The queries, the table and the rows.
    type Kept = (Matrix, Matrix, Buffer);

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Self::Kept) {
        let (queries, table, gpu) = (&inputs[0], &inputs[1], &inputs[0].gpu);
        let rows = upload_rows(table, &self.rows, 1);
        let scores = gpu.empty([queries.dims[0], self.count]);
        launch!(
            scores_kernel,
            gpu,
            scores.len().div_ceil(UNITS),
            queries.input(),
            table.input(),
            rows.arg(),
            scores.output(),
            self.count,
        );
        (scores, (queries.clone(), table.clone(), rows))
    }

    fn launch_backward(
        &self,
        (queries, table, rows): Self::Kept,
        grad: Matrix,
        _: Known,
    ) -> Vec<Gradient> {
        let count = self.count as u32;
        let terms = self.rows.iter().zip(0..).map(|(&first_row, pair)| Term {
            first_row,
            source_row: pair / count,
            weight: [pair / count, pair % count],
        });
        let scatter = Scatter::new(&grad.gpu, table.dims[0], 1, terms);
        whole([mix(&table, &grad, &rows, 1), scatter.apply(&queries, &grad, 1, 0)])
    }
}

/// Replaces each weight with the loss's slope in its score. Each cube writes its own loss.
#[cube(launch)]
fn loss_kernel(scores: &Input, weights: &mut [f32], losses: &mut [f32]) {
    let (at, count) = (unit(), scores.rows * scores.cols);
    let mut sum = 0.0f32;
    if at < count {
        let sign = select(at % scores.cols == 0, -1.0f32, 1.0f32);
        let (x, weight) = (sign * scores.at(at / scores.cols, at % scores.cols), weights[at]);
        // In this form no logit overflows the exponential, and a NaN reaches the loss.
        let small = f32::exp(-f32::abs(x));
        sum = weight * (0.5 * (x + f32::abs(x)) + f32::ln(1.0 + small));
        weights[at] = weight * sign * select(x < 0.0, small, 1.0) / (1.0 + small);
    }
    let sum = sum_of_slices(sum, 1usize);
    if UNIT_POS == 0 && at < count {
        losses[CUBE_POS] = sum;
    }
}

#[cube(launch)]
fn scale_kernel(slopes: &Input, grad: &Input, output: &mut [f32]) {
    if unit() < slopes.rows * slopes.cols {
        output[unit()] = slopes.at(unit() / slopes.cols, unit() % slopes.cols) * grad.at(0, 0);
    }
}

impl Kernel for BinaryLoss {
    /// The loss's slope in each score.
    type Kept = Matrix;

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Matrix) {
        let (scores, gpu) = (&inputs[0], &inputs[0].gpu);
        let slopes = gpu.matrix(gpu.upload(self.weights.clone()), scores.dims);
        let losses = gpu.empty([scores.len().div_ceil(UNITS), 1]);
        launch!(loss_kernel, gpu, losses.len(), scores.input(), slopes.output(), losses.output());
        (total(losses), slopes)
    }

    fn launch_backward(&self, slopes: Matrix, grad: Matrix, _: Known) -> Vec<Gradient> {
        whole([scaled_by(&slopes, &grad)])
    }
}

/// A loss's slopes times its own gradient.
pub(super) fn scaled_by(slopes: &Matrix, grad: &Matrix) -> Matrix {
    let output = grad.gpu.empty(slopes.dims);
    let cubes = output.len().div_ceil(UNITS);
    launch!(scale_kernel, grad.gpu, cubes, slopes.input(), grad.input(), output.output());
    output
}
