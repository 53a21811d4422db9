//! The softmax loss, a tile of events at a time. The products are the linear layer's.

use burn::tensor::Tensor;
use cubecl::prelude::*;

use super::Kernel;
use super::loss::scaled_by;
use super::matrix::{Input, LANES, Matrix, UNITS, launch, unit};
use super::rank::TILE_SCORES;
use super::sums::{group_max, group_sum};
use crate::linear::LinearOp;
use crate::matrix::blocks;
use crate::softmax::{HIDDEN, SoftmaxLoss};
use crate::{Activation, Dropout};

/// A group takes three numbers of `hidden`: a candidate, and the start and the end of its events.
#[cube(launch)]
fn hide_kernel(hidden: &[u32], logits: &mut [f32], entries: usize, count: usize) {
    let entry = unit() / LANES;
    if entry < entries {
        let (start, end) = (hidden[3 * entry + 1] as usize, hidden[3 * entry + 2] as usize);
        for event in range_stepped(start + unit() % LANES, end, LANES) {
            logits[event * count + hidden[3 * entry] as usize] = HIDDEN;
        }
    }
}

/// A group replaces one event's logits with the loss's slopes in them. `results` has two columns:
/// the event's weight, which its loss replaces, and the slope in its positive.
#[cube(launch)]
fn slopes_kernel(positives: &Input, logits: &mut [f32], results: &mut [f32], count: usize) {
    let (is_real, lane) = (unit() / LANES < positives.rows, unit() % LANES);
    let event = select(is_real, unit() / LANES, 0);
    let (first, end) = (event * count, select(is_real, count, 0));
    let (positive, weight) = (positives.at(event, 0), results[2 * event]);
    let mut shared = Shared::<[f32]>::new_slice(UNITS);

    let mut largest = positive;
    for col in range_stepped(lane, end, LANES) {
        largest = max(largest, logits[first + col]);
    }
    let largest = group_max(&mut shared, largest);
    let mut sum = 0.0f32;
    for col in range_stepped(lane, end, LANES) {
        let share = f32::exp(logits[first + col] - largest);
        logits[first + col] = share;
        sum += share;
    }
    let sum = group_sum(&mut shared, sum);
    let total = sum + f32::exp(positive - largest);
    for col in range_stepped(lane, end, LANES) {
        logits[first + col] *= weight / total;
    }
    if is_real && lane == 0 {
        results[2 * event] = weight * (f32::ln(total) + largest - positive);
        results[2 * event + 1] = -weight * sum / total;
    }
}

impl Kernel for SoftmaxLoss {
    /// The loss's slope in each input.
    type Kept = [Matrix; 4];

    fn launch(&self, inputs: &[Matrix]) -> (Matrix, Self::Kept) {
        let (gpu, rows, offsets) = (&inputs[0].gpu, inputs[2].transposed(), inputs[3].transposed());
        let layer =
            LinearOp { activation: Activation::Identity, dropout: Dropout::NONE, has_bias: true };
        let (count, mut sums) = (rows.dims[1], None::<[Tensor<2>; 2]>);
        let (mut of_queries, mut all_results) = (Vec::new(), Vec::new());
        for events in blocks(self.weights.len(), (TILE_SCORES / count).max(1)) {
            let [queries, positives] = [0, 1].map(|n| {
                Matrix::of(inputs[n].clone().into_tensor().narrow(0, events.start, events.len()))
            });
            let results = self.weights[events.clone()].iter().flat_map(|&weight| [weight, 0.0]);
            let results = gpu.matrix(gpu.upload(results.collect()), [events.len(), 2]);
            let (logits, kept) = layer.launch(&[queries, rows.clone(), offsets.clone()]);
            let hidden = self.hidden.iter().filter_map(|each| {
                let own = each.within(&events);
                (!own.is_empty()).then_some([each.candidate, own.start as u32, own.end as u32])
            });
            let hidden: Vec<_> = hidden.collect();
            if let entries @ 1.. = hidden.len() {
                let (cubes, hidden) = (entries.div_ceil(LANES), gpu.upload(hidden));
                launch!(hide_kernel, gpu, cubes, hidden.arg(), logits.output(), entries, count);
            }
            launch!(
                slopes_kernel,
                gpu,
                (events.len() * LANES).div_ceil(UNITS),
                positives.input(),
                logits.output(),
                results.output(),
                count,
            );
            let slopes = layer.launch_backward(kept, logits);
            let [queries, rows, offsets] = [0, 1, 2].map(|n| slopes[n].clone().into_tensor());
            of_queries.push(queries);
            all_results.push(results.into_tensor());
            sums = Some(match sums {
                Some([a, b]) => [a + rows, b + offsets],
                None => [rows, offsets],
            });
        }
        let [of_rows, of_offsets] =
            sums.expect("a kernel gets no empty matrix").map(Tensor::transpose);
        let results = Tensor::cat(all_results, 0);
        let slopes =
            [Tensor::cat(of_queries, 0), results.clone().narrow(1, 1, 1), of_rows, of_offsets];
        (Matrix::of(results.narrow(1, 0, 1).sum_dim(0)), slopes.map(Matrix::of))
    }

    fn launch_backward(&self, slopes: Self::Kept, grad: Matrix) -> Vec<Matrix> {
        slopes.iter().map(|slopes| scaled_by(slopes, &grad)).collect()
    }
}
