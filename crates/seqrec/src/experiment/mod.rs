//! A whole run: split, train, evaluate, and fill a run folder.

mod config;
mod folder;
mod keeper;
mod overrides;
mod progress;
mod resume;
mod store;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use burn::module::Module;
use burn::tensor::Device;
use seqrec_data::{Counts, Dataset, History, LeaveOneOut, Stage, TrainingStats};
use seqrec_eval::Augmenter;
use seqrec_models::{AnyModel, ModelConfig, ModelSettings};
use seqrec_train::{Checkpoint, Ending, Examples, Outcome, ReverseData, TrainError, Trainer};
use serde::Serialize;

pub use config::{Config, ConfigError, DataSettings};
pub use folder::RunFolder;
pub use overrides::Overrides;
pub use progress::{Phase, Progress};
pub use resume::{latest_run, resumed_config};
pub use store::DataStore;

use self::keeper::{Forward, Keeper};
use crate::model_file::Description;
use crate::recommender::augment;
use crate::{Error, Evaluation, Recommender};

/// The part of a time limit that SeTsRec's reverse model may use.
const REVERSE_SHARE: f64 = 1.0 / 3.0;

/// Trains and measures the model that a config describes.
#[derive(Clone, Debug)]
pub struct Experiment<'a> {
    config: &'a Config,
    dataset: &'a Dataset,
    device: Device,
    started: Instant,
    test: bool,
    max_time: Option<Duration>,
    interrupt: Option<&'a AtomicBool>,
}

/// What a run measured: the content of `metrics.json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The model's name.
    pub model: &'static str,
    /// The dataset's name.
    pub dataset: &'static str,
    /// Its size after the filter.
    pub data: Counts,
    /// Where the model ran.
    pub device: String,
    /// The size of the thread pool.
    pub threads: usize,
    /// The epoch that validation chose, or 0 for a model with nothing to train.
    pub best_epoch: usize,
    /// Finished epochs.
    pub epochs: usize,
    /// Why training ended.
    pub ending: Ending,
    /// The mean wall time of a training step. Validation and the reverse model are outside it.
    pub ms_per_step: f64,
    /// The wall time since the start.
    pub seconds: f64,
    /// The model file.
    #[serde(serialize_with = "displayed")]
    pub model_file: PathBuf,
    /// The best model's figures on the validation events.
    pub validation: Evaluation,
    /// Its figures on the test events, unless those were left unread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<Evaluation>,
}

fn displayed<S: serde::Serializer>(
    path: &std::path::Path,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl<'a> Experiment<'a> {
    /// An experiment on `dataset`, which the config's `[data]` table is taken to describe.
    pub fn new(config: &'a Config, dataset: &'a Dataset, device: &Device) -> Self {
        let (device, started) = (device.clone(), Instant::now());
        Self { config, dataset, device, started, test: true, max_time: None, interrupt: None }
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
        let (fingerprint, mut identity) = (dataset.fingerprint(), config.identity());
        identity.0.insert("the data's fingerprint".to_owned(), fingerprint.clone());
        let checkpoint = folder.checkpoint(Phase::Forward, &identity)?;
        let reverse_checkpoint = folder.checkpoint(Phase::Reverse, &identity)?;
        checkpoint
            .iter()
            .try_for_each(|checkpoint| checkpoint.check_epochs(config.train.epochs))?;
        let stats = TrainingStats::fit(&histories, dataset.items().len());
        let model = ModelConfig { settings: config.model.clone(), stats, seed: config.train.seed };
        let untrained = model.init(&self.device)?;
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
        let reverse =
            self.train_reverse(&histories, reverse_checkpoint, checkpoint.is_some(), &mut keeper)?;
        if keeper.is_interrupted() {
            return Ok(None);
        }
        let (augmenter, reverse_stats) = reverse.unzip();
        let validation_histories = validation.iter_mut().map(|case| &mut case.history);
        augment(augmenter.as_ref(), histories.iter_mut().chain(validation_histories))?;

        let description = Description {
            model,
            items: dataset.items().clone(),
            prior_exponent: config.train.prior_exponent(),
            reverse_stats,
            eval: config.eval.clone(),
            fingerprint,
            config: config.to_toml(),
        };
        let forward = Forward {
            description: &description,
            augmenter: augmenter.as_ref(),
            validation: &validation,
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
                forward.store(&outcome.model, folder)?;
            }
            return Ok(None);
        }
        folder.write_history(&outcome.history)?;
        let recommender = forward.store(&outcome.model, folder)?;

        (keeper.progress)(Progress::Evaluating);
        let report = self.report(&recommender, &outcome, folder)?;
        let json = serde_json::to_string_pretty(&report).expect("a report is plain data");
        folder.write(folder::METRICS, &(json + "\n"))?;
        Ok(Some((recommender, report)))
    }

    fn deadline(&self, share: f64) -> Option<Instant> {
        self.started
            .checked_add(Duration::try_from_secs_f64(self.max_time?.as_secs_f64() * share).ok()?)
    }

    /// SeTsRec's augmenter and the statistics of its data, if the model has one. Once the forward
    /// model has trained on its pseudo events it is `frozen`, even if a time limit cut it short.
    fn train_reverse(
        &self,
        histories: &[History],
        checkpoint: Option<Checkpoint>,
        frozen: bool,
        keeper: &mut Keeper,
    ) -> Result<Option<(Augmenter, TrainingStats)>, Error> {
        let settings = match &self.config.model {
            ModelSettings::SeTsRec(settings) if settings.pseudo_items > 0 => settings,
            _ => return Ok(None),
        };
        let Some(data) = ReverseData::new(histories, self.dataset.items().len(), settings) else {
            let note = "no user has model.short_below training events, so no reverse model is \
                        trained and no history is augmented";
            (keeper.progress)(Progress::Note(note));
            return Ok(None);
        };
        let trainer = data.trainer(settings, &self.config.train, &self.device)?;
        let model = match checkpoint {
            Some(checkpoint) if frozen => trainer.restore(checkpoint)?.current_model(),
            checkpoint => {
                let outcome = restored(trainer, checkpoint)?.fit(keeper)?;
                if outcome.ending == Ending::TimeLimit {
                    let note =
                        "the reverse model has used its third of the time, and stays as it is";
                    (keeper.progress)(Progress::Note(note));
                }
                outcome.model
            }
        };
        Ok(Some((Augmenter::new(&model, data.stats(), settings), data.stats().clone())))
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
            return Ok(Outcome { model, best_epoch: 0, history, ms_per_step: 0.0, ending });
        }
        let pseudo_loss =
            matches!(&self.config.model, ModelSettings::SeTsRec(settings) if settings.pseudo_loss);
        let examples = Examples::new(histories).with_pseudo_loss(pseudo_loss);
        let trainer = Trainer::new(&model, examples, stats, &self.config.train)?;
        drop(model);
        Ok(restored(trainer, checkpoint)?.fit(keeper)?)
    }

    fn report(
        &self,
        recommender: &Recommender,
        outcome: &Outcome<AnyModel>,
        folder: &RunFolder,
    ) -> Result<Report, Error> {
        let evaluate = |stage| recommender.evaluate(self.dataset, stage, &self.config.eval);
        Ok(Report {
            validation: evaluate(Stage::Validation)?,
            test: self.test.then(|| evaluate(Stage::Test)).transpose()?,
            model: self.config.model.name(),
            dataset: self.config.data.dataset.name(),
            data: self.dataset.counts(),
            device: crate::device_name(&self.device),
            threads: rayon::current_num_threads(),
            best_epoch: outcome.best_epoch,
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
