//! From training histories to the pieces of a step.

use std::ops::Range;

use rand::RngExt;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use seqrec_data::{
    Batch, History, ItemId, ItemSet, NegativeSampler, NoiseKey, Purpose, TrainingStats, random,
};

use crate::{Loss, Targets, TrainSettings};

/// The events in a piece of a step. Up to the first, a piece's activations stay in the cache; under
/// the second, a thread costs more than it does.
const LARGEST_PIECE: usize = 768;
const SMALLEST_PIECE: usize = 96;

/// The histories to train on. In each, every event of the last window predicts the next one.
#[derive(Clone, Debug)]
pub struct Examples<'a> {
    histories: Vec<History<'a>>,
    pseudo_loss: bool,
}

impl<'a> Examples<'a> {
    /// Pseudo events, if there are any, are context and carry no loss.
    pub fn new(histories: Vec<History<'a>>) -> Self {
        Self { histories, pseudo_loss: false }
    }

    /// Sets whether the predictions made at pseudo events carry a loss.
    pub fn with_pseudo_loss(self, pseudo_loss: bool) -> Self {
        Self { pseudo_loss, ..self }
    }
}

struct Example<'a> {
    history: History<'a>,
    /// The places of the input events in the history.
    inputs: Range<usize>,
    /// The first place whose prediction carries a loss.
    first_scored: usize,
    /// The items that cannot be negatives, unless any can. Pseudo items are among them.
    seen: Option<ItemSet>,
}

/// Makes each step's pieces. They depend on the seed, the step and the [`Sharing`] alone.
pub(crate) struct Batcher<'a> {
    examples: Vec<Example<'a>>,
    sampler: NegativeSampler,
    items: usize,
    settings: TrainSettings,
}

/// An epoch and its order of examples, kept from one step to the next.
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

/// One thread's or device's share of a batch, with items renumbered as indices into `rows`.
#[derive(Debug)]
pub(crate) struct Piece {
    pub batch: Batch,
    pub targets: Targets,
    /// The negatives of the whole batch, with their corrections.
    pub shared: Vec<(ItemId, f32)>,
    /// The catalogue's rows that the piece touches, ascending.
    pub rows: Vec<u32>,
}

impl<'a> Batcher<'a> {
    pub fn new(
        examples: Examples<'a>,
        max_len: usize,
        stats: &TrainingStats,
        settings: &TrainSettings,
    ) -> Self {
        let Examples { histories, pseudo_loss } = examples;
        let examples = histories.into_par_iter().filter_map(|history| {
            let end = history.len().checked_sub(1)?;
            let inputs = end.saturating_sub(max_len)..end;
            let first_scored = inputs.start.max(if pseudo_loss { 0 } else { history.pseudo.len() });
            let seen = (!settings.seen_negatives && !settings.loss.is_softmax())
                .then(|| history.iter().map(|event| event.item).collect());
            (first_scored < end).then_some(Example { history, inputs, first_scored, seen })
        });
        let sampler = NegativeSampler::by_popularity(stats, settings.popularity);
        Self {
            examples: examples.collect(),
            sampler,
            items: stats.items(),
            settings: settings.clone(),
        }
    }

    pub fn steps_per_epoch(&self) -> usize {
        self.examples.len().div_ceil(self.settings.batch_size)
    }

    /// The pieces of the step that follows `steps_taken` others.
    pub fn pieces(&self, steps_taken: u32, sharing: Sharing, order: &mut Order) -> Vec<Piece> {
        let per_epoch = self.steps_per_epoch();
        let (epoch, index) = (steps_taken as usize / per_epoch, steps_taken as usize % per_epoch);
        let TrainSettings { seed, batch_size, .. } = self.settings;
        order.0.take_if(|(known, _)| *known != epoch);
        let (_, order) = order.0.get_or_insert_with(|| {
            let mut order: Vec<u32> = (0..self.examples.len() as u32).collect();
            order.shuffle(&mut random(seed, Purpose::Shuffle, [epoch as u64, 0]));
            (epoch, order)
        });
        self.split(order.chunks(batch_size).nth(index).unwrap_or_default(), steps_taken, sharing)
    }

    fn split(&self, chosen: &[u32], step: u32, sharing: Sharing) -> Vec<Piece> {
        let (mut starts, mut events, mut scored) = (Vec::new(), 0, 0);
        for example in chosen.iter().map(|&index| &self.examples[index as usize]) {
            starts.push(events);
            events += example.inputs.len();
            scored += example.inputs.end - example.first_scored;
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
        let count = if loss == Loss::SampledSoftmax { negatives } else { 0 };
        let shared = self
            .sampler
            .shared(count, &mut random(seed, Purpose::SharedNegatives, [step.into(), 0]));
        let piece = |cut: &[usize]| {
            let (mut batch, targets) =
                self.build(&chosen[cut[0]..cut[1]], step, 1.0 / scored as f32);
            batch.noise = Some(NoiseKey { key, first_event: starts[cut[0]] as u32 });
            match loss {
                Loss::Softmax => Piece {
                    batch,
                    targets,
                    shared: Vec::new(),
                    rows: (0..self.items as u32).collect(),
                },
                _ => Piece::renumbered(batch, targets, shared.clone()),
            }
        };
        match sharing {
            Sharing::Threads => cuts.par_windows(2).map(piece).collect(),
            // Whole steps are made side by side, outside the pool.
            Sharing::Devices(_) => cuts.windows(2).map(piece).collect(),
        }
    }

    fn build(&self, chosen: &[u32], step: u32, weight: f32) -> (Batch, Targets) {
        let (mut batch, mut targets) = (Batch::default(), Targets::default());
        let count = if self.settings.loss.is_softmax() { 0 } else { self.settings.negatives };
        for &index in chosen {
            let Example { history, inputs, first_scored, seen } = &self.examples[index as usize];
            let mut rng =
                random(self.settings.seed, Purpose::Negatives, [step.into(), index.into()]);
            batch.push(history, inputs.clone());
            for (place, next) in inputs.clone().zip(history.iter().skip(inputs.start + 1)) {
                let weight = if place >= *first_scored { weight } else { 0.0 };
                let negatives = self.sampler.negatives(next.item, seen.as_ref(), &mut rng);
                targets.push(next.item, negatives.take(count), weight);
            }
        }
        let share = self.settings.weight_of_positives(self.items);
        targets.weights.iter_mut().step_by(1 + count).for_each(|weight| *weight *= share);
        (batch, targets)
    }
}

impl Piece {
    fn renumbered(mut batch: Batch, mut targets: Targets, mut shared: Vec<(ItemId, f32)>) -> Self {
        let uses = batch.items.iter_mut().chain(&mut targets.items);
        let mut uses: Vec<&mut ItemId> =
            uses.chain(shared.iter_mut().map(|(item, _)| item)).collect();
        let mut sorted: Vec<u64> =
            uses.iter().zip(0..).map(|(item, place)| u64::from(item.0) << 32 | place).collect();
        sorted.sort_unstable();
        let mut rows = Vec::new();
        for (row, place) in sorted.into_iter().map(|key| ((key >> 32) as u32, key as u32)) {
            if rows.last() != Some(&row) {
                rows.push(row);
            }
            *uses[place as usize] = ItemId(rows.len() as u32 - 1);
        }
        Self { batch, targets, shared, rows }
    }
}
