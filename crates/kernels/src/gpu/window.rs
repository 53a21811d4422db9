//! The cosine window. Its weights are made on the device: they outweigh all else that a step sends.

use std::f32::consts::TAU;

use cubecl::prelude::*;

use super::gradient::Gradient;
use super::matrix::{Matrix, UNITS, launch, unit};
use super::rows::{mix, unmix, upload_rows};
use super::{Kernel, Known};
use crate::window::Cosine;

/// A window at some positions in a table.
pub(crate) struct Windows {
    window: Cosine,
    first_rows: Vec<u32>,
    /// Each position, counted from its first row.
    offsets: Vec<f32>,
}

impl Windows {
    pub(crate) fn new(window: Cosine, positions: &[f64]) -> Self {
        let each = positions.iter().map(|&x| {
            let first = window.first_row(x);
            (first as u32, beside_edges(x - first as f64))
        });
        let (first_rows, offsets) = each.unzip();
        Self { window, first_rows, offsets }
    }
}

/// Rounds, but never onto a multiple of a half, where a weight may jump.
fn beside_edges(exact: f64) -> f32 {
    let rounded = exact as f32;
    let is_edge = (2.0 * rounded) as u32 as f32 == 2.0 * rounded;
    match exact - f64::from(rounded) {
        lost if is_edge && lost > 0.0 => rounded.next_up().max(f32::MIN_POSITIVE),
        lost if is_edge && lost < 0.0 => rounded.next_down(),
        _ => rounded,
    }
}

#[derive(CubeType, CubeLaunch)]
struct Shape {
    offset: f32,
    amplitude: f32,
    width: f32,
}

#[cube]
fn weight(shape: &Shape, x: f32, tap: usize) -> f32 {
    let (low, high) = (tap as f32 - 0.5 * shape.width, tap as f32 + 0.5 * shape.width);
    let share = select(x > low && x < high, 1.0, select(x == low || x == high, 0.5f32, 0.0));
    share * (shape.offset + shape.amplitude * f32::cos(TAU * (x - tap as f32) / shape.width))
}

#[cube(launch)]
fn weights_kernel(
    shape: &Shape,
    offsets: &[f32],
    weights: &mut [f32],
    count: usize,
    taps: usize,
    #[comptime] normalised: bool,
) {
    if unit() < count {
        let x = offsets[unit()];
        let mut sum = 1.0f32;
        if normalised {
            sum = 0.0;
            for tap in 0..taps {
                sum += weight(shape, x, tap);
            }
        }
        for tap in 0..taps {
            weights[unit() * taps + tap] = weight(shape, x, tap) / sum;
        }
    }
}

impl Kernel for Windows {
    /// The weights.
    type Kept = Matrix;

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Matrix) {
        let (table, gpu, Cosine { shape, width, .. }) = (&inputs[0], &inputs[0].gpu, self.window);
        let (count, taps) = (self.offsets.len(), self.window.taps());
        let weights = gpu.empty([count, taps]);
        launch!(
            weights_kernel,
            gpu,
            count.div_ceil(UNITS),
            ShapeLaunch::new(shape.offset as f32, shape.amplitude as f32, width as f32),
            gpu.upload(self.offsets.clone()).arg(),
            weights.output(),
            count,
            taps,
            shape.normalised,
        );
        (mix(table, &weights, &upload_rows(table, &self.first_rows, taps), taps), weights)
    }

    fn launch_backward(&self, weights: Matrix, grad: Matrix, _: Known) -> Vec<Gradient> {
        vec![unmix(&grad, &weights, &self.first_rows, self.window.bins).into()]
    }
}
