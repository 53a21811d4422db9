//! Biases of attention for how long ago a key was, in events and in time.

use std::sync::Arc;

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use seqrec_data::{Batch, Timestamp};
use seqrec_kernels::{Attention, PairBuckets, Segments, lookup};

/// Sorts durations into buckets. It holds where each but the first starts, in microseconds.
#[derive(Clone, Debug)]
pub struct TimeBuckets(Arc<[i64]>);

impl TimeBuckets {
    /// `count` buckets, of which number `n` starts at `seconds(n)`. Those beyond the `longest`
    /// duration in training would never be trained, so their durations go to the last one that is.
    pub fn new(count: usize, seconds: impl Fn(f64) -> f64, longest: f64) -> Self {
        let starts = (1..count).map(|n| (seconds(n as f64) * Timestamp::SECOND as f64).round());
        let starts = starts.take_while(|&start| start <= longest);
        Self(starts.map(|start| start as i64).collect())
    }

    /// The bucket of a duration in microseconds.
    pub fn of(&self, duration: i64) -> u32 {
        self.0.partition_point(|&start| start <= duration) as u32
    }

    /// The bucket of each key's age at each query's time in `now`.
    pub fn of_ages(&self, batch: &Batch, now: &[Timestamp], segments: &Segments) -> PairBuckets {
        let (times, mut bucket, mut span) = (batch.times(), 0, 0..0);
        PairBuckets::new(segments, |query, key| {
            let age = now[query].since(times[key]);
            // Most keys are in the bucket of the key before.
            if !span.contains(&age) {
                bucket = self.of(age) as usize;
                let start = bucket.checked_sub(1).map_or(i64::MIN, |before| self.0[before]);
                span = start..self.0.get(bucket).copied().unwrap_or(i64::MAX);
            }
            bucket as u32
        })
    }
}

/// A learned number for each distance in events and, optionally, for each bucket of ages.
#[derive(Module, Debug)]
pub struct RelativeBias {
    /// `[max_len, heads]`, or one column that all heads share.
    pub by_distance: Param<Tensor<2>>,
    /// `[buckets, heads]`, or one column.
    pub by_age: Option<Param<Tensor<2>>>,
    /// What the numbers are multiplied by, and so how much faster they learn than other weights.
    pub gain: f32,
}

impl RelativeBias {
    /// Adds the biases to `attention`, which has `heads` heads.
    pub fn add_to(
        &self,
        attention: Attention,
        heads: usize,
        ages: Option<&PairBuckets>,
    ) -> Attention {
        let per_head = |table: &Param<Tensor<2>>| {
            let [rows, cols] = table.dims();
            let copies = (0..rows as u32).flat_map(|row| std::iter::repeat_n(row, heads / cols));
            lookup(table.val(), copies.collect(), self.gain).reshape([rows, heads])
        };
        let attention = attention.with_distance_bias(per_head(&self.by_distance));
        match self.by_age.as_ref().zip(ages) {
            Some((table, ages)) => attention.with_bias(ages, per_head(table)),
            None => attention,
        }
    }
}
