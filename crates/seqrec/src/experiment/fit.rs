//! Training one model on the training part of a split.

use std::time::{Duration, Instant};

use seqrec_data::{Case, History, Parts, Split, TrainingStats};
use seqrec_models::{AnyModel, Architecture, ModelSettings};
use seqrec_train::{Checkpoint, Ending, Examples, Outcome, TrainError, Trainer};

use super::keeper::{Forward, Keeper};
use super::{Experiment, Phase, Progress, RunFolder, reverse, warm_start};
use crate::model_file::Description;
use crate::recommender::augment;
use crate::{Error, Recommender};

/// The part of the time left after loading that SeTsRec's reverse model may use.
const REVERSE_SHARE: f64 = 1.0 / 3.0;

/// What one model is trained from.
pub(super) struct Task<'a> {
    pub parts: &'a Parts<'a>,
    /// With none, it trains to the epoch cap.
    pub validation: Vec<Case<'a>>,
    pub earlier: Option<&'a Recommender>,
    pub folder: Option<&'a RunFolder>,
}

pub(super) struct Fitted {
    pub recommender: Recommender,
    pub outcome: Outcome<AnyModel>,
    pub reverse_epochs: Option<usize>,
}

impl Experiment<'_> {
    /// Trains, from the folder's checkpoint if it has one. Returns `None` if interrupted.
    pub(super) fn fit(
        &self,
        task: Task,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Option<Fitted>, Error> {
        let (config, Task { parts, mut validation, earlier, folder }) = (self.config, task);
        let mut histories = parts.training();

        // Whatever can refuse the run comes before anything is written.
        let (mut description, untrained) = self.untrained(parts, &histories, earlier)?;
        let mut identity = config.identity();
        identity.0.insert("the data's fingerprint".to_owned(), description.fingerprint.clone());
        let start = earlier.map_or("none", Recommender::fingerprint).to_owned();
        identity.0.insert("the fingerprint of run.from's data".to_owned(), start);
        let categories = self.categories(parts);
        identity.0.extend(categories.map(|hash| ("the categories' fingerprint".to_owned(), hash)));
        let stored = |phase| folder.map_or(Ok(None), |folder| folder.checkpoint(phase, &identity));
        let (checkpoint, reverse_checkpoint) = (stored(Phase::Forward)?, stored(Phase::Reverse)?);
        checkpoint
            .iter()
            .try_for_each(|checkpoint| checkpoint.check_epochs(config.train.epochs))?;
        if config.model.is_trained() && histories.iter().all(|history| history.len() < 2) {
            return Err(TrainError::NoExamples.into());
        }
        if let Some(folder) = folder {
            folder.write_config(config)?;
            if let Some(name) = folder.set_refit_aside()? {
                progress(Progress::Note(&format!(
                    "the refitted model from before the resume is kept as {name}"
                )));
            }
        }

        let mut keeper = Keeper {
            phase: Phase::Reverse,
            folder,
            identity: &identity,
            deadline: self.deadline(REVERSE_SHARE),
            interrupt: self.interrupt,
            progress,
            forward: None,
        };
        let (items, frozen) = (parts.items().len(), checkpoint.is_some());
        let reverse =
            reverse::train(self, &histories, items, reverse_checkpoint, frozen, &mut keeper)?;
        if keeper.is_interrupted() {
            return Ok(None);
        }
        let reverse_epochs = reverse.as_ref().map(|reverse| reverse.epochs);
        let (augmenter, reverse_stats) =
            reverse.map(|reverse| (reverse.augmenter, reverse.stats)).unzip();
        let validation_histories = validation.iter_mut().map(|case| &mut case.history);
        augment(augmenter.as_ref(), histories.iter_mut().chain(validation_histories))?;

        description.reverse_stats = reverse_stats;
        let stored =
            folder.and_then(|folder| Recommender::load(folder.model_path(), &self.device).ok());
        let forward = Forward {
            description: &description,
            augmenter: augmenter.as_ref(),
            validation: &validation,
            inherited: stored.and_then(|stored| stored.description.chosen),
        };
        let mut keeper = Keeper {
            phase: if validation.is_empty() { Phase::Refit } else { Phase::Forward },
            deadline: self.deadline(1.0),
            forward: Some(forward),
            ..keeper
        };
        let outcome = self.train_forward(
            untrained,
            histories,
            &description.model.stats,
            checkpoint,
            &mut keeper,
        )?;
        if outcome.ending == Ending::Interrupted {
            if folder.is_some_and(|folder| !folder.model_path().exists()) {
                keeper.store(&outcome.model, outcome.best)?;
            }
            return Ok(None);
        }
        folder.iter().try_for_each(|folder| {
            folder.write_history(&outcome.history, &description.model.settings)
        })?;
        let recommender = keeper.store(&outcome.model, outcome.best)?.expect("the forward phase");
        Ok(Some(Fitted { recommender, outcome, reverse_epochs }))
    }

    fn untrained(
        &self,
        parts: &Parts,
        histories: &[History],
        earlier: Option<&Recommender>,
    ) -> Result<(Description, AnyModel), Error> {
        let mut description =
            Description::new(self.config, self.dataset, (parts.items(), parts.users()), histories);
        let exposure = &mut description.exposure;
        *exposure = earlier.map(|earlier| earlier.exposure_to(self.dataset)).unwrap_or_default();
        let until = match parts.split() {
            Split::LeaveOneOut => &mut exposure.most_until,
            _ => &mut exposure.all_until,
        };
        *until = parts.training_ends().max(*until);

        let model = match earlier {
            Some(earlier) => {
                warm_start::model(&mut description, earlier, self.dataset, &self.device)?
            }
            None => description.model.init(&self.device)?,
        };
        Ok((description, model))
    }

    /// When `share` of the time that is left now will be gone.
    fn deadline(&self, share: f64) -> Option<Instant> {
        let left = self.max_time?.saturating_sub(self.started.elapsed());
        Instant::now().checked_add(Duration::try_from_secs_f64(left.as_secs_f64() * share).ok()?)
    }

    fn train_forward(
        &self,
        model: AnyModel,
        histories: Vec<History>,
        stats: &TrainingStats,
        checkpoint: Option<Checkpoint>,
        keeper: &mut Keeper,
    ) -> Result<Outcome<AnyModel>, Error> {
        if !self.config.model.is_trained() {
            let (history, ending) = (Vec::new(), Ending::EpochCap);
            return Ok(Outcome { model, best: None, history, ms_per_step: 0.0, ending });
        }
        let pseudo_loss =
            matches!(&self.config.model, ModelSettings::SeTsRec(settings) if settings.pseudo_loss);
        let examples = Examples::new(histories).with_pseudo_loss(pseudo_loss);
        let trainer =
            Trainer::new(&model, examples, stats, &self.config.train)?.with_helpers(self.helpers);
        drop(model);
        Ok(restored(trainer, checkpoint)?.fit(keeper)?)
    }
}

pub(super) fn restored(
    trainer: Trainer<AnyModel>,
    checkpoint: Option<Checkpoint>,
) -> Result<Trainer<AnyModel>, TrainError> {
    match checkpoint {
        Some(checkpoint) => trainer.restore(checkpoint),
        None => Ok(trainer),
    }
}
