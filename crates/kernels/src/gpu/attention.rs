//! Attention on packed rows.
//!
//! A cube takes one head of 16 consecutive rows, whichever sequences they are in, and walks over
//! their keys 16 at a time. A unit has one pair of each such tile, and reads back only the values
//! that it wrote itself.

use cubecl::prelude::*;

use super::bias;
use super::dropout::Mask;
use super::gradient::{Gradient, whole};
use super::matrix::{Buffer, Four, Input, LANES, Matrix, UNITS, launch, unit};
use super::segments::{Bounds, Runs, RunsOnGpu, SegmentsOnGpu};
use super::silu::{sigmoid, silu_slope};
use super::sums::{Softmax, group_sum};
use super::{Kernel, Known};
use crate::Attention;
use crate::attention::AttentionOp;

/// One more than a tile's side, so that a column's values lie in different banks.
const PITCH: usize = LANES + 1;
/// How many of a head's columns are in shared memory at a time: four for each unit of a group.
const COLUMNS: usize = 4 * LANES;
const DRAWS_PER_HEAD: usize = Attention::MAX_LENGTH;

/// What all units of a launch share.
#[derive(CubeType, CubeLaunch)]
struct Layout {
    bounds: Bounds,
    runs: Runs,
    mask: Mask,
    events: usize,
    heads: usize,
    /// The width of a head.
    width: usize,
    /// Enough tiles of keys for any cube.
    tiles: usize,
    /// What dot products are multiplied by, and what SiLU's results are.
    scale: f32,
    factor: f32,
    #[cube(comptime)]
    has_intervals: bool,
    #[cube(comptime)]
    has_bias: bool,
    #[cube(comptime)]
    has_distances: bool,
    #[cube(comptime)]
    has_silu: bool,
}

/// A unit's pair in one tile.
#[derive(CubeType)]
struct Pair {
    row: usize,
    head: usize,
    /// Whether the row and the head exist. If not, they are the last ones.
    is_real: bool,
    /// The row of the tile's first key.
    first_key: usize,
    /// Whether any row of the cube sees into the tile.
    is_needed: bool,
    is_visible: bool,
    /// The pair's place in an array of all pairs.
    at: usize,
    bucket: usize,
    distance: usize,
    /// Its dropout factor.
    kept: f32,
}

#[cube]
fn pair(layout: &Layout, tile: usize) -> Pair {
    let blocks = layout.events.div_ceil(LANES);
    let (top, lane) = (CUBE_POS % blocks * LANES, UNIT_POS as usize % LANES);
    let (row, head) = (top + UNIT_POS as usize / LANES, CUBE_POS / blocks);
    let is_real = row < layout.events && head < layout.heads;
    let (row, head) = (min(row, layout.events - 1), min(head, layout.heads - 1));

    let (first, first_key) = (layout.bounds.first(row), layout.bounds.first(top) + tile * LANES);
    let is_visible = is_real && first_key + lane >= first && first_key + lane <= row;
    let key = select(is_visible, first_key + lane - first, 0);
    let mut bucket = 0usize;
    if comptime!(layout.has_intervals || layout.has_bias) {
        bucket = layout.runs.bucket(row, key);
    }
    Pair {
        row,
        head,
        is_real,
        first_key,
        is_needed: first_key < top + LANES,
        is_visible,
        at: layout.bounds.first_pair(row, head) + key,
        bucket,
        distance: row - first - key,
        kept: layout.mask.factor((row * layout.heads + head) * DRAWS_PER_HEAD + key),
    }
}

#[derive(CubeType)]
struct Scratch {
    left: Shared<[Four]>,
    right: Shared<[Four]>,
    weights: Shared<[f32]>,
    buckets: Shared<[u32]>,
}

#[cube]
fn scratch() -> Scratch {
    Scratch {
        left: Shared::new_slice(comptime!(LANES * PITCH)),
        right: Shared::new_slice(comptime!(LANES * PITCH)),
        weights: Shared::new_slice(UNITS),
        buckets: Shared::new_slice(UNITS),
    }
}

/// A row's four values from `col` on, or zero from `end` on.
#[cube]
fn four(input: &Input, row: usize, col: usize, end: usize) -> Four {
    let mut values = Four::new(0.0f32);
    #[unroll]
    for n in 0..4usize {
        values.insert(n, select(col + n < end, input.at_or_zero(row, col + n), 0.0));
    }
    values
}

/// `left[row] . (right[key] + table[bucket])` in the pair's head. Every unit must call it.
#[cube]
fn dot(
    layout: &Layout,
    pair: &Pair,
    left: &Input,
    right: &Input,
    table: &Input,
    scratch: &mut Scratch,
) -> f32 {
    let (group, lane) = (UNIT_POS as usize / LANES, UNIT_POS as usize % LANES);
    let mut sums = Four::new(0.0f32);
    for start in range_stepped(0, layout.width, COLUMNS) {
        let (col, end) = (pair.head * layout.width + start, (pair.head + 1) * layout.width);
        if pair.is_needed {
            let (at, own) = (group * PITCH + lane, col + 4 * lane);
            scratch.left[at] = four(left, pair.row, own, end);
            scratch.right[at] = four(right, pair.first_key + group, own, end);
        }
        sync_cube();
        for n in 0..select(pair.is_visible, min((end - col).div_ceil(4), LANES), 0) {
            let mut values = scratch.right[lane * PITCH + n];
            if comptime!(layout.has_intervals) {
                values += four(table, pair.bucket, col + 4 * n, end);
            }
            sums = fma(scratch.left[group * PITCH + n], values, sums);
        }
        sync_cube();
    }
    sums.extract(0usize) + sums.extract(1usize) + sums.extract(2usize) + sums.extract(3usize)
}

/// Adds `weight * (right[key] + table[bucket])` over a tile's keys to the row of `output`, which
/// tile 0 clears. Every unit must call it.
#[cube]
#[allow(clippy::too_many_arguments)]
fn mix(
    layout: &Layout,
    pair: &Pair,
    tile: usize,
    weight: f32,
    right: &Input,
    table: &Input,
    scratch: &mut Scratch,
    output: &mut [f32],
) {
    let (group, lane) = (UNIT_POS as usize / LANES, UNIT_POS as usize % LANES);
    scratch.weights[UNIT_POS as usize] = weight;
    scratch.buckets[UNIT_POS as usize] = pair.bucket as u32;
    let first = max(layout.bounds.first(pair.row), pair.first_key);
    let last = min(pair.row + 1, pair.first_key + LANES);
    for start in range_stepped(0, layout.width, COLUMNS) {
        let col = pair.head * layout.width + start + 4 * lane;
        let (at, end) = (pair.row * right.cols + col, (pair.head + 1) * layout.width);
        let is_written = pair.is_real && col < end && (tile == 0 || first < last);
        let mut sums = Four::new(0.0f32);
        if is_written && tile > 0 {
            #[unroll]
            for n in 0..4usize {
                sums.insert(n, output[at + min(n, end - col - 1)]);
            }
        }
        if pair.is_needed {
            scratch.right[group * PITCH + lane] = four(right, pair.first_key + group, col, end);
        }
        sync_cube();
        if is_written {
            for key in first..last {
                let mut values = scratch.right[(key - pair.first_key) * PITCH + lane];
                let place = group * LANES + key - pair.first_key;
                if comptime!(layout.has_intervals) {
                    values += four(table, scratch.buckets[place] as usize, col, end);
                }
                sums = fma(Four::new(scratch.weights[place]), values, sums);
            }
            #[unroll]
            for n in 0..4usize {
                if col + n < end {
                    output[at + n] = sums.extract(n);
                }
            }
        }
        sync_cube();
    }
}

/// `weights` gets each pair's attention weight before dropout or, under SiLU, its logit. Adapters
/// allow few bindings, so the two tables are either the intervals' or the two biases.
#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn forward_kernel(
    layout: &Layout,
    queries: &Input,
    keys: &Input,
    values: &Input,
    first_table: &Input,
    second_table: &Input,
    weights: &mut [f32],
    output: &mut [f32],
) {
    let mut scratch = scratch();
    let mut softmax = Softmax::empty();
    for tile in 0..layout.tiles {
        let pair = pair(layout, tile);
        let mut logit = layout.scale * dot(layout, &pair, queries, keys, first_table, &mut scratch);
        if pair.is_visible {
            if comptime!(layout.has_bias) {
                logit += first_table.at(pair.bucket, pair.head);
            }
            if comptime!(layout.has_distances) {
                logit += second_table.at(pair.distance, pair.head);
            }
            weights[pair.at] = logit;
            softmax.include(logit);
        }
    }
    if comptime!(!layout.has_silu) {
        softmax.join_group(&mut scratch.weights);
    }
    for tile in 0..layout.tiles {
        let pair = pair(layout, tile);
        let mut weight = 0.0f32;
        if pair.is_visible {
            if comptime!(layout.has_silu) {
                weight = layout.factor * weights[pair.at] * sigmoid(weights[pair.at]);
            } else {
                weight = softmax.share(weights[pair.at]);
                weights[pair.at] = weight;
            }
        }
        mix(layout, &pair, tile, weight * pair.kept, values, second_table, &mut scratch, output);
    }
}

/// `pairs` gets two numbers for each pair: its unscaled logit's gradient, and its dropped weight.
#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn queries_backward_kernel(
    layout: &Layout,
    grad: &Input,
    keys: &Input,
    values: &Input,
    interval_keys: &Input,
    interval_values: &Input,
    weights: &[f32],
    pairs: &mut [f32],
    of_queries: &mut [f32],
) {
    let mut scratch = scratch();
    let mut mean = 0.0f32;
    for tile in 0..layout.tiles {
        let pair = pair(layout, tile);
        let of_dropped = dot(layout, &pair, grad, values, interval_values, &mut scratch);
        if pair.is_visible {
            let saved = weights[pair.at];
            if comptime!(layout.has_silu) {
                let kept = layout.factor * pair.kept;
                pairs[2 * pair.at] = of_dropped * kept * silu_slope(saved);
                pairs[2 * pair.at + 1] = kept * saved * sigmoid(saved);
            } else {
                let dropped = saved * pair.kept;
                pairs[2 * pair.at] = of_dropped * dropped;
                pairs[2 * pair.at + 1] = dropped;
                mean += of_dropped * dropped;
            }
        }
    }
    let mean = group_sum(&mut scratch.weights, mean);
    for tile in 0..layout.tiles {
        let pair = pair(layout, tile);
        let mut of_logit = 0.0f32;
        if pair.is_visible {
            of_logit = (pairs[2 * pair.at] - weights[pair.at] * mean) * layout.scale;
            pairs[2 * pair.at] = of_logit;
        }
        mix(layout, &pair, tile, of_logit, keys, interval_keys, &mut scratch, of_queries);
    }
}

/// A unit takes one value of a key, and the rows that see it.
#[cube(launch)]
fn keys_backward_kernel(
    bounds: &Bounds,
    queries: &Input,
    grad: &Input,
    pairs: &[f32],
    of_keys: &mut [f32],
    of_values: &mut [f32],
    width: usize,
) {
    let (key, col) = (unit() / grad.cols, unit() % grad.cols);
    if key < grad.rows {
        let first = bounds.first(key);
        let mut at = bounds.first_pair(key, col / width) + key - first;
        let mut of_key = 0.0f32;
        let mut of_value = 0.0f32;
        for row in key..bounds.end(key) {
            of_key += pairs[2 * at] * queries.at(row, col);
            of_value += pairs[2 * at + 1] * grad.at(row, col);
            at += row + 1 - first;
        }
        of_keys[unit()] = of_key;
        of_values[unit()] = of_value;
    }
}

pub(crate) struct Kept {
    inputs: Vec<Matrix>,
    segments: SegmentsOnGpu,
    runs: Option<RunsOnGpu>,
    weights: Buffer,
}

impl Kept {
    fn layout(&self, op: &AttentionOp) -> LayoutLaunch {
        let [events, dim] = self.inputs[0].dims;
        LayoutLaunch::new(
            self.segments.arg(),
            RunsOnGpu::arg(self.runs.as_ref(), &self.segments),
            op.mask(0, 0).into(),
            events,
            op.heads,
            dim / op.heads,
            (op.segments.longest() + LANES - 1).div_ceil(LANES),
            op.scale(dim),
            op.silu_factor.unwrap_or(1.0),
            op.intervals.is_some(),
            op.bias.is_some(),
            op.has_distances,
            op.silu_factor.is_some(),
        )
    }

    /// An input. A kernel does not read a table that the op lacks, so the keys stand in.
    fn input(&self, place: usize) -> super::matrix::InputLaunch {
        self.inputs.get(place).unwrap_or(&self.inputs[1]).input()
    }
}

impl Kernel for AttentionOp {
    type Kept = Kept;

    /// No built-in model has intervals and a bias together.
    fn is_covered(&self) -> bool {
        self.intervals.is_none() || (self.bias.is_none() && !self.has_distances)
    }

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Kept) {
        let (gpu, [events, _]) = (&inputs[0].gpu, inputs[0].dims);
        let segments = SegmentsOnGpu::of(&self.segments, gpu);
        let runs = self.intervals.as_ref().or(self.bias.as_ref());
        let runs = runs.map(|buckets| RunsOnGpu::of(buckets, events, inputs[3].dims[0], gpu));
        let (weights, output) =
            (gpu.buffer(self.heads * segments.pairs), gpu.empty(inputs[0].dims));
        let kept = Kept { inputs: inputs.to_vec(), segments, runs, weights };
        launch!(
            forward_kernel,
            gpu,
            self.heads * events.div_ceil(LANES),
            kept.layout(self),
            kept.input(0),
            kept.input(1),
            kept.input(2),
            kept.input(3),
            kept.input(if self.has_distances { self.distance_input() } else { 4 }),
            kept.weights.arg(),
            output.output(),
        );
        (output, kept)
    }

    fn launch_backward(&self, kept: Kept, grad: Matrix, _: Known) -> Vec<Gradient> {
        let (gpu, heads, [events, dim]) = (&grad.gpu, self.heads, grad.dims);
        let pairs = gpu.buffer(2 * heads * kept.segments.pairs);
        let mut grads = Vec::from([grad.dims; 3].map(|dims| gpu.empty(dims)));
        launch!(
            queries_backward_kernel,
            gpu,
            heads * events.div_ceil(LANES),
            kept.layout(self),
            grad.input(),
            kept.input(1),
            kept.input(2),
            kept.input(3),
            kept.input(4),
            kept.weights.arg(),
            pairs.arg(),
            grads[0].output(),
        );
        launch!(
            keys_backward_kernel,
            gpu,
            grad.len().div_ceil(UNITS),
            kept.segments.arg(),
            kept.input(0),
            grad.input(),
            pairs.arg(),
            grads[1].output(),
            grads[2].output(),
            dim / heads,
        );
        // What `pairs` has is the gradient of logits before they are scaled, and biases are not.
        let unscale = self.scale(dim).recip();
        if let Some(runs) = &kept.runs {
            let sums = bias::run_sums(gpu, &kept.segments, runs, &pairs, heads);
            if self.intervals.is_some() {
                grads.push(runs.scatter.apply(&kept.inputs[0], &sums, heads, 0));
                grads.push(runs.scatter.apply(&grad, &sums, heads, heads));
            } else {
                let factors =
                    gpu.matrix(gpu.upload(vec![unscale; events * heads]), [events, heads]);
                grads.push(runs.scatter.apply(&factors, &sums, heads, 0));
            }
        }
        if self.has_distances {
            let table = &kept.inputs[self.distance_input()];
            grads.push(bias::distance_sums(table, &kept.segments, events, &pairs, unscale));
        }
        whole(grads)
    }
}
