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
mod bpr_max;
mod bridge;
mod buffer;
mod dropout;
#[cfg(feature = "cpu")]
mod flex;
mod gate;
#[cfg_attr(not(feature = "gpu"), path = "no_gpu.rs")]
mod gpu;
mod gru;
mod host;
mod host_tape;
mod instructions;
mod length;
mod linear;
mod lookup;
mod loss;
mod matrix;
mod multiply;
mod norm;
mod op;
mod product;
mod rank;
mod recent;
mod relu;
mod resident;
mod schedule;
mod segments;
mod silu;
mod simd;
mod softmax;
mod spare;
mod tape;
#[cfg(test)]
mod tests;
mod traffic;
mod transpose;
mod window;

pub use adam::{AdamState, RowGradient};
pub use attention::{Attention, PairBuckets};
pub use bpr_max::bpr_max;
pub use dropout::{Dropout, Noise, add, dropout, residual};
pub use gate::prefix_gate;
pub use gru::gru;
pub use host::{DeviceError, HostValues, all_to_host, cpu, is_cpu, to_host};
pub use host_tape::on_tape;
pub use instructions::Instructions;
pub use length::with_length;
pub use linear::{Activation, linear};
pub use lookup::{lookup, side_by_side, weighted_lookup};
pub use loss::{binary_cross_entropy, pair_scores};
pub use multiply::multiply;
pub use norm::{layer_norm, residual_norm};
pub use rank::{RankedTable, ScoredRows, ranked_table};
pub use recent::{recent_max, recent_rows, weighted_sums};
pub use relu::relu;
pub use resident::{LossAndGradients, ResidentAdam, ResidentParameter, resident_adam};
pub use schedule::{Adam, Schedule};
pub use segments::Segments;
pub use silu::{silu, silu_gate};
pub use softmax::{Candidates, Hidden, softmax_cross_entropy};
pub use tape::{constant, is_tracked};
pub use traffic::{Traffic, use_plain_definitions};
pub use window::{Window, WindowShape, window_embedding};
