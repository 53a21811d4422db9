//! Training batches for Burn's data loaders.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use burn::data::dataloader::batcher::Batcher;
use burn::tensor::{Device, Tensor};
use rand::RngExt;
use seqrec_data::{
    Batch, Event, History, ItemId, NegativeSampler, NoiseKey, Purpose, Timestamp, Vocabulary,
    random,
};
use seqrec_models::Model;
use seqrec_train::{Loss, Targets};

use crate::{Recommender, SeenItems};

/// Makes a [`TrainingBatch`] of some users' (item, time) events, which may be in any order.
///
/// Each event of a user's last window predicts the next one. Items outside the catalogue are
/// dropped, and a user with under two events left adds nothing.
#[derive(Clone, Debug)]
pub struct EventBatcher {
    items: Vocabulary<ItemId>,
    max_len: usize,
    sampler: NegativeSampler,
    negatives: usize,
    seen_negatives: bool,
    seed: u64,
    /// Each batch draws other negatives and dropout masks.
    batches: Arc<AtomicU64>,
}

/// A model's input, and the items that it is scored against.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrainingBatch {
    /// The events. There are none if no user had two.
    pub batch: Batch,
    /// For each of them, the next item and its negatives.
    pub targets: Targets,
}

impl EventBatcher {
    /// For a model of this catalogue and window, with one uniform negative for each event.
    pub fn new(items: &Vocabulary<ItemId>, max_len: usize) -> Self {
        let (sampler, batches) = (NegativeSampler::uniform(items.len()), Arc::default());
        Self {
            items: items.clone(),
            max_len,
            sampler,
            negatives: 1,
            seen_negatives: false,
            seed: 0,
            batches,
        }
    }

    /// Draws this many negatives for each event.
    pub fn with_negatives(self, negatives: usize) -> Self {
        Self { negatives, ..self }
    }

    /// Sets whether a negative can be one of the user's own items, as it should where they repeat.
    pub fn with_seen_negatives(self, seen_negatives: bool) -> Self {
        Self { seen_negatives, ..self }
    }

    /// Fixes the negatives and the dropout, as long as one thread makes the batches.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }
}

impl<Id: AsRef<str>> Batcher<Vec<(Id, Timestamp)>, TrainingBatch> for EventBatcher {
    /// Times stay on the host, so a batch belongs to no device.
    fn batch(&self, users: Vec<Vec<(Id, Timestamp)>>, _: &Device) -> TrainingBatch {
        let number = self.batches.fetch_add(1, Ordering::Relaxed);
        let mut rng = random(self.seed, Purpose::Negatives, [number, 0]);
        let TrainingBatch { mut batch, mut targets } = TrainingBatch::default();
        batch.noise = Some(NoiseKey { key: rng.random(), first_event: 0 });
        for user in users {
            let known = user.iter().filter_map(|(id, time)| {
                Some(Event { item: self.items.get(id.as_ref())?, time: *time })
            });
            let mut events: Vec<_> = known.collect();
            events.sort_by_key(|event| event.time);
            let (history, end) = (History::new(&events), events.len().saturating_sub(1));
            let inputs = end.saturating_sub(self.max_len)..end;
            let seen = (!self.seen_negatives).then(|| history.seen());
            batch.push(&history, inputs.clone());
            for next in inputs.map(|place| events[place + 1].item) {
                targets.push(
                    next,
                    self.sampler.negatives(next, seen.as_ref(), &mut rng).take(self.negatives),
                    1.0,
                );
            }
        }
        targets.weights.iter_mut().for_each(|weight| *weight /= batch.items.len() as f32);
        TrainingBatch { batch, targets }
    }
}

impl TrainingBatch {
    /// The mean binary cross-entropy of `model` over the events, or 0 if there are none.
    pub fn loss(&self, model: &impl Model) -> Tensor<1> {
        if self.batch.items.is_empty() {
            // Still a function of the model, so that `backward` works.
            return model.output_table().narrow(0, 0, 1).sum() * 0.0;
        }
        Loss::Bce.of(model, &self.batch, &self.targets).reshape([1])
    }
}

impl Recommender {
    /// A batcher for further training of this model. Its negatives follow the popularity that the
    /// model's scores make up for, and its seen-item rule.
    pub fn batcher(&self) -> EventBatcher {
        let description = &self.description;
        EventBatcher {
            sampler: NegativeSampler::by_popularity(
                &description.model.stats,
                description.prior_exponent,
            ),
            seen_negatives: description.eval.seen_items == SeenItems::Include,
            ..EventBatcher::new(self.items(), self.model().max_len())
        }
    }
}
