//! Layer normalisation, alone or after a residual connection.

use burn::tensor::Tensor;

use crate::buffer::Buffer;
use crate::dropout::Dropout;
use crate::matrix::{Matrix, blocks};
use crate::op::Op;
use crate::simd::{MAX_LANES, Simd, Vectors, fill, fitted};
use crate::transpose::{RowGroup, totals};

pub(crate) const EPSILON: f32 = 1e-5;

/// `LN(x)`: each row at zero mean and unit variance, times `gain`, plus `bias`.
///
/// # Shapes
/// - x, output: `[rows, dim]`
/// - gain, bias: `[1, dim]`
pub fn layer_norm(x: Tensor<2>, gain: Tensor<2>, bias: Tensor<2>) -> Tensor<2> {
    NormOp(Dropout::NONE).checked(vec![gain, bias, x])
}

/// `LN(x + Drop(branch))`, with the shapes of [`layer_norm`].
pub fn residual_norm(
    x: Tensor<2>,
    branch: Tensor<2>,
    dropout: Dropout,
    gain: Tensor<2>,
    bias: Tensor<2>,
) -> Tensor<2> {
    NormOp(dropout).checked(vec![gain, bias, x, branch])
}

pub(crate) struct NormOp(pub Dropout);

impl NormOp {
    fn checked(self, inputs: Vec<Tensor<2>>) -> Tensor<2> {
        let shape @ [_, dim] = inputs[2].dims();
        assert!(inputs[..2].iter().all(|row| row.dims() == [1, dim]), "wrong gain or bias shape");
        assert!(inputs[2..].iter().all(|x| x.dims() == shape), "a branch must keep the shape");
        self.run(inputs)
    }
}

pub(crate) struct Saved {
    /// What was normalised.
    x: Matrix,
    means: Buffer,
    /// One over each row's standard deviation.
    scales: Buffer,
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
        let (rows, width) = (x.view(), x.cols);
        let (gain, bias) = (&inputs[0].values()[..width], &inputs[1].values()[..width]);
        let per_value = 1.0 / width as f32;

        let mut output = Buffer::stale(x.rows * width);
        let [mut means, mut scales] = [(); 2].map(|()| Buffer::stale(x.rows + MAX_LANES));
        fitted!(simd, width, |_last, lanes| {
            for group in blocks(x.rows, lanes) {
                let x = RowGroup::new(simd, rows, group.clone(), |row| row);
                let means = &mut means[group.start..][..lanes];
                (totals!(simd, width, |lane, at| x.load(lane, at)) * per_value).store(means, 0);
                let squares = totals!(simd, width, |lane, at| {
                    let centred = x.load(lane, at) - means[lane];
                    centred * centred
                });
                (simd.splat(1.0) / (squares * per_value + EPSILON).sqrt())
                    .store(&mut scales, group.start);
                for (row, &mut mean) in group.zip(means) {
                    let (x, scale) = (&rows.row(row)[..width], scales[row]);
                    let out = &mut output[row * width..][..width];
                    fill!(simd, out, |at| {
                        let standard = (simd.load(x, at) - mean) * scale;
                        standard.mul_add(simd.load(gain, at), simd.load(bias, at))
                    });
                }
            }
        });
        let (gain, has_branch) = (inputs[0].clone(), inputs.len() == 4);
        (Matrix::new(output, x.dims()), Saved { x, means, scales, gain, has_branch })
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, saved: &Saved, grad: Matrix) -> Vec<Matrix> {
        let (inputs, grads, width) = (saved.x.view(), grad.view(), grad.cols);
        let gain = &saved.gain.values()[..width];
        let per_value = 1.0 / width as f32;

        let mut of_x = Buffer::stale(grads.rows * width);
        let [mut of_gain, mut of_bias] = [(); 2].map(|()| Buffer::zeros(width));
        let [mut shifts, mut slopes] = [[0.0; MAX_LANES]; 2];
        fitted!(simd, width, |last, lanes| {
            for group in blocks(grads.rows, lanes) {
                let x = RowGroup::new(simd, inputs, group.clone(), |row| row);
                let grad = RowGroup::new(simd, grads, group.clone(), |row| row);
                let means = &saved.means[group.start..][..lanes];
                let scales = &saved.scales[group.start..][..lanes];
                let sums =
                    totals!(simd, width, |lane, at| grad.load(lane, at) * simd.load(gain, at));
                (sums * per_value).store(&mut shifts, 0);
                let sums = totals!(simd, width, |lane, at| {
                    grad.load(lane, at) * simd.load(gain, at) * (x.load(lane, at) - means[lane])
                });
                (sums * simd.load(scales, 0) * per_value).store(&mut slopes, 0);

                // The last vector overlaps the one before, so its sums start from the old values.
                let last_sums = [simd.load(&of_gain, last), simd.load(&of_bias, last)];
                let out = &mut of_x[group.start * width..];
                for at in blocks(width, lanes).map(|cols| cols.end - lanes) {
                    let [mut for_gain, mut for_bias] = match at == last {
                        true => last_sums,
                        false => [simd.load(&of_gain, at), simd.load(&of_bias, at)],
                    };
                    for lane in 0..group.len().min(lanes) {
                        let standard = (x.load(lane, at) - means[lane]) * scales[lane];
                        let grad = grad.load(lane, at);
                        (for_gain, for_bias) = (grad.mul_add(standard, for_gain), for_bias + grad);
                        let centred = grad * simd.load(gain, at) - shifts[lane];
                        ((centred - standard * slopes[lane]) * scales[lane])
                            .store(out, lane * width + at);
                    }
                    for_gain.store(&mut of_gain, at);
                    for_bias.store(&mut of_bias, at);
                }
            }
        });
        let of_x = Matrix::new(of_x, grad.dims());
        let mut grads = vec![Matrix::new(of_gain, [1, width]), Matrix::new(of_bias, [1, width])];
        if saved.has_branch {
            grads.extend([of_x.clone(), self.0.apply(simd, &of_x)]);
        } else {
            grads.push(of_x);
        }
        grads
    }
}
