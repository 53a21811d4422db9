//! The matrix product for small operands.
//!
//! These models multiply matrices of 6 to 200 rows and about 50 columns. A general GEMM library
//! spends longer packing those than multiplying them, so this one reads its operands in place.
//!
//! Each result is summed in the same order whatever its neighbours are, so a history's scores do
//! not depend on the batch around it.

#![allow(unsafe_code)]

use crate::buffer::Buffer;
use crate::matrix::View;
use crate::simd::{Simd, Vectors};

/// Where a product goes: rows that are `step` apart.
pub(crate) struct Target<'a> {
    values: &'a mut [f32],
    step: usize,
    addend: Addend<'a>,
}

/// What is added to each row of a product.
#[derive(Clone, Copy)]
enum Addend<'a> {
    Nothing,
    OldValues,
    Row(&'a [f32]),
}

impl<'a> Target<'a> {
    #[inline(always)]
    pub fn overwrite(values: &'a mut [f32], step: usize) -> Self {
        Self { values, step, addend: Addend::Nothing }
    }

    #[inline(always)]
    pub fn accumulate(values: &'a mut [f32], step: usize) -> Self {
        Self { values, step, addend: Addend::OldValues }
    }

    #[inline(always)]
    pub fn plus_row(self, row: Option<&'a [f32]>) -> Self {
        Self { addend: row.map_or(self.addend, Addend::Row), ..self }
    }
}

/// Writes or adds `left * right` to `target`. Only `left` may be transposed.
#[inline(never)]
pub(crate) fn product<S: Simd>(simd: S, left: View, right: View, target: Target) {
    let (rows, inner, cols) = (left.rows, left.cols, right.cols);
    assert!(rows > 0 && inner > 0 && cols > 0 && right.rows == inner && right.col_step == 1);
    if cols < S::LANES {
        return narrow_product(simd, left, right, target);
    }
    assert!((rows - 1) * left.row_step + (inner - 1) * left.col_step < left.values.len());
    assert!((inner - 1) * right.row_step + cols <= right.values.len());
    assert!((rows - 1) * target.step + cols <= target.values.len());
    assert!(!matches!(target.addend, Addend::Row(row) if row.len() < cols));
    simd.vectorize(
        #[inline(always)]
        || {
            let mut operands = Operands { left, right, target };
            // The tests' emulated 16 lanes are to take AVX-512's tiles too.
            let has_32_registers = S::REGISTER_COUNT >= 32 || S::LANES == 16;
            let (mut col, mut remaining) = (0, cols.div_ceil(S::LANES));
            while remaining > 0 {
                // The last vector overlaps its neighbour, so the two must share a panel.
                let vectors = match remaining {
                    ..=3 => remaining,
                    _ if !has_32_registers => 2,
                    5 | 6 => 3,
                    _ => 4,
                };
                // SAFETY: the assertions above are what `panel` requires.
                unsafe {
                    match vectors {
                        1 => operands.panel::<S, 8, 1>(simd, col),
                        2 if has_32_registers => operands.panel::<S, 8, 2>(simd, col),
                        2 => operands.panel::<S, 6, 2>(simd, col),
                        3 if has_32_registers => operands.panel::<S, 8, 3>(simd, col),
                        // Four rows would need all 16 of AVX2's registers, and then one spills.
                        3 => operands.panel::<S, 3, 3>(simd, col),
                        _ => operands.panel::<S, 6, 4>(simd, col),
                    }
                }
                col += vectors * S::LANES;
                remaining -= vectors;
            }
        },
    );
}

/// Pads a product with fewer columns than a vector has lanes.
fn narrow_product<S: Simd>(simd: S, left: View, right: View, target: Target) {
    let mut wide = Buffer::zeros(right.rows * S::LANES);
    for (row, wide) in wide.chunks_exact_mut(S::LANES).enumerate() {
        wide.iter_mut().zip(right.row(row)).for_each(|(wide, value)| *wide = *value);
    }
    let mut result = Buffer::stale(left.rows * S::LANES);
    product(simd, left, View::new(&wide, S::LANES), Target::overwrite(&mut result, S::LANES));
    for (out, result) in target.values.chunks_mut(target.step).zip(result.chunks_exact(S::LANES)) {
        for (col, (out, value)) in out[..right.cols].iter_mut().zip(result).enumerate() {
            *out = match target.addend {
                Addend::Nothing => *value,
                Addend::OldValues => value + *out,
                Addend::Row(row) => value + row[col],
            };
        }
    }
}

struct Operands<'a> {
    left: View<'a>,
    right: View<'a>,
    target: Target<'a>,
}

impl Operands<'_> {
    /// Computes `VECTORS` vectors of columns from `col` on, in tiles of up to `ROWS` rows.
    ///
    /// # Safety
    /// The matrices and the added row must lie inside their slices, and `right` must be at least
    /// a vector wide.
    #[inline(always)]
    unsafe fn panel<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        col: usize,
    ) {
        let last = (col + (VECTORS - 1) * S::LANES).min(self.right.cols - S::LANES);
        let mut first = 0;
        while first < self.left.rows {
            // SAFETY: as for this function, and `first` is a row.
            first += unsafe {
                match self.left.rows - first {
                    ..=2 => self.tile::<S, 2, VECTORS>(simd, first, [col, last]),
                    3 | 4 if ROWS > 4 => self.tile::<S, 4, VECTORS>(simd, first, [col, last]),
                    _ => self.tile::<S, ROWS, VECTORS>(simd, first, [col, last]),
                }
            };
        }
    }

    /// Computes `ROWS` rows from `first` on, in registers, and returns their number. The vectors
    /// follow one another from `col` on, but the last one starts at `last`.
    ///
    /// # Safety
    /// As for [`Self::panel`], and every vector must end by `right.cols`.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "only indexed loops keep a tile in registers")]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        first: usize,
        [col, last]: [usize; 2],
    ) -> usize {
        let Self { left, right, target } = self;
        let mut cols = [last; VECTORS];
        for v in 0..VECTORS - 1 {
            cols[v] = col + v * S::LANES;
        }
        // A short tile repeats its last row, and stores it once.
        let mut rows = [left.values.as_ptr(); ROWS];
        for r in 0..ROWS {
            rows[r] = rows[r].wrapping_add((first + r).min(left.rows - 1) * left.row_step);
        }
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        // SAFETY: rows are below `left.rows`, `k` is below the inner size, and every vector
        // ends by `right.cols`, so each access is inside a matrix that the caller vouches for.
        unsafe {
            let mut from_right = [simd.splat_f32s(0.0); VECTORS];
            for k in 0..left.cols {
                let row = right.values.as_ptr().add(k * right.row_step);
                for v in 0..VECTORS {
                    from_right[v] = row.add(cols[v]).cast::<S::f32s>().read_unaligned();
                }
                for r in 0..ROWS {
                    let factor = simd.splat_f32s(*rows[r].add(k * left.col_step));
                    for v in 0..VECTORS {
                        sums[r][v] = simd.mul_add_e_f32s(factor, from_right[v], sums[r][v]);
                    }
                }
            }
            for r in 0..ROWS {
                if first + r < left.rows {
                    let out = target.values.as_mut_ptr().add((first + r) * target.step);
                    let addend = match target.addend {
                        Addend::Nothing => None,
                        Addend::OldValues => Some(out.cast_const()),
                        Addend::Row(row) => Some(row.as_ptr()),
                    };
                    if let Some(addend) = addend {
                        for v in 0..VECTORS {
                            let lanes = addend.add(cols[v]).cast::<S::f32s>().read_unaligned();
                            sums[r][v] = simd.add_f32s(sums[r][v], lanes);
                        }
                    }
                    for v in 0..VECTORS {
                        out.add(cols[v]).cast::<S::f32s>().write_unaligned(sums[r][v]);
                    }
                }
            }
        }
        ROWS
    }
}
