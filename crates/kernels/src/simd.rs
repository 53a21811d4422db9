//! One vector type over every instruction set, so that each kernel is written once.
//!
//! Code that takes a [`Simd`] token must be inlined into [`dispatch`]: only there may the compiler
//! use the wide instructions. That is why loops over vectors are macros and not closures.
//!
//! A row whose width is no multiple of the vector's ends with a vector that overlaps the one
//! before it. Masked stores would do the same job, but are very slow on AMD. A row that is
//! narrower than one vector runs the same code with vectors of one lane.

use std::ops::{Add, Div, Mul, Sub};

pub(crate) use pulp::{Simd, WithSimd};

pub(crate) use crate::instructions::dispatch;

/// The lanes of the widest vector, AVX-512's.
pub(crate) const MAX_LANES: usize = 16;

/// As many `f32` as one register holds.
#[derive(Clone, Copy)]
pub(crate) struct Vector<S: Simd> {
    pub simd: S,
    pub lanes: S::f32s,
}

/// Ways to make a [`Vector`].
pub(crate) trait Vectors: Simd {
    const LANES: usize = Self::F32_LANES;

    #[inline(always)]
    fn vector(self, lanes: Self::f32s) -> Vector<Self> {
        Vector { simd: self, lanes }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Vector<Self> {
        self.vector(self.splat_f32s(value))
    }

    /// The values from `at` on.
    #[inline(always)]
    fn load(self, row: &[f32], at: usize) -> Vector<Self> {
        self.vector(first_lanes(&row[at..at + Self::LANES]))
    }

    /// `start`, `start + 1`, and so on.
    #[inline(always)]
    fn counting_from(self, start: u32) -> Self::u32s {
        const COUNT: [u32; MAX_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        self.add_u32s(first_lanes(&COUNT), self.splat_u32s(start))
    }

    /// `inside` in the first `count` lanes and `outside` in the others.
    #[inline(always)]
    fn first(self, count: usize, inside: Vector<Self>, outside: Vector<Self>) -> Vector<Self> {
        let lane = self.transmute_i32s_u32s(self.counting_from(0));
        let mask = self.greater_than_i32s(self.splat_i32s(count as i32), lane);
        self.vector(self.select_f32s(mask, inside.lanes, outside.lanes))
    }
}

impl<S: Simd> Vectors for S {}

#[inline(always)]
fn first_lanes<T: bytemuck::Pod, V: bytemuck::Pod>(values: &[T]) -> V {
    bytemuck::pod_read_unaligned(&bytemuck::cast_slice(values)[..size_of::<V>()])
}

impl<S: Simd> Vector<S> {
    /// Writes the lanes from `at` on.
    #[inline(always)]
    pub fn store(self, row: &mut [f32], at: usize) {
        row[at..at + S::LANES].copy_from_slice(bytemuck::cast_slice(&[self.lanes]));
    }

    /// `self * factor + addend`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.simd.vector(self.simd.mul_add_e_f32s(self.lanes, factor.lanes, addend.lanes))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.simd.vector(self.simd.max_f32s(self.lanes, other.lanes))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.simd.vector(self.simd.abs_f32s(self.lanes))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.simd.vector(self.simd.sqrt_f32s(self.lanes))
    }

    /// `yes` where `self <= bound`, and `no` elsewhere, NaN included.
    #[inline(always)]
    pub fn if_at_most(self, bound: f32, yes: Self, no: Self) -> Self {
        let mask = self.simd.less_than_or_equal_f32s(self.lanes, self.simd.splat_f32s(bound));
        self.simd.vector(self.simd.select_f32s(mask, yes.lanes, no.lanes))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.simd.reduce_sum_f32s(self.lanes)
    }

    /// `1 / (1 + exp(-self))`.
    #[inline(always)]
    pub fn sigmoid(self) -> Self {
        let small = (self.simd.splat(0.0) - self.abs()).exp_of_negative();
        self.if_at_most(0.0, small, self.simd.splat(1.0)) / (small + 1.0)
    }

    /// `self * sigmoid(self)`, and its slope.
    #[inline(always)]
    pub fn silu(self) -> [Self; 2] {
        let sigmoid = self.sigmoid();
        let value = self * sigmoid;
        [value, value + sigmoid - value * sigmoid]
    }

    /// `ln(1 + self)` for `self` from 0 to 1, to about 2e-7 of the result.
    #[inline(always)]
    pub fn ln_1p_of_fraction(self) -> Self {
        // Twice the series of `atanh(x / (2 + x))`.
        let ratio = self / (self + 2.0);
        let mut series = self.simd.splat(2.0 / 13.0);
        for power in [11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
            series = series.mul_add(ratio * ratio, self.simd.splat(2.0 / power));
        }
        series * ratio
    }

    /// `exp(self)` for `self <= 0`, to about 3e-7 of the result.
    #[inline(always)]
    pub fn exp_of_negative(self) -> Self {
        // Smaller results would add nothing to a sum, and subnormal numbers are slow.
        const FLOOR: f32 = -60.0;
        // Adding this rounds to a whole number and leaves it, biased as an exponent, in the low bits.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        let simd = self.simd;
        let x = self.if_at_most(FLOOR, simd.splat(FLOOR), self);
        let biased = x.mul_add(simd.splat(std::f32::consts::LOG2_E), simd.splat(ROUNDER));
        let rest = (biased - ROUNDER).mul_add(simd.splat(-std::f32::consts::LN_2), x);
        let mut series = simd.splat(1.0 / 720.0);
        for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
            series = series.mul_add(rest, simd.splat(coefficient));
        }
        let exponent = simd.transmute_u32s_f32s(biased.lanes);
        let power_of_two = simd.wrapping_dyn_shl_u32s(exponent, simd.splat_u32s(23));
        series * simd.vector(simd.transmute_f32s_u32s(power_of_two))
    }
}

macro_rules! arithmetic {
    ($($Trait:ident $method:ident $lanewise:ident),*) => {$(
        impl<S: Simd> $Trait for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.simd.vector(self.simd.$lanewise(self.lanes, other.lanes))
            }
        }
        impl<S: Simd> $Trait<f32> for Vector<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.simd.splat(other))
            }
        }
    )*};
}
arithmetic!(Add add add_f32s, Sub sub sub_f32s, Mul mul mul_f32s, Div div div_f32s);

#[inline(always)]
pub(crate) fn lanes<S: Simd>(_: S) -> usize {
    S::LANES
}

/// `fitted!(simd, width, |last, lanes| ...)` runs code on a row that is not empty, with `simd`
/// rebound to vectors that fit it. `last` is where the last, possibly overlapping, one starts.
macro_rules! fitted {
    ($simd:ident, $width:expr, |$last:ident, $lanes:ident| $body:expr) => {{
        let (width, $lanes): (usize, _) = ($width, $crate::simd::lanes($simd));
        if width >= $lanes {
            let $last = width - $lanes;
            $body
        } else {
            let ($simd, $last, $lanes) = (pulp::Scalar::new(), width - 1, 1);
            $body
        }
    }};
}

/// `fill!(simd, row, |at| vector)` writes a row, a vector at a time.
///
/// The expression may read the row's old values at `at`: the overlapping vector is computed first.
macro_rules! fill {
    ($simd:ident, $row:ident, |$at:ident| $value:expr) => {
        $crate::simd::fitted!($simd, $row.len(), |last, lanes| {
            let $at = last;
            let overlapping = $value;
            for $at in $crate::simd::starts(last, lanes) {
                let value = $value;
                value.store($row, $at);
            }
            overlapping.store($row, last);
        })
    };
}

pub(crate) use {fill, fitted};

/// Where each vector before the last one starts.
#[inline(always)]
pub(crate) fn starts(last: usize, lanes: usize) -> impl Iterator<Item = usize> {
    (0..last.div_ceil(lanes)).map(move |n| n * lanes)
}

/// `row += factor * other`.
#[inline(always)]
pub(crate) fn add_scaled<S: Simd>(simd: S, row: &mut [f32], factor: f32, other: &[f32]) {
    let other = &other[..row.len()];
    fill!(simd, row, |at| simd.load(other, at).mul_add(simd.splat(factor), simd.load(row, at)));
}
