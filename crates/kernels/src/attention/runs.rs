//! The terms of attention that depend on a pair's bucket. They cost a run, not a pair.

use super::PairBuckets;
use super::buckets::Run;
use super::head::Head;
use crate::buffer::Buffer;
use crate::matrix::View;
use crate::simd::{Simd, Vectors, add_scaled, fill};
use crate::transpose::row_dots;

/// The runs of one head's queries. Lists of numbers have one for each run.
pub(super) struct HeadRuns<'a> {
    head: &'a Head,
    buckets: &'a PairBuckets,
    pub runs: &'a [Run],
    /// The event of the head's first query.
    first_event: usize,
}

impl<'a> HeadRuns<'a> {
    #[inline(always)]
    pub fn new(head: &'a Head, buckets: &'a PairBuckets) -> Self {
        let first_event = head.events.end - head.queries.len();
        Self { head, buckets, runs: buckets.runs_of(first_event..head.events.end), first_event }
    }

    /// The place in the square of a run's query with `key`.
    #[inline(always)]
    fn place(&self, run: &Run, key: u32) -> usize {
        (key as usize + 1) * self.head.step + run.row as usize - self.head.events.end
    }

    /// The dot product of each run's query's row and its bucket's.
    #[inline(always)]
    pub fn dots<S: Simd>(&self, simd: S, per_query: View, table: View) -> Buffer {
        let table = table.block(0..table.rows, self.head.columns.clone());
        let queries = (per_query, |n: usize| self.runs[n].row as usize - self.first_event);
        row_dots(simd, self.runs.len(), queries, (table, |n: usize| self.runs[n].bucket as usize))
    }

    /// Adds each run's term to its pairs.
    #[inline(always)]
    pub fn add<S: Simd>(&self, simd: S, terms: impl Iterator<Item = f32>, square: &mut [f32]) {
        // A term is written at its run's first key, and carried down from there.
        const SAME_AS_ABOVE: f32 = f32::MIN;
        let mut marks = Buffer::stale(self.head.pairs());
        let marks = &mut marks[..];
        for tile in self.head.tiles(simd) {
            for (_, at) in tile.places() {
                simd.splat(SAME_AS_ABOVE).store(marks, at);
            }
        }
        for (run, term) in self.runs.iter().zip(terms) {
            marks[self.place(run, run.keys.start)] =
                if term <= SAME_AS_ABOVE { f32::MIN / 2.0 } else { term };
        }
        for tile in self.head.tiles(simd) {
            let mut term = simd.splat(0.0);
            for (_, at) in tile.places() {
                let mark = simd.load(marks, at);
                term = mark.if_at_most(SAME_AS_ABOVE, term, mark);
                (simd.load(square, at) + term).store(square, at);
            }
        }
    }

    /// The sum of each run's pairs.
    #[inline(always)]
    pub fn sums<S: Simd>(&self, simd: S, square: &[f32]) -> Buffer {
        let mut above = Buffer::stale(self.head.pairs() + self.head.step);
        let above = &mut above[..];
        for tile in self.head.tiles(simd) {
            let mut sum = simd.splat(0.0);
            sum.store(above, tile.col);
            for (_, at) in tile.places() {
                sum = sum + simd.load(square, at);
                sum.store(above, at + self.head.step);
            }
        }
        let mut sums = Buffer::stale(self.runs.len());
        for (sum, run) in sums.iter_mut().zip(self.runs) {
            *sum = above[self.place(run, run.keys.end)] - above[self.place(run, run.keys.start)];
        }
        sums
    }

    /// Adds to each query's row of `out` its buckets' rows, weighted.
    #[inline(always)]
    pub fn mix_buckets<S: Simd>(&self, simd: S, mut weights: &[f32], table: View, out: &mut [f32]) {
        let values = &table.values[self.head.columns.start..];
        for (event, query) in (self.first_event..).zip(self.head.queries.clone()) {
            let runs = self.buckets.runs_of(event..event + 1);
            let out = &mut out[self.head.span(query, table.cols)];
            fill!(simd, out, |at| {
                let mut sum = simd.load(out, at);
                for (run, &weight) in runs.iter().zip(weights) {
                    let row = simd.load(values, run.bucket as usize * table.cols + at);
                    sum = row.mul_add(simd.splat(weight), sum);
                }
                sum
            });
            weights = &weights[runs.len()..];
        }
    }

    /// Adds to each bucket's row of `table` its queries' rows, weighted.
    #[inline(always)]
    pub fn mix_queries<S: Simd>(
        &self,
        simd: S,
        weights: &[f32],
        per_query: View,
        table: &mut [f32],
    ) {
        for (run, &weight) in self.runs.iter().zip(weights) {
            let row = &mut table[self.head.span(run.bucket as usize, per_query.row_step)];
            add_scaled(simd, row, weight, per_query.row(run.row as usize - self.first_event));
        }
    }
}
