//! Scores of chosen table rows, and the binary loss on them.

use burn::tensor::{Tensor, activation};

use crate::buffer::Buffer;
use crate::matrix::Matrix;
use crate::op::{Op, constant, indices};
use crate::simd::{MAX_LANES, Simd, Vectors, add_scaled, fill};
use crate::transpose::row_dots;

/// The dot product of each query with its own few rows of a table.
///
/// # Shapes
/// - queries: `[events, dim]`
/// - table: `[table rows, dim]`
/// - rows: `events * count` indices, event by event
/// - output: `[events, count]`
pub fn pair_scores(queries: Tensor<2>, table: Tensor<2>, rows: Vec<u32>) -> Tensor<2> {
    let [events, dim] = queries.dims();
    let count = rows.len() / events;
    assert!(rows.len() == events * count && table.dims()[1] == dim, "shapes do not fit");
    PairScores { rows, count }.run(vec![queries, table])
}

pub(crate) struct PairScores {
    pub rows: Vec<u32>,
    pub count: usize,
}

impl Op for PairScores {
    type Saved = [Matrix; 2];

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let (queries, table) = (inputs[0].clone(), &inputs[1]);
        let [events, dim] = queries.dims();
        let rows = indices(table, self.rows.iter().map(|&row| row as usize));
        let rows = table.clone().select(0, rows).reshape([events, self.count, dim]);
        (rows * queries.reshape([events, 1, dim])).sum_dim(2).reshape([events, self.count])
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved) {
        let (queries, table) = (inputs[0].view(), inputs[1].view());
        let events = (queries, |pair| (pair as u32 / self.count as u32) as usize);
        let scores =
            row_dots(simd, self.rows.len(), events, (table, |pair| self.rows[pair] as usize));
        (Matrix::new(scores, [queries.rows, self.count]), [inputs[0].clone(), inputs[1].clone()])
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, saved: &Self::Saved, grad: Matrix) -> Vec<Matrix> {
        let (queries, table, dim) = (saved[0].view(), saved[1].view(), saved[0].cols);
        let mut of_queries = Buffer::stale(queries.rows * dim);
        let mut of_table = Buffer::zeros(table.rows * dim);
        let grad = grad.view();
        for (event, rows) in self.rows.chunks_exact(self.count).enumerate() {
            let (out, grads) = (&mut of_queries[event * dim..][..dim], grad.row(event));
            fill!(simd, out, |at| {
                let mut sum = simd.splat(0.0);
                for (&row, &grad) in rows.iter().zip(grads) {
                    sum = simd.load(table.row(row as usize), at).mul_add(simd.splat(grad), sum);
                }
                sum
            });
            for (&row, &grad) in rows.iter().zip(grads) {
                add_scaled(
                    simd,
                    &mut of_table[row as usize * dim..][..dim],
                    grad,
                    queries.row(event),
                );
            }
        }
        vec![Matrix::new(of_queries, saved[0].dims()), Matrix::new(of_table, saved[1].dims())]
    }
}

/// The weighted sum of `softplus(-score)` over the first column, the positives, and of
/// `softplus(score)` over the others.
///
/// # Shapes
/// - scores, weights: `[events, 1 + negatives]`
/// - output: `[1, 1]`
pub fn binary_cross_entropy(scores: Tensor<2>, weights: Vec<f32>) -> Tensor<2> {
    assert_eq!(scores.shape().num_elements(), weights.len(), "one weight per score");
    BinaryLoss { weights }.run(vec![scores])
}

pub(crate) struct BinaryLoss {
    pub weights: Vec<f32>,
}

/// -1 for the positive and 1 for each negative, for row after row.
fn signs(columns: usize) -> impl Iterator<Item = f32> {
    (0..columns).map(|column| if column == 0 { -1.0 } else { 1.0 }).cycle()
}

impl Op for BinaryLoss {
    /// The loss's slope in each score.
    type Saved = Matrix;

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let scores = &inputs[0];
        let [events, columns] = scores.dims();
        let signs = constant(scores, signs(columns).take(columns).collect(), [1, columns]);
        let weights = constant(scores, self.weights.clone(), [events, columns]);
        (activation::log_sigmoid(-(scores.clone() * signs)) * weights).sum().neg().reshape([1, 1])
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Matrix) {
        let (scores, count) = (&inputs[0], self.weights.len());
        // Padded to whole vectors, with no weight. The weights carry the signs.
        let [mut logits, mut slopes] = [(); 2].map(|()| Buffer::zeros(count + MAX_LANES));
        let terms = scores.values().iter().zip(&self.weights).zip(signs(scores.cols));
        for ((logit, slope), ((score, weight), sign)) in
            logits.iter_mut().zip(&mut *slopes).zip(terms)
        {
            (*logit, *slope) = (sign * score, sign * weight);
        }
        let mut loss = 0.0;
        for at in (0..count).step_by(S::LANES) {
            let (x, weight) = (simd.load(&logits, at), simd.load(&slopes, at));
            // In this form no logit overflows the exponential.
            let small = (x.abs() * -1.0).exp_of_negative();
            let softplus = (x + x.abs()) * 0.5 + small.ln_1p_of_fraction();
            loss += f64::from((weight.abs() * softplus).sum());
            (weight * x.if_at_most(0.0, small, simd.splat(1.0)) / (small + 1.0))
                .store(&mut slopes, at);
        }
        let mut output = Buffer::stale(1);
        output[0] = loss as f32;
        (Matrix::new(output, [1, 1]), Matrix::new(slopes.truncated(count), scores.dims()))
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, slopes: &Matrix, grad: Matrix) -> Vec<Matrix> {
        scaled_by(simd, std::slice::from_ref(slopes), &grad)
    }
}

/// A loss's slope in each of its inputs.
pub(crate) fn shaped_as<const N: usize>(inputs: &[Matrix], slopes: [Buffer; N]) -> [Matrix; N] {
    let mut inputs = inputs.iter();
    slopes.map(|slopes| Matrix::new(slopes, inputs.next().map_or([0; 2], Matrix::dims)))
}

/// A loss's slopes times its own gradient, which is nearly always 1.
#[inline(always)]
pub(crate) fn scaled_by<S: Simd>(simd: S, slopes: &[Matrix], grad: &Matrix) -> Vec<Matrix> {
    let (mut grads, grad) = (slopes.to_vec(), grad.values()[0]);
    for slopes in grads.iter_mut().filter(|_| grad != 1.0) {
        let (values, mut scaled) = (slopes.values(), Buffer::stale(slopes.values().len()));
        let out = &mut scaled[..];
        fill!(simd, out, |at| simd.load(values, at) * grad);
        *slopes = Matrix::new(scaled, slopes.dims());
    }
    grads
}
