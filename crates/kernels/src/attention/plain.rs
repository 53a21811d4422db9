//! Attention in ordinary tensor ops, on a padded `[sequences, heads, length, _]` grid.

use burn::tensor::{IndexingUpdateOp, Int, Tensor, activation};

use super::{AttentionOp, PairBuckets};
use crate::op::{constant, indices};

pub(super) fn attend(op: &AttentionOp, inputs: &[Tensor<2>]) -> Tensor<2> {
    let (like, heads) = (&inputs[0], op.heads);
    let (count, length, dim) = (op.segments.iter().len(), op.segments.longest(), like.dims()[1]);
    let width = dim / heads;
    let pairs = [count, heads, length, length];

    let slots = indices(like, op.segments.rows_of_slots());
    let by_head = |x: Tensor<2>, count: usize| {
        let rows = x.dims()[0] / count;
        x.reshape([count, rows, heads, width]).swap_dims(1, 2)
    };
    let [queries, keys, values] =
        [0, 1, 2].map(|n| by_head(inputs[n].clone().select(0, slots.clone()), count));
    let queries = queries * op.scale(dim);

    let mut logits = queries.clone().matmul(keys.transpose());
    let intervals = op.intervals.as_ref().map(|buckets| {
        bucket_grid(op, buckets, like).reshape([count, 1, length, length]).expand(pairs)
    });
    if let Some(intervals) = &intervals {
        let per_interval = queries.matmul(by_head(inputs[3].clone(), 1).transpose());
        logits = logits + per_interval.gather(3, intervals.clone());
    }
    if let Some(buckets) = &op.bias {
        let bias = inputs[op.bias_input()].clone().select(0, bucket_grid(op, buckets, like));
        logits = logits + bias.reshape([count, length, length, heads]).permute([0, 3, 1, 2]);
    }
    let square = || (0..length * length).map(|pair| (pair / length).checked_sub(pair % length));
    if op.has_distances {
        let distances = indices(like, square().map(Option::unwrap_or_default));
        let bias = inputs[op.distance_input()].clone().select(0, distances);
        logits = logits + bias.reshape([1, length, length, heads]).permute([0, 3, 1, 2]);
    }
    let mask = |visible: f32, future: f32| {
        let values = square().map(|distance| distance.map_or(future, |_| visible));
        constant(like, values.collect(), [1, 1, length, length])
    };
    let mut weights = match op.silu_factor {
        Some(factor) => activation::silu(logits) * mask(factor, 0.0),
        None => activation::softmax(logits + mask(0.0, f32::NEG_INFINITY), 3),
    };

    if op.dropout.is_active() {
        let masks = op.segments.rows_of_slots().flat_map(|row| (0..heads).map(move |h| (row, h)));
        let factors = masks.flat_map(|(row, head)| {
            let mask = op.mask(row, head);
            (0..length).map(move |key| mask.factor(key))
        });
        let factors = constant(like, factors.collect(), [count, length, heads, length]);
        weights = weights * factors.swap_dims(1, 2);
    }

    let mut mixed = weights.clone().matmul(values);
    if let Some(intervals) = intervals {
        let shape = [count, heads, length, inputs[4].dims()[0]];
        let per_interval = Tensor::zeros(shape, (&like.device(), like.dtype())).scatter(
            3,
            intervals,
            weights,
            IndexingUpdateOp::Add,
        );
        mixed = mixed + per_interval.matmul(by_head(inputs[4].clone(), 1));
    }
    let mixed = mixed.swap_dims(1, 2).reshape([count * length, dim]);
    mixed.select(0, indices(like, op.segments.slots_of_rows()))
}

/// The bucket of each `[sequence, query, key]`, flattened. Hidden pairs get bucket 0.
fn bucket_grid(op: &AttentionOp, buckets: &PairBuckets, like: &Tensor<2>) -> Tensor<1, Int> {
    let length = op.segments.longest();
    let grid = op.segments.rows_of_slots().flat_map(|row| {
        let visible = buckets.runs(row).flat_map(|(keys, bucket)| keys.map(move |_| bucket));
        visible.chain(std::iter::repeat(0)).take(length)
    });
    indices(like, grid)
}
