//! From the gradients of attention's pairs to those of its tables. `pairs` has two numbers for each.

use cubecl::prelude::*;

use super::matrix::{Buffer, Gpu, Matrix, UNITS, launch, unit};
use super::segments::{Bounds, Runs, RunsOnGpu, SegmentsOnGpu};
use super::sums::sum_of_slices;

#[cube(launch)]
fn run_sums_kernel(bounds: &Bounds, runs: &Runs, pairs: &[f32], sums: &mut [f32], heads: usize) {
    let (run, col) = (unit() / (2 * heads), unit() % (2 * heads));
    if run < runs.count() {
        let first = bounds.first_pair(runs.row(run), col % heads);
        let mut sum = 0.0f32;
        for key in runs.first_key(run)..runs.end_key(run) {
            sum += pairs[2 * (first + key) + col / heads];
        }
        sums[unit()] = sum;
    }
}

/// Sums `pairs` over each run. A row has each head's first number, then each one's second.
pub(super) fn run_sums(
    gpu: &Gpu,
    segments: &SegmentsOnGpu,
    runs: &RunsOnGpu,
    pairs: &Buffer,
    heads: usize,
) -> Matrix {
    let (sums, runs) = (gpu.empty([runs.count, 2 * heads]), RunsOnGpu::arg(Some(runs), segments));
    let cubes = sums.len().div_ceil(UNITS);
    launch!(run_sums_kernel, gpu, cubes, segments.arg(), runs, pairs.arg(), sums.output(), heads);
    sums
}

/// A cube takes one distance in one head.
#[cube(launch)]
fn distance_sums_kernel(
    bounds: &Bounds,
    pairs: &[f32],
    sums: &mut [f32],
    events: usize,
    heads: usize,
    count: usize,
    factor: f32,
) {
    let (distance, head) = (CUBE_POS / heads, CUBE_POS % heads);
    let mut sum = 0.0f32;
    for row in range_stepped(UNIT_POS as usize, events, UNITS) {
        let place = row - bounds.first(row);
        if place >= distance {
            sum += pairs[2 * (bounds.first_pair(row, head) + place - distance)];
        }
    }
    let sum = sum_of_slices(sum, 1usize);
    if UNIT_POS == 0 && CUBE_POS < count {
        sums[CUBE_POS] = factor * sum;
    }
}

/// The sum of the pairs' first numbers at each distance, times `factor`, in the shape of `table`.
pub(super) fn distance_sums(
    table: &Matrix,
    segments: &SegmentsOnGpu,
    events: usize,
    pairs: &Buffer,
    factor: f32,
) -> Matrix {
    let sums = table.gpu.empty(table.dims);
    launch!(
        distance_sums_kernel,
        table.gpu,
        sums.len(),
        segments.arg(),
        pairs.arg(),
        sums.output(),
        events,
        table.dims[1],
        sums.len(),
        factor,
    );
    sums
}
