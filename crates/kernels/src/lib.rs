//! Fused differentiable ops on Burn tensors, for sequences packed end to end.
//!
//! Every activation is a matrix with one row per event, and [`Segments`] says where each sequence
//! starts and ends, so no work is spent on padding.
//!
//! Each op is defined once in ordinary tensor ops. That definition runs on any device and is the
//! oracle of the tests. For `f32` tensors a tuned kernel, forward and backward, runs in its place:
//! on the CPU with AVX-512, AVX2 or NEON chosen at run time, and on wgpu and CUDA through CubeCL.
//! Callers never know which ran.
//!
//! Like Burn's own ops, these panic when shapes do not fit.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use seqrec_kernels::{Attention, Segments};
//!
//! let x = Tensor::<2>::ones([5, 8], &Device::flex());
//! let two_sequences = Segments::from_lengths([2, 3]);
//! let mixed = Attention::new(&two_sequences, 2).apply(x.clone(), x.clone(), x);
//! assert_eq!(mixed.dims(), [5, 8]);
//! ```

// Without a backend nothing calls its tuned kernels.
#![cfg_attr(not(all(feature = "cpu", feature = "gpu")), allow(dead_code))]

mod adam;
mod attention;
mod bridge;
mod dropout;
#[cfg(feature = "cpu")]
mod flex;
mod gate;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
mod gpu;
mod host;
mod linear;
mod lookup;
mod loss;
mod matrix;
mod norm;
mod op;
mod product;
mod resident;
mod segments;
mod simd;
#[cfg(test)]
mod tests;
mod traffic;
mod window;

pub use adam::{Adam, AdamState, RowGradient};
pub use attention::{Attention, PairBuckets};
pub use dropout::{Dropout, Noise, dropout, residual};
pub use gate::prefix_gate;
pub use host::{DeviceError, all_to_host, cpu, is_cpu, to_host};
pub use linear::{Activation, linear};
pub use lookup::lookup;
pub use loss::{binary_cross_entropy, pair_scores};
pub use norm::{layer_norm, residual_norm};
pub use resident::{
    ResidentAdam, ResidentParameter, ResidentTable, ScoredRows, resident_adam, resident_table,
};
pub use segments::Segments;
pub use traffic::{Traffic, use_plain_definitions};
pub use window::{Window, WindowShape, window_embedding};
