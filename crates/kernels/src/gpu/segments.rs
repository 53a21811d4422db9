//! Sequence bounds and pair buckets on the device.

use std::sync::OnceLock;

use burn_cubecl::CubeDevice;
use cubecl::prelude::*;

use super::matrix::{Buffer, Gpu};
use super::rows::{Scatter, Term};
use crate::{PairBuckets, Segments};

/// [`Segments`] on a device. Pairs of a row and a row that it sees are numbered row by row.
#[derive(Clone, Debug)]
pub(crate) struct SegmentsOnGpu {
    device: CubeDevice,
    /// For each row: its sequence's first row and end, and the number of its first pair.
    bounds: Buffer,
    pub(super) pairs: usize,
}

impl SegmentsOnGpu {
    pub(super) fn of(segments: &Segments, gpu: &Gpu) -> Self {
        let upload = || {
            let (mut bounds, mut pairs) = (Vec::with_capacity(segments.events()), 0);
            for rows in segments.iter() {
                for seen in 1..=rows.len() {
                    bounds.push([rows.start, rows.end, pairs].map(|n| n as u32));
                    pairs += seen;
                }
            }
            Self { device: gpu.device.clone(), bounds: gpu.upload(bounds), pairs }
        };
        cached(&segments.uploaded, |known| known.device == gpu.device, upload)
    }

    pub(super) fn arg(&self) -> BoundsLaunch {
        BoundsLaunch::new(self.bounds.arg(), self.pairs)
    }
}

fn cached<T: Clone>(cell: &OnceLock<T>, fits: impl Fn(&T) -> bool, make: impl Fn() -> T) -> T {
    Some(cell.get_or_init(&make)).filter(|known| fits(known)).map_or_else(make, T::clone)
}

/// [`SegmentsOnGpu`] inside a kernel.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Bounds {
    rows: Box<[u32]>,
    pub pairs: usize,
}

#[cube]
impl Bounds {
    /// The first row of this row's sequence.
    pub fn first(&self, row: usize) -> usize {
        self.rows[3 * row] as usize
    }

    /// The row after this row's sequence.
    pub fn end(&self, row: usize) -> usize {
        self.rows[3 * row + 1] as usize
    }

    /// The place of this row's pair with the first row, in an array of all heads' pairs.
    pub fn first_pair(&self, row: usize, head: usize) -> usize {
        head * self.pairs + self.rows[3 * row + 2] as usize
    }
}

/// [`PairBuckets`] on a device.
#[derive(Clone, Debug)]
pub(crate) struct RunsOnGpu {
    device: CubeDevice,
    table_rows: usize,
    /// Where each row's runs start and the last one's end. Then for each run: its row, the end of
    /// its keys, and its bucket.
    runs: Buffer,
    events: usize,
    pub(super) count: usize,
    /// From runs to their buckets. The weights have a row for each run.
    pub(super) scatter: Scatter,
}

impl RunsOnGpu {
    pub(super) fn of(buckets: &PairBuckets, events: usize, table_rows: usize, gpu: &Gpu) -> Self {
        let upload = || {
            let mut runs = vec![0; events + 1];
            for row in 0..events {
                for (keys, bucket) in buckets.runs(row) {
                    runs.extend([row, keys.end, bucket].map(|n| n as u32));
                }
                runs[row + 1] = ((runs.len() - events - 1) / 3) as u32;
            }
            let terms =
                runs[events + 1..].as_chunks::<3>().0.iter().zip(0..).map(|(run, number)| Term {
                    first_row: run[2],
                    source_row: run[0],
                    weight: [number, 0],
                });
            let (scatter, count) = (Scatter::new(gpu, table_rows, 1, terms), runs[events] as usize);
            let (device, runs) = (gpu.device.clone(), gpu.upload(runs));
            Self { device, table_rows, runs, events, count, scatter }
        };
        let fits = |known: &Self| known.device == gpu.device && known.table_rows == table_rows;
        cached(buckets.uploaded(), fits, upload)
    }

    /// With no runs, the kernel must be one that does not read them.
    pub(super) fn arg(runs: Option<&Self>, segments: &SegmentsOnGpu) -> RunsLaunch {
        let (buffer, events) = runs.map_or((&segments.bounds, 0), |runs| (&runs.runs, runs.events));
        RunsLaunch::new(buffer.arg(), events)
    }
}

/// [`RunsOnGpu`] inside a kernel. Keys count from the start of their sequence.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Runs {
    values: Box<[u32]>,
    events: usize,
}

#[cube]
impl Runs {
    pub fn count(&self) -> usize {
        self.values[self.events] as usize
    }

    pub fn row(&self, run: usize) -> usize {
        self.values[self.events + 1 + 3 * run] as usize
    }

    pub fn first_key(&self, run: usize) -> usize {
        let mut first = 0usize;
        if run > self.values[self.row(run)] as usize {
            first = self.end_key(run - 1);
        }
        first
    }

    pub fn end_key(&self, run: usize) -> usize {
        self.values[self.events + 2 + 3 * run] as usize
    }

    /// The bucket of a visible pair.
    pub fn bucket(&self, row: usize, key: usize) -> usize {
        let mut low = self.values[row] as usize;
        let mut high = self.values[row + 1] as usize - 1;
        while low < high {
            let middle = (low + high) / 2;
            if self.end_key(middle) > key {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        self.values[self.events + 3 + 3 * low] as usize
    }
}
