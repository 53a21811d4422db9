//! The CPU kernel of attention: one sequence and head at a time, and only the causal triangle.

use std::ops::Range;

use super::AttentionOp;
use crate::matrix::{Matrix, View, blocks};
use crate::product::{Target, product};
use crate::simd::{Simd, Vectors, add_scaled, dot, fill, total};

/// Queries that are handled together. A block reads the keys up to its last query, so smaller
/// blocks waste less of the triangle; the product's tile heights divide this one.
const BLOCK_ROWS: usize = 12;

pub(crate) struct Saved {
    inputs: Vec<Matrix>,
    /// Each head's attention weights before dropout, a padded square for each sequence.
    weights: Vec<f32>,
}

/// One head of one sequence.
struct Head {
    index: usize,
    events: Range<usize>,
    columns: Range<usize>,
    /// The length of a row of weights: the sequence's, in whole vectors.
    step: usize,
    /// Where this head's square starts in [`Saved::weights`].
    start: usize,
}

impl Head {
    fn all<S: Simd>(op: &AttentionOp, dim: usize) -> Vec<Self> {
        let (width, mut start, mut heads) = (dim / op.heads, 0, Vec::new());
        for events in op.segments.iter() {
            let step = events.len().next_multiple_of(S::LANES);
            for index in 0..op.heads {
                let columns = index * width..(index + 1) * width;
                heads.push(Self { index, events: events.clone(), columns, step, start });
                start += events.len() * step;
            }
        }
        heads
    }

    #[inline(always)]
    fn square(&self) -> Range<usize> {
        self.start..self.start + self.events.len() * self.step
    }

    /// This head's part of an `[events, dim]` matrix.
    #[inline(always)]
    fn of<'a>(&self, matrix: View<'a>) -> View<'a> {
        matrix.block(self.events.clone(), self.columns.clone())
    }

    /// This head's columns in one row of a matrix that is `dim` wide.
    #[inline(always)]
    fn span(&self, row: usize, dim: usize) -> Range<usize> {
        row * dim + self.columns.start..row * dim + self.columns.end
    }

    /// This head's part of an `[events, dim]` result, from the sequence's row `row` on.
    #[inline(always)]
    fn target<'a>(&self, values: &'a mut [f32], row: usize, dim: usize) -> Target<'a> {
        Target::overwrite(&mut values[self.span(self.events.start + row, dim).start..], dim)
    }

    /// The causal triangle of `left * right^T`, rounded out to blocks and whole vectors.
    #[inline(always)]
    fn pairwise<S: Simd>(
        &self,
        simd: S,
        left: View,
        right: View,
        scratch: &mut [f32],
        out: &mut [f32],
    ) {
        right.transpose_into(scratch, self.step);
        let transposed = View::new(scratch, self.step);
        for rows in blocks(left.rows, BLOCK_ROWS) {
            let keys = transposed.block(0..right.cols, 0..rows.end.next_multiple_of(S::LANES));
            let target = Target::overwrite(&mut out[rows.start * self.step..], self.step);
            product(simd, left.only_rows(rows), keys, target);
        }
    }

    /// `triangle * right`, into this head's part of `out`.
    #[inline(always)]
    fn mix<S: Simd>(&self, simd: S, triangle: &[f32], right: View, out: &mut [f32]) {
        for rows in blocks(right.rows, BLOCK_ROWS) {
            let left = View::new(triangle, self.step).block(rows.clone(), 0..rows.end);
            let target = self.target(out, rows.start, right.row_step);
            product(simd, left, right.only_rows(0..rows.end), target);
        }
    }

    /// `triangle^T * right`, into this head's part of `out`.
    #[inline(always)]
    fn mix_transposed<S: Simd>(&self, simd: S, triangle: &[f32], right: View, out: &mut [f32]) {
        for keys in blocks(right.rows, BLOCK_ROWS) {
            let later = keys.start..right.rows;
            let left = View::new(triangle, self.step).block(later.clone(), keys.clone());
            let target = self.target(out, keys.start, right.row_step);
            product(simd, left.transposed(), right.only_rows(later), target);
        }
    }

    /// The part of a row of the square that the products read: to the end of its block.
    #[inline(always)]
    fn row<S: Simd>(&self, row: usize) -> Range<usize> {
        let keys = (row + 1).next_multiple_of(BLOCK_ROWS).min(self.events.len());
        row * self.step..row * self.step + keys.next_multiple_of(S::LANES)
    }
}

/// Turns each row of logits into weights over the keys up to its own, and zeros after them.
#[inline(always)]
fn causal_softmax<S: Simd>(simd: S, head: &Head, scale: f32, square: &mut [f32]) {
    // A row's passes wait on one another, so each pass goes over a whole block of rows.
    let mut per_row = [0.0; BLOCK_ROWS];
    let (zero, lowest) = (simd.splat(0.0), simd.splat(f32::MIN));
    for rows in blocks(head.events.len(), BLOCK_ROWS) {
        for (row, largest) in rows.clone().zip(&mut per_row) {
            let logits = &square[head.row::<S>(row)];
            let mut lanes = lowest;
            for at in (0..=row).step_by(S::LANES) {
                lanes = lanes.max(simd.first(row + 1 - at, simd.load(logits, at), lowest));
            }
            *largest = lanes.largest();
        }
        for (row, largest_then_sum) in rows.clone().zip(&mut per_row) {
            let logits = &mut square[head.row::<S>(row)];
            let mut sum = zero;
            for at in (0..logits.len()).step_by(S::LANES) {
                let shifted = (simd.load(logits, at) - *largest_then_sum) * scale;
                let visible = (row + 1).saturating_sub(at);
                let weight = simd.first(visible, shifted.exp_of_negative(), zero);
                weight.store(logits, at);
                sum = sum + weight;
            }
            *largest_then_sum = sum.sum();
        }
        for (row, sum) in rows.zip(&per_row) {
            let (weights, share) = (&mut square[head.row::<S>(row)], sum.recip());
            fill!(simd, weights, |at| simd.load(weights, at) * share);
        }
    }
}

/// Copies a head's weights with dropout applied.
#[inline(always)]
fn drop_weights<S: Simd>(simd: S, op: &AttentionOp, head: &Head, square: &[f32], out: &mut [f32]) {
    for (row, event) in head.events.clone().enumerate() {
        let (weights, out) = (&square[head.row::<S>(row)], &mut out[head.row::<S>(row)]);
        let mask = op.mask(event, head.index);
        fill!(simd, out, |at| mask.apply(simd.load(weights, at), at));
    }
}

/// Space for one transposed head, and for one square of weights.
fn scratch<S: Simd>(op: &AttentionOp, dim: usize) -> (Vec<f32>, Vec<f32>) {
    let step = op.segments.longest().next_multiple_of(S::LANES);
    (vec![0.0; dim / op.heads * step], vec![0.0; step * step])
}

#[inline(always)]
pub(super) fn forward<S: Simd>(op: &AttentionOp, simd: S, inputs: &[Matrix]) -> (Matrix, Saved) {
    let [events, dim] = inputs[0].dims();
    let views: Vec<View> = inputs.iter().map(Matrix::view).collect();
    let scale = ((dim / op.heads) as f32).sqrt().recip();
    let heads = Head::all::<S>(op, dim);
    let mut weights = vec![0.0; heads.last().map_or(0, |head| head.square().end)];
    let (mut transposed, mut dropped) = scratch::<S>(op, dim);
    let mut output = vec![0.0; events * dim];

    for head in &heads {
        let [queries, keys, values] = [0, 1, 2].map(|n| head.of(views[n]));
        let square = &mut weights[head.square()];
        head.pairwise(simd, queries, keys, &mut transposed, square);
        for (row, event) in head.events.clone().enumerate() {
            let logits = &mut square[row * head.step..];
            if let Some(intervals) = &op.intervals {
                for (keys, bucket) in intervals.runs(event) {
                    let key = &views[3].values[head.span(bucket, dim)];
                    add_to_each(&mut logits[keys], dot(simd, queries.row(row), key));
                }
            }
            if let Some(buckets) = &op.bias {
                // The softmax scales whole logits, and the bias is not to be scaled.
                for (keys, bucket) in buckets.runs(event) {
                    let bias = views[views.len() - 1].row(bucket)[head.index];
                    add_to_each(&mut logits[keys], bias / scale);
                }
            }
        }
        causal_softmax(simd, head, scale, square);
        drop_weights(simd, op, head, square, &mut dropped);
        head.mix(simd, &dropped, values, &mut output);
        if let Some(intervals) = &op.intervals {
            for (row, event) in head.events.clone().enumerate() {
                let out = &mut output[head.span(event, dim)];
                for (keys, bucket) in intervals.runs(event) {
                    let weight = dropped[row * head.step..][keys].iter().sum();
                    add_scaled(simd, out, weight, &views[4].values[head.span(bucket, dim)]);
                }
            }
        }
    }
    (Matrix::new(output, [events, dim]), Saved { inputs: inputs.to_vec(), weights })
}

#[inline(always)]
pub(super) fn backward<S: Simd>(
    op: &AttentionOp,
    simd: S,
    saved: &Saved,
    grad: &Matrix,
) -> Vec<Matrix> {
    let (dim, grad) = (grad.cols, grad.view());
    let views: Vec<View> = saved.inputs.iter().map(Matrix::view).collect();
    let scale = ((dim / op.heads) as f32).sqrt().recip();
    let (mut transposed, mut dropped) = scratch::<S>(op, dim);
    // First the gradient of the dropped weights, then that of the unscaled logits.
    let mut of_pairs = dropped.clone();
    let mut grads: Vec<Vec<f32>> = views.iter().map(|x| vec![0.0; x.values.len()]).collect();

    for head in &Head::all::<S>(op, dim) {
        let [queries, keys, values] = [0, 1, 2].map(|n| head.of(views[n]));
        let (square, grad) = (&saved.weights[head.square()], head.of(grad));
        drop_weights(simd, op, head, square, &mut dropped);
        head.mix_transposed(simd, &dropped, grad, &mut grads[2]);
        head.pairwise(simd, grad, values, &mut transposed, &mut of_pairs);
        if let Some(intervals) = &op.intervals {
            for (row, event) in head.events.clone().enumerate() {
                for (keys, bucket) in intervals.runs(event) {
                    let (span, grad) = (head.span(bucket, dim), grad.row(row));
                    let of_weights = dot(simd, grad, &views[4].values[span.clone()]);
                    add_to_each(&mut of_pairs[row * head.step..][keys.clone()], of_weights);
                    let weight = dropped[row * head.step..][keys].iter().sum();
                    add_scaled(simd, &mut grads[4][span], weight, grad);
                }
            }
        }

        for row in 0..head.events.len() {
            let span = head.row::<S>(row);
            let (weights, dropped) = (&square[span.clone()], &dropped[span.clone()]);
            let of_pairs = &mut of_pairs[span];
            // Hidden pairs may hold leftovers from another sequence, so they are masked.
            fill!(simd, of_pairs, |at| {
                let weighted = simd.load(of_pairs, at) * simd.load(dropped, at);
                simd.first((row + 1).saturating_sub(at), weighted, simd.splat(0.0))
            });
            let mean = total!(simd, of_pairs.len(), |at| simd.load(of_pairs, at));
            fill!(simd, of_pairs, |at| {
                (simd.load(of_pairs, at) - simd.load(weights, at) * mean) * scale
            });
        }

        head.mix(simd, &of_pairs, keys, &mut grads[0]);
        head.mix_transposed(simd, &of_pairs, queries, &mut grads[1]);
        for (row, event) in head.events.clone().enumerate() {
            let of_logits = &of_pairs[row * head.step..];
            if let Some(intervals) = &op.intervals {
                for (keys, bucket) in intervals.runs(event) {
                    let (span, of_run) = (head.span(bucket, dim), of_logits[keys].iter().sum());
                    let key = &views[3].values[span.clone()];
                    add_scaled(simd, &mut grads[0][head.span(event, dim)], of_run, key);
                    add_scaled(simd, &mut grads[3][span], of_run, queries.row(row));
                }
            }
            if let Some(buckets) = &op.bias {
                for (keys, bucket) in buckets.runs(event) {
                    let of_run: f32 = of_logits[keys].iter().sum();
                    grads[views.len() - 1][bucket * op.heads + head.index] += of_run / scale;
                }
            }
        }
    }
    grads.into_iter().zip(&saved.inputs).map(|(grad, x)| Matrix::new(grad, x.dims())).collect()
}

#[inline(always)]
fn add_to_each(values: &mut [f32], term: f32) {
    values.iter_mut().for_each(|value| *value += term);
}
