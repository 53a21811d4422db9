//! Scaling a gradient down to a length.

use burn::tensor::Tensor;
use seqrec_kernels::RowGradient;

/// The squared length of the sum of a parameter's `parts`, whose rows are `width` wide.
pub(crate) fn squared_length(parts: &[RowGradient], width: usize) -> f64 {
    let rows = parts.iter().flat_map(|part| part.rows.iter().zip(part.values.chunks_exact(width)));
    let mut rows: Vec<(&u32, &[f32])> = rows.collect();
    rows.sort_by_key(|&(row, _)| row);
    let mut sum = vec![0.0; width];
    let squares = rows.chunk_by(|a, b| a.0 == b.0).map(|same| {
        sum.fill(0.0);
        for (_, values) in same {
            sum.iter_mut().zip(*values).for_each(|(sum, value)| *sum += value);
        }
        sum.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>()
    });
    squares.sum()
}

/// Clips gradients that are on a device, without waiting for their length.
pub(crate) fn clip_on_device(gradients: &mut [Option<Tensor<2>>], longest: f64) {
    let flat = gradients.iter().flatten().map(|gradient| gradient.clone().reshape([1, -1]));
    let length = Tensor::cat(flat.collect(), 1).square().sum_dim(1).sqrt();
    let excess = (length / longest).clamp_min(1.0);
    for gradient in gradients {
        *gradient = gradient.take().map(|gradient| gradient / excess.clone());
    }
}
