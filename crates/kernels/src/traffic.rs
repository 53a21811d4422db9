//! Counting what the host asks of GPUs. Small models are bound by that, not by arithmetic.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::host::READ_BACKS;

static DEFINITIONS_ONLY: AtomicBool = AtomicBool::new(false);

/// Turns the GPU kernels off or on again for the whole process, to measure what they save.
pub fn use_plain_definitions(plain: bool) {
    DEFINITIONS_ONLY.store(plain, Ordering::Relaxed);
}

pub(crate) fn uses_plain_definitions() -> bool {
    DEFINITIONS_ONLY.load(Ordering::Relaxed)
}

/// What the whole process has asked of its devices since it began to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Kernels launched on this machine's GPUs, Burn's own included.
    pub launches: u64,
    /// Waits for values from a device other than the CPU.
    pub read_backs: u64,
}

impl Traffic {
    /// The counts so far. Launches are counted from the first call on.
    pub fn so_far() -> Self {
        Self { launches: crate::gpu::launches(), read_backs: READ_BACKS.load(Ordering::Relaxed) }
    }
}
