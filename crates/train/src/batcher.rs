//! From the examples to the pieces of a step.

use std::ops::Range;

use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use seqrec_data::{Batch, NegativeSampler, NoiseKey, Purpose, TrainingStats, random};
use seqrec_kernels::Hidden;

use crate::examples::{Example, Seen};
use crate::piece::Piece;
use crate::{Examples, Loss, Rivals, Targets, TrainSettings};

/// The events in a piece of a step. Up to the first, a piece's activations stay in the cache; under
/// the second, a thread costs more than it does.
const LARGEST_PIECE: usize = 768;
const SMALLEST_PIECE: usize = 96;

/// Makes each step's pieces. They depend on the seed, the step and the [`Sharing`] alone.
pub(crate) struct Batcher<'a> {
    examples: Vec<Example<'a>>,
    /// Each window of an epoch: its example, and its number in that.
    windows: Vec<[u32; 2]>,
    max_len: usize,
    sampler: NegativeSampler,
    items: usize,
    settings: TrainSettings,
}

/// One window of a batch.
struct Window<'a> {
    /// Its place in [`Batcher::windows`].
    index: u32,
    example: &'a Example<'a>,
    /// The places of the input events in the history.
    inputs: Range<usize>,
}

/// An epoch and its order of windows, kept from one step to the next.
#[derive(Default)]
pub(crate) struct Order(Option<(usize, Vec<u32>)>);

/// Who takes the pieces of a batch.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sharing {
    /// The threads of the current pool.
    Threads,
    /// This many devices, one piece each.
    Devices(usize),
}

impl<'a> Batcher<'a> {
    pub fn new(
        examples: Examples<'a>,
        max_len: usize,
        stats: &TrainingStats,
        settings: &TrainSettings,
    ) -> Self {
        let examples = examples.prepared(max_len, settings);
        let windows = examples.iter().zip(0..).flat_map(|(example, index)| {
            (0..example.windows as u32).map(move |number| [index, number])
        });
        let sampler = NegativeSampler::by_popularity(stats, settings.popularity);
        Self {
            windows: windows.collect(),
            examples,
            max_len,
            sampler,
            items: stats.items(),
            settings: settings.clone(),
        }
    }

    pub fn steps_per_epoch(&self) -> usize {
        self.windows.len().div_ceil(self.settings.batch_size)
    }

    /// The pieces of the step that follows `steps_taken` others.
    pub fn pieces(&self, steps_taken: u32, sharing: Sharing, order: &mut Order) -> Vec<Piece> {
        let per_epoch = self.steps_per_epoch();
        let (epoch, index) = (steps_taken as usize / per_epoch, steps_taken as usize % per_epoch);
        let TrainSettings { seed, batch_size, .. } = self.settings;
        order.0.take_if(|(known, _)| *known != epoch);
        let (_, order) = order.0.get_or_insert_with(|| {
            let mut order: Vec<u32> = (0..self.windows.len() as u32).collect();
            order.shuffle(&mut random(seed, Purpose::Shuffle, [epoch as u64, 0]));
            (epoch, order)
        });
        let chosen = order.chunks(batch_size).nth(index).unwrap_or_default();
        let chosen: Vec<_> = chosen.iter().map(|&index| self.window(index, epoch)).collect();
        self.split(&chosen, steps_taken, sharing)
    }

    fn window(&self, index: u32, epoch: usize) -> Window<'_> {
        let [owner, number] = self.windows[index as usize];
        let example = &self.examples[owner as usize];
        let offset = match example.windows {
            1 => self.max_len,
            _ => random(self.settings.seed, Purpose::Windows, [epoch as u64, owner.into()])
                .random_range(1..=self.max_len),
        };
        Window { index, example, inputs: example.inputs(number as usize, self.max_len, offset) }
    }

    fn split(&self, chosen: &[Window], step: u32, sharing: Sharing) -> Vec<Piece> {
        let (mut starts, mut events, mut scored) = (Vec::new(), 0, 0);
        for Window { example, inputs, .. } in chosen {
            starts.push(events);
            events += inputs.len();
            scored += inputs.end.saturating_sub(inputs.start.max(example.first_scored));
        }
        let count = match sharing {
            Sharing::Devices(count) => count,
            Sharing::Threads => {
                let threads = rayon::current_num_threads();
                let count = events.div_ceil(LARGEST_PIECE).next_multiple_of(threads);
                count.min(events / SMALLEST_PIECE).max(1)
            }
        };
        let mut cuts: Vec<usize> = (0..=count)
            .map(|n| starts.partition_point(|&start| start < n * events / count))
            .collect();
        cuts.dedup();

        let key = random(self.settings.seed, Purpose::Dropout, [step.into(), 0]).random();
        let TrainSettings { loss, negatives, seed, .. } = self.settings;
        let count = if matches!(loss, Loss::SampledSoftmax | Loss::BprMax) { negatives } else { 0 };
        let shared = self
            .sampler
            .shared(count, &mut random(seed, Purpose::SharedNegatives, [step.into(), 0]));
        let piece = |cut: &[usize]| {
            let windows = &chosen[cut[0]..cut[1]];
            let (mut batch, targets) = self.build(windows, step, 1.0 / scored as f32);
            batch.noise = Some(NoiseKey { key, first_event: starts[cut[0]] as u32 });
            let mut rivals = Rivals { shared: shared.clone(), hidden: Vec::new() };
            for (window, events) in
                windows.iter().zip(batch.windows()).filter(|_| loss.shares_negatives())
            {
                window.hide_earlier_items(events, &mut rivals);
            }
            Piece::new(batch, targets, rivals, (loss == Loss::Softmax).then_some(self.items))
        };
        match sharing {
            Sharing::Threads => cuts.par_windows(2).map(piece).collect(),
            // Whole steps are made side by side, outside the pool.
            Sharing::Devices(_) => cuts.windows(2).map(piece).collect(),
        }
    }

    fn build(&self, chosen: &[Window], step: u32, weight: f32) -> (Batch, Targets) {
        let (mut batch, mut targets) = (Batch::default(), Targets::default());
        let count = if self.settings.loss.shares_negatives() { 0 } else { self.settings.negatives };
        for &Window { index, example, ref inputs } in chosen {
            let Example { history, first_scored, seen, .. } = example;
            let seen = seen.as_ref().map(|seen| &seen.items);
            let mut rng =
                random(self.settings.seed, Purpose::Negatives, [step.into(), index.into()]);
            batch.push(history, inputs.clone());
            for (place, next) in inputs.clone().zip(history.iter().skip(inputs.start + 1)) {
                let weight = if place >= *first_scored { weight } else { 0.0 };
                let negatives = self.sampler.negatives(next.item, seen, &mut rng);
                targets.push(next.item, negatives.take(count), weight);
            }
        }
        let share = self.settings.weight_of_positives(self.items);
        targets.weights.iter_mut().step_by(1 + count).for_each(|weight| *weight *= share);
        (batch, targets)
    }
}

impl Window<'_> {
    /// Hides each of the user's items from the event that first has it on, as the ranking will.
    /// `events` are the window's own in the batch.
    fn hide_earlier_items(&self, events: Range<usize>, rivals: &mut Rivals) {
        let Some(Seen { items, first_places }) = &self.example.seen else { return };
        let (items, mut hidden) = (items.as_slice(), std::mem::take(&mut rivals.hidden));
        let mut hide = |candidate: u32, first_place: u32| {
            let start = events.start + (first_place as usize).saturating_sub(self.inputs.start);
            if start < events.end {
                hidden.push(Hidden { candidate, events: start as u32..events.end as u32 });
            }
        };
        // The shorter list is walked, or a very long history would cost its length in each window.
        if (1..items.len()).contains(&rivals.shared.len()) {
            for ((item, _), candidate) in rivals.shared.iter().zip(0..) {
                items
                    .binary_search(item)
                    .into_iter()
                    .for_each(|at| hide(candidate, first_places[at]));
            }
        } else {
            for (&item, &first_place) in items.iter().zip(first_places) {
                rivals.place(item).into_iter().for_each(|candidate| hide(candidate, first_place));
            }
        }
        rivals.hidden = hidden;
    }
}
