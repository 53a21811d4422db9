//! Sums across the units of a cube, and across cubes. Each has a fixed order.

use cubecl::prelude::*;

use super::matrix::{Gpu, LANES, Matrix, UNITS, launch};

/// The sum of `value` over this unit's group. Every unit of the cube must call it.
#[cube]
pub(super) fn group_sum(shared: &mut Shared<[f32]>, value: f32) -> f32 {
    let first = UNIT_POS as usize / LANES * LANES;
    shared[UNIT_POS as usize] = value;
    sync_cube();
    let mut sum = 0.0f32;
    for lane in 0..LANES {
        sum += shared[first + lane];
    }
    sync_cube();
    sum
}

/// The largest `value` in this unit's group. Every unit of the cube must call it.
#[cube]
pub(super) fn group_max(shared: &mut Shared<[f32]>, value: f32) -> f32 {
    let first = UNIT_POS as usize / LANES * LANES;
    shared[UNIT_POS as usize] = value;
    sync_cube();
    let mut largest = shared[first];
    for lane in 1..LANES {
        largest = max(largest, shared[first + lane]);
    }
    sync_cube();
    largest
}

/// Cuts a cube into slices of `width` units, and adds the slices up. Only the first gets the sums.
#[cube]
pub(super) fn sum_of_slices(value: f32, width: usize) -> f32 {
    let mut shared = Shared::<[f32]>::new_slice(UNITS);
    let place = UNIT_POS as usize;
    shared[place] = value;
    sync_cube();
    let mut sum = 0.0f32;
    if place < width {
        for slice in 0..UNITS / width {
            sum += shared[slice * width + place];
        }
    }
    sum
}

#[cube(launch)]
fn sum_parts_kernel(
    parts: &[f32],
    first: &mut [f32],
    second: &mut [f32],
    count: usize,
    split: usize,
    width: usize,
) {
    let (slice, col) = (UNIT_POS as usize / LANES, CUBE_POS * LANES + UNIT_POS as usize % LANES);
    let mut sum = 0.0f32;
    if col < width {
        for part in range_stepped(slice, count, LANES) {
            sum += parts[part * width + col];
        }
    }
    let sum = sum_of_slices(sum, LANES);
    if slice == 0 && col < width {
        if col < split {
            first[col] = sum;
        } else {
            second[col - split] = sum;
        }
    }
}

/// Adds up the rows of `parts`, each of which holds two matrices of these shapes end to end.
pub(super) fn sum_parts(gpu: &Gpu, parts: &Matrix, shapes: [[usize; 2]; 2]) -> [Matrix; 2] {
    let ([count, width], [first, second]) = (parts.dims, shapes.map(|dims| gpu.empty(dims)));
    launch!(
        sum_parts_kernel,
        gpu,
        width.div_ceil(LANES),
        parts.output(),
        first.output(),
        second.output(),
        count,
        first.len(),
        width,
    );
    [first, second]
}
