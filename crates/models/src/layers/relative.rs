//! Biases of attention for how long ago a key was, in events and in time.

use std::sync::Arc;

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use seqrec_data::{Batch, Timestamp};
use seqrec_kernels::{Attention, PairBuckets, Segments, lookup};

/// Sorts durations into buckets, without a search: every pair of events in a window needs one.
#[derive(Clone, Debug)]
pub struct TimeBuckets {
    /// For each quarter of an octave, the bucket that it starts in and where the next one starts.
    quarters: Arc<[(u32, i64); QUARTERS]>,
}

const QUARTERS: usize = 256;
/// An `f64` without this many bits is its exponent and the first two bits of its fraction.
const FINER_BITS: u32 = 50;
const FIRST_QUARTER: u64 = 1f64.to_bits() >> FINER_BITS;

impl TimeBuckets {
    /// `count` buckets, of which number `n` starts at `seconds(n)`. Those beyond the `longest`
    /// duration in training would never be trained, so their durations go to the last one that is.
    ///
    /// # Panics
    /// Unless each bucket starts at least a quarter later than the one before.
    pub fn new(count: usize, seconds: impl Fn(f64) -> f64, longest: f64) -> Self {
        let starts = (1..count).map(|n| (seconds(n as f64) * Timestamp::SECOND as f64).round());
        let starts = Vec::from_iter(starts.take_while(|&start| start <= longest));
        assert!(starts.is_sorted_by(|a, b| 1.25 * a <= *b), "the buckets are too narrow");
        let quarters = std::array::from_fn(|quarter| {
            let least = f64::from_bits((FIRST_QUARTER + quarter as u64) << FINER_BITS);
            let bucket = starts.partition_point(|&start| start <= least);
            (bucket as u32, starts.get(bucket).map_or(i64::MAX, |&next| next as i64))
        });
        Self { quarters: Arc::new(quarters) }
    }

    /// The bucket of a duration in microseconds.
    pub fn of(&self, duration: i64) -> u32 {
        let duration = duration.clamp(1, i64::MAX - 1);
        let quarter = ((duration as f64).to_bits() >> FINER_BITS) - FIRST_QUARTER;
        let (bucket, next) = self.quarters[quarter as usize];
        bucket + u32::from(duration >= next)
    }

    /// The bucket of each key's age at each query's time in `now`.
    pub fn of_ages(&self, batch: &Batch, now: &[Timestamp], segments: &Segments) -> PairBuckets {
        let times = batch.times();
        PairBuckets::new(segments, |query, key| self.of(now[query].since(times[key])))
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
