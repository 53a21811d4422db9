//! Embedding a real number as a windowed sum of the table rows around it.

use std::f64::consts::TAU;

use burn::tensor::Tensor;

use crate::lookup::RowMix;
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
    let mut mix = window.weigh(positions, table.dims()[0]);
    if matches!(window, Window::Cosine { shape, .. } if shape.normalised) {
        for weights in mix.weights.chunks_exact_mut(mix.taps) {
            let scale = weights.iter().sum::<f32>().recip();
            weights.iter_mut().for_each(|weight| *weight *= scale);
        }
    }
    mix.run(vec![table])
}

impl Window {
    /// The weights before they are normalised.
    fn weigh(self, positions: &[f64], bins: usize) -> RowMix {
        let Self::Cosine { shape, width } = self else {
            let first_rows = positions.iter().map(|x| (x.round() as u32).min(bins as u32 - 1));
            let weights = vec![1.0; positions.len()];
            return RowMix { first_rows: first_rows.collect(), weights, taps: 1 };
        };
        let (half, frequency) = (width as f64 / 2.0, TAU / width as f64);
        let taps = bins.min(width + 1);
        // By the angle-difference rule, a position needs one sine and cosine, not one for each row.
        let turns: Vec<_> = (0..taps).map(|tap| (frequency * tap as f64).sin_cos()).collect();
        let mut first_rows = Vec::with_capacity(positions.len());
        let mut weights = Vec::with_capacity(positions.len() * taps);
        for &x in positions {
            let first = ((x - half).ceil() as usize).min(bins - taps);
            let (sin, cos) = (frequency * (x - first as f64)).sin_cos();
            first_rows.push(first as u32);
            weights.extend(turns.iter().zip(first as i32..).map(|((tap_sin, tap_cos), row)| {
                let distance = (x - f64::from(row)).abs();
                let share = 0.5 * f64::from(u8::from(distance < half) + u8::from(distance <= half));
                (share * (shape.offset + shape.amplitude * (cos * tap_cos + sin * tap_sin))) as f32
            }));
        }
        RowMix { first_rows, weights, taps }
    }
}
