//! The BPR-max loss of Hidasi and Karatzoglou (CIKM 2018), against candidates that events share.

use burn::tensor::{Tensor, activation};

use crate::buffer::Buffer;
use crate::loss::{scaled_by, shaped_as};
use crate::matrix::{Matrix, View, blocks};
use crate::op::{Op, constant};
use crate::product::{Target, product};
use crate::simd::{MAX_LANES, Simd, Vector, Vectors, add_scaled};
use crate::softmax::{Candidates, Hidden, where_hidden};
use crate::transpose::{space_to_transpose, transposed};

/// The events whose scores exist together.
const EVENTS: usize = 24;
/// No score is under minus this.
const ELU: f32 = 0.5;
/// Keeps a logarithm and a quotient finite.
const TINY: f32 = 1e-18;

/// The weighted sum, over events, of `-ln(sum a sigmoid(p - r)) + penalty * sum a r^2`.
///
/// The sums run over the candidates that compete. `p` is the positive and `r` a candidate's
/// `query . row + offset`, both after an ELU with a floor of -0.5, and `a` is the softmax of `r`.
/// An event that has no such candidate adds nothing.
///
/// # Shapes
/// - queries: `[events, dim]`
/// - positives, weights: `[events, 1]`
/// - output: `[1, 1]`
pub fn bpr_max(
    queries: Tensor<2>,
    positives: Tensor<2>,
    candidates: Candidates,
    weights: Vec<f32>,
    penalty: f32,
) -> Tensor<2> {
    candidates.assert_fit(&queries, &positives, &weights);
    let Candidates { rows, offsets, hidden } = candidates;
    BprMax { hidden, weights, penalty }.run(vec![queries, positives, rows, offsets])
}

/// Inputs: the queries, the positives, and the candidates' rows and offsets.
pub(crate) struct BprMax {
    hidden: Vec<Hidden>,
    weights: Vec<f32>,
    penalty: f32,
}

#[inline(always)]
fn elu<S: Simd>(x: Vector<S>) -> Vector<S> {
    x.if_at_most(0.0, (x.exp_of_negative() - 1.0) * ELU, x)
}

/// The ELU's slope, from its result.
#[inline(always)]
fn elu_slope<S: Simd>(result: Vector<S>) -> Vector<S> {
    result.if_at_most(0.0, result + ELU, result.simd.splat(1.0))
}

impl BprMax {
    /// One event's loss and its slope in the positive. `scores` become their own slopes, and
    /// `shares`, which come as 1 for a candidate that competes and 0 otherwise, are used up.
    #[inline(always)]
    fn of_event<S: Simd>(
        &self,
        simd: S,
        (positive, weight): (f32, f32),
        [scores, shares, wins]: [&mut [f32]; 3],
    ) -> (f32, f32) {
        let (one, positive) = (simd.splat(1.0), elu(simd.splat(positive)));
        let places = (0..scores.len()).step_by(S::LANES);
        let mut largest = simd.splat(-ELU);
        for at in places.clone() {
            let score = elu(simd.load(scores, at));
            score.store(scores, at);
            largest = largest.max(simd.load(shares, at).if_at_most(0.0, largest, score));
        }
        let largest = simd.reduce_max_f32s(largest.lanes);

        let [mut total, mut won, mut doubt, mut squares] = [simd.splat(0.0); 4];
        for at in places.clone() {
            let (score, competes) = (simd.load(scores, at), simd.load(shares, at));
            let share = competes.if_at_most(0.0, competes, (score - largest).exp_of_negative());
            let win = (positive - score).sigmoid();
            share.store(shares, at);
            win.store(wins, at);
            total = total + share;
            won = share.mul_add(win, won);
            doubt = (share * win).mul_add(one - win, doubt);
            squares = (share * score).mul_add(score, squares);
        }
        let total = total.sum();
        let (weight, scale) = if total == 0.0 { (0.0, 0.0) } else { (weight, total.recip()) };
        let (won, squares) = (won.sum() * scale, squares.sum() * scale);

        let per_win = (won + TINY).recip();
        for at in places {
            let (score, win) = (simd.load(scores, at), simd.load(wins, at));
            let ranking = (simd.splat(won) - win * win) * per_win;
            let size = (score * (score + 2.0) - squares) * self.penalty;
            let slope = simd.load(shares, at) * (weight * scale) * (ranking + size);
            (slope * elu_slope(score)).store(scores, at);
        }
        let of_positive = -(doubt * elu_slope(positive)).sum() * scale * per_win;
        (weight * (per_win.ln() + self.penalty * squares), weight * of_positive)
    }
}

impl Op for BprMax {
    /// The loss's slope in each input. It is found while the scores exist.
    type Saved = [Matrix; 4];

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let [queries, positives, rows, offsets] = [0, 1, 2, 3].map(|n| inputs[n].clone());
        let shape @ [events, count] = [queries.dims()[0], rows.dims()[0]];
        let hidden = where_hidden(&self.hidden, shape, [-1e4, 0.0]);
        let weights = hidden.chunks(count).zip(&self.weights);
        let weights = weights.map(|(hidden, weight)| weight * f32::from(hidden.contains(&0.0)));
        let weights = constant(&queries, weights.collect(), [events, 1]);
        let hidden = constant(&queries, hidden, shape);

        let scores = queries.matmul(rows.transpose()) + offsets.transpose();
        let [positives, scores] = [positives, scores].map(|x| activation::elu(x, ELU.into()));
        let shares = activation::softmax(scores.clone() + hidden, 1);
        let won = (shares.clone() * activation::sigmoid(positives - scores.clone())).sum_dim(1);
        let squares = (shares * scores.square()).sum_dim(1);
        ((squares * self.penalty - (won + TINY).log()) * weights).sum().reshape([1, 1])
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        let (queries, positives, rows) = (inputs[0].view(), inputs[1].values(), inputs[2].view());
        let (count, dim, width) = (rows.rows, rows.cols, rows.rows.next_multiple_of(MAX_LANES));
        let mut space = space_to_transpose([count, dim]);
        let turned = transposed(simd, rows, &mut space);
        let mut shares = where_hidden(&self.hidden, [queries.rows, width], [0.0, 1.0]);
        let (mut scores, mut wins) = (Buffer::zeros(EVENTS * width), Buffer::stale(width));
        let mut slopes = [0, 1, 2, 3].map(|n| Buffer::zeros(inputs[n].values().len()));
        let [of_queries, of_positives, of_rows, of_offsets] = &mut slopes;

        let mut loss = 0.0;
        for events in blocks(queries.rows, EVENTS) {
            let block = queries.only_rows(events.clone());
            let target = Target::overwrite(&mut scores, width).plus_row(Some(inputs[3].values()));
            product(simd, block, turned, target);
            for (event, scores) in events.clone().zip(scores.chunks_exact_mut(width)) {
                let shares = &mut shares[event * width..][..width];
                shares[count..].fill(0.0);
                let own = (positives[event], self.weights[event]);
                let (term, slope) = self.of_event(simd, own, [scores, shares, &mut wins]);
                loss += f64::from(term);
                of_positives[event] = slope;
                add_scaled(simd, of_offsets, 1.0, scores);
            }
            let of_scores = View::new(&scores, width).block(0..events.len(), 0..count);
            let target = Target::overwrite(&mut of_queries[events.start * dim..], dim);
            product(simd, of_scores, rows, target);
            product(simd, of_scores.transposed(), block, Target::accumulate(of_rows, dim));
        }
        (Matrix::from_vec(vec![loss as f32], [1, 1]), shaped_as(inputs, slopes))
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, slopes: &Self::Saved, grad: Matrix) -> Vec<Matrix> {
        scaled_by(simd, slopes, &grad)
    }
}
