//! Embedding a real number as a windowed sum of the table rows around it.

use std::f64::consts::TAU;

use burn::tensor::Tensor;

use crate::lookup::{RowMix, lookup};
use crate::op::Op;

/// The weight `offset + amplitude * cos(2 pi z / width)` of a row at distance `z`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WindowShape {
    /// The constant term.
    pub offset: f64,
    /// The cosine's factor. A positive one peaks at the centre.
    pub amplitude: f64,
    /// Whether each position's weights are divided by their sum.
    pub normalised: bool,
}

/// Which rows around a position are mixed, and how.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    /// The nearest row alone.
    Nearest,
    /// Rows closer than `width / 2`, and at half weight those exactly that far.
    Cosine {
        /// The weights.
        shape: WindowShape,
        /// The width in rows, at least 3 so that some weight is always positive.
        width: usize,
    },
}

/// `sum_j W(x - j) table[j]` for each position `x` in `0..=bins`.
///
/// # Shapes
/// - table: `[bins, dim]`
/// - output: `[positions, dim]`
pub fn window_embedding(table: Tensor<2>, positions: &[f64], window: Window) -> Tensor<2> {
    let bins = table.dims()[0];
    let Window::Cosine { shape, width } = window else {
        let nearest = positions.iter().map(|x| (x.round() as u32).min(bins as u32 - 1));
        return lookup(table, nearest.collect(), 1.0);
    };
    let window = Cosine { shape, width, bins };
    #[cfg(feature = "gpu")]
    if !positions.is_empty() && crate::gpu::has_kernel(&table) {
        return crate::gpu::run(crate::gpu::Windows::new(window, positions), vec![table]);
    }
    window.weigh(positions).run(vec![table])
}

/// [`Window::Cosine`] on a table of `bins` rows.
#[derive(Clone, Copy)]
pub(crate) struct Cosine {
    pub shape: WindowShape,
    pub width: usize,
    pub bins: usize,
}

impl Cosine {
    /// The number of rows that are read for a position.
    pub fn taps(self) -> usize {
        self.bins.min(self.width + 1)
    }

    pub fn first_row(self, x: f64) -> usize {
        ((x - self.width as f64 / 2.0).ceil() as usize).min(self.bins - self.taps())
    }

    fn weigh(self, positions: &[f64]) -> RowMix {
        let (Self { shape, width, .. }, taps) = (self, self.taps());
        let (half, frequency) = (width as f64 / 2.0, TAU / width as f64);
        // By the angle-difference rule, a position needs one sine and cosine, not one for each row.
        let turns = (0..taps).map(|tap| (frequency * tap as f64).sin_cos());
        let (sines, cosines): (Vec<f32>, Vec<f32>) =
            turns.map(|(sin, cos)| (sin as f32, cos as f32)).unzip();
        let mut first_rows = Vec::with_capacity(positions.len());
        let mut weights = Vec::with_capacity(positions.len() * taps);
        // Tied and clipped times repeat their position.
        for repeats in positions.chunk_by(f64::eq) {
            let (x, start) = (repeats[0], weights.len());
            let first = self.first_row(x);
            let (sin, cos) = (frequency * (x - first as f64)).sin_cos();
            let [sin, cos] = [sin, cos].map(|part| (shape.amplitude * part) as f32);
            let turns = sines.iter().zip(&cosines);
            weights.extend(
                turns.map(|(tap_sin, tap_cos)| shape.offset as f32 + cos * tap_cos + sin * tap_sin),
            );
            let new = &mut weights[start..];
            for (weight, row) in new.iter_mut().zip(first as i32..) {
                let distance = (x - f64::from(row)).abs();
                if distance >= half {
                    *weight *= if distance == half { 0.5 } else { 0.0 };
                }
            }
            if shape.normalised {
                let scale = new.iter().sum::<f32>().recip();
                new.iter_mut().for_each(|weight| *weight *= scale);
            }
            (1..repeats.len()).for_each(|_| weights.extend_from_within(start..start + taps));
            first_rows.extend(repeats.iter().map(|_| first as u32));
        }
        RowMix { first_rows, weights, taps }
    }
}
