//! Sums across the units of a cube. Each has a fixed order.

use cubecl::prelude::*;

use super::matrix::{LANES, UNITS};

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
fn group_max(shared: &mut Shared<[f32]>, value: f32) -> f32 {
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

/// Swaps groups and lanes, so that a group has one `value` from each. Every unit must call it.
#[cube]
fn transposed(shared: &mut Shared<[f32]>, value: f32) -> f32 {
    let place = UNIT_POS as usize;
    shared[place] = value;
    sync_cube();
    let other = shared[place % LANES * LANES + place / LANES];
    sync_cube();
    other
}

/// A softmax's denominator, found in one pass over the logits.
#[derive(CubeType, CubeTypeMut)]
pub(super) struct Softmax {
    pub largest: f32,
    /// Of `exp(logit - largest)`.
    pub sum: f32,
}

#[cube]
impl Softmax {
    pub fn empty() -> Softmax {
        Softmax { largest: f32::new(-1e30f32), sum: f32::new(0.0f32) }
    }

    pub fn include(&mut self, logit: f32) {
        let largest = max(self.largest, logit);
        self.sum = self.sum * f32::exp(self.largest - largest) + f32::exp(logit - largest);
        self.largest = largest;
    }

    /// Includes the logits of this unit's group. Every unit of the cube must call it.
    pub fn join_group(&mut self, shared: &mut Shared<[f32]>) {
        let largest = group_max(shared, self.largest);
        self.sum = group_sum(shared, self.sum * f32::exp(self.largest - largest));
        self.largest = largest;
    }

    /// The same for the whole cube.
    pub fn join_cube(&mut self, shared: &mut Shared<[f32]>) {
        self.join_group(shared);
        self.largest = transposed(shared, self.largest);
        self.sum = transposed(shared, self.sum);
        self.join_group(shared);
    }

    pub fn share(&self, logit: f32) -> f32 {
        f32::exp(logit - self.largest) / self.sum
    }
}
