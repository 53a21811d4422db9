//! A linear layer with its activation and dropout.

use burn::tensor::{Tensor, activation};

use crate::buffer::Buffer;
use crate::dropout::Dropout;
use crate::matrix::{Matrix, View, blocks};
use crate::op::Op;
use crate::simd::{Simd, Vector, Vectors, fill};
use crate::spare::{Affine, add_transposed_product};
use crate::transpose::{space_to_transpose, transposed};

/// Rows that are finished together, while they are in the first-level cache.
const BLOCK_ROWS: usize = 96;

/// The function that follows a linear layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activation {
    /// Nothing.
    Identity,
    /// `max(y, 0)`.
    Relu,
    /// `y` if it is positive, otherwise `exp(y) - 1`.
    Elu,
}

impl Activation {
    #[inline(always)]
    pub(crate) fn apply<S: Simd>(self, y: Vector<S>) -> Vector<S> {
        match self {
            Self::Identity => y,
            Self::Relu => y.if_at_most(0.0, y.simd.splat(0.0), y),
            Self::Elu => y.if_at_most(0.0, y.exp_of_negative() - 1.0, y),
        }
    }

    /// The gradient before the activation, from its result and the gradient after it.
    #[inline(always)]
    pub(crate) fn backward<S: Simd>(self, result: Vector<S>, grad: Vector<S>) -> Vector<S> {
        match self {
            Self::Identity => grad,
            Self::Relu => result.if_at_most(0.0, grad.simd.splat(0.0), grad),
            Self::Elu => result.if_at_most(0.0, grad * (result + 1.0), grad),
        }
    }
}

/// `Drop(activation(x weight + bias))`.
///
/// # Shapes
/// - x: `[rows, inputs]`
/// - weight: `[inputs, outputs]`
/// - bias: `[1, outputs]`
/// - output: `[rows, outputs]`
pub fn linear(
    x: Tensor<2>,
    weight: Tensor<2>,
    bias: Option<Tensor<2>>,
    activation: Activation,
    dropout: Dropout,
) -> Tensor<2> {
    let [inputs, outputs] = weight.dims();
    assert_eq!(x.dims()[1], inputs, "the input's width must be the weight's height");
    assert!(bias.as_ref().is_none_or(|bias| bias.dims() == [1, outputs]), "wrong bias shape");
    let has_bias = bias.is_some();
    LinearOp { activation, dropout, has_bias }.run([x, weight].into_iter().chain(bias).collect())
}

pub(crate) struct LinearOp {
    pub activation: Activation,
    pub dropout: Dropout,
    pub has_bias: bool,
}

impl LinearOp {
    pub fn is_affine(&self) -> bool {
        self.activation == Activation::Identity && !self.dropout.is_active()
    }
}

pub(crate) struct Saved {
    x: Matrix,
    weight: Matrix,
    /// Kept only where an activation or dropout has to be undone.
    output: Option<Matrix>,
}

impl Op for LinearOp {
    type Saved = Saved;

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        let mut y = inputs[0].clone().matmul(inputs[1].clone());
        if self.has_bias {
            y = y + inputs[2].clone();
        }
        self.dropout.plain(match self.activation {
            Activation::Identity => y,
            Activation::Relu => activation::relu(y),
            Activation::Elu => activation::elu(y, 1.0),
        })
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Saved) {
        let (x, weight) = (inputs[0].view(), inputs[1].view());
        let (affine, width) =
            (Affine::new(simd, weight, inputs.get(2).map(Matrix::values)), weight.cols);
        // With room for a last whole vector: narrower ones round differently, and which values met
        // them would depend on the batch.
        let mut output = Buffer::stale(x.rows * width + S::LANES);
        for rows in blocks(x.rows, BLOCK_ROWS) {
            let out = &mut output[rows.start * width..];
            affine.apply(simd, x.only_rows(rows.clone()), out);
            if !self.is_affine() {
                let mask = self.dropout.mask_at(rows.start, width);
                for at in (0..rows.len() * width).step_by(S::LANES) {
                    mask.apply(self.activation.apply(simd.load(out, at)), at).store(out, at);
                }
            }
        }
        let output = Matrix::new(output.truncated(x.rows * width), [x.rows, width]);
        let kept = (!self.is_affine()).then(|| output.clone());
        (output, Saved { x: inputs[0].clone(), weight: inputs[1].clone(), output: kept })
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, saved: &Saved, grad: Matrix) -> Vec<Matrix> {
        let (x, grad) = (saved.x.view(), grad.values());
        let output = saved.output.as_ref().map(Matrix::values);
        let [inputs, width] = saved.weight.dims();
        let mut space = space_to_transpose([inputs, width]);
        let transposed = Affine::new(simd, transposed(simd, saved.weight.view(), &mut space), None);

        let mut of_x = Buffer::stale(x.rows * inputs);
        let (mut of_weight, mut of_bias) = (Buffer::zeros(inputs * width), Buffer::zeros(width));
        let mut scratch = Buffer::stale(output.map_or(0, |_| BLOCK_ROWS * width));
        for rows in blocks(x.rows, BLOCK_ROWS) {
            let span = rows.start * width..rows.end * width;
            let mut grad = &grad[span.clone()];
            if let Some(output) = output {
                let (output, inner) = (&output[span], &mut scratch[..grad.len()]);
                let mask = self.dropout.mask_at(rows.start, width);
                fill!(simd, inner, |at| {
                    let result = simd.load(output, at) * self.dropout.keep_rate();
                    self.activation.backward(result, mask.apply(simd.load(grad, at), at))
                });
                grad = inner;
            }
            let grad = View::new(grad, width);
            transposed.apply(simd, grad, &mut of_x[rows.start * inputs..]);
            add_transposed_product(simd, x.only_rows(rows), grad, &mut of_weight);
            if self.has_bias {
                add_column_sums(simd, &mut of_bias, grad.values);
            }
        }
        vec![
            Matrix::new(of_x, saved.x.dims()),
            Matrix::new(of_weight, saved.weight.dims()),
            Matrix::new(of_bias, [1, width]),
        ]
    }
}

/// Adds every row of `rows` to `sums`.
#[inline(always)]
fn add_column_sums<S: Simd>(simd: S, sums: &mut [f32], rows: &[f32]) {
    let width = sums.len();
    fill!(simd, sums, |at| {
        let mut sum = simd.load(sums, at);
        for row in rows.chunks_exact(width) {
            sum = sum + simd.load(row, at);
        }
        sum
    });
}
