//! Training SeTsRec's reverse model.

use burn::tensor::Device;
use rand::RngExt;
use seqrec_data::{Event, History, Purpose, TrainingStats, random};
use seqrec_models::{AnyModel, SeTsRecSettings};

use crate::{Examples, Loss, TrainError, TrainSettings, Trainer};

/// The long users' training histories, back to front.
#[derive(Clone, Debug)]
pub struct ReverseData {
    reversed: Vec<Vec<Event>>,
    stats: TrainingStats,
}

impl ReverseData {
    /// Picks the long ones from training histories over `items` items. `None` if there are none.
    pub fn new(histories: &[History], items: usize, settings: &SeTsRecSettings) -> Option<Self> {
        let is_long = |history: &&History| history.events.len() >= settings.short_below;
        let long: Vec<History> = histories.iter().filter(is_long).cloned().collect();
        // Reversing the list also reverses tied events, which sorting by time would not.
        let reversed = long.iter().map(|history| history.events.iter().rev().copied().collect());
        (!long.is_empty())
            .then(|| Self { reversed: reversed.collect(), stats: TrainingStats::fit(&long, items) })
    }

    /// The statistics of those histories, which say which items the reverse model knows.
    pub fn stats(&self) -> &TrainingStats {
        &self.stats
    }

    /// A trainer for a fresh reverse model. It follows the forward model's settings, but with BCE on
    /// one uniform negative, and a fixed number of epochs.
    pub fn trainer(
        &self,
        model: &SeTsRecSettings,
        forward: &TrainSettings,
        device: &Device,
    ) -> Result<Trainer<'_, AnyModel>, TrainError> {
        let seed = random(forward.seed, Purpose::ReverseModel, [0, 0]).random::<u32>().into();
        let config = model.reverse_model(&self.stats);
        let epochs = model.reverse_epochs;
        let settings = TrainSettings {
            epochs,
            seed,
            loss: Loss::Bce,
            negatives: 1,
            popularity: 0.0,
            ..forward.clone()
        };
        let examples =
            Examples::new(self.reversed.iter().map(|events| History::new(events)).collect());
        Trainer::new(&config.with_seed(seed).init(device)?, examples, &self.stats, &settings)
    }
}
