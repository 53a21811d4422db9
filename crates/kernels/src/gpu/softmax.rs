//! The softmax loss, a tile of events at a time. The products are the linear layer's.

use burn::tensor::Tensor;
use cubecl::prelude::*;

use super::gradient::{Gradient, completed, total, whole};
use super::loss::scaled_by;
use super::matrix::{Input, LANES, Matrix, UNITS, launch, unit};
use super::rank::TILE_SCORES;
use super::sums::Softmax;
use super::{Kernel, Known};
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

/// A cube replaces one event's logits with the loss's slopes in them, and the event's weight in
/// `losses` with its loss.
#[cube(launch)]
fn slopes_kernel(
    positives: &Input,
    logits: &mut [f32],
    losses: &mut [f32],
    of_positives: &mut [f32],
    first_event: usize,
    events: usize,
    count: usize,
) {
    let (is_real, place) = (CUBE_POS < events, UNIT_POS as usize);
    let event = first_event + select(is_real, CUBE_POS, 0);
    let (first, end) = (CUBE_POS * count, select(is_real, count, 0));
    let (positive, weight) = (positives.at(event, 0), losses[event]);
    let mut shared = Shared::<[f32]>::new_slice(UNITS);

    let mut softmax = Softmax::empty();
    for col in range_stepped(place, end, UNITS) {
        softmax.include(logits[first + col]);
    }
    softmax.join_cube(&mut shared);
    // From the rivals' own sum, since one less the positive's share would cancel.
    let rivals = softmax.sum * f32::exp(softmax.largest - max(softmax.largest, positive));
    softmax.include(positive);
    for col in range_stepped(place, end, UNITS) {
        logits[first + col] = weight * softmax.share(logits[first + col]);
    }
    if is_real && place == 0 {
        losses[event] = weight * (f32::ln(softmax.sum) + softmax.largest - positive);
        of_positives[event] = -weight * rivals / softmax.sum;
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
        let (positives, mut of_queries) = (&inputs[1], Vec::new());
        let losses = gpu.matrix(gpu.upload(self.weights.clone()), positives.dims);
        let of_positives = gpu.empty(positives.dims);
        for events in blocks(self.weights.len(), (TILE_SCORES / count).max(1)) {
            let queries =
                Matrix::of(inputs[0].clone().into_tensor().narrow(0, events.start, events.len()));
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
                events.len(),
                positives.input(),
                logits.output(),
                losses.output(),
                of_positives.output(),
                events.start,
                events.len(),
                count,
            );
            let slopes = completed(layer.launch_backward(kept, logits, &mut []));
            let [queries, rows, offsets] = [0, 1, 2].map(|n| slopes[n].clone().into_tensor());
            of_queries.push(queries);
            sums = Some(match sums {
                Some([a, b]) => [a + rows, b + offsets],
                None => [rows, offsets],
            });
        }
        let [of_rows, of_offsets] =
            sums.expect("a kernel gets no empty matrix").map(Tensor::transpose);
        let [of_queries, of_rows, of_offsets] =
            [Tensor::cat(of_queries, 0), of_rows, of_offsets].map(Matrix::of);
        (total(losses), [of_queries, of_positives, of_rows, of_offsets])
    }

    fn launch_backward(&self, slopes: Self::Kept, grad: Matrix, _: Known) -> Vec<Gradient> {
        whole(slopes.iter().map(|slopes| scaled_by(slopes, &grad)))
    }
}
