//! Ops on each row together with the few rows before it in its sequence.

use burn::tensor::Tensor;

use crate::buffer::Buffer;
use crate::lookup::weighted_lookup;
use crate::matrix::{Matrix, View};
use crate::op::{Op, indices};
use crate::product::{Target, product};
use crate::segments::Segments;
use crate::simd::{Simd, Vectors, fill};
use crate::transpose::row_dots;

/// Each row and the `count - 1` before it, side by side and latest first. Those from before its
/// sequence's start are zeros.
///
/// # Shapes
/// - x: `[events, dim]`
/// - output: `[events, count * dim]`
pub fn recent_rows(x: Tensor<2>, count: usize, segments: &Segments) -> Tensor<2> {
    let [events, dim] = x.dims();
    assert_eq!(events, segments.events(), "one row per event");
    let rows = earlier(segments, count).map(|(row, exists)| (row as u32, f32::from(exists)));
    weighted_lookup(x, rows).reshape([events, count * dim])
}

/// For each row, itself and the `count - 1` before it, with whether they exist. The sequence's
/// first row stands in for those that do not.
fn earlier(segments: &Segments, count: usize) -> impl Iterator<Item = (usize, bool)> {
    let places = segments.iter().flat_map(|rows| (0..rows.len()).map(move |n| (rows.start, n)));
    places.flat_map(move |(start, place)| {
        (0..count).map(move |back| (start + place.saturating_sub(back), back <= place))
    })
}

/// The largest value of each column, over a row and the `count - 1` before it in its sequence.
pub fn recent_max(x: Tensor<2>, count: usize, segments: &Segments) -> Tensor<2> {
    assert!(count > 0 && x.dims()[0] == segments.events(), "one row per event");
    RecentMax { rows: earlier(segments, count).map(|(row, _)| row).collect(), count }.run(vec![x])
}

pub(crate) struct RecentMax {
    /// `[events, count]`.
    rows: Vec<usize>,
    count: usize,
}

impl Op for RecentMax {
    /// The input and the output.
    type Saved = [Matrix; 2];

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let x = &inputs[0];
        let nth = |back: usize| {
            let rows = self.rows[back..].iter().copied().step_by(self.count);
            x.clone().select(0, indices(x, rows))
        };
        // Of equal values the latest is taken, so that a gradient goes to one row.
        (1..self.count).map(nth).fold(x.clone(), |largest, other| {
            largest.clone().mask_where(other.clone().greater(largest), other)
        })
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        let x = inputs[0].view();
        let mut output = Buffer::stale(x.values.len());
        for (out, rows) in output.chunks_exact_mut(x.cols).zip(self.rows.chunks_exact(self.count)) {
            fill!(simd, out, |at| {
                let mut largest = simd.load(x.row(rows[0]), at);
                for &row in &rows[1..] {
                    largest = largest.max(simd.load(x.row(row), at));
                }
                largest
            });
        }
        let output = Matrix::new(output, inputs[0].dims());
        (output.clone(), [inputs[0].clone(), output])
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, [x, output]: &Self::Saved, grad: Matrix) -> Vec<Matrix> {
        let (x, output, dim) = (x.view(), output.view(), grad.cols);
        let mut of_x = Buffer::zeros(x.values.len());
        let left = &mut Buffer::stale(dim)[..];
        for (event, rows) in self.rows.chunks_exact(self.count).enumerate() {
            left.copy_from_slice(grad.view().row(event));
            for &row in rows {
                let (largest, sums) = (output.row(event), &mut of_x[row * dim..][..dim]);
                fill!(simd, sums, |at| {
                    let (below, sum) =
                        (simd.load(largest, at) - simd.load(x.row(row), at), simd.load(sums, at));
                    below.if_at_most(0.0, sum + simd.load(left, at), sum)
                });
                fill!(simd, left, |at| {
                    let below = simd.load(largest, at) - simd.load(x.row(row), at);
                    below.if_at_most(0.0, simd.splat(0.0), simd.load(left, at))
                });
            }
        }
        vec![Matrix::new(of_x, grad.dims())]
    }
}

/// Weighted sums of the vectors that stand side by side in each row.
///
/// # Shapes
/// - x: `[rows, count * dim]`
/// - weights: `[sums, count]`
/// - output: `[rows, sums * dim]`
pub fn weighted_sums(x: Tensor<2>, weights: Tensor<2>) -> Tensor<2> {
    assert!(x.dims()[1].is_multiple_of(weights.dims()[1]), "one weight per vector");
    WeightedSums.run(vec![x, weights])
}

pub(crate) struct WeightedSums;

/// `weights` times each row of `x`, taken as a matrix.
#[inline(always)]
fn mixed<S: Simd>(simd: S, weights: View, x: &Matrix) -> Matrix {
    let dim = x.cols / weights.cols;
    let mut output = Buffer::stale(x.rows * weights.rows * dim);
    let rows = x.values().chunks_exact(x.cols);
    for (out, row) in output.chunks_exact_mut(weights.rows * dim).zip(rows) {
        product(simd, weights, View::new(row, dim), Target::overwrite(out, dim));
    }
    Matrix::new(output, [x.rows, weights.rows * dim])
}

impl Op for WeightedSums {
    type Saved = [Matrix; 2];

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let ([rows, width], [sums, count]) = (inputs[0].dims(), inputs[1].dims());
        let vectors = inputs[0].clone().reshape([rows, 1, count, width / count]);
        let terms = vectors * inputs[1].clone().reshape([1, sums, count, 1]);
        terms.sum_dim(2).reshape([rows, sums * width / count])
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        (mixed(simd, inputs[1].view(), &inputs[0]), [inputs[0].clone(), inputs[1].clone()])
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, [x, weights]: &Self::Saved, grad: Matrix) -> Vec<Matrix> {
        let [sums, count] = weights.dims();
        let dim = x.cols / count;
        let (vectors, grads) = (View::new(x.values(), dim), View::new(grad.values(), dim));
        let mut totals = Buffer::stale(sums * count);
        for (at, total) in totals.iter_mut().enumerate() {
            let (sum, vector) = (at / count, at % count);
            let grads = (grads, |row| row * sums + sum);
            let dots = row_dots(simd, x.rows, grads, (vectors, |row| row * count + vector));
            *total = dots.iter().sum();
        }
        vec![mixed(simd, weights.view().transposed(), &grad), Matrix::new(totals, [sums, count])]
    }
}
