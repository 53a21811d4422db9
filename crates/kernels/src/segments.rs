//! The bounds of sequences that are packed end to end.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use burn::tensor::Tensor;

use crate::gpu::SegmentsOnGpu;
use crate::lookup::lookup;

/// Says which consecutive rows of a matrix belong to the same sequence.
#[derive(Clone, Debug)]
pub struct Segments {
    bounds: Arc<[usize]>,
    /// All layers of a pass share one upload.
    pub(crate) uploaded: Arc<OnceLock<SegmentsOnGpu>>,
}

impl Segments {
    /// Lays sequences of these lengths end to end.
    pub fn from_lengths(lengths: impl IntoIterator<Item = usize>) -> Self {
        let mut bounds = vec![0];
        for length in lengths.into_iter().filter(|&length| length > 0) {
            bounds.push(bounds[bounds.len() - 1] + length);
        }
        Self { bounds: bounds.into(), uploaded: Arc::default() }
    }

    /// The number of rows in all sequences.
    pub fn events(&self) -> usize {
        self.bounds[self.bounds.len() - 1]
    }

    /// The rows of each sequence.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Range<usize>> + '_ {
        self.bounds.windows(2).map(|pair| pair[0]..pair[1])
    }

    /// The last row of each sequence, from a matrix with a row for each event.
    pub fn last_rows(&self, x: Tensor<2>) -> Tensor<2> {
        lookup(x, self.iter().map(|rows| rows.end as u32 - 1).collect(), 1.0)
    }

    pub(crate) fn longest(&self) -> usize {
        self.iter().map(|rows| rows.len()).max().unwrap_or(0)
    }

    /// The row in each slot of a `[sequences, longest]` grid. Padding repeats a sequence's last
    /// row: it follows every real slot, so a causal op never reads it.
    pub(crate) fn rows_of_slots(&self) -> impl Iterator<Item = usize> + '_ {
        let longest = self.longest();
        self.iter().flat_map(move |rows| {
            (0..longest).map(move |slot| (rows.start + slot).min(rows.end - 1))
        })
    }

    /// The slot of each row in that grid.
    pub(crate) fn slots_of_rows(&self) -> impl Iterator<Item = usize> + '_ {
        let longest = self.longest();
        self.iter().enumerate().flat_map(move |(n, rows)| n * longest..n * longest + rows.len())
    }
}
