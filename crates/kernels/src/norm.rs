//! Layer normalisation, alone or after a residual connection.

use burn::tensor::Tensor;

use crate::dropout::Dropout;
use crate::linear::add_column_sums;
use crate::matrix::{Matrix, blocks};
use crate::op::Op;
use crate::simd::{Simd, Vectors, dot, fill, total};

pub(crate) const EPSILON: f32 = 1e-5;

/// Rows that go through each pass together. A row's passes wait on one another; different rows'
/// do not, so the CPU overlaps them.
const BLOCK_ROWS: usize = 32;

/// `LN(x)`: each row at zero mean and unit variance, times `gain`, plus `bias`.
///
/// # Shapes
/// - x, output: `[rows, dim]`
/// - gain, bias: `[1, dim]`
pub fn layer_norm(x: Tensor<2>, gain: Tensor<2>, bias: Tensor<2>) -> Tensor<2> {
    NormOp(Dropout::NONE).run(vec![gain, bias, x])
}

/// `LN(x + Drop(branch))`, with the shapes of [`layer_norm`].
pub fn residual_norm(
    x: Tensor<2>,
    branch: Tensor<2>,
    dropout: Dropout,
    gain: Tensor<2>,
    bias: Tensor<2>,
) -> Tensor<2> {
    NormOp(dropout).run(vec![gain, bias, x, branch])
}

pub(crate) struct NormOp(pub Dropout);

pub(crate) struct Saved {
    /// Each row at zero mean and unit variance.
    standard: Vec<f32>,
    /// One over each row's standard deviation.
    scales: Vec<f32>,
    gain: Matrix,
    has_branch: bool,
}

impl Op for NormOp {
    type Saved = Saved;

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let mut x = inputs[2].clone();
        if let Some(branch) = inputs.get(3) {
            x = x + self.0.plain(branch.clone());
        }
        let centred = x.clone() - x.mean_dim(1);
        let deviation = (centred.clone().square().mean_dim(1) + EPSILON).sqrt();
        centred / deviation * inputs[0].clone() + inputs[1].clone()
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Saved) {
        let x = match inputs.get(3) {
            Some(branch) => self.0.add(simd, &inputs[2], branch),
            None => inputs[2].clone(),
        };
        let (x, width) = (x.view(), x.cols);
        assert!(inputs[..2].iter().all(|row| row.dims() == [1, width]), "wrong gain or bias shape");
        let (gain, bias) = (&inputs[0].values()[..width], &inputs[1].values()[..width]);
        let per_value = 1.0 / width as f32;

        let mut output = vec![0.0; x.rows * width];
        let mut standard = vec![0.0; x.rows * width];
        let mut scales = vec![0.0; x.rows];
        let mut means = [0.0; BLOCK_ROWS];
        for rows in blocks(x.rows, BLOCK_ROWS) {
            for (row, mean) in rows.clone().zip(&mut means) {
                let x = x.row(row);
                *mean = per_value * total!(simd, width, |at| simd.load(x, at));
            }
            for (row, &mean) in rows.clone().zip(&means) {
                let x = x.row(row);
                scales[row] = total!(simd, width, |at| {
                    let centred = simd.load(x, at) - mean;
                    centred * centred
                });
            }
            for scale in &mut scales[rows.clone()] {
                *scale = (per_value * *scale + EPSILON).sqrt().recip();
            }
            for (row, &mean) in rows.zip(&means) {
                let (x, scale) = (x.row(row), scales[row]);
                let standard = &mut standard[row * width..][..width];
                let out = &mut output[row * width..][..width];
                fill!(simd, out, |at| {
                    let value = (simd.load(x, at) - mean) * scale;
                    value.store(standard, at);
                    value.mul_add(simd.load(gain, at), simd.load(bias, at))
                });
            }
        }
        let (gain, has_branch) = (inputs[0].clone(), inputs.len() == 4);
        (Matrix::new(output, [x.rows, width]), Saved { standard, scales, gain, has_branch })
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, saved: &Saved, grad: Matrix) -> Vec<Matrix> {
        let (grad, width) = (grad.view(), grad.cols);
        let gain = &saved.gain.values()[..width];
        let per_value = 1.0 / width as f32;

        let mut of_x = vec![0.0; grad.rows * width];
        let (mut of_gain, mut of_bias) = (vec![0.0; width], vec![0.0; width]);
        let mut products = vec![0.0; BLOCK_ROWS * width];
        let mut means = [(0.0, 0.0); BLOCK_ROWS];
        for rows in blocks(grad.rows, BLOCK_ROWS) {
            let span = rows.start * width..rows.end * width;
            let (grads, standard) = (&grad.values[span.clone()], &saved.standard[span]);
            let products = &mut products[..grads.len()];
            fill!(simd, products, |at| simd.load(grads, at) * simd.load(standard, at));
            add_column_sums(simd, &mut of_gain, products);
            add_column_sums(simd, &mut of_bias, grads);

            for ((row, products), means) in
                rows.clone().zip(products.chunks_exact(width)).zip(&mut means)
            {
                let (mean, slope) = (dot(simd, gain, grad.row(row)), dot(simd, gain, products));
                *means = (per_value * mean, per_value * slope);
            }
            for (row, &(mean, slope)) in rows.zip(&means) {
                let (grad, scale) = (grad.row(row), saved.scales[row]);
                let standard = &saved.standard[row * width..][..width];
                let out = &mut of_x[row * width..][..width];
                fill!(simd, out, |at| {
                    let weighted = simd.load(grad, at) * simd.load(gain, at);
                    (weighted - simd.load(standard, at) * slope - mean) * scale
                });
            }
        }
        let of_x = Matrix::new(of_x, [grad.rows, width]);
        let mut grads = vec![Matrix::new(of_gain, [1, width]), Matrix::new(of_bias, [1, width])];
        if saved.has_branch {
            grads.extend([of_x.clone(), self.0.apply(simd, &of_x)]);
        } else {
            grads.push(of_x);
        }
        grads
    }
}
