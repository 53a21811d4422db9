//! Ranking on the CPU.
//!
//! The table's rows are turned so that each is in a lane. Even one query then fills whole vectors,
//! and a score is summed in the same order however many queries or rows are with it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use burn::tensor::Tensor;

use super::{RankedTable, ScoredRows};
use crate::DeviceError;
use crate::buffer::{Buffer, prefetch};
use crate::host::to_matrix;
use crate::matrix::{Matrix, View, blocks};
use crate::product::{Target, product};
use crate::simd::{MAX_LANES, Simd, Vectors, WithSimd, dispatch};
use crate::transpose::{space_to_transpose, transpose_rows};

/// The rows and queries of a tile. With the rows' values, it stays in the first-level cache.
const TILE_ROWS: usize = 64;
const TILE_QUERIES: usize = 24;

pub(super) struct OnHost {
    table: Matrix,
    turned: Arc<OnceLock<Turned>>,
    /// Padded to whole tiles with NaN, which is neither above nor level with anything.
    offsets: Vec<f32>,
}

/// A second copy of the table, made for the first scan. Turning the rows takes four times as long
/// as scoring them for one query.
struct Turned {
    /// `[dim, TILE_ROWS]` each.
    tiles: Buffer,
    /// The largest magnitude, or infinity if some value is not finite.
    largest: f32,
}

impl Turned {
    fn new<S: Simd>(simd: S, table: View) -> Self {
        let tile = TILE_ROWS * table.cols;
        let (mut tiles, mut largest) = (Buffer::stale(table.rows.div_ceil(TILE_ROWS) * tile), 0);
        for (rows, out) in blocks(table.rows, TILE_ROWS).zip(tiles.chunks_exact_mut(tile)) {
            let row = |lane: usize| (rows.start + lane).min(rows.end - 1);
            transpose_rows(simd, table, (TILE_ROWS, row), out);
            // As integers, magnitudes keep their order, and NaN is above infinity.
            largest = out.iter().map(|value| value.abs().to_bits() as i32).fold(largest, i32::max);
        }
        Self { tiles, largest: f32::from_bits(largest as u32).min(f32::INFINITY) }
    }
}

impl fmt::Debug for OnHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} on the host", self.table.dims())
    }
}

impl OnHost {
    pub fn new(table: Tensor<2>, offsets: Option<&[f32]>) -> Result<Self, DeviceError> {
        Ok(Self::sharing(to_matrix(table)?, Arc::default(), offsets))
    }

    fn sharing(table: Matrix, turned: Arc<OnceLock<Turned>>, offsets: Option<&[f32]>) -> Self {
        let mut offsets = offsets.map_or_else(|| vec![0.0; table.rows], <[f32]>::to_vec);
        offsets.resize(table.rows.next_multiple_of(TILE_ROWS), f32::NAN);
        Self { table, turned, offsets }
    }

    /// Shows every score to `visitor`, and returns it unless a product might not be finite.
    fn scan<V: Visitor>(&self, queries: Tensor<2>, visitor: V) -> Result<Option<V>, DeviceError> {
        Ok(dispatch(Scan { of: self, queries: to_matrix(queries)?.view(), visitor }))
    }
}

trait Visitor {
    /// Takes one query's scores for the rows from `first` on. Must be `#[inline(always)]`.
    fn visit<S: Simd>(&mut self, simd: S, query: usize, first: usize, scores: &[f32; TILE_ROWS]);
}

struct Scan<'a, V> {
    of: &'a OnHost,
    queries: View<'a>,
    visitor: V,
}

impl<V: Visitor> WithSimd for Scan<'_, V> {
    type Output = Option<V>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Option<V> {
        let Self { of, queries, mut visitor } = self;
        let Turned { tiles, largest } =
            of.turned.get_or_init(|| Turned::new(simd, of.table.view()));
        let bound =
            |query| largest * queries.row(query).iter().map(|value| value.abs()).sum::<f32>();
        if !(0..queries.rows).map(bound).all(f32::is_finite) {
            return None;
        }
        let (size, scores) =
            (TILE_ROWS * queries.cols, &mut Buffer::stale(TILE_QUERIES * TILE_ROWS)[..]);
        for (n, (tile, offsets)) in
            tiles.chunks_exact(size).zip(of.offsets.as_chunks::<TILE_ROWS>().0).enumerate()
        {
            // While many queries work on this tile, the next one comes from memory.
            let mut coming =
                tiles[(n + 1) * size..].chunks(size.div_ceil(queries.rows.div_ceil(TILE_QUERIES)));
            for group in blocks(queries.rows, TILE_QUERIES) {
                if queries.rows > TILE_QUERIES {
                    prefetch(coming.next().unwrap_or_default());
                }
                let target = Target::overwrite(scores, TILE_ROWS).plus_row(Some(offsets));
                product(simd, queries.only_rows(group.clone()), View::new(tile, TILE_ROWS), target);
                for (query, scores) in group.zip(scores.as_chunks().0) {
                    visitor.visit(simd, query, n * TILE_ROWS, scores);
                }
            }
        }
        Some(visitor)
    }
}

struct Counter<'a> {
    bars: &'a [f32],
    /// Each query's hidden rows that are still to come.
    hidden: Vec<&'a [u32]>,
    /// Each query's counts by lane, hidden rows included.
    counts: Vec<[u32; MAX_LANES]>,
    hidden_counts: Vec<u32>,
}

impl Visitor for Counter<'_> {
    #[inline(always)]
    fn visit<S: Simd>(&mut self, simd: S, query: usize, first: usize, scores: &[f32; TILE_ROWS]) {
        let (bar, counts) = (self.bars[query], &mut self.counts[query][..S::LANES]);
        let mut sums: S::u32s = bytemuck::pod_read_unaligned(bytemuck::cast_slice(counts));
        for at in (0..TILE_ROWS).step_by(S::LANES) {
            let reaches =
                simd.less_than_or_equal_f32s(simd.splat_f32s(bar), simd.load(scores, at).lanes);
            sums = simd.select_u32s(reaches, simd.add_u32s(sums, simd.splat_u32s(1)), sums);
        }
        counts.copy_from_slice(bytemuck::cast_slice(&[sums]));
        while let [row, later @ ..] = self.hidden[query]
            && let Some(&score) = scores.get(*row as usize - first)
        {
            self.hidden_counts[query] += u32::from(score >= bar);
            self.hidden[query] = later;
        }
    }
}

struct Chooser<'a> {
    k: usize,
    hidden: &'a [Vec<u32>],
    lists: Vec<ScoredRows>,
    /// The score to beat. Nearly every tile fails that, and is done with.
    bars: Vec<f32>,
}

impl Chooser<'_> {
    fn offer(&mut self, query: usize, first: usize, scores: &[f32]) {
        let (list, bar) = (&mut self.lists[query], &mut self.bars[query]);
        for (row, &score) in (first as u32..).zip(scores) {
            if score > *bar && self.hidden[query].binary_search(&row).is_err() {
                list.push((row, score));
                if list.len() >= 2 * self.k {
                    // Adding zero turns -0 into 0, which `total_cmp` would otherwise tell apart.
                    list.sort_by(|a, b| (b.1 + 0.0).total_cmp(&(a.1 + 0.0)));
                    list.truncate(self.k);
                    *bar = list.last().map_or(f32::INFINITY, |last| last.1);
                }
            }
        }
    }
}

impl Visitor for Chooser<'_> {
    #[inline(always)]
    fn visit<S: Simd>(&mut self, simd: S, query: usize, first: usize, scores: &[f32; TILE_ROWS]) {
        let bar = simd.splat_f32s(self.bars[query]);
        let mut beats = simd.less_than_f32s(bar, simd.load(scores, 0).lanes);
        for at in (S::LANES..TILE_ROWS).step_by(S::LANES) {
            beats = simd.or_m32s(beats, simd.less_than_f32s(bar, simd.load(scores, at).lanes));
        }
        if simd.first_true_m32s(beats) < S::LANES {
            self.offer(query, first, scores);
        }
    }
}

struct Products<'a> {
    table: View<'a>,
    queries: View<'a>,
    rows: &'a [Vec<u32>],
}

impl WithSimd for Products<'_> {
    type Output = Vec<Vec<f32>>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Vec<Vec<f32>> {
        let Self { table, queries, rows } = self;
        let turned = &mut space_to_transpose([TILE_ROWS, table.cols])[..];
        let (mut all, mut tile) = (Vec::with_capacity(rows.len()), [0.0; TILE_ROWS]);
        for (query, rows) in rows.iter().enumerate() {
            let mut products = Vec::with_capacity(rows.len());
            rows.iter().take(2 * TILE_ROWS).for_each(|&row| prefetch(table.row(row as usize)));
            for rows in rows.chunks(TILE_ROWS) {
                transpose_rows(simd, table, (rows.len(), |n| rows[n] as usize), turned);
                let step = rows.len().next_multiple_of(S::LANES);
                let turned = View::new(&turned[..table.cols * step], step);
                product(
                    simd,
                    queries.only_rows(query..query + 1),
                    turned,
                    Target::overwrite(&mut tile, step),
                );
                products.extend_from_slice(&tile[..rows.len()]);
            }
            all.push(products);
        }
        all
    }
}

impl RankedTable for OnHost {
    fn with_offsets(&self, offsets: &[f32]) -> Box<dyn RankedTable> {
        Box::new(Self::sharing(self.table.clone(), Arc::clone(&self.turned), Some(offsets)))
    }

    fn products(
        &self,
        queries: Tensor<2>,
        rows: &[Vec<u32>],
    ) -> Result<Vec<Vec<f32>>, DeviceError> {
        Ok(dispatch(Products {
            table: self.table.view(),
            queries: to_matrix(queries)?.view(),
            rows,
        }))
    }

    fn count_at_least(
        &self,
        queries: Tensor<2>,
        hidden: &[Vec<u32>],
        bars: &[f32],
    ) -> Result<Option<Vec<u32>>, DeviceError> {
        let counter = Counter {
            bars,
            hidden: hidden.iter().map(Vec::as_slice).collect(),
            counts: vec![[0; MAX_LANES]; bars.len()],
            hidden_counts: vec![0; bars.len()],
        };
        Ok(self.scan(queries, counter)?.map(|Counter { counts, hidden_counts, .. }| {
            let totals = counts.iter().map(|lanes| lanes.iter().sum::<u32>());
            totals.zip(hidden_counts).map(|(all, hidden)| all - hidden).collect()
        }))
    }

    fn best(
        &self,
        queries: Tensor<2>,
        hidden: &[Vec<u32>],
        k: usize,
    ) -> Result<Option<Vec<ScoredRows>>, DeviceError> {
        let (lists, bars) = (vec![Vec::new(); hidden.len()], vec![f32::NEG_INFINITY; hidden.len()]);
        Ok(self.scan(queries, Chooser { k, hidden, lists, bars })?.map(|chooser| chooser.lists))
    }
}
