//! Adam, for whole parameters and for the few rows of a table that a batch touches.
//!
//! Dense Adam moves every row at every step, because momentum outlives the gradient. Here a row
//! stands still until it is next read, and then catches up on the steps that it missed. The
//! result is dense Adam's, but for one term: without L2, missed steps all use the first one's
//! epsilon, which shows only for gradients under about 1e-5.

use burn::tensor::{DType, Device, Tensor, TensorData};
use rayon::prelude::*;

use crate::buffer::{Buffer, prefetch};
use crate::schedule::{Adam, BETA1, BETA2, StepSize};
use crate::simd::{Simd, Vector, Vectors, WithSimd, dispatch, fitted};

/// The gradient of some rows of a table.
#[derive(Clone, Copy, Debug)]
pub struct RowGradient<'a> {
    /// The rows, ascending and distinct.
    pub rows: &'a [u32],
    /// `[rows, width]`.
    pub values: &'a [f32],
}

/// A parameter with its moments. One that is always updated whole is a table of one row.
#[derive(Clone, Debug, PartialEq)]
pub struct AdamState {
    /// `[rows, width]`. A row is current only after [`AdamState::catch_up`].
    pub weights: Vec<f32>,
    /// The running mean of the gradient.
    pub first: Vec<f32>,
    /// The running mean of its square.
    pub second: Vec<f32>,
    /// The last step that each row has taken.
    pub steps: Vec<u32>,
    /// The loss includes this times the sum of the squared weights.
    pub l2: f32,
    /// Whether the schedule's weight decay applies.
    pub decays: bool,
}

impl AdamState {
    /// A table of `rows` rows, before step 1.
    pub fn new(weights: Vec<f32>, rows: usize, l2: f32) -> Self {
        let zeros = vec![0.0; weights.len()];
        Self {
            weights,
            first: zeros.clone(),
            second: zeros,
            steps: vec![0; rows],
            l2,
            decays: false,
        }
    }

    /// The number of values in a row.
    pub fn width(&self) -> usize {
        self.weights.len() / self.steps.len()
    }

    /// Brings some rows to where they stand after `step`. Each list is ascending.
    pub fn catch_up(&mut self, adam: &Adam, step: u32, rows: &[&[u32]]) {
        let rows: Vec<_> = rows.iter().map(|rows| RowGradient { rows, values: &[] }).collect();
        self.in_shards(&Work { adam, step, parts: &rows, factor: None });
    }

    /// The weights of some rows, which have caught up, as a matrix on `device`.
    pub fn rows(&self, rows: &[u32], dims: [usize; 2], device: &Device) -> Tensor<2> {
        let width = self.width();
        let row = |&row: &u32| &self.weights[row as usize * width..][..width];
        let mut values = Buffer::stale(rows.len() * width);
        for (n, values) in values.chunks_exact_mut(width).enumerate() {
            prefetch(rows.get(n + 2 * AHEAD).map(row).unwrap_or_default());
            values.copy_from_slice(row(&rows[n]));
        }
        Tensor::from_data(TensorData::from_bytes(values.into_bytes(), dims, DType::F32), device)
    }

    /// Brings every row to where it stands after `step`.
    pub fn catch_up_all(&mut self, adam: &Adam, step: u32) {
        let rows: Vec<u32> = (0..self.steps.len() as u32).collect();
        self.catch_up(adam, step, &[&rows]);
    }

    /// Takes step number `step`, from 1, with the sum of `parts`. They are added in order.
    pub fn step(&mut self, adam: &Adam, step: u32, parts: &[RowGradient]) {
        self.step_scaled(adam, step, parts, 1.0);
    }

    /// The same with that sum times `factor`.
    pub fn step_scaled(&mut self, adam: &Adam, step: u32, parts: &[RowGradient], factor: f32) {
        self.in_shards(&Work { adam, step, parts, factor: Some(factor) });
    }

    /// Gives each thread a range of rows with a like share of the work.
    fn in_shards(&mut self, work: &Work) {
        const MIN_ROWS: usize = 64;
        let (width, l2, decays, rows) = (self.width(), self.l2, self.decays, self.steps.len());
        let sample = work.parts.first().map_or(&[][..], |part| part.rows);
        let count = (2 * rayon::current_num_threads()).min(sample.len() / MIN_ROWS).max(1);
        let ends = (1..count).map(|n| sample[n * sample.len() / count] as usize).chain([rows]);

        let mut tables = [&mut self.weights[..], &mut self.first[..], &mut self.second[..]];
        let (mut steps, mut start) = (&mut self.steps[..], 0);
        let mut shards = Vec::with_capacity(count);
        for end in ends {
            let inside = "gradient rows are ascending and inside the table";
            let tables = tables
                .each_mut()
                .map(|table| table.split_off_mut(..(end - start) * width).expect(inside));
            let steps = steps.split_off_mut(..end - start).expect(inside);
            shards.push(Shard { work, tables, steps, start, width, l2, decays });
            start = end;
        }
        shards.into_par_iter().for_each(dispatch);
    }
}

struct Work<'a> {
    adam: &'a Adam,
    step: u32,
    parts: &'a [RowGradient<'a>],
    /// What the gradient is multiplied by. With none, the rows only catch up.
    factor: Option<f32>,
}

struct Shard<'a> {
    work: &'a Work<'a>,
    /// The weights and the two moments.
    tables: [&'a mut [f32]; 3],
    steps: &'a mut [u32],
    start: usize,
    width: usize,
    l2: f32,
    decays: bool,
}

/// The vectors that are updated together. An update is a long chain, and theirs overlap.
const GROUP: usize = 4;

/// How many rows ahead a table is asked for.
const AHEAD: usize = 6;

/// `update_row!(simd, row, |group, places| ...)` changes a row of the weights and of both moments,
/// a group of vectors at a time.
macro_rules! update_row {
    ($simd:ident, $row:ident, |$group:ident, $places:ident| $change:expr) => {{
        let [weights, first, second] = &mut $row;
        fitted!($simd, weights.len(), |last, lanes| {
            // From the end, so that the two vectors that overlap are in one group.
            for highest in (0..=last.div_ceil(lanes)).rev().step_by(GROUP) {
                let (mut $places, mut $group) = ([0; GROUP], [[$simd.splat(0.0); 3]; GROUP]);
                for n in 0..GROUP {
                    $places[n] = last.min(highest.saturating_sub(n) * lanes);
                    $group[n] = load_three($simd, [weights, first, second], $places[n]);
                }
                $change;
                for n in 0..GROUP {
                    store_three($group[n], [weights, first, second], $places[n]);
                }
            }
        })
    }};
}

#[inline(always)]
fn load_three<S: Simd>(simd: S, [a, b, c]: [&[f32]; 3], at: usize) -> [Vector<S>; 3] {
    [simd.load(a, at), simd.load(b, at), simd.load(c, at)]
}

#[inline(always)]
fn store_three<S: Simd>(values: [Vector<S>; 3], [a, b, c]: [&mut [f32]; 3], at: usize) {
    values[0].store(a, at);
    values[1].store(b, at);
    values[2].store(c, at);
}

/// One step of Adam on (weight, first moment, second moment).
#[inline(always)]
fn advance<S: Simd>(
    old: [Vector<S>; 3],
    grad: Vector<S>,
    l2: f32,
    size: StepSize,
) -> [Vector<S>; 3] {
    let [weight, first, second] = old;
    let (simd, zero) = (grad.simd, grad.simd.splat(0.0));
    let grad = weight.mul_add(simd.splat(2.0 * l2), grad);
    let first = (grad - first).mul_add(simd.splat((1.0 - BETA1) as f32), first);
    let second = (grad * grad - second).mul_add(simd.splat((1.0 - BETA2) as f32), second);
    let weight = weight * size.kept - first * size.rate / (second.sqrt() + size.epsilon);
    // Unused weights decay towards zero for ever, and subnormal numbers are slow.
    let weight = weight.abs().if_at_most(1e-12, zero, weight);
    [weight, first.abs().if_at_most(1e-24, zero, first), second.if_at_most(1e-24, zero, second)]
}

impl Shard<'_> {
    #[inline(always)]
    fn row(&mut self, row: usize) -> [&mut [f32]; 3] {
        let span = row * self.width..(row + 1) * self.width;
        let [weights, first, second] = &mut self.tables;
        [&mut weights[span.clone()], &mut first[span.clone()], &mut second[span]]
    }

    /// Takes the steps without a gradient that `row` has missed, up to and including `step`.
    #[inline(always)]
    fn catch_up<S: Simd>(&mut self, simd: S, row: usize, step: u32) {
        let (adam, l2, decays, taken) = (self.work.adam, self.l2, self.decays, self.steps[row]);
        if taken >= step {
            return;
        }
        self.steps[row] = step;
        let mut row = self.row(row);
        if l2 > 0.0 {
            // The penalty is a gradient that follows the weight, so there is no closed form.
            update_row!(simd, row, |group, _places| for missed in taken..step {
                let size = adam.size(missed + 1, decays);
                for values in &mut group {
                    *values = advance(*values, simd.splat(0.0), l2, size);
                }
            });
            return;
        }
        let (size, left) = adam.missed(taken, step, decays);
        update_row!(simd, row, |group, _places| for [weight, first, second] in &mut group {
            *weight = *weight * size.kept - *first * size.rate / (second.sqrt() + size.epsilon);
            (*first, *second) = (*first * left[0], *second * left[1]);
        });
    }

    #[inline(always)]
    fn prefetch(&self, row: usize) {
        if row < self.steps.len() {
            prefetch(&self.steps[row..=row]);
            self.tables.iter().for_each(|table| prefetch(&table[row * self.width..][..self.width]));
        }
    }
}

impl WithSimd for Shard<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let Work { adam, step, parts, factor } = *self.work;
        let size = adam.size(step, self.decays);
        let (start, end, width, l2) =
            (self.start, self.start + self.steps.len(), self.width, self.l2);
        let mut cursors: Vec<usize> = parts
            .iter()
            .map(|part| part.rows.partition_point(|&row| (row as usize) < start))
            .collect();
        let mut gradients: Vec<&[f32]> = Vec::with_capacity(parts.len());
        loop {
            let waiting = parts.iter().zip(&cursors).filter_map(|(part, &at)| part.rows.get(at));
            let Some(&next) = waiting.min().filter(|&&row| (row as usize) < end) else { return };
            let (row, mut coming) = (next as usize - start, None);
            gradients.clear();
            for (part, at) in parts.iter().zip(&mut cursors) {
                if part.rows.get(*at) == Some(&next) {
                    gradients.extend(part.values.get(*at * width..(*at + 1) * width));
                    coming = part.rows.get(*at + AHEAD);
                    *at += 1;
                }
            }
            if let Some(&coming) = coming {
                self.prefetch(coming as usize - start);
            }
            self.catch_up(simd, row, step - u32::from(factor.is_some()));
            if let Some(factor) = factor {
                self.steps[row] = step;
                let mut row = self.row(row);
                update_row!(simd, row, |group, places| {
                    let mut sums = [simd.splat(0.0); GROUP];
                    for gradient in &gradients {
                        for (sum, at) in sums.iter_mut().zip(places) {
                            *sum = *sum + simd.load(gradient, at);
                        }
                    }
                    for (values, sum) in group.iter_mut().zip(sums) {
                        *values = advance(*values, sum * factor, l2, size);
                    }
                });
            }
        }
    }
}
