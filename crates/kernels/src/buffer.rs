//! The memory of the CPU kernels.
//!
//! A step makes and frees hundreds of buffers. Clearing each takes a twentieth of its time, and the
//! system's allocator hands such sizes back to the kernel and pays for the page faults again. So a
//! freed buffer goes back to the thread that made it, which thereby keeps its own peak until it ends.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn_std::{AccessError, AccessPolicy, AllocationController, AllocationProperty, Bytes};
use bytemuck::{Pod, Zeroable};

/// The values in a cache line.
pub(crate) const LINE: usize = 16;

/// Buffers of up to 4 MB are kept. Larger ones are rare, and not worth their memory.
const CLASSES: usize = 17;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f32; LINE]);

/// Free buffers, by the logarithm of their number of lines. The latest is the likeliest to be cached.
#[derive(Default)]
struct Pool(Mutex<[Vec<Box<[Line]>>; CLASSES]>);

impl Pool {
    fn free(&self) -> MutexGuard<'_, [Vec<Box<[Line]>>; CLASSES]> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

thread_local! {
    static POOL: Arc<Pool> = Arc::default();
}

/// Values that start on a cache line.
pub(crate) struct Buffer {
    lines: Box<[Line]>,
    len: usize,
    home: Option<Arc<Pool>>,
}

impl Buffer {
    /// `len` values that are left over from earlier work, and are to be overwritten.
    pub fn stale(len: usize) -> Self {
        let needed = len.div_ceil(LINE);
        let class = needed.next_power_of_two().ilog2() as usize;
        let home = (class < CLASSES).then(|| POOL.with(Arc::clone));
        let lines = match &home {
            Some(pool) => {
                let kept = pool.free()[class].pop();
                kept.unwrap_or_else(|| bytemuck::zeroed_slice_box(1 << class))
            }
            None => bytemuck::zeroed_slice_box(needed),
        };
        let buffer = Self { lines, len, home };
        // So that a kernel whose result depends on leftovers fails its tests.
        if cfg!(test) { buffer.filled(f32::NAN) } else { buffer }
    }

    pub fn zeros(len: usize) -> Self {
        Self::stale(len).filled(0.0)
    }

    /// The first `len` values.
    pub fn truncated(mut self, len: usize) -> Self {
        self.len = self.len.min(len);
        self
    }

    fn filled(mut self, value: f32) -> Self {
        self.fill(value);
        self
    }

    pub fn into_bytes(self) -> Bytes {
        let len = size_of_val(&*self);
        // SAFETY: the controller's memory is these `len` bytes, and a buffer is always initialised.
        unsafe { Bytes::from_controller(Box::new(self), len) }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = &self.home {
            let lines = std::mem::take(&mut self.lines);
            pool.free()[lines.len().ilog2() as usize].push(lines);
        }
    }
}

impl AllocationController for Buffer {
    fn alloc_align(&self) -> usize {
        // Burn's copies take on this alignment, and it allows no more.
        align_of::<u128>()
    }

    fn property(&self) -> AllocationProperty {
        AllocationProperty::Native
    }

    unsafe fn memory_mut(
        &mut self,
        _: AccessPolicy,
    ) -> Result<&mut [MaybeUninit<u8>], AccessError> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(self);
        // SAFETY: the layouts are the same, and the caller promises to write initialised bytes only.
        Ok(unsafe { &mut *(std::ptr::from_mut(bytes) as *mut [MaybeUninit<u8>]) })
    }

    fn memory(&self, _: AccessPolicy) -> Result<&[MaybeUninit<u8>], AccessError> {
        let bytes: &[u8] = bytemuck::cast_slice(self);
        // SAFETY: the layouts are the same, and nothing is written.
        Ok(unsafe { &*(std::ptr::from_ref(bytes) as *const [MaybeUninit<u8>]) })
    }
}

/// Asks for `values` to be brought into the cache, and does not wait for them.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(values) + size_of::<Line>() - 1).step_by(size_of::<Line>()) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 CPU has this instruction, and it never faults.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(values.as_ptr().cast::<i8>().wrapping_add(offset)) }
    }
    // Stable Rust has no such hint for other CPUs.
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}
