//! The tape on the CPU.

use std::sync::{Arc, Weak};

use burn::tensor::{Bytes, Tensor};

use crate::DeviceError;
use crate::dropout::sum;
use crate::host::{HostValues, to_matrix};
use crate::matrix::Matrix;
use crate::tape::{Taped, differentiate};

impl Taped for Matrix {
    type Address = *const Bytes;
    /// This lets the values be freed.
    type Guard = Weak<Bytes>;
    type Gradient = Self;

    fn of_tensor(tensor: Tensor<2>) -> Option<Self> {
        to_matrix(tensor).ok()
    }

    fn address(&self) -> Self::Address {
        Arc::as_ptr(&self.bytes)
    }

    fn guard(&self) -> Self::Guard {
        Arc::downgrade(&self.bytes)
    }

    fn dims(&self) -> [usize; 2] {
        Self::dims(self)
    }

    fn shaped(gradient: Self, [rows, cols]: [usize; 2]) -> Self {
        Self { rows, cols, ..gradient }
    }

    fn sum(a: Self, b: Self, dims: [usize; 2]) -> Self {
        sum(Self::shaped(a, dims), Self::shaped(b, dims))
    }
}

/// The number that `compute` returns as a `[1, 1]` tensor, and its gradient in each of `leaves` that
/// it depends on. The tensors are `f32`, on the CPU, and outside Burn's autodiff.
///
/// # Panics
/// If an input of a fused op is neither a leaf, a [`crate::constant`] nor the output of a fused op.
pub fn on_tape(
    leaves: &[Tensor<2>],
    compute: impl FnOnce() -> Tensor<2>,
) -> Result<(f32, Vec<Option<HostValues>>), DeviceError> {
    let leaves: Vec<_> = leaves.iter().cloned().map(to_matrix).collect::<Result<_, _>>()?;
    let (result, grads) = differentiate(&leaves, Matrix::from_vec(vec![1.0], [1, 1]), compute);
    Ok((result.values()[0], grads.into_iter().map(|grad| grad.map(HostValues)).collect()))
}
