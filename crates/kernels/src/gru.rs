//! A gated recurrent unit, run along each sequence.
//!
//! The kernel takes all sequences one step at a time, so that a step is one matrix product.

use std::cmp::Reverse;
use std::ops::Range;

use burn::tensor::{Tensor, activation};

use crate::buffer::Buffer;
use crate::matrix::{Matrix, View, blocks};
use crate::op::{Op, indices};
use crate::product::{Target, product};
use crate::segments::Segments;
use crate::simd::{Simd, Vectors, fill};
use crate::spare::{Affine, add_transposed_product};
use crate::transpose::{space_to_transpose, transposed};

/// The rows whose share of the weight's gradient is found together, while they are in the cache.
const BLOCK_ROWS: usize = 48;

/// The state after each event. With `h` the state before it, which starts at zero:
///
/// ```text
/// [a, b, c] = inputs         [u, v, w] = h weight
/// reset     = sigmoid(a + u)
/// keep      = sigmoid(b + v)
/// state     = keep h + (1 - keep) tanh(c + reset w)
/// ```
///
/// # Shapes
/// - inputs: `[events, 3 dim]`
/// - weight: `[dim, 3 dim]`
/// - output: `[events, dim]`
pub fn gru(inputs: Tensor<2>, weight: Tensor<2>, segments: &Segments) -> Tensor<2> {
    let [dim, width] = weight.dims();
    assert!(width == 3 * dim && inputs.dims() == [segments.events(), width], "shapes do not fit");
    GruOp(segments.clone()).run(vec![inputs, weight])
}

pub(crate) struct GruOp(Segments);

/// The events, ordered by their place in their sequence. Longer sequences come first, so those that
/// go on are the first ones of the step before.
struct Steps {
    events: Vec<usize>,
    slots: Vec<Range<usize>>,
}

impl Steps {
    fn new(segments: &Segments) -> Self {
        let mut sequences: Vec<_> = segments.iter().collect();
        sequences.sort_by_key(|rows| Reverse(rows.len()));
        let mut events = Vec::with_capacity(segments.events());
        let slots = (0..segments.longest()).map(|step| {
            let start = events.len();
            events.extend(sequences.iter().map_while(|rows| rows.clone().nth(step)));
            start..events.len()
        });
        Self { slots: slots.collect(), events }
    }
}

/// Each buffer has a row for each slot.
pub(crate) struct Saved {
    steps: Steps,
    weight: Matrix,
    before: Buffer,
    /// `reset`, `keep` and `w`.
    gates: Buffer,
    candidates: Buffer,
}

#[inline(always)]
fn thirds(row: &mut [f32]) -> [&mut [f32]; 3] {
    let (first, rest) = row.split_at_mut(row.len() / 3);
    let (second, third) = rest.split_at_mut(first.len());
    [first, second, third]
}

impl Op for GruOp {
    type Saved = Saved;

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let (x, weight, segments) = (&inputs[0], &inputs[1], &self.0);
        let (count, longest, dim) = (segments.iter().len(), segments.longest(), weight.dims()[0]);
        let grid = x.clone().select(0, indices(x, segments.rows_of_slots()));
        let grid = grid.reshape([count, longest * 3 * dim]);
        let mut state = Tensor::zeros([count, dim], (&x.device(), x.dtype()));
        let states = (0..longest).map(|step| {
            let recurrent = state.clone().matmul(weight.clone());
            let [a, b, c] = [0, 1, 2].map(|n| grid.clone().narrow(1, (3 * step + n) * dim, dim));
            let [u, v, w] = [0, 1, 2].map(|n| recurrent.clone().narrow(1, n * dim, dim));
            let candidate = (c + activation::sigmoid(a + u) * w).tanh();
            state = activation::sigmoid(b + v) * (state.clone() - candidate.clone()) + candidate;
            state.clone()
        });
        let states = Tensor::cat(states.collect(), 1).reshape([count * longest, dim]);
        states.select(0, indices(x, segments.slots_of_rows()))
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Saved) {
        let (x, steps) = (inputs[0].view(), Steps::new(&self.0));
        let [dim, width] = inputs[1].dims();
        let weight = Affine::new(simd, inputs[1].view(), None);
        let [mut output, mut before, mut candidates] =
            [(); 3].map(|()| Buffer::stale(x.rows * dim));
        let mut gates = Buffer::stale(x.rows * width);
        for slots in &steps.slots {
            let states = &mut before[slots.start * dim..slots.end * dim];
            let recurrent = &mut gates[slots.start * width..slots.end * width];
            if slots.start == 0 {
                states.fill(0.0);
                recurrent.fill(0.0);
            } else {
                for (state, event) in states.chunks_exact_mut(dim).zip(&steps.events[slots.clone()])
                {
                    state.copy_from_slice(&output[(event - 1) * dim..][..dim]);
                }
                weight.apply(simd, View::new(states, dim), recurrent);
            }
            for slot in slots.clone() {
                let (event, h) = (steps.events[slot], &before[slot * dim..][..dim]);
                let (x, row) = (x.row(event), &mut gates[slot * width..][..width]);
                let both = &mut row[..2 * dim];
                fill!(simd, both, |at| (simd.load(both, at) + simd.load(x, at)).sigmoid());
                let [reset, keep, w] = thirds(row);
                let candidate = &mut candidates[slot * dim..][..dim];
                fill!(simd, candidate, |at| {
                    let sum =
                        simd.load(reset, at).mul_add(simd.load(w, at), simd.load(x, 2 * dim + at));
                    (sum * 2.0).sigmoid() * 2.0 - 1.0
                });
                let state = &mut output[event * dim..][..dim];
                fill!(simd, state, |at| {
                    let candidate = simd.load(candidate, at);
                    simd.load(keep, at).mul_add(simd.load(h, at) - candidate, candidate)
                });
            }
        }
        let saved = Saved { steps, weight: inputs[1].clone(), before, gates, candidates };
        (Matrix::new(output, [x.rows, dim]), saved)
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, saved: &Saved, grad: Matrix) -> Vec<Matrix> {
        let Saved { steps, weight, before, gates, candidates } = saved;
        let ([dim, width], grads) = (weight.dims(), grad.view());
        let mut space = space_to_transpose([dim, width]);
        let turned = transposed(simd, weight.view(), &mut space);
        let [mut of_x, mut of_recurrent] = [(); 2].map(|()| Buffer::stale(grad.rows * width));
        // What each sequence's later events add to the gradient of its state.
        let mut carried = Buffer::zeros(steps.slots[0].len() * dim);
        for slots in steps.slots.iter().rev() {
            for (slot, of_state) in slots.clone().zip(carried.chunks_exact_mut(dim)) {
                let (event, h) = (steps.events[slot], &before[slot * dim..][..dim]);
                let (gates, candidate) = (&gates[slot * width..], &candidates[slot * dim..]);
                let (reset, keep, w) = (gates, &gates[dim..], &gates[2 * dim..]);
                let [of_a, of_b, of_c] = thirds(&mut of_x[event * width..][..width]);
                let [of_u, of_v, of_w] = thirds(&mut of_recurrent[slot * width..][..width]);
                fill!(simd, of_state, |at| {
                    let total = simd.load(of_state, at) + simd.load(grads.row(event), at);
                    let (one, reset) = (simd.splat(1.0), simd.load(reset, at));
                    let (keep, candidate) = (simd.load(keep, at), simd.load(candidate, at));
                    let of_candidate = total * (one - keep);
                    let c = of_candidate * (one - candidate * candidate);
                    let b = of_candidate * keep * (simd.load(h, at) - candidate);
                    let a = c * reset * (one - reset) * simd.load(w, at);
                    a.store(of_a, at);
                    a.store(of_u, at);
                    b.store(of_b, at);
                    b.store(of_v, at);
                    c.store(of_c, at);
                    (c * reset).store(of_w, at);
                    total * keep
                });
            }
            if slots.start > 0 {
                let step = View::new(&of_recurrent, width).only_rows(slots.clone());
                product(simd, step, turned, Target::accumulate(&mut carried, dim));
            }
        }
        let mut of_weight = Buffer::zeros(dim * width);
        let first = steps.slots[0].end;
        let later = [
            View::new(&before[first * dim..], dim),
            View::new(&of_recurrent[first * width..], width),
        ];
        for rows in blocks(grad.rows - first, BLOCK_ROWS) {
            let [states, grads] = [later[0].only_rows(rows.clone()), later[1].only_rows(rows)];
            add_transposed_product(simd, states, grads, &mut of_weight);
        }
        vec![Matrix::new(of_x, [grad.rows, width]), Matrix::new(of_weight, [dim, width])]
    }
}
