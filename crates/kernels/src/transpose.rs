//! Working across rows: transposes, and sums of many rows at once.

#![allow(unsafe_code)]

use std::ops::Range;

use crate::buffer::Buffer;
use crate::matrix::{View, blocks};
use crate::simd::{MAX_LANES, Simd, Vector, Vectors, fitted};

/// As many vectors as one has lanes, and then unused ones.
pub(crate) type Square<S> = [Vector<S>; MAX_LANES];

/// Swaps the odd groups of `SIZE` lanes of `a` with the even ones of `b`.
#[inline(always)]
fn exchange<S: Simd, const SIZE: usize>(a: Vector<S>, b: Vector<S>) -> [Vector<S>; 2] {
    let simd = a.simd;
    #[cfg(target_arch = "x86_64")]
    if let Some([a, b]) = exchange_on_x86::<S, SIZE>(simd, a.lanes, b.lanes) {
        return [simd.vector(a), simd.vector(b)];
    }
    let group = simd.and_u32s(simd.counting_from(0), simd.splat_u32s(SIZE as u32));
    let is_odd = simd.greater_than_i32s(simd.transmute_i32s_u32s(group), simd.splat_i32s(0));
    [
        simd.vector(simd.select_f32s(is_odd, simd.rotate_right_f32s(b.lanes, SIZE), a.lanes)),
        simd.vector(simd.select_f32s(is_odd, b.lanes, simd.rotate_left_f32s(a.lanes, SIZE))),
    ]
}

/// `pulp` has no shuffle of two vectors, and on AVX2 its rotation takes six instructions.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn exchange_on_x86<S: Simd, const SIZE: usize>(
    simd: S,
    a: S::f32s,
    b: S::f32s,
) -> Option<[S::f32s; 2]> {
    use bytemuck::cast;
    use pulp::x86::{V3, V4};

    let simd: &dyn std::any::Any = &simd;
    if let Some(V4 { avx512f, .. }) = simd.downcast_ref() {
        let [low, high] = const {
            let (mut sources, mut lane) = ([[0u32; 16]; 2], 0);
            while lane < 16 {
                let source = if lane & SIZE == 0 { lane } else { 16 + lane - SIZE };
                (sources[0][lane], sources[1][lane]) = (source as u32, (source + SIZE) as u32);
                lane += 1;
            }
            sources
        };
        return Some(cast([
            avx512f._mm512_permutex2var_ps(cast(a), cast(low), cast(b)),
            avx512f._mm512_permutex2var_ps(cast(a), cast(high), cast(b)),
        ]));
    }
    let V3 { avx, .. } = simd.downcast_ref()?;
    let (a, b) = (cast(a), cast(b));
    Some(cast(match SIZE {
        4 => [avx._mm256_permute2f128_ps::<0x20>(a, b), avx._mm256_permute2f128_ps::<0x31>(a, b)],
        2 => [avx._mm256_shuffle_ps::<0x44>(a, b), avx._mm256_shuffle_ps::<0xee>(a, b)],
        _ => [
            avx._mm256_blend_ps::<0xaa>(a, avx._mm256_moveldup_ps(b)),
            avx._mm256_blend_ps::<0xaa>(avx._mm256_movehdup_ps(a), b),
        ],
    }))
}

/// Runs `$body` with `$size` as each power of two below the number of lanes, from the largest.
macro_rules! by_halves {
    ($S:ident, $size:ident, $body:block) => {
        by_halves!($S, $size, $body, 8 4 2 1)
    };
    ($S:ident, $size:ident, $body:block, $($each:literal)+) => {$({
        const $size: usize = $each;
        if $size < $S::LANES $body
    })+};
}

/// Lane `n` is the sum of the lanes of vector `n`. It has the same bits for every `n`.
#[inline(always)]
pub(crate) fn sum_of_each<S: Simd>(mut square: Square<S>) -> Vector<S> {
    by_halves!(S, SIZE, {
        for n in 0..SIZE {
            let [a, b] = exchange::<S, SIZE>(square[n], square[n + SIZE]);
            square[n] = a + b;
        }
    });
    square[0]
}

/// One row of a matrix for each lane of a vector.
pub(crate) struct RowGroup<'a, S> {
    simd: S,
    matrix: View<'a>,
    starts: [usize; MAX_LANES],
}

impl<'a, S: Simd> RowGroup<'a, S> {
    /// The rows `row(n)` for the first of the numbers in `wanted`. Spare lanes repeat the last.
    #[inline(always)]
    pub fn new(
        simd: S,
        matrix: View<'a>,
        wanted: Range<usize>,
        row: impl Fn(usize) -> usize,
    ) -> Self {
        assert!(matrix.rows > 0 && matrix.row(matrix.rows - 1).len() == matrix.cols);
        let mut starts = [0; MAX_LANES];
        for (lane, start) in starts[..S::LANES].iter_mut().enumerate() {
            let row = row((wanted.start + lane).min(wanted.end - 1));
            assert!(row < matrix.rows, "no such row");
            *start = row * matrix.row_step;
        }
        Self { simd, matrix, starts }
    }

    /// The values of a lane's row from `at` on.
    #[inline(always)]
    pub fn load(&self, lane: usize, at: usize) -> Vector<S> {
        assert!(at < self.matrix.cols && S::LANES <= self.matrix.cols - at);
        // SAFETY: `new` has checked that the row lies in the slice, and the vector ends by its width.
        self.simd.vector(unsafe {
            let values = self.matrix.values.as_ptr().add(at).add(self.starts[lane]);
            values.cast::<S::f32s>().read_unaligned()
        })
    }
}

/// `totals!(simd, width, |lane, at| vector)` sums an expression over each lane's row. The rows must
/// be at least a vector wide.
macro_rules! totals {
    ($simd:ident, $width:expr, |$lane:ident, $at:ident| $value:expr) => {{
        let lanes = $crate::simd::lanes($simd);
        let (last, zero) = ($width - lanes, $simd.splat(0.0));
        let mut sums = [zero; $crate::simd::MAX_LANES];
        for ($lane, sum) in sums[..lanes].iter_mut().enumerate() {
            let $at = last;
            *sum = $simd.first(last.next_multiple_of(lanes) - last, zero, $value);
        }
        for $at in $crate::simd::starts(last, lanes) {
            for ($lane, sum) in sums[..lanes].iter_mut().enumerate() {
                *sum = *sum + $value;
            }
        }
        $crate::transpose::sum_of_each(sums)
    }};
}

pub(crate) use totals;

/// For each `n` below `count`, the dot product of the row that each side picks for `n`.
#[inline(always)]
pub(crate) fn row_dots<S: Simd>(
    simd: S,
    count: usize,
    (left, left_row): (View, impl Fn(usize) -> usize),
    (right, right_row): (View, impl Fn(usize) -> usize),
) -> Buffer {
    let mut dots = Buffer::stale(count.next_multiple_of(MAX_LANES));
    fitted!(simd, left.cols, |_last, lanes| {
        for group in blocks(count, lanes) {
            let a = RowGroup::new(simd, left, group.clone(), &left_row);
            let b = RowGroup::new(simd, right, group.clone(), &right_row);
            totals!(simd, left.cols, |lane, at| a.load(lane, at) * b.load(lane, at))
                .store(&mut dots, group.start);
        }
    });
    dots.truncated(count)
}

/// Writes `count` rows of `matrix`, chosen by `row`, as the columns of `out`. A row of `out` is
/// `count` in whole vectors, and ends with repeats of its last value.
#[inline(never)]
#[allow(clippy::needless_range_loop, reason = "only indexed loops keep a square in registers")]
pub(crate) fn transpose_rows<S: Simd>(
    simd: S,
    matrix: View,
    (count, row): (usize, impl Fn(usize) -> usize),
    out: &mut [f32],
) {
    let (width, step) = (matrix.cols, count.next_multiple_of(S::LANES));
    let out = &mut out[..width * step];
    if width < S::LANES {
        for lane in 0..step {
            for (col, value) in matrix.row(row(lane.min(count - 1))).iter().enumerate() {
                out[col * step + lane] = *value;
            }
        }
        return;
    }
    simd.vectorize(
        #[inline(always)]
        || {
            for group in blocks(count, S::LANES) {
                let rows = RowGroup::new(simd, matrix, group.clone(), &row);
                for col in blocks(width, S::LANES).map(|cols| cols.end - S::LANES) {
                    let mut square = [simd.splat(0.0); MAX_LANES];
                    for n in 0..S::LANES {
                        square[n] = rows.load(n, col);
                    }
                    by_halves!(S, SIZE, {
                        for pair in 0..S::LANES / 2 {
                            let n = pair + pair / SIZE * SIZE;
                            [square[n], square[n + SIZE]] =
                                exchange::<S, SIZE>(square[n], square[n + SIZE]);
                        }
                    });
                    for n in 0..S::LANES {
                        // SAFETY: `col + n` is below `width`, and the vector ends by `step`.
                        unsafe {
                            let to = out.as_mut_ptr().add((col + n) * step + group.start);
                            to.cast::<S::f32s>().write_unaligned(square[n].lanes);
                        }
                    }
                }
            }
        },
    );
}

/// The transpose of `matrix`, written to `space`, which [`space_to_transpose`] sizes.
#[inline(always)]
pub(crate) fn transposed<'a, S: Simd>(simd: S, matrix: View, space: &'a mut [f32]) -> View<'a> {
    transpose_rows(simd, matrix, (matrix.rows, |row| row), space);
    let row_step = matrix.rows.next_multiple_of(S::LANES);
    View { values: space, rows: matrix.cols, cols: matrix.rows, row_step, col_step: 1 }
}

pub(crate) fn space_to_transpose([rows, cols]: [usize; 2]) -> Buffer {
    Buffer::stale(rows.next_multiple_of(MAX_LANES) * cols)
}
