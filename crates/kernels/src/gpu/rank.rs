//! Counting and choosing among scores. A cube takes one query and one stretch of the table.

use burn::tensor::Tensor;
use cubecl::prelude::*;

use super::matrix::{Buffer, Input, LANES, Matrix, UNITS, launch};
use super::search::find;
use super::sums::sum_of_slices;
use crate::linear::LinearOp;
use crate::softmax::HIDDEN;
use crate::{Activation, DeviceError, Dropout, RankedTable, ScoredRows, pair_scores, to_host};

/// The scores that exist at a time: 32 MB.
pub(super) const TILE_SCORES: usize = 1 << 23;
/// The most dot products with chosen rows that exist at a time.
const MOST_PAIRS: usize = 1 << 22;
/// Counts and places within a stretch are exact as `f32`.
const STRETCH: usize = 8192;

/// The dot products of all queries with some consecutive rows.
#[derive(CubeType, CubeLaunch)]
struct Tile {
    products: Input,
    offsets: Input,
    /// Where each query's hidden rows start in this list and the last one's end, then those rows.
    hidden: Box<[u32]>,
    first_row: usize,
}

#[cube]
impl Tile {
    /// This cube's query, and the first and the end of its columns.
    fn share(&self) -> (usize, usize, usize) {
        let stretches = self.products.cols.div_ceil(STRETCH);
        let (query, first) = (CUBE_POS / stretches, CUBE_POS % stretches * STRETCH);
        let end = select(query < self.products.rows, min(first + STRETCH, self.products.cols), 0);
        (query, first, end)
    }

    fn score(&self, query: usize, col: usize) -> f32 {
        let offset = self.offsets.at_or_zero(0, self.first_row + col);
        select(offset > HIDDEN, self.products.at(query, col) + offset, HIDDEN)
    }

    fn is_shown(&self, query: usize, col: usize) -> bool {
        let (first, end) = (self.hidden[query] as usize, self.hidden[query + 1] as usize);
        find(&self.hidden, first, end, self.first_row + col) == end
    }

    /// How many of this cube's products are not finite. Only unit 0 gets the number.
    fn broken(&self) -> f32 {
        let (query, first, end) = self.share();
        let mut count = 0.0f32;
        for col in range_stepped(first + UNIT_POS as usize, end, UNITS) {
            let exponent = u32::reinterpret(self.products.at(query, col)) & 0x7f80_0000;
            count += select(exponent == 0x7f80_0000, 1.0, 0.0);
        }
        sum_of_slices(count, 1usize)
    }
}

/// A cube writes its number of broken products, then its count.
#[cube(launch)]
fn count_kernel(tile: &Tile, bars: &[f32], results: &mut [f32]) {
    let (query, first, end) = tile.share();
    let mut count = 0.0f32;
    for col in range_stepped(first + UNIT_POS as usize, end, UNITS) {
        if tile.score(query, col) >= bars[query] {
            count += select(tile.is_shown(query, col), 1.0, 0.0);
        }
    }
    let (broken, count) = (tile.broken(), sum_of_slices(count, 1usize));
    if UNIT_POS == 0 && first < end {
        results[2 * CUBE_POS] = broken;
        results[2 * CUBE_POS + 1] = count;
    }
}

#[cube]
fn precedes(score: f32, col: usize, other_score: f32, other_col: usize) -> bool {
    score > other_score || (score == other_score && col < other_col)
}

/// The best of 16 candidates in shared memory that are `step` apart.
#[cube]
fn best_of(
    scores: &Shared<[f32]>,
    cols: &Shared<[u32]>,
    first: usize,
    step: usize,
) -> (f32, usize) {
    let mut best = first;
    for n in 1..LANES {
        let at = first + n * step;
        if precedes(scores[at], cols[at] as usize, scores[best], cols[best] as usize) {
            best = at;
        }
    }
    (scores[best], cols[best] as usize)
}

/// A cube writes its number of broken products, then `k` times a place in its stretch and a score.
/// Each round finds the best row that follows the one before.
#[cube(launch)]
fn best_kernel(tile: &Tile, results: &mut [f32], k: usize) {
    let (query, first, end) = tile.share();
    let (place, start, broken) = (UNIT_POS as usize, CUBE_POS * (1 + 2 * k), tile.broken());
    let mut scores = Shared::<[f32]>::new_slice(UNITS);
    let mut cols = Shared::<[u32]>::new_slice(UNITS);
    let mut last_score = 0.0f32;
    let mut last_col = 0usize;
    for round in 0..k {
        let mut best_score = f32::new(HIDDEN);
        let mut best_col = first;
        for col in range_stepped(first + place, end, UNITS) {
            let score = tile.score(query, col);
            let is_left = round == 0 || precedes(last_score, last_col, score, col);
            if is_left && score > best_score {
                let is_shown = tile.is_shown(query, col);
                best_score = select(is_shown, score, best_score);
                best_col = select(is_shown, col, best_col);
            }
        }
        scores[place] = best_score;
        cols[place] = best_col as u32;
        sync_cube();
        if place % LANES == 0 {
            let (score, col) = best_of(&scores, &cols, place, 1usize);
            scores[place] = score;
            cols[place] = col as u32;
        }
        sync_cube();
        let (score, col) = best_of(&scores, &cols, 0usize, LANES);
        sync_cube();
        last_score = score;
        last_col = col;
        if place == 0 && first < end {
            results[start] = broken;
            results[start + 1 + 2 * round] = (col - first) as f32;
            results[start + 2 + 2 * round] = score;
        }
    }
}

#[derive(Debug)]
struct OnGpu {
    /// `[dim, rows]`.
    table: Matrix,
    offsets: Matrix,
}

pub(crate) fn ranked_table(
    table: &Tensor<2>,
    offsets: Option<&[f32]>,
) -> Option<Box<dyn RankedTable>> {
    let table = super::has_kernel(table).then(|| Matrix::of(table.clone()).transposed())?;
    Some(OnGpu::boxed(table, offsets))
}

impl OnGpu {
    fn boxed(table: Matrix, offsets: Option<&[f32]>) -> Box<dyn RankedTable> {
        let offsets = offsets.map_or(table.without_rows(), |offsets| {
            let finite: Vec<f32> = offsets.iter().map(|offset| offset.max(HIDDEN)).collect();
            table.gpu.matrix(table.gpu.upload(finite), [1, offsets.len()])
        });
        Box::new(Self { table, offsets })
    }

    /// Runs a kernel that leaves `width` results for each query and stretch, and passes those to
    /// `visit` with the query and the stretch's first row. Returns whether all was finite.
    fn scan(
        &self,
        queries: Tensor<2>,
        hidden: &[Vec<u32>],
        width: usize,
        kernel: impl Fn(TileLaunch, &Matrix),
        mut visit: impl FnMut(usize, usize, &[f32]),
    ) -> Result<bool, DeviceError> {
        let (gpu, rows, count) = (&self.table.gpu, self.table.dims[1], hidden.len());
        let hidden = self.upload_lists(hidden);
        let inputs = [Matrix::of(queries), self.table.clone()];
        let product =
            LinearOp { activation: Activation::Identity, dropout: Dropout::NONE, has_bias: false };
        let tile_rows = (TILE_SCORES / count).max(1);
        for first in (0..rows).step_by(tile_rows) {
            let products = product.launch_columns(&inputs, first..rows.min(first + tile_rows));
            let stretches = products.dims[1].div_ceil(STRETCH);
            let results = gpu.empty([count * stretches, 1 + width]);
            let tile = TileLaunch::new(products.input(), self.offsets.input(), hidden.arg(), first);
            kernel(tile, &results);
            for (cube, results) in to_host(results.into_tensor())?.chunks(1 + width).enumerate() {
                if results[0] > 0.0 {
                    return Ok(false);
                }
                visit(cube / stretches, first + cube % stretches * STRETCH, &results[1..]);
            }
        }
        Ok(true)
    }

    fn upload_lists(&self, lists: &[Vec<u32>]) -> Buffer {
        let mut values = vec![lists.len() as u32 + 1; lists.len() + 1];
        for (n, list) in lists.iter().enumerate() {
            values.extend(list);
            values[n + 1] = values.len() as u32;
        }
        self.table.gpu.upload(values)
    }
}

impl RankedTable for OnGpu {
    fn with_offsets(&self, offsets: &[f32]) -> Box<dyn RankedTable> {
        Self::boxed(self.table.clone(), Some(offsets))
    }

    fn products(
        &self,
        queries: Tensor<2>,
        rows: &[Vec<u32>],
    ) -> Result<Vec<Vec<f32>>, DeviceError> {
        let count = rows.iter().map(Vec::len).max().unwrap_or(0).max(1);
        let mut all = Vec::with_capacity(rows.len());
        for lists in rows.chunks(MOST_PAIRS.div_ceil(count)) {
            // Row 0 pads the short lists.
            let rows = lists.iter().flat_map(|rows| (0..count).map(|n| *rows.get(n).unwrap_or(&0)));
            let queries = queries.clone().narrow(0, all.len(), lists.len());
            let table = self.table.transposed().into_tensor();
            let products = to_host(pair_scores(queries, table, rows.collect()))?;
            let products = products.chunks(count).zip(lists);
            all.extend(products.map(|(products, rows)| products[..rows.len()].to_vec()));
        }
        Ok(all)
    }

    fn count_at_least(
        &self,
        queries: Tensor<2>,
        hidden: &[Vec<u32>],
        bars: &[f32],
    ) -> Result<Option<Vec<u32>>, DeviceError> {
        let gpu = &self.table.gpu;
        let (bars, mut counts) = (gpu.upload(bars.to_vec()), vec![0; hidden.len()]);
        let kernel = |tile, results: &Matrix| {
            launch!(count_kernel, gpu, results.dims[0], tile, bars.arg(), results.output());
        };
        let add = |query: usize, _, count: &[f32]| counts[query] += count[0] as u32;
        Ok(self.scan(queries, hidden, 1, kernel, add)?.then_some(counts))
    }

    fn best(
        &self,
        queries: Tensor<2>,
        hidden: &[Vec<u32>],
        k: usize,
    ) -> Result<Option<Vec<ScoredRows>>, DeviceError> {
        let (gpu, rounds) = (&self.table.gpu, k.clamp(1, STRETCH));
        let mut lists = vec![Vec::new(); hidden.len()];
        let kernel = |tile, results: &Matrix| {
            launch!(best_kernel, gpu, results.dims[0], tile, results.output(), rounds);
        };
        let add = |query: usize, first: usize, best: &[f32]| {
            let shown = best.chunks(2).take(k).filter(|best| best[1] > HIDDEN);
            lists[query].extend(shown.map(|best| (first as u32 + best[0] as u32, best[1])));
        };
        Ok(self.scan(queries, hidden, 2 * rounds, kernel, add)?.then_some(lists))
    }
}
