//! The matrices that tuned kernels read and write.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::Bytes;

use crate::buffer::Buffer;

/// A row-major `f32` matrix that shares its memory with a tensor.
#[derive(Clone)]
pub(crate) struct Matrix {
    pub bytes: Arc<Bytes>,
    /// The first value's place in `bytes`: a slice of a tensor's rows is not copied.
    pub start: usize,
    pub rows: usize,
    pub cols: usize,
}

impl Matrix {
    pub fn new(values: Buffer, [rows, cols]: [usize; 2]) -> Self {
        assert_eq!(values.len(), rows * cols);
        Self { bytes: Arc::new(values.into_bytes()), start: 0, rows, cols }
    }

    pub fn from_vec(values: Vec<f32>, [rows, cols]: [usize; 2]) -> Self {
        assert_eq!(values.len(), rows * cols);
        Self { bytes: Arc::new(Bytes::from_elems(values)), start: 0, rows, cols }
    }

    pub fn dims(&self) -> [usize; 2] {
        [self.rows, self.cols]
    }

    pub fn values(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.bytes)[self.start..][..self.rows * self.cols]
    }

    /// The values, unless they are shared.
    pub fn values_mut(&mut self) -> Option<&mut [f32]> {
        let values: &mut [f32] = bytemuck::cast_slice_mut(Arc::get_mut(&mut self.bytes)?);
        Some(&mut values[self.start..][..self.rows * self.cols])
    }

    pub fn view(&self) -> View<'_> {
        View::new(self.values(), self.cols)
    }
}

/// A rectangle of a matrix, possibly transposed.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub cols: usize,
    pub row_step: usize,
    pub col_step: usize,
}

impl<'a> View<'a> {
    #[inline(always)]
    pub fn new(values: &'a [f32], cols: usize) -> Self {
        Self { values, rows: values.len() / cols, cols, row_step: cols, col_step: 1 }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        let Self { values, rows, cols, row_step, col_step } = self;
        Self { values, rows: cols, cols: rows, row_step: col_step, col_step: row_step }
    }

    #[inline(always)]
    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let values = &self.values[rows.start * self.row_step + cols.start * self.col_step..];
        Self { values, rows: rows.len(), cols: cols.len(), ..self }
    }

    #[inline(always)]
    pub fn only_rows(self, rows: Range<usize>) -> Self {
        self.block(rows, 0..self.cols)
    }

    /// A row of a view that is not transposed.
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.row_step..][..self.cols]
    }
}

/// Cuts `0..count` into ranges of at most `size`.
#[inline(always)]
pub(crate) fn blocks(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}
