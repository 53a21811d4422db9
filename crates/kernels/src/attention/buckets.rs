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

#[derive(Debug)]
struct Run {
    keys: Range<u32>,
    bucket: u32,
}

impl PairBuckets {
    /// Asks `bucket(query row, key row)` for every visible pair, query by query, keys in order.
    pub fn new(segments: &Segments, mut bucket: impl FnMut(usize, usize) -> u32) -> Self {
        let (mut bounds, mut runs) = (vec![0], Vec::new());
        for rows in segments.iter() {
            for query in rows.clone() {
                let mut run = Run { keys: 0..1, bucket: bucket(query, rows.start) };
                for key in rows.start + 1..=query {
                    let bucket = bucket(query, key);
                    if bucket != run.bucket {
                        let keys = run.keys.end..run.keys.end;
                        runs.push(std::mem::replace(&mut run, Run { keys, bucket }));
                    }
                    run.keys.end += 1;
                }
                runs.push(run);
                bounds.push(runs.len());
            }
        }
        Self(Arc::new(Runs { bounds, runs, uploaded: OnceLock::new() }))
    }

    pub(crate) fn uploaded(&self) -> &OnceLock<RunsOnGpu> {
        &self.0.uploaded
    }

    /// A row's keys, counted from the start of its sequence, with their buckets.
    #[inline(always)]
    pub(crate) fn runs(&self, row: usize) -> impl Iterator<Item = (Range<usize>, usize)> + '_ {
        let runs = &self.0.runs[self.0.bounds[row]..self.0.bounds[row + 1]];
        runs.iter().map(|run| (run.keys.start as usize..run.keys.end as usize, run.bucket as usize))
    }
}
