//! What every op provides, and the choice between its definition and its kernels.

use burn::tensor::{DType, Int, Tensor, TensorData};

use crate::gpu;
use crate::host::is_cpu;
use crate::matrix::Matrix;
use crate::simd::Simd;

/// A differentiable function of some matrices.
///
/// `forward` and `backward` are the CPU kernel, and must be `#[inline(always)]`; see [`crate::simd`].
pub(crate) trait Op: gpu::Kernel + Send + Sync + 'static {
    /// What the forward kernel leaves for the backward one.
    type Saved: Send + Sync + 'static;

    /// The op in ordinary tensor ops.
    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2>;

    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, Self::Saved);

    /// The gradient of each input, in order.
    fn backward<S: Simd>(&self, simd: S, saved: &Self::Saved, grad: Matrix) -> Vec<Matrix>;

    fn run(self, inputs: Vec<Tensor<2>>) -> Tensor<2>
    where
        Self: Sized,
    {
        #[cfg(feature = "cpu")]
        if inputs.iter().all(has_cpu_kernel) {
            return crate::flex::run(self, inputs);
        }
        #[cfg(feature = "gpu")]
        if inputs.iter().all(gpu::has_kernel) {
            return if self.is_covered() {
                gpu::run(self, inputs)
            } else {
                gpu::run_plain(self, inputs)
            };
        }
        self.plain(&inputs)
    }
}

/// Whether the CPU kernels can read this tensor.
pub(crate) fn has_cpu_kernel(tensor: &Tensor<2>) -> bool {
    tensor.dtype() == DType::F32 && !tensor.dims().contains(&0) && is_cpu(&tensor.device())
}

/// Host values as a tensor with the device and precision of `like`.
pub(crate) fn constant<const D: usize>(
    like: &Tensor<2>,
    values: Vec<f32>,
    shape: [usize; D],
) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values, shape), (&like.device(), like.dtype()))
}

/// Host indices as a tensor on the device of `like`.
pub(crate) fn indices(like: &Tensor<2>, values: impl Iterator<Item = usize>) -> Tensor<1, Int> {
    let values: Vec<i32> = values.map(|index| index as i32).collect();
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), &like.device())
}
