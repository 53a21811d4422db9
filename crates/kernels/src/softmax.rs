//! The softmax loss over many candidates, without a logit for every event and candidate at once.

use std::ops::Range;

use burn::tensor::{Tensor, activation};

use crate::buffer::Buffer;
use crate::loss::{scaled_by, shaped_as};
use crate::matrix::{Matrix, View, blocks};
use crate::op::{Op, constant};
use crate::product::{Target, product};
use crate::simd::{Simd, Vectors, add_scaled, fill};
use crate::transpose::{row_dots, transpose_rows};

/// The events whose logits exist together, one in each lane of a few vectors.
const EVENTS: usize = 64;
/// The candidates whose logits and rows stay in the first-level cache together.
const CANDIDATES: usize = 48;
/// The logit of a candidate that does not compete. Shaders may assume that there are no infinities.
pub(crate) const HIDDEN: f32 = -3e38;

/// What the events of a batch choose among, besides their positives.
#[derive(Clone, Debug)]
pub struct Candidates {
    /// `[candidates, dim]`.
    pub rows: Tensor<2>,
    /// `[candidates, 1]`: what is added to each one's logits.
    pub offsets: Tensor<2>,
    /// Where a candidate does not compete, as where it is the positive. In any order.
    pub hidden: Vec<Hidden>,
}

impl Candidates {
    pub(crate) fn assert_fit(&self, queries: &Tensor<2>, positives: &Tensor<2>, weights: &[f32]) {
        let Self { rows, offsets, hidden } = self;
        let ([events, dim], [count, width]) = (queries.dims(), rows.dims());
        assert!(width == dim && offsets.dims() == [count, 1], "wrong shape of the candidates");
        assert!(positives.dims() == [events, 1], "one positive per event");
        assert!(weights.len() == events, "one weight per event");
        assert!(hidden.iter().all(|each| (each.candidate as usize) < count), "no such candidate");
    }
}

/// A candidate that some consecutive events do not choose among.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hidden {
    /// Its row among the candidates.
    pub candidate: u32,
    /// Those events.
    pub events: Range<u32>,
}

impl Hidden {
    /// Those of its events that are among `events`, counted from the first of those.
    pub(crate) fn within(&self, events: &Range<usize>) -> Range<usize> {
        let place = |event: u32| (event as usize).clamp(events.start, events.end) - events.start;
        place(self.events.start)..place(self.events.end)
    }
}

/// An `[events, width]` table that has `value` where a candidate is hidden, and `otherwise` elsewhere.
pub(crate) fn where_hidden(
    hidden: &[Hidden],
    [events, width]: [usize; 2],
    [value, otherwise]: [f32; 2],
) -> Vec<f32> {
    let mut table = vec![otherwise; events * width];
    for each in hidden {
        let rows = each.within(&(0..events)).map(|event| event * width);
        rows.for_each(|row| table[row + each.candidate as usize] = value);
    }
    table
}

/// The weighted sum of each event's `-ln softmax(positive, logits...)[0]`, where a candidate's logit
/// is `query . row + offset`.
///
/// # Shapes
/// - queries: `[events, dim]`
/// - positives, weights: `[events, 1]`
/// - output: `[1, 1]`
pub fn softmax_cross_entropy(
    queries: Tensor<2>,
    positives: Tensor<2>,
    candidates: Candidates,
    weights: Vec<f32>,
) -> Tensor<2> {
    candidates.assert_fit(&queries, &positives, &weights);
    let Candidates { rows, offsets, mut hidden } = candidates;
    hidden.sort_unstable_by_key(|each| each.candidate);
    SoftmaxLoss { hidden, weights }.run(vec![queries, positives, rows, offsets])
}

/// Inputs: the queries, the positives, and the candidates' rows and offsets.
pub(crate) struct SoftmaxLoss {
    /// In the order of their candidates.
    pub hidden: Vec<Hidden>,
    pub weights: Vec<f32>,
}

/// One block's logits, a row for each candidate and a lane for each event.
struct Logits<'a> {
    values: Buffer,
    rows: View<'a>,
    offsets: &'a [f32],
}

impl Logits<'_> {
    /// Fills in the logits, and raises `largest` to each event's largest.
    #[inline(always)]
    fn compute<S: Simd>(
        &mut self,
        simd: S,
        queries: View,
        hidden: &[(usize, Range<usize>)],
        largest: &mut [f32],
    ) {
        let turned = &mut Buffer::stale(queries.cols * EVENTS)[..];
        transpose_rows(simd, queries, (EVENTS, |lane| lane.min(queries.rows - 1)), turned);
        let mut hidden = hidden.iter().peekable();
        for part in blocks(self.rows.rows, CANDIDATES) {
            let logits = &mut self.values[part.start * EVENTS..part.end * EVENTS];
            let target = Target::overwrite(logits, EVENTS);
            product(simd, self.rows.only_rows(part.clone()), View::new(turned, EVENTS), target);
            while let Some((row, lanes)) = hidden.next_if(|(row, _)| *row < part.end) {
                logits[(row - part.start) * EVENTS..][lanes.clone()].fill(HIDDEN);
            }
            for at in (0..EVENTS).step_by(S::LANES) {
                let mut lanes = simd.load(largest, at);
                for (logits, &offset) in
                    logits.as_chunks::<EVENTS>().0.iter().zip(&self.offsets[part.clone()])
                {
                    lanes = lanes.max(simd.load(logits, at) + offset);
                }
                lanes.store(largest, at);
            }
        }
    }

    /// Replaces each logit with `exp(logit - largest)`. Gives each event's sum of those, and adds
    /// the rows, weighted by them, to `mixed`.
    #[inline(always)]
    fn exponentiate<S: Simd>(
        &mut self,
        simd: S,
        largest: &[f32],
        mixed: &mut [f32],
    ) -> [f32; EVENTS] {
        let (mut sums, dim) = ([0.0; EVENTS], self.rows.cols);
        for part in blocks(self.rows.rows, CANDIDATES) {
            let logits = &mut self.values[part.start * EVENTS..part.end * EVENTS];
            for at in (0..EVENTS).step_by(S::LANES) {
                let (largest, mut sum) = (simd.load(largest, at), simd.splat(0.0));
                for (logits, &offset) in
                    logits.as_chunks_mut::<EVENTS>().0.iter_mut().zip(&self.offsets[part.clone()])
                {
                    let weight = (simd.load(logits, at) + offset - largest).exp_of_negative();
                    weight.store(logits, at);
                    sum = sum + weight;
                }
                (simd.load(&sums, at) + sum).store(&mut sums, at);
            }
            let weights = View::new(logits, EVENTS).block(0..part.len(), 0..mixed.len() / dim);
            product(
                simd,
                weights.transposed(),
                self.rows.only_rows(part),
                Target::accumulate(mixed, dim),
            );
        }
        sums
    }
}

impl Op for SoftmaxLoss {
    /// The loss's slope in each input. It is found while the logits exist.
    type Saved = [Matrix; 4];

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let [queries, positives, rows, offsets] = [0, 1, 2, 3].map(|n| inputs[n].clone());
        let shape @ [events, _] = [queries.dims()[0], rows.dims()[0]];
        let hidden = constant(&queries, where_hidden(&self.hidden, shape, [HIDDEN, 0.0]), shape);
        let weights = constant(&queries, self.weights.clone(), [events, 1]);
        let logits = queries.matmul(rows.transpose()) + offsets.transpose() + hidden;
        let shares = activation::log_softmax(Tensor::cat(vec![positives, logits], 1), 1);
        (shares.narrow(1, 0, 1) * weights).sum().neg().reshape([1, 1])
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        let (queries, positives, rows) = (inputs[0].view(), inputs[1].values(), inputs[2].view());
        let (dim, offsets) = (rows.cols, inputs[3].values());
        let mut logits = Logits { values: Buffer::stale(rows.rows * EVENTS), rows, offsets };
        let mut slopes = [0, 1, 2, 3].map(|n| Buffer::zeros(inputs[n].values().len()));
        let [of_queries, of_positives, of_rows, of_offsets] = &mut slopes;
        let (mut scaled, mut loss) = (Buffer::stale(EVENTS * dim), 0.0);

        let mut by_block = vec![Vec::new(); queries.rows.div_ceil(EVENTS)];
        for each in &self.hidden {
            let events = each.within(&(0..queries.rows));
            let touched = by_block[..events.end.div_ceil(EVENTS)].iter_mut().enumerate();
            for (block, hidden) in touched.skip(events.start / EVENTS) {
                let lanes = each.within(&(block * EVENTS..(block + 1) * EVENTS));
                hidden.push((each.candidate as usize, lanes));
            }
        }

        for (events, hidden) in blocks(queries.rows, EVENTS).zip(&by_block) {
            let mut largest = [0.0; EVENTS];
            largest[..events.len()].copy_from_slice(&positives[events.clone()]);
            logits.compute(simd, queries.only_rows(events.clone()), hidden, &mut largest);
            let mixed = &mut of_queries[events.start * dim..events.end * dim];
            let sums = logits.exponentiate(simd, &largest, mixed);

            // What turns each event's exponentials into its slopes.
            let mut scales = [0.0; EVENTS];
            for (lane, event) in events.clone().enumerate() {
                let (weight, below) = (self.weights[event], positives[event] - largest[lane]);
                let total = sums[lane] + below.exp();
                loss += f64::from(weight * (total.ln() - below));
                scales[lane] = weight / total;
                of_positives[event] = -scales[lane] * sums[lane];
                let (mixed, scaled) =
                    (&mut mixed[lane * dim..][..dim], &mut scaled[lane * dim..][..dim]);
                fill!(simd, mixed, |at| simd.load(mixed, at) * scales[lane]);
                fill!(simd, scaled, |at| simd.load(queries.row(event), at) * scales[lane]);
            }
            let scaled = View::new(&scaled[..events.len() * dim], dim);
            for part in blocks(rows.rows, CANDIDATES) {
                let weights = View::new(&logits.values, EVENTS).only_rows(part.clone());
                let target = Target::accumulate(&mut of_rows[part.start * dim..], dim);
                product(simd, weights.block(0..part.len(), 0..events.len()), scaled, target);
                let dots = row_dots(
                    simd,
                    part.len(),
                    (weights, |row| row),
                    (View::new(&scales, EVENTS), |_| 0),
                );
                add_scaled(simd, &mut of_offsets[part], 1.0, &dots);
            }
        }
        (Matrix::from_vec(vec![loss as f32], [1, 1]), shaped_as(inputs, slopes))
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, slopes: &Self::Saved, grad: Matrix) -> Vec<Matrix> {
        scaled_by(simd, slopes, &grad)
    }
}
