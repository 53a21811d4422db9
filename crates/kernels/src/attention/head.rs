//! One head of one sequence, and its square of pairs.
//!
//! The square has a row for each key and a column for each query. So a vector holds several
//! queries, and a softmax needs no sum across lanes. A tile is a vector's width of columns, down to
//! the last key that they see. The columns end with the last query, so that any padding is in the
//! first tile, which is the shortest. No product reads it.

use std::ops::Range;

use super::AttentionOp;
use crate::matrix::View;
use crate::product::{Target, product};
use crate::simd::{Simd, Vectors};
use crate::transpose::transpose_rows;

pub(super) struct Head {
    pub index: usize,
    /// The rows of the keys and values.
    pub events: Range<usize>,
    /// The rows of the queries, which are those of the sequence's last events.
    pub queries: Range<usize>,
    pub columns: Range<usize>,
    /// The length of a row of the square: the number of queries, in whole vectors.
    pub step: usize,
}

pub(super) struct Tile {
    /// The square's column in the first lane.
    pub col: usize,
    /// Its queries, counted from the head's first.
    queries: Range<usize>,
    /// The keys that no earlier tile sees.
    new_keys: Range<usize>,
    step: usize,
}

impl Tile {
    /// The number of keys that the last lane sees.
    #[inline(always)]
    pub fn keys(&self) -> usize {
        self.new_keys.end
    }

    /// The number of lanes whose queries come before `key`.
    #[inline(always)]
    pub fn blind<S: Simd>(&self, _: S, key: usize) -> usize {
        (key + S::LANES).saturating_sub(self.keys())
    }

    /// Each key, and where its vector is in the square.
    #[inline(always)]
    pub fn places(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (col, step) = (self.col, self.step);
        (0..self.keys()).map(move |key| (key, key * step + col))
    }
}

impl Head {
    /// Every head of every sequence, for queries of this shape.
    pub fn all<S: Simd>(op: &AttentionOp, [rows, dim]: [usize; 2]) -> Vec<Self> {
        let (width, mut heads) = (dim / op.heads, Vec::new());
        for (n, events) in op.segments.iter().enumerate() {
            let queries = if rows == op.segments.events() { events.clone() } else { n..n + 1 };
            let step = queries.len().next_multiple_of(S::LANES);
            for index in 0..op.heads {
                let columns = index * width..(index + 1) * width;
                heads.push(Self {
                    index,
                    events: events.clone(),
                    queries: queries.clone(),
                    columns,
                    step,
                });
            }
        }
        heads
    }

    /// The number of values in the square.
    #[inline(always)]
    pub fn pairs(&self) -> usize {
        self.events.len() * self.step
    }

    #[inline(always)]
    fn padding(&self) -> usize {
        self.step - self.queries.len()
    }

    #[inline(always)]
    pub fn tiles<S: Simd>(&self, _: S) -> impl Iterator<Item = Tile> + use<S> {
        let (step, padding, events) = (self.step, self.padding(), self.events.len());
        (0..step / S::LANES).map(move |tile| {
            let col = tile * S::LANES;
            let end = events + col + S::LANES - step;
            let new_keys = if tile == 0 { 0 } else { end - S::LANES }..end;
            Tile {
                col,
                queries: col.saturating_sub(padding)..col + S::LANES - padding,
                new_keys,
                step,
            }
        })
    }

    /// This head's part of a matrix with a row for each event.
    #[inline(always)]
    pub fn per_key<'a>(&self, matrix: View<'a>) -> View<'a> {
        matrix.block(self.events.clone(), self.columns.clone())
    }

    /// This head's part of a matrix with a row for each query.
    #[inline(always)]
    pub fn per_query<'a>(&self, matrix: View<'a>) -> View<'a> {
        matrix.block(self.queries.clone(), self.columns.clone())
    }

    /// This head's columns in one row of a matrix that is `dim` wide.
    #[inline(always)]
    pub fn span(&self, row: usize, dim: usize) -> Range<usize> {
        row * dim + self.columns.start..row * dim + self.columns.end
    }

    /// Fills each tile with the dot products of a row for each key and a row for each query.
    #[inline(always)]
    pub fn pairwise<S: Simd>(
        &self,
        simd: S,
        [per_key, per_query]: [View; 2],
        space: &mut [f32],
        square: &mut [f32],
    ) {
        for tile in self.tiles(simd) {
            let padding = self.padding();
            let query = move |lane: usize| (tile.col + lane).saturating_sub(padding);
            transpose_rows(simd, per_query, (S::LANES, query), space);
            let queries = View::new(&space[..per_query.cols * S::LANES], S::LANES);
            let target = Target::overwrite(&mut square[tile.col..], self.step);
            product(simd, per_key.only_rows(0..tile.keys()), queries, target);
        }
    }

    /// For each query, the keys' rows weighted by the square, into this head's part of `out`.
    #[inline(always)]
    pub fn mix_keys<S: Simd>(&self, simd: S, square: &[f32], per_key: View, out: &mut [f32]) {
        let (square, dim) = (self.without_padding(square), per_key.row_step);
        for tile in self.tiles(simd) {
            let out = &mut out[self.span(self.queries.start + tile.queries.start, dim).start..];
            let weights = square.block(0..tile.keys(), tile.queries.clone()).transposed();
            product(simd, weights, per_key.only_rows(0..tile.keys()), Target::overwrite(out, dim));
        }
    }

    /// For each key, the queries' rows weighted by the square, into this head's part of `out`.
    #[inline(always)]
    pub fn mix_queries<S: Simd>(&self, simd: S, square: &[f32], per_query: View, out: &mut [f32]) {
        let (square, dim) = (self.without_padding(square), per_query.row_step);
        for tile in self.tiles(simd) {
            let out = &mut out[self.span(self.events.start + tile.new_keys.start, dim).start..];
            let later = tile.queries.start..self.queries.len();
            let weights = square.block(tile.new_keys, later.clone());
            product(simd, weights, per_query.only_rows(later), Target::overwrite(out, dim));
        }
    }

    #[inline(always)]
    fn without_padding<'a>(&self, square: &'a [f32]) -> View<'a> {
        let (rows, cols) = (self.events.len(), self.queries.len());
        View { values: &square[self.padding()..], rows, cols, row_step: self.step, col_step: 1 }
    }
}
