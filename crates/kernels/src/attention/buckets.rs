//! A table row for each pair of events.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::gpu::RunsOnGpu;
use crate::segments::Segments;

/// A bucket for each pair of a row and a row that it may attend to.
///
/// Neighbouring keys often share a bucket, as tied or distant times do. They are stored as runs,
/// and the kernel pays for each run, not for each pair.
#[derive(Clone, Debug)]
pub struct PairBuckets(Arc<Runs>);

#[derive(Debug)]
struct Runs {
    /// Where each row's runs start in `runs`, and where the last row's end.
    bounds: Vec<usize>,
    runs: Vec<Run>,
    /// All layers of a pass share one upload.
    uploaded: OnceLock<RunsOnGpu>,
}

/// Neighbouring keys of one row that share a bucket.
#[derive(Debug)]
pub(crate) struct Run {
    pub row: u32,
    /// Counted from the start of the sequence.
    pub keys: Range<u32>,
    pub bucket: u32,
}

impl PairBuckets {
    /// Asks `bucket(query row, key row)` for every visible pair, query by query, keys in order.
    pub fn new(segments: &Segments, mut bucket: impl FnMut(usize, usize) -> u32) -> Self {
        let (mut bounds, mut runs) = (vec![0], Vec::new());
        let (mut buckets, mut ends) = (Vec::new(), Vec::new());
        for rows in segments.iter() {
            for query in rows.clone() {
                // A run ends at places that are hard to predict, so the ends are found without branches.
                buckets.clear();
                buckets.extend((rows.start..=query).map(|key| bucket(query, key)));
                ends.resize(buckets.len(), 0);
                let mut count = 0;
                for (pair, key) in buckets.windows(2).zip(1..) {
                    ends[count] = key;
                    count += usize::from(pair[0] != pair[1]);
                }
                ends[count] = buckets.len() as u32;
                let (row, mut start) = (query as u32, 0);
                runs.extend(ends[..=count].iter().map(|&end| {
                    let keys = std::mem::replace(&mut start, end)..end;
                    Run { row, bucket: buckets[keys.start as usize], keys }
                }));
                bounds.push(runs.len());
            }
        }
        Self(Arc::new(Runs { bounds, runs, uploaded: OnceLock::new() }))
    }

    pub(crate) fn uploaded(&self) -> &OnceLock<RunsOnGpu> {
        &self.0.uploaded
    }

    /// The runs of some rows, in order.
    #[inline(always)]
    pub(crate) fn runs_of(&self, rows: Range<usize>) -> &[Run] {
        &self.0.runs[self.0.bounds[rows.start]..self.0.bounds[rows.end]]
    }

    /// A row's keys, counted from the start of its sequence, with their buckets.
    pub(crate) fn runs(&self, row: usize) -> impl Iterator<Item = (Range<usize>, usize)> + '_ {
        let runs = self.runs_of(row..row + 1).iter();
        runs.map(|run| (run.keys.start as usize..run.keys.end as usize, run.bucket as usize))
    }
}
