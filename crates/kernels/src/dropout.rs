//! Dropout from a counter-based generator.
//!
//! Whether a value is dropped is a hash of (key, layer, event, column). So no mask is stored, no
//! generator is shared between threads, and a batch gives the same masks however it is split.

use burn::tensor::Tensor;

use crate::buffer::Buffer;
use crate::matrix::Matrix;
use crate::op::{Op, constant};
use crate::simd::{Simd, Vector, Vectors, WithSimd, add_scaled, dispatch, fill};

/// The source of one forward pass's masks. Each call to it stands for the next layer.
#[derive(Clone, Debug)]
pub struct Noise {
    key: Option<u64>,
    first_event: u32,
}

impl Noise {
    /// Drops nothing, for evaluation.
    pub const OFF: Self = Self { key: None, first_event: 0 };

    /// Masks for the part of a batch that starts at the batch's event `first_event`.
    pub fn new(key: u64, first_event: u32) -> Self {
        Self { key: Some(key), first_event }
    }

    /// The next layer's mask, for a matrix with one row per event.
    pub fn per_event(&mut self, rate: f32) -> Dropout {
        Dropout { first_row: self.first_event, ..self.shared(rate) }
    }

    /// The next layer's mask, for a table that all parts of the batch share.
    pub fn shared(&mut self, rate: f32) -> Dropout {
        let Some(state) = &mut self.key else { return Dropout::NONE };
        // SplitMix64 (Steele, Lea and Flood, 2014).
        *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let key = (*state ^ (*state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let key = (key ^ (key >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Dropout { rate, key: key ^ (key >> 31), first_row: 0 }
    }
}

/// One layer's mask.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    rate: f32,
    key: u64,
    first_row: u32,
}

impl Dropout {
    /// Keeps every value.
    pub const NONE: Self = Self { rate: 0.0, key: 0, first_row: 0 };

    pub(crate) fn is_active(&self) -> bool {
        self.rate > 0.0
    }

    pub(crate) fn keep_rate(&self) -> f32 {
        1.0 - self.rate
    }

    /// The mask from `row` on, where a row takes up `width` counters.
    #[inline(always)]
    pub(crate) fn mask_at(&self, row: usize, width: usize) -> Mask {
        let counter = self.first_row.wrapping_add(row as u32).wrapping_mul(width as u32);
        Mask {
            counter: counter.wrapping_add(self.key as u32),
            salt: (self.key >> 32) as u32,
            threshold: ((f64::from(self.rate) - 0.5) * 2f64.powi(32)) as i32,
            scale: 1.0 / self.keep_rate(),
            active: self.is_active(),
        }
    }

    /// Dropout in ordinary tensor ops.
    pub(crate) fn plain(&self, x: Tensor<2>) -> Tensor<2> {
        if !self.is_active() {
            return x;
        }
        let [rows, cols] = x.dims();
        let mask = self.mask_at(0, cols);
        let factors = (0..rows * cols).map(|at| mask.factor(at)).collect();
        constant(&x, factors, [rows, cols]) * x
    }

    #[inline(always)]
    pub(crate) fn apply<S: Simd>(&self, simd: S, x: &Matrix) -> Matrix {
        if !self.is_active() {
            return x.clone();
        }
        let (mask, values) = (self.mask_at(0, x.cols), x.values());
        let mut output = Buffer::stale(values.len());
        let out = &mut output[..];
        fill!(simd, out, |at| mask.apply(simd.load(values, at), at));
        Matrix::new(output, x.dims())
    }

    /// `x + Drop(branch)`.
    #[inline(always)]
    pub(crate) fn add<S: Simd>(&self, simd: S, x: &Matrix, branch: &Matrix) -> Matrix {
        let (mask, kept, branch) = (self.mask_at(0, x.cols), x.values(), branch.values());
        let mut output = Buffer::stale(kept.len());
        let out = &mut output[..];
        fill!(simd, out, |at| simd.load(kept, at) + mask.apply(simd.load(branch, at), at));
        Matrix::new(output, x.dims())
    }
}

/// A [`Dropout`] from some place on.
#[derive(Clone, Copy)]
pub(crate) struct Mask {
    pub counter: u32,
    pub salt: u32,
    pub threshold: i32,
    pub scale: f32,
    active: bool,
}

impl Mask {
    #[inline(always)]
    pub fn skip(self, counters: usize) -> Self {
        Self { counter: self.counter.wrapping_add(counters as u32), ..self }
    }

    /// Drops or rescales `values`, which stand at `at`.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, values: Vector<S>, at: usize) -> Vector<S> {
        self.apply_to_lanes(values, at, values.simd.counting_from(0))
    }

    /// The same for values that stand these distances after `at`.
    #[inline(always)]
    pub fn apply_to_lanes<S: Simd>(
        &self,
        values: Vector<S>,
        at: usize,
        lanes: S::u32s,
    ) -> Vector<S> {
        if !self.active {
            return values;
        }
        // Two rounds of xorshift and multiply, with the constants of Wellons's hash prospector.
        let simd = values.simd;
        let mut x = simd.add_u32s(lanes, simd.splat_u32s(self.counter.wrapping_add(at as u32)));
        x = simd.xor_u32s(x, simd.wrapping_dyn_shr_u32s(x, simd.splat_u32s(16)));
        x = simd.mul_u32s(x, simd.splat_u32s(0x21f0_aaad));
        x = simd.xor_u32s(x, simd.splat_u32s(self.salt));
        x = simd.xor_u32s(x, simd.wrapping_dyn_shr_u32s(x, simd.splat_u32s(15)));
        x = simd.mul_u32s(x, simd.splat_u32s(0x735a_2d97));
        let dropped =
            simd.greater_than_i32s(simd.splat_i32s(self.threshold), simd.transmute_i32s_u32s(x));
        simd.vector(simd.select_f32s(dropped, simd.splat_f32s(0.0), (values * self.scale).lanes))
    }

    /// What the value at `at` is multiplied by.
    pub fn factor(&self, at: usize) -> f32 {
        self.apply(pulp::Scalar::new().splat(1.0), at).lanes
    }
}

/// `Drop(x)`: zeroes values at the mask's rate and scales the others up.
pub fn dropout(x: Tensor<2>, mask: Dropout) -> Tensor<2> {
    if mask.is_active() { DropOp(mask).run(vec![x]) } else { x }
}

pub(crate) struct DropOp(pub Dropout);

impl Op for DropOp {
    type Saved = ();

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        self.0.plain(inputs[0].clone())
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, ()) {
        (self.0.apply(simd, &inputs[0]), ())
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, (): &(), grad: Matrix) -> Vec<Matrix> {
        vec![self.0.apply(simd, &grad)]
    }
}

/// `x + Drop(branch)`.
pub fn residual(x: Tensor<2>, branch: Tensor<2>, mask: Dropout) -> Tensor<2> {
    assert_eq!(x.dims(), branch.dims(), "a branch must keep the shape");
    ResidualOp(mask).run(vec![x, branch])
}

/// `a + b`, of one shape.
pub fn add(a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    residual(a, b, Dropout::NONE)
}

/// The same for matrices, in the memory of `b` if it has no other owner.
pub(crate) fn sum(a: Matrix, b: Matrix) -> Matrix {
    struct Sum(Matrix, Matrix);

    impl WithSimd for Sum {
        type Output = Matrix;

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> Matrix {
            let Self(a, mut b) = self;
            let Some(out) = b.values_mut() else { return Dropout::NONE.add(simd, &a, &b) };
            add_scaled(simd, out, 1.0, a.values());
            b
        }
    }

    dispatch(Sum(a, b))
}

pub(crate) struct ResidualOp(pub Dropout);

impl Op for ResidualOp {
    type Saved = ();

    fn plain(&self, inputs: &[Tensor<2>]) -> Tensor<2> {
        inputs[0].clone() + self.0.plain(inputs[1].clone())
    }

    #[inline(always)]
    fn forward<S: Simd>(&self, simd: S, inputs: &[Matrix]) -> (Matrix, ()) {
        (self.0.add(simd, &inputs[0], &inputs[1]), ())
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, (): &(), grad: Matrix) -> Vec<Matrix> {
        let of_branch = self.0.apply(simd, &grad);
        vec![grad, of_branch]
    }
}
