//! Products whose width is just over a multiple of the vector's.
//!
//! A vector for the last 2 of 50 columns would be a quarter of the work, and nearly all waste.

use crate::buffer::Buffer;
use crate::matrix::{View, blocks};
use crate::product::{Target, product};
use crate::simd::{MAX_LANES, Simd, Vectors};
use crate::transpose::{RowGroup, sum_of_each};

/// The number of columns after the last whole vector if they are that few, and otherwise 0.
#[inline(always)]
fn spare_columns<S: Simd>(cols: usize) -> usize {
    Some(cols % S::LANES).filter(|&spare| 4 * spare <= S::LANES && spare < cols).unwrap_or(0)
}

/// A matrix and a bias to apply to many rows. Spare columns are computed as dot products, in pairs.
pub(crate) struct Affine<'a> {
    whole: View<'a>,
    bias: Option<&'a [f32]>,
    width: usize,
    /// Each spare column in whole vectors. The last overlaps the one before, and is zero there.
    spare: Buffer,
}

impl<'a> Affine<'a> {
    #[inline(always)]
    pub fn new<S: Simd>(_: S, matrix: View<'a>, bias: Option<&'a [f32]>) -> Self {
        let (rows, width) = (matrix.rows, matrix.cols);
        let count = spare_columns::<S>(width);
        let count = if rows >= S::LANES && count.is_multiple_of(2) { count } else { 0 };
        let step = rows.next_multiple_of(S::LANES);
        let mut spare = Buffer::zeros(count * step);
        for (values, col) in spare.chunks_exact_mut(step).zip(width - count..) {
            for row in 0..rows {
                let is_in_last = row + S::LANES >= step;
                values[if is_in_last { row + step - rows } else { row }] = matrix.row(row)[col];
            }
        }
        Self { whole: matrix.block(0..rows, 0..width - count), bias, width, spare }
    }

    /// Writes `x * matrix + bias` to the start of `out`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "only indexed loops keep the sums in registers")]
    pub fn apply<S: Simd>(&self, simd: S, x: View, out: &mut [f32]) {
        product(simd, x, self.whole, Target::overwrite(out, self.width).plus_row(self.bias));
        let step = x.cols.next_multiple_of(S::LANES);
        for (pair, col) in self.spare.chunks_exact(2 * step).zip((self.whole.cols..).step_by(2)) {
            let added = self.bias.map_or([0.0; 2], |bias| [bias[col], bias[col + 1]]);
            let added = simd.load([added; MAX_LANES / 2].as_flattened(), 0);
            for group in blocks(x.rows, S::LANES / 2) {
                let rows = RowGroup::new(simd, x, group.clone(), |row| row);
                let mut sums = [simd.splat(0.0); MAX_LANES];
                for cols in blocks(x.cols, S::LANES) {
                    let weights = [simd.load(pair, cols.start), simd.load(pair, step + cols.start)];
                    for n in 0..S::LANES {
                        sums[n] =
                            rows.load(n / 2, cols.end - S::LANES).mul_add(weights[n % 2], sums[n]);
                    }
                }
                let mut results = [0.0; MAX_LANES];
                (sum_of_each(sums) + added).store(&mut results, 0);
                for (row, results) in group.zip(results.as_chunks::<2>().0) {
                    out[row * self.width + col..][..2].copy_from_slice(results);
                }
            }
        }
    }
}

/// Adds `left^T * right` to `sums`. Spare columns are computed as rows.
#[inline(always)]
pub(crate) fn add_transposed_product<S: Simd>(simd: S, left: View, right: View, sums: &mut [f32]) {
    let (cols, spare) = (right.cols, spare_columns::<S>(right.cols));
    if spare == 0 || left.cols < S::LANES {
        return product(simd, left.transposed(), right, Target::accumulate(sums, cols));
    }
    let columns = |cols| right.block(0..right.rows, cols);
    product(simd, left.transposed(), columns(0..cols - spare), Target::accumulate(sums, cols));
    let mut result = Buffer::stale(spare * left.cols);
    let target = Target::overwrite(&mut result, left.cols);
    product(simd, columns(cols - spare..cols).transposed(), left, target);
    for (col, values) in (cols - spare..).zip(result.chunks_exact(left.cols)) {
        sums[col..].iter_mut().step_by(cols).zip(values).for_each(|(sum, value)| *sum += value);
    }
}
