//! Weighted sums of a table's rows, and the way back into the table.

use cubecl::prelude::*;

use super::gradient::{Gradient, whole};
use super::matrix::{Buffer, Gpu, Input, Matrix, UNITS, launch, unit};
use super::sums::sum_of_slices;
use super::{Kernel, Known};
use crate::lookup::RowMix;

#[cube(launch)]
fn mix_kernel(table: &Input, weights: &Input, first_rows: &[u32], output: &mut [f32], taps: usize) {
    let (row, col) = (unit() / table.cols, unit() % table.cols);
    if row < weights.rows {
        let mut sum = 0.0f32;
        for n in 0..weights.cols {
            let first = first_rows[(row * weights.cols + n) / taps] as usize;
            sum += weights.at(row, n) * table.at(first + n % taps, col);
        }
        output[unit()] = sum;
    }
}

/// For each row of `weights`, a sum of table rows. Each of `first_rows` starts `taps` of them.
pub(super) fn mix(table: &Matrix, weights: &Matrix, first_rows: &Buffer, taps: usize) -> Matrix {
    let output = table.gpu.empty([weights.dims[0], table.dims[1]]);
    launch!(
        mix_kernel,
        table.gpu,
        output.len().div_ceil(UNITS),
        table.input(),
        weights.input(),
        first_rows.arg(),
        output.output(),
        taps,
    );
    output
}

/// One term of a [`Scatter`]: `table[first_row + tap] += weights[weight + (0, tap)] source[row]`.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub first_row: u32,
    pub source_row: u32,
    pub weight: [u32; 2],
}

/// Terms sorted by table row, so that each row gathers its own and needs no atomics.
#[derive(Clone, Debug)]
pub(super) struct Scatter {
    /// Where each table row's terms start and the last one's end, then three numbers for each term.
    index: Buffer,
    rows: usize,
    taps: usize,
    /// The most terms that one row has.
    busiest: usize,
}

#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn scatter_kernel(
    source: &Input,
    weights: &Input,
    index: &[u32],
    table: &mut [f32],
    rows: usize,
    taps: usize,
    head_width: usize,
    first_head: usize,
    width: usize,
) {
    let (slice, at) = (UNIT_POS as usize / width, CUBE_POS * width + UNIT_POS as usize % width);
    let (row, col) = (at / source.cols, at % source.cols);
    let mut sum = 0.0f32;
    if row < rows {
        let (first, end) = (index[max(row + 1, taps) - taps] as usize, index[row + 1] as usize);
        let shift = (row + first_head + col / head_width) as u32;
        for term in range_stepped(first + slice, end, UNITS / width) {
            let term = rows + 1 + 3 * term;
            let weight = weights.at(index[term + 1] as usize, (index[term + 2] + shift) as usize);
            sum += weight * source.at(index[term] as usize, col);
        }
    }
    let sum = sum_of_slices(sum, width);
    if slice == 0 && row < rows {
        table[at] = sum;
    }
}

impl Scatter {
    /// For a table of `rows` rows.
    pub fn new(
        gpu: &Gpu,
        rows: usize,
        taps: usize,
        terms: impl Iterator<Item = Term> + Clone,
    ) -> Self {
        let mut index = vec![0u32; rows + 1];
        terms.clone().for_each(|term| index[term.first_row as usize + 1] += 1);
        (0..rows).for_each(|row| index[row + 1] += index[row]);
        let reaching = |end: usize| index[end] - index[end.saturating_sub(taps)];
        let busiest = (1..=rows).map(reaching).max().unwrap_or(0) as usize;

        let mut next = index.clone();
        index.resize(rows + 1 + 3 * next[rows] as usize, 0);
        for Term { first_row, source_row, weight: [row, col] } in terms {
            let place = &mut next[first_row as usize];
            // The kernel adds the table row back, which leaves the tap.
            let term = [source_row, row, col.wrapping_sub(first_row)];
            index[rows + 1 + 3 * *place as usize..][..3].copy_from_slice(&term);
            *place += 1;
        }
        Self { index: gpu.upload(index), rows, taps, busiest }
    }

    /// The table. Each of `heads` parts of a row has its own weight, from column `first_head` on.
    pub fn apply(
        &self,
        source: &Matrix,
        weights: &Matrix,
        heads: usize,
        first_head: usize,
    ) -> Matrix {
        const TERMS_PER_UNIT: usize = 32;
        const MOST_UNITS: usize = 1 << 22;
        let table = source.gpu.empty([self.rows, source.dims[1]]);
        // Tied times and popular items crowd onto a few rows, so several units share each value.
        let slices = (self.busiest / TERMS_PER_UNIT).min(MOST_UNITS / table.len()).clamp(1, UNITS);
        let width = UNITS >> slices.ilog2();
        launch!(
            scatter_kernel,
            source.gpu,
            table.len().div_ceil(width),
            source.input(),
            weights.input(),
            self.index.arg(),
            table.output(),
            self.rows,
            self.taps,
            source.dims[1] / heads,
            first_head,
            width,
        );
        table
    }
}

/// The gradient of [`mix`]'s table, which has `rows` rows, where an output has one first row.
pub(super) fn unmix(grad: &Matrix, weights: &Matrix, first_rows: &[u32], rows: usize) -> Matrix {
    let terms = first_rows.iter().zip(0..).map(|(&first_row, source_row)| Term {
        first_row,
        source_row,
        weight: [source_row, 0],
    });
    Scatter::new(&grad.gpu, rows, weights.dims[1], terms).apply(grad, weights, 1, 0)
}

/// Uploads row numbers. A kernel would read a wrong one as zeros, so they are checked here.
pub(super) fn upload_rows(table: &Matrix, first_rows: &[u32], taps: usize) -> Buffer {
    let last = first_rows.iter().max().map_or(0, |&row| row as usize + taps);
    assert!(last <= table.dims[0], "a row is outside the table");
    table.gpu.upload(first_rows.to_vec())
}

impl Kernel for RowMix {
    /// The weights, and the table's number of rows.
    type Kept = (Matrix, usize);

    fn is_covered(&self) -> bool {
        !self.first_rows.is_empty()
    }

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Self::Kept) {
        let (table, gpu) = (&inputs[0], &inputs[0].gpu);
        let dims = [self.first_rows.len(), self.taps];
        let weights = gpu.matrix(gpu.upload(self.weights.clone()), dims);
        let first_rows = upload_rows(table, &self.first_rows, self.taps);
        (mix(table, &weights, &first_rows, self.taps), (weights, table.dims[0]))
    }

    fn launch_backward(
        &self,
        (weights, rows): Self::Kept,
        grad: Matrix,
        _: Known,
    ) -> Vec<Gradient> {
        whole([unmix(&grad, &weights, &self.first_rows, rows)])
    }
}
