//! A whole run: split, train, evaluate, and fill a run folder.

mod config;
mod folder;
mod keeper;
mod overrides;
mod progress;
mod report;
mod resume;
mod reverse;
mod store;

use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use burn::module::Module;
use burn::tensor::Device;
use seqrec_data::{Dataset, History, LeaveOneOut, Stage, TrainingStats};
use seqrec_models::{AnyModel, ModelSettings};
use seqrec_train::{Checkpoint, Ending, Examples, Outcome, TrainError, Trainer};

pub use config::{Config, ConfigError, DataSettings};
pub use folder::RunFolder;
pub use overrides::Overrides;
pub use progress::{Phase, Progress};
pub use report::Report;
pub use resume::{latest_run, resumed_config};
pub use store::DataStore;

use self::keeper::{Forward, Keeper};
use crate::model_file::Description;
use crate::recommender::augment;
use crate::{Error, Recommender};

/// The part of the time left after loading that SeTsRec's reverse model may use.
const REVERSE_SHARE: f64 = 1.0 / 3.0;

/// Trains and measures the model that a config describes.
#[derive(Clone, Debug)]
pub struct Experiment<'a> {
    config: &'a Config,
    dataset: &'a Dataset,
    device: Device,
    helpers: &'a [Device],
    started: Instant,
    test: bool,
    max_time: Option<Duration>,
    interrupt: Option<&'a AtomicBool>,
}

impl<'a> Experiment<'a> {
    /// An experiment on `dataset`, which the config's `[data]` table is taken to describe.
    pub fn new(config: &'a Config, dataset: &'a Dataset, device: &Device) -> Self {
        let (device, started) = (device.clone(), Instant::now());
        let (max_time, interrupt) = (None, None);
        Self { config, dataset, device, helpers: &[], started, test: true, max_time, interrupt }
    }

    /// Gives each of these devices a share of every training batch too.
    pub fn with_helpers(self, helpers: &'a [Device]) -> Self {
        Self { helpers, ..self }
    }

    /// Sets whether the test events are read.
    pub fn with_test(self, test: bool) -> Self {
        Self { test, ..self }
    }

    /// Counts time from an earlier moment, such as the program's start.
    pub fn started_at(self, started: Instant) -> Self {
        Self { started, ..self }
    }

    /// Ends training this long after the start. The final evaluation comes on top.
    pub fn with_max_time(self, max_time: Option<Duration>) -> Self {
        Self { max_time, ..self }
    }

    /// Stops at the next step once `flag` is set, leaving a checkpoint.
    pub fn with_interrupt(self, flag: &'a AtomicBool) -> Self {
        Self { interrupt: Some(flag), ..self }
    }

    /// Runs in `folder`, from its checkpoint if it has one. Returns `None` if interrupted.
    pub fn run(
        &self,
        folder: &RunFolder,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Option<(Recommender, Report)>, Error> {
        let Self { config, dataset, .. } = *self;
        config.check()?;
        let split = LeaveOneOut::new(dataset);
        let (mut histories, mut validation) = (split.training(), split.cases(Stage::Validation));
        if validation.is_empty() {
            return Err(Error::NobodyToEvaluate);
        }

        // Whatever can refuse the run comes before anything is written.
        let mut description = Description::new(config, dataset, &histories);
        let mut identity = config.identity();
        identity.0.insert("the data's fingerprint".to_owned(), description.fingerprint.clone());
        let checkpoint = folder.checkpoint(Phase::Forward, &identity)?;
        let reverse_checkpoint = folder.checkpoint(Phase::Reverse, &identity)?;
        checkpoint
            .iter()
            .try_for_each(|checkpoint| checkpoint.check_epochs(config.train.epochs))?;
        let untrained = description.model.init(&self.device)?;
        if untrained.num_params() > 0 && histories.iter().all(|history| history.len() < 2) {
            return Err(TrainError::NoExamples.into());
        }
        folder.write_config(config)?;

        let mut keeper = Keeper {
            phase: Phase::Reverse,
            folder,
            identity: &identity,
            deadline: self.deadline(REVERSE_SHARE),
            interrupt: self.interrupt,
            progress,
            forward: None,
        };
        let reverse = reverse::train(
            self,
            &histories,
            reverse_checkpoint,
            checkpoint.is_some(),
            &mut keeper,
        )?;
        if keeper.is_interrupted() {
            return Ok(None);
        }
        let reverse_epochs = reverse.as_ref().map(|reverse| reverse.epochs);
        let (augmenter, reverse_stats) =
            reverse.map(|reverse| (reverse.augmenter, reverse.stats)).unzip();
        let validation_histories = validation.iter_mut().map(|case| &mut case.history);
        augment(augmenter.as_ref(), histories.iter_mut().chain(validation_histories))?;

        description.reverse_stats = reverse_stats;
        let forward = Forward {
            description: &description,
            augmenter: augmenter.as_ref(),
            validation: &validation,
            inherited: Recommender::load(folder.model_path(), &self.device)
                .ok()
                .and_then(|stored| stored.description.chosen),
        };
        let mut keeper = Keeper {
            phase: Phase::Forward,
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
            if !folder.model_path().exists() {
                keeper.store(&outcome.model, outcome.best)?;
            }
            return Ok(None);
        }
        folder.write_history(&outcome.history)?;
        let recommender = keeper.store(&outcome.model, outcome.best)?.expect("the forward phase");

        (keeper.progress)(Progress::Evaluating);
        let report = self.report(&recommender, &outcome, reverse_epochs, folder)?;
        let json = serde_json::to_string_pretty(&report).expect("a report is plain data");
        folder.write(folder::METRICS, &(json + "\n"))?;
        Ok(Some((recommender, report)))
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
        if model.num_params() == 0 {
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

    fn report(
        &self,
        recommender: &Recommender,
        outcome: &Outcome<AnyModel>,
        reverse_epochs: Option<usize>,
        folder: &RunFolder,
    ) -> Result<Report, Error> {
        let evaluate = |stage| recommender.evaluate(self.dataset, stage, &self.config.eval);
        let devices = [std::slice::from_ref(&self.device), self.helpers].concat();
        Ok(Report {
            validation: evaluate(Stage::Validation)?,
            test: self.test.then(|| evaluate(Stage::Test)).transpose()?,
            model: self.config.model.name(),
            dataset: self.config.data.dataset.name(),
            data: self.dataset.counts(),
            device: crate::device_names(&devices),
            hardware: devices.iter().map(crate::DeviceInfo::of).collect(),
            threads: rayon::current_num_threads(),
            best_epoch: outcome.best.map_or(0, |best| best.epoch),
            reverse_epochs,
            epochs: outcome.history.len(),
            ending: outcome.ending,
            ms_per_step: outcome.ms_per_step,
            seconds: self.started.elapsed().as_secs_f64(),
            model_file: folder.model_path(),
        })
    }
}

fn restored(
    trainer: Trainer<AnyModel>,
    checkpoint: Option<Checkpoint>,
) -> Result<Trainer<AnyModel>, TrainError> {
    match checkpoint {
        Some(checkpoint) => trainer.restore(checkpoint),
        None => Ok(trainer),
    }
}
