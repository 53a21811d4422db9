//! From one head's logits to its weights, and back.

use super::AttentionOp;
use super::head::Head;
use crate::simd::{Simd, Vectors};

/// Turns each query's logits into weights over the keys up to its own, and zeros after them.
#[inline(always)]
pub(super) fn causal_softmax<S: Simd>(simd: S, head: &Head, scale: f32, square: &mut [f32]) {
    let (zero, lowest) = (simd.splat(0.0), simd.splat(f32::MIN));
    for tile in head.tiles(simd) {
        let (mut largest, mut sum) = (lowest, zero);
        for (key, at) in tile.places() {
            largest = largest.max(simd.first(tile.blind(simd, key), lowest, simd.load(square, at)));
        }
        for (key, at) in tile.places() {
            let shifted = (simd.load(square, at) - largest) * scale;
            let weight = simd.first(tile.blind(simd, key), zero, shifted.exp_of_negative());
            weight.store(square, at);
            sum = sum + weight;
        }
        let share = simd.splat(1.0) / sum;
        for (_, at) in tile.places() {
            (simd.load(square, at) * share).store(square, at);
        }
    }
}

/// Turns the logits into `factor * SiLU(logit)`, with zeros after each query's own key, and gives
/// `slopes` each weight's slope in its logit.
#[inline(always)]
pub(super) fn causal_silu<S: Simd>(
    simd: S,
    head: &Head,
    factor: f32,
    square: &mut [f32],
    slopes: &mut [f32],
) {
    for tile in head.tiles(simd) {
        for (key, at) in tile.places() {
            let ([weight, slope], blind) = (simd.load(square, at).silu(), tile.blind(simd, key));
            simd.first(blind, simd.splat(0.0), weight * factor).store(square, at);
            simd.first(blind, simd.splat(0.0), slope * factor).store(slopes, at);
        }
    }
}

/// A head's square with dropout applied.
#[inline(always)]
pub(super) fn dropped<'a, S: Simd>(
    simd: S,
    op: &AttentionOp,
    head: &Head,
    square: &'a [f32],
    space: &'a mut [f32],
) -> &'a [f32] {
    if !op.dropout.is_active() {
        return square;
    }
    let lanes = simd.mul_u32s(simd.counting_from(0), simd.splat_u32s(op.draws_per_event() as u32));
    for tile in head.tiles(simd) {
        let mask = op.mask((head.events.start + tile.keys()).wrapping_sub(S::LANES), head.index);
        for (key, at) in tile.places() {
            mask.apply_to_lanes(simd.load(square, at), key, lanes).store(space, at);
        }
    }
    space
}

/// Turns the gradient of the `dropped` weights of a softmax into that of its unscaled logits.
#[inline(always)]
pub(super) fn undo_softmax<S: Simd>(
    simd: S,
    head: &Head,
    scale: f32,
    [weights, dropped]: [&[f32]; 2],
    of_pairs: &mut [f32],
) {
    for tile in head.tiles(simd) {
        let mut mean = simd.splat(0.0);
        for (_, at) in tile.places() {
            let weighted = simd.load(of_pairs, at) * simd.load(dropped, at);
            weighted.store(of_pairs, at);
            mean = mean + weighted;
        }
        for (_, at) in tile.places() {
            ((simd.load(of_pairs, at) - simd.load(weights, at) * mean) * scale).store(of_pairs, at);
        }
    }
}

/// The same for SiLU, from the slopes with dropout applied.
#[inline(always)]
pub(super) fn undo_silu<S: Simd>(simd: S, head: &Head, slopes: &[f32], of_pairs: &mut [f32]) {
    for tile in head.tiles(simd) {
        for (_, at) in tile.places() {
            (simd.load(of_pairs, at) * simd.load(slopes, at)).store(of_pairs, at);
        }
    }
}
