//! Adam in place. Parameters lie end to end, so that one launch updates many.

use burn::tensor::{Device, Tensor};
use cubecl::prelude::*;

use super::matrix::{Buffer, Gpu, Input, Matrix, UNITS, launch, unit};
use super::search::find;
use crate::resident::LossAndGradients;
use crate::schedule::{BETA1, BETA2};
use crate::{Adam, AdamState, DeviceError, ResidentAdam, ResidentParameter, all_to_host};

const FIRST_GAIN: f32 = (1.0 - BETA1) as f32;
const SECOND_GAIN: f32 = (1.0 - BETA2) as f32;

#[derive(CubeType, CubeLaunch)]
struct State {
    weights: Box<[f32]>,
    first: Box<[f32]>,
    second: Box<[f32]>,
    rate: f32,
    epsilon: f32,
}

#[cube]
fn advance(state: &mut State, at: usize, grad: f32, l2: f32, kept: f32) {
    let grad = grad + 2.0 * l2 * state.weights[at];
    let first = state.first[at] + FIRST_GAIN * (grad - state.first[at]);
    let second = state.second[at] + SECOND_GAIN * (grad * grad - state.second[at]);
    state.first[at] = first;
    state.second[at] = second;
    let update = first * state.rate / (f32::sqrt(second) + state.epsilon);
    state.weights[at] = state.weights[at] * kept - update;
}

#[derive(CubeType, CubeLaunch)]
struct Gradient {
    values: Input,
    /// Where its parameter starts.
    start: usize,
    l2: f32,
    kept: f32,
}

/// The padding after a parameter gets no gradient, and stays zero.
#[cube(launch)]
fn whole_kernel(state: &mut State, gradients: Sequence<Gradient>, start: usize, end: usize) {
    let at = start + unit();
    if at < end {
        let mut grad = 0.0f32;
        let mut l2 = 0.0f32;
        let mut kept = 1.0f32;
        #[unroll]
        for n in 0..gradients.len() {
            let gradient = gradients.index(n);
            if at >= gradient.start {
                let (place, cols) = (at - gradient.start, gradient.values.cols);
                grad = gradient.values.at_or_zero(place / cols, place % cols);
                l2 = gradient.l2;
                kept = gradient.kept;
            }
        }
        advance(state, at, grad, l2, kept);
    }
}

/// Every row moves, as in dense Adam.
#[cube(launch)]
fn rows_kernel(state: &mut State, gradient: &Gradient, rows: &[u32], end: usize) {
    if unit() < end {
        let (count, cols) = (gradient.values.rows, gradient.values.cols);
        let place = find(rows, 0usize, count, unit() / cols);
        let grad = gradient.values.at_or_zero(place, unit() % cols);
        advance(state, unit(), grad, gradient.l2, gradient.kept);
    }
}

/// Parameters that share three buffers: all that are updated whole, or one table.
struct Group {
    slots: Vec<Slot>,
    by_rows: bool,
    /// The weights and the two moments, each one row.
    arrays: [Matrix; 3],
}

struct Slot {
    place: usize,
    start: usize,
    weights: Matrix,
    l2: f32,
    decays: bool,
}

impl Slot {
    fn end(&self) -> usize {
        self.start + self.weights.len()
    }
}

impl Group {
    fn new(gpu: &Gpu, members: &[(usize, &ResidentParameter)]) -> Self {
        let (mut arrays, mut starts) = ([(); 3].map(|()| Vec::new()), Vec::new());
        for (_, ResidentParameter { state, .. }) in members {
            starts.push(arrays[0].len());
            for (all, own) in arrays.iter_mut().zip([&state.weights, &state.first, &state.second]) {
                all.extend_from_slice(own);
                all.resize(all.len().next_multiple_of(gpu.alignment()), 0.0);
            }
        }
        let dims = [1, arrays[0].len()];
        let arrays = arrays.map(|values| gpu.matrix(gpu.upload(values), dims));
        let slots = members.iter().zip(starts).map(|(&(place, parameter), start)| {
            let part = arrays[0].buffer.part(start, parameter.state.weights.len());
            let AdamState { l2, decays, .. } = *parameter.state;
            Slot { place, start, weights: gpu.matrix(part, parameter.dims), l2, decays }
        });
        Self { slots: slots.collect(), by_rows: members[0].1.by_rows, arrays }
    }
}

struct OnGpu {
    gpu: Gpu,
    groups: Vec<Group>,
    /// By place.
    weights: Vec<Tensor<2>>,
    /// The number 1. With no rows, it stands for the gradient of a parameter that has none.
    one: Buffer,
}

pub(crate) fn resident_adam(
    device: &Device,
    parameters: &[ResidentParameter],
) -> Option<Box<dyn ResidentAdam>> {
    let device = super::tuned_device(device)?;
    let gpu = Gpu { client: device.client(), device };
    let (tables, whole): (Vec<_>, Vec<_>) =
        parameters.iter().enumerate().partition(|(_, parameter)| parameter.by_rows);
    let members = tables.chunks(1).chain([&whole[..]]).filter(|members| !members.is_empty());
    let groups: Vec<_> = members.map(|members| Group::new(&gpu, members)).collect();

    let mut slots: Vec<_> = groups.iter().flat_map(|group| &group.slots).collect();
    slots.sort_by_key(|slot| slot.place);
    let weights = slots.iter().map(|slot| slot.weights.clone().into_tensor()).collect();
    Some(Box::new(OnGpu { one: gpu.upload(vec![1.0f32]), gpu, groups, weights }))
}

impl ResidentAdam for OnGpu {
    fn weights(&self, place: usize) -> Tensor<2> {
        self.weights[place].clone()
    }

    fn on_tape(&self, leaves: &[Tensor<2>], compute: &dyn Fn() -> Tensor<2>) -> LossAndGradients {
        super::tape::on_tape(leaves, self.gpu.matrix(self.one.clone(), [1, 1]), compute)
    }

    fn step(&mut self, adam: &Adam, step: u32, rows: &[&[u32]], gradients: Vec<Option<Tensor<2>>>) {
        let (gpu, size) = (&self.gpu, adam.size(step, false));
        let gradients: Vec<_> = gradients.into_iter().map(|grad| grad.map(Matrix::of)).collect();
        let gradient = |slot: &Slot| {
            let absent = || gpu.matrix(self.one.clone(), [0, slot.weights.dims[1]]);
            let values = gradients[slot.place].clone().unwrap_or_else(absent);
            GradientLaunch::new(
                values.input(),
                slot.start,
                slot.l2,
                adam.size(step, slot.decays).kept,
            )
        };
        let at_once = gpu.buffers_at_once();

        for group in &self.groups {
            for slots in group.slots.chunks(at_once) {
                let [weights, first, second] = group.arrays.each_ref().map(Matrix::output);
                let state = StateLaunch::new(weights, first, second, size.rate, size.epsilon);
                let (start, end) = (slots[0].start, slots[slots.len() - 1].end());
                let cubes = (end - start).div_ceil(UNITS);
                if group.by_rows {
                    let rows = gpu.upload(rows[slots[0].place].to_vec());
                    launch!(rows_kernel, gpu, cubes, state, gradient(&slots[0]), rows.arg(), end);
                } else {
                    // Repeating the last one keeps this to one compiled kernel.
                    let padded = (0..at_once).map(|n| gradient(&slots[n.min(slots.len() - 1)]));
                    launch!(whole_kernel, gpu, cubes, state, padded.collect(), start, end);
                }
            }
        }
    }

    fn read(&self, states: &mut [&mut AdamState]) -> Result<(), DeviceError> {
        for group in &self.groups {
            let arrays = all_to_host(group.arrays.clone().map(Matrix::into_tensor).into())?;
            for slot in &group.slots {
                let AdamState { weights, first, second, .. } = &mut *states[slot.place];
                for (own, all) in [weights, first, second].into_iter().zip(&arrays) {
                    own.copy_from_slice(&all[slot.start..slot.end()]);
                }
            }
        }
        Ok(())
    }
}
