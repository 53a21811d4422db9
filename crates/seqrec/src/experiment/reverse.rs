//! The first phase of a SeTsRec run.

use seqrec_data::{History, TrainingStats};
use seqrec_eval::Augmenter;
use seqrec_models::ModelSettings;
use seqrec_train::{Checkpoint, ReverseData};

use super::Experiment;
use super::fit::restored;
use super::keeper::Keeper;
use crate::Error;

pub(super) struct Reverse {
    pub augmenter: Augmenter,
    /// The statistics of the histories that it learnt from.
    pub stats: TrainingStats,
    /// Finished epochs.
    pub epochs: usize,
}

/// Trains the reverse model, if the model has one. Once the forward model has trained on its pseudo
/// events it is `frozen`, even if a time limit cut it short.
pub(super) fn train(
    experiment: &Experiment,
    histories: &[History],
    items: usize,
    checkpoint: Option<Checkpoint>,
    frozen: bool,
    keeper: &mut Keeper,
) -> Result<Option<Reverse>, Error> {
    let Experiment { config, device, helpers, .. } = experiment;
    let settings = match &config.model {
        ModelSettings::SeTsRec(settings) if settings.pseudo_items > 0 => settings,
        _ => return Ok(None),
    };
    let Some(data) = ReverseData::new(histories, items, settings) else {
        keeper.note(
            "no user has model.short_below training events, so no reverse model is trained and no \
             history is augmented",
        );
        return Ok(None);
    };
    if histories.iter().all(|history| history.len() >= settings.short_below) {
        keeper.note(
            "no user is short, so the reverse model serves only short histories in `recommend`; \
             --set model.pseudo_items=0 skips it",
        );
    }

    let trainer = data.trainer(settings, &config.train, device)?.with_helpers(helpers);
    let (epochs, model) = match checkpoint {
        Some(checkpoint) if frozen => {
            (checkpoint.history().len(), trainer.restore(checkpoint)?.current_model()?)
        }
        checkpoint => {
            let outcome = restored(trainer, checkpoint)?.fit(keeper)?;
            (outcome.history.len(), outcome.model)
        }
    };
    if epochs < settings.reverse_epochs && !keeper.is_interrupted() {
        keeper.note(&format!(
            "a time limit stopped the reverse model after {epochs} of its {} epochs, and it stays \
             so for this run",
            settings.reverse_epochs
        ));
    }
    let augmenter = Augmenter::new(&model, data.stats(), settings);
    Ok(Some(Reverse { augmenter, stats: data.stats().clone(), epochs }))
}
