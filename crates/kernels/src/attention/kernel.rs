//! The CPU kernel of attention: one sequence and head at a time, and only the causal triangle.

use super::AttentionOp;
use super::distances::Distances;
use super::head::Head;
use super::runs::HeadRuns;
use super::weights::{causal_silu, causal_softmax, dropped, undo_silu, undo_softmax};
use crate::buffer::Buffer;
use crate::matrix::{Matrix, View};
use crate::simd::{MAX_LANES, Simd};
use crate::transpose::space_to_transpose;

pub(crate) struct Saved {
    inputs: Vec<Matrix>,
    /// Each head's square of weights before dropout and, under SiLU, a square of their slopes.
    weights: Buffer,
}

/// Space for `count` of any one of these heads' squares, and a spare vector.
fn space_for(count: usize, heads: &[Head]) -> Buffer {
    Buffer::stale(count * heads.iter().map(Head::pairs).max().unwrap_or(0) + MAX_LANES)
}

/// How many squares a head leaves for the backward pass.
fn squares(op: &AttentionOp) -> usize {
    1 + usize::from(op.silu_factor.is_some())
}

#[inline(always)]
pub(super) fn forward<S: Simd>(op: &AttentionOp, simd: S, inputs: &[Matrix]) -> (Matrix, Saved) {
    let shape @ [rows, dim] = inputs[0].dims();
    let views: Vec<View> = inputs.iter().map(Matrix::view).collect();
    let scale = op.scale(dim);
    let heads = Head::all::<S>(op, shape);
    let mut weights = match op.is_tracked {
        true => Buffer::stale(squares(op) * heads.iter().map(Head::pairs).sum::<usize>()),
        false => space_for(squares(op), &heads),
    };
    let (mut space, mut transposed) = (space_for(1, &heads), space_to_transpose([1, dim]));
    let (mut output, mut start) = (Buffer::stale(rows * dim), 0);
    // The softmax scales whole logits, and the biases are not to be scaled.
    let distances =
        op.has_distances.then(|| Distances::of(views[op.distance_input()], scale.recip()));

    for head in &heads {
        let queries = head.per_query(views[0]);
        let (square, slopes) = weights[start..].split_at_mut(head.pairs());
        start += if op.is_tracked { squares(op) * head.pairs() } else { 0 };
        let intervals = op.intervals.as_ref().map(|buckets| HeadRuns::new(head, buckets));

        head.pairwise(simd, [head.per_key(views[1]), queries], &mut transposed, square);
        if let Some(intervals) = &intervals {
            intervals.add(simd, intervals.dots(simd, queries, views[3]).iter().copied(), square);
        }
        if let Some(buckets) = &op.bias {
            let (bias, table) = (HeadRuns::new(head, buckets), views[op.bias_input()]);
            let terms =
                bias.runs.iter().map(|run| table.row(run.bucket as usize)[head.index] / scale);
            bias.add(simd, terms, square);
        }
        if let Some(distances) = &distances {
            distances.add_to(simd, head, square);
        }
        match op.silu_factor {
            Some(factor) => causal_silu(simd, head, factor, square, slopes),
            None => causal_softmax(simd, head, scale, square),
        }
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
    let scale = op.scale(dim);
    let (mut space, mut transposed) = (space_for(1, &heads), space_to_transpose([1, dim]));
    // First the gradient of the dropped weights, then that of the unscaled logits.
    let of_pairs = &mut space_for(1, &heads)[..];
    let grads = views.iter().enumerate().map(|(n, input)| match n {
        ..3 => Buffer::stale(input.values.len()),
        _ => Buffer::zeros(input.values.len()),
    });
    let (mut grads, mut start): (Vec<Buffer>, _) = (grads.collect(), 0);
    let mut of_distances =
        op.has_distances.then(|| Distances::zeros(saved.inputs[op.distance_input()].dims()));

    for head in &heads {
        let (queries, grad) = (head.per_query(views[0]), head.per_query(grad));
        let (square, slopes) = saved.weights[start..].split_at(head.pairs());
        start += squares(op) * head.pairs();
        let intervals = op.intervals.as_ref().map(|buckets| HeadRuns::new(head, buckets));

        let kept = dropped(simd, op, head, square, &mut space);
        head.mix_queries(simd, kept, grad, &mut grads[2]);
        head.pairwise(simd, [head.per_key(views[2]), grad], &mut transposed, of_pairs);
        if let Some(intervals) = &intervals {
            intervals.add(simd, intervals.dots(simd, grad, views[4]).iter().copied(), of_pairs);
            intervals.mix_queries(simd, &intervals.sums(simd, kept), grad, &mut grads[4]);
        }

        match op.silu_factor {
            Some(_) => undo_silu(simd, head, dropped(simd, op, head, slopes, &mut space), of_pairs),
            None => undo_softmax(simd, head, scale, [square, kept], of_pairs),
        }

        head.mix_keys(simd, of_pairs, head.per_key(views[1]), &mut grads[0]);
        head.mix_queries(simd, of_pairs, queries, &mut grads[1]);
        if let Some(intervals) = &intervals {
            let of_runs = intervals.sums(simd, of_pairs);
            intervals.mix_buckets(simd, &of_runs, views[3], &mut grads[0]);
            intervals.mix_queries(simd, &of_runs, queries, &mut grads[3]);
        }
        if let Some(buckets) = &op.bias {
            let (bias, of_table) = (HeadRuns::new(head, buckets), &mut grads[op.bias_input()][..]);
            for (run, of_run) in bias.runs.iter().zip(bias.sums(simd, of_pairs).iter()) {
                of_table[run.bucket as usize * op.heads + head.index] += of_run / scale;
            }
        }
        if let Some(of_distances) = &mut of_distances {
            of_distances.add_from(simd, head, of_pairs);
        }
    }
    if let Some(of_distances) = of_distances {
        of_distances.write(scale.recip(), &mut grads[op.distance_input()]);
    }
    grads.into_iter().zip(&saved.inputs).map(|(grad, x)| Matrix::new(grad, x.dims())).collect()
}
