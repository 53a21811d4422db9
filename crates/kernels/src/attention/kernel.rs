//! The CPU kernel of attention: one sequence and head at a time, and only the causal triangle.

use super::AttentionOp;
use super::head::Head;
use super::runs::HeadRuns;
use crate::buffer::Buffer;
use crate::matrix::{Matrix, View};
use crate::simd::{Simd, Vectors};
use crate::transpose::space_to_transpose;

pub(crate) struct Saved {
    inputs: Vec<Matrix>,
    /// Each head's square of weights before dropout.
    weights: Buffer,
}

/// Turns each query's logits into weights over the keys up to its own, and zeros after them.
#[inline(always)]
fn causal_softmax<S: Simd>(simd: S, head: &Head, scale: f32, square: &mut [f32]) {
    let (zero, lowest) = (simd.splat(0.0), simd.splat(f32::MIN));
    for tile in head.tiles(simd) {
        // The lanes whose queries come before a key.
        let blind = |key: usize| (key + S::LANES).saturating_sub(tile.keys());
        let (mut largest, mut sum) = (lowest, zero);
        for (key, at) in tile.places() {
            largest = largest.max(simd.first(blind(key), lowest, simd.load(square, at)));
        }
        for (key, at) in tile.places() {
            let shifted = (simd.load(square, at) - largest) * scale;
            let weight = simd.first(blind(key), zero, shifted.exp_of_negative());
            weight.store(square, at);
            sum = sum + weight;
        }
        let share = simd.splat(1.0) / sum;
        for (_, at) in tile.places() {
            (simd.load(square, at) * share).store(square, at);
        }
    }
}

/// A head's weights with dropout applied.
#[inline(always)]
fn dropped<'a, S: Simd>(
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

/// Space for any one of these heads' squares.
fn space_for_a_square(heads: &[Head]) -> Buffer {
    Buffer::stale(heads.iter().map(Head::pairs).max().unwrap_or(0))
}

#[inline(always)]
pub(super) fn forward<S: Simd>(op: &AttentionOp, simd: S, inputs: &[Matrix]) -> (Matrix, Saved) {
    let shape @ [rows, dim] = inputs[0].dims();
    let views: Vec<View> = inputs.iter().map(Matrix::view).collect();
    let scale = ((dim / op.heads) as f32).sqrt().recip();
    let heads = Head::all::<S>(op, shape);
    let mut weights = match op.is_tracked {
        true => Buffer::stale(heads.iter().map(Head::pairs).sum()),
        false => space_for_a_square(&heads),
    };
    let (mut space, mut transposed) = (space_for_a_square(&heads), space_to_transpose([1, dim]));
    let (mut output, mut start) = (Buffer::stale(rows * dim), 0);

    for head in &heads {
        let queries = head.per_query(views[0]);
        let square = &mut weights[start..][..head.pairs()];
        start += if op.is_tracked { head.pairs() } else { 0 };
        let intervals = op.intervals.as_ref().map(|buckets| HeadRuns::new(head, buckets));

        head.pairwise(simd, [head.per_key(views[1]), queries], &mut transposed, square);
        if let Some(intervals) = &intervals {
            intervals.add(simd, intervals.dots(simd, queries, views[3]).iter().copied(), square);
        }
        if let Some(buckets) = &op.bias {
            let (bias, table) = (HeadRuns::new(head, buckets), views[views.len() - 1]);
            // The softmax scales whole logits, and the bias is not to be scaled.
            let terms =
                bias.runs.iter().map(|run| table.row(run.bucket as usize)[head.index] / scale);
            bias.add(simd, terms, square);
        }
        causal_softmax(simd, head, scale, square);
        let dropped = dropped(simd, op, head, square, &mut space);
        head.mix_keys(simd, dropped, head.per_key(views[2]), &mut output);
        if let Some(intervals) = &intervals {
            intervals.mix_buckets(simd, &intervals.sums(simd, dropped), views[4], &mut output);
        }
    }
    (Matrix::new(output, shape), Saved { inputs: inputs.to_vec(), weights })
}

#[inline(always)]
pub(super) fn backward<S: Simd>(
    op: &AttentionOp,
    simd: S,
    saved: &Saved,
    grad: &Matrix,
) -> Vec<Matrix> {
    let (heads, dim, grad) = (Head::all::<S>(op, grad.dims()), grad.cols, grad.view());
    let views: Vec<View> = saved.inputs.iter().map(Matrix::view).collect();
    let scale = ((dim / op.heads) as f32).sqrt().recip();
    let (mut space, mut transposed) = (space_for_a_square(&heads), space_to_transpose([1, dim]));
    // First the gradient of the dropped weights, then that of the unscaled logits.
    let of_pairs = &mut space_for_a_square(&heads)[..];
    let grads = views.iter().enumerate().map(|(n, input)| match n {
        ..3 => Buffer::stale(input.values.len()),
        _ => Buffer::zeros(input.values.len()),
    });
    let (mut grads, mut start): (Vec<Buffer>, _) = (grads.collect(), 0);

    for head in &heads {
        let (queries, grad) = (head.per_query(views[0]), head.per_query(grad));
        let square = &saved.weights[start..][..head.pairs()];
        start += head.pairs();
        let intervals = op.intervals.as_ref().map(|buckets| HeadRuns::new(head, buckets));

        let dropped = dropped(simd, op, head, square, &mut space);
        head.mix_queries(simd, dropped, grad, &mut grads[2]);
        head.pairwise(simd, [head.per_key(views[2]), grad], &mut transposed, of_pairs);
        if let Some(intervals) = &intervals {
            intervals.add(simd, intervals.dots(simd, grad, views[4]).iter().copied(), of_pairs);
            intervals.mix_queries(simd, &intervals.sums(simd, dropped), grad, &mut grads[4]);
        }

        for tile in head.tiles(simd) {
            let mut mean = simd.splat(0.0);
            for (_, at) in tile.places() {
                let weighted = simd.load(of_pairs, at) * simd.load(dropped, at);
                weighted.store(of_pairs, at);
                mean = mean + weighted;
            }
            for (_, at) in tile.places() {
                ((simd.load(of_pairs, at) - simd.load(square, at) * mean) * scale)
                    .store(of_pairs, at);
            }
        }

        head.mix_keys(simd, of_pairs, head.per_key(views[1]), &mut grads[0]);
        head.mix_queries(simd, of_pairs, queries, &mut grads[1]);
        if let Some(intervals) = &intervals {
            let of_runs = intervals.sums(simd, of_pairs);
            intervals.mix_buckets(simd, &of_runs, views[3], &mut grads[0]);
            intervals.mix_queries(simd, &of_runs, queries, &mut grads[3]);
        }
        if let Some(buckets) = &op.bias {
            let (bias, of_table) = (HeadRuns::new(head, buckets), &mut grads[views.len() - 1][..]);
            for (run, of_run) in bias.runs.iter().zip(bias.sums(simd, of_pairs).iter()) {
                of_table[run.bucket as usize * op.heads + head.index] += of_run / scale;
            }
        }
    }
    grads.into_iter().zip(&saved.inputs).map(|(grad, x)| Matrix::new(grad, x.dims())).collect()
}
