//! Which vector instructions the CPU kernels use.

use std::sync::atomic::{AtomicU8, Ordering};

use pulp::{Arch, WithSimd};

static LIMIT: AtomicU8 = AtomicU8::new(Instructions::Widest as u8);

/// A limit on the instructions. Results differ in their rounding from one set to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instructions {
    /// The widest that the CPU has: AVX-512, AVX2 or NEON.
    Widest,
    /// No AVX-512.
    Avx2,
    /// Only what every CPU of the target has.
    Portable,
}

impl Instructions {
    /// Sets the limit for the whole process. Call it before any work, and never during a step.
    pub fn set(self) {
        LIMIT.store(self as u8, Ordering::Relaxed);
    }
}

/// Runs `kernel` with the widest instructions that are allowed.
pub(crate) fn dispatch<K: WithSimd>(kernel: K) -> K::Output {
    #[cfg(test)]
    if let Some(arch) = crate::tests::forced_arch() {
        return arch.dispatch(kernel);
    }
    let limit = LIMIT.load(Ordering::Relaxed);
    let arch = match Arch::new() {
        _ if limit == Instructions::Portable as u8 => Arch::Scalar,
        #[cfg(target_arch = "x86_64")]
        Arch::V4(simd) if limit == Instructions::Avx2 as u8 => Arch::V3(*simd),
        widest => widest,
    };
    arch.dispatch(kernel)
}
